"""Weights as the right-hand side of products: FP32 as they are, and other formats decoded a panel at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from layerwright.backends.cpu.lowering.maps import View, evaluate, strides_of
from layerwright.backends.cpu.lowering.narrowing import joined
from layerwright.backends.cpu.lowering.panels import (
    Matrix,
    Packable,
    Panels,
    as_it_lies,
    offsets,
    packed_panels,
    packed_words,
    panel_parts,
)
from layerwright.backends.cpu.program import Index, Part, Program, Region, split
from layerwright.ops.codecs import Encoding
from layerwright.ops.formula import Expr, argument, to_float
from layerwright.ops.tensor import ITEM_BYTES, Tensor


def in_elements(words: Index, dtype: str) -> Index:
    return words * (ITEM_BYTES // np.dtype(dtype).itemsize)


def array_addresses(program: Program, weights: Tensor) -> dict[str, Index]:
    assert weights.encoding is not None
    return {
        name: program.address(weights) + each.offset // ITEM_BYTES for name, each in weights.encoding.arrays.items()
    }


def field_views(encoding: Encoding, arrays: dict[str, Index]) -> list[View]:
    """What the codec's formula reads: by channel, by block, and along the axes of a block."""
    walks = ((field, *encoding.walk_of(field)) for field in encoding.codec.fields)
    return [
        View(in_elements(arrays[field.array], field.dtype) + start, strides, storage=field.dtype)
        for field, start, strides in walks
    ]


def decode(
    program: Program,
    encoding: Encoding,
    arrays: dict[str, Index],
    channels: Part,
    blocks: Part,
    result: Matrix,
    formula: Expr | None = None,
) -> None:
    """Writes FP32 weights to a matrix of depth by channels."""
    codec, rank = encoding.codec, len(encoding.codec.block)
    views = [view.moved(0, channels.start).moved(1, blocks.start) for view in field_views(encoding, arrays)]
    numbers = offsets(program, max(codec.block), 1)
    views += [View(numbers, tuple(int(each == 2 + axis) for each in range(2 + rank))) for axis in range(rank)]
    down = (codec.block_size, *strides_of(codec.block))
    views.append(View(result.address, (result.column_stride, *(stride * result.row_stride for stride in down))))

    # Vectors run along the axis that is contiguous in the arrays; a block's short axes go outermost.
    inner = [1, 0] if not encoding.by_channel else [0, 1, rank + 1] if codec.by_channel else [0, 1]
    order = [*(axis for axis in range(2 + rank) if axis not in inner), *inner]
    shape = (channels.extent, blocks.extent, *codec.block)
    *inputs, output = (view._replace(strides=tuple(view.strides[axis] for axis in order)) for view in views)
    evaluate(
        program,
        tuple(shape[axis] for axis in order),
        [codec.formula() if formula is None else formula],
        inputs,
        [output],
    )


class Decoded(NamedTuple):
    """Encoded weights for an FP32 product. With `flipped`, the product's rows are their channels."""

    weights: Tensor
    flipped: bool
    unscaled: bool
    row: Index = 0
    column: Index = 0

    def at(self, row: Index, column: Index) -> "Decoded":
        return self._replace(row=self.row + row, column=self.column + column)

    def pack(self, program: Program, depth: int, columns: int, panels: Panels) -> None:
        encoding = self.weights.encoding
        assert encoding is not None
        size, arrays = encoding.codec.block_size, array_addresses(program, self.weights)
        formula = to_float(argument(0, "int32")) if self.unscaled else None
        padded, by_columns = -(-depth // size) * size, encoding.by_channel == self.flipped
        for first, count, width in panel_parts(program, columns):
            direct = by_columns and padded == depth
            scratch = 0 if direct else program.scratch(padded * width)
            for panel in program.loop(count):
                target = panels.at(0, first + panel * width)
                tile = Matrix(scratch, width) if by_columns else Matrix(scratch, 1, padded)
                tile = Matrix(target.address, target.row_stride) if direct else tile
                parts = Part(self.column + first + panel * width, width), Part(self.row, padded // size)
                if self.flipped:
                    decode(program, encoding, arrays, parts[1], parts[0], tile.transposed, formula)
                else:
                    decode(program, encoding, arrays, *parts, tile, formula)
                if not direct:
                    tile.pack(program, depth, width, target)


class Interleaved(NamedTuple):
    """Rows of narrow numbers, for a product that wants those of several rows side by side in each word."""

    elements: Matrix
    storage: str
    per_word: int

    def at(self, row: Index, column: Index) -> "Interleaved":
        return self._replace(elements=self.elements.at(row * self.per_word, column))

    def pack(self, program: Program, depth: int, columns: int, panels: Panels) -> None:
        formula = joined([argument(row, "int32") for row in range(self.per_word)])
        for first, count, width in panel_parts(program, columns):
            strides = (self.per_word * self.elements.row_stride, width, 1)
            rows = [
                View(self.elements.at(row, first).address, strides, storage=self.storage)
                for row in range(self.per_word)
            ]
            evaluate(program, (depth, count, width), [formula], rows, [panels.view(first, width)])


def weight_matrix(
    program: Program, weights: Tensor, transposed: bool = False, arithmetic: str = "fp32", packing: int = 1
) -> Packable:
    """`packing` is how many numbers the product takes from each word; rows then count words."""
    encoding, width = weights.encoding, weights.shape[-1]
    if encoding is not None and packing == 1:
        return Decoded(weights, encoding.channels_first != transposed, unscaled=arithmetic == "int8")
    if packing > 1 and not transposed:
        storage = f"uint{32 // packing}"
        return Interleaved(Matrix(in_elements(program.address(weights), storage), width), storage, packing)
    matrix = Matrix(program.address(weights), width // packing)
    return matrix.transposed if transposed else matrix


def _extents(weights: Tensor, transposed: bool) -> tuple[int, int]:
    rows, columns = weights.size // weights.shape[-1], weights.shape[-1]
    return (columns, rows) if transposed else (rows, columns)


def _pack_by_team(program: Program, weights: Tensor, transposed: bool, region: Region) -> None:
    matrix, (depth, columns) = weight_matrix(program, weights, transposed), _extents(weights, transposed)
    panels = packed_panels(program, region.address, depth, columns)
    shares = split(columns, program.parts(weights.size / 4), program.processor.panel)
    for _, part in program.tasks(shares, reads=[weights], writes=[region]):
        matrix.at(0, part.start).pack(program, depth, part.extent, panels.at(0, part.start))


def right_side(
    program: Program, weights: Tensor, transposed: bool = False, arithmetic: str = "fp32", packing: int = 1
) -> Packable | Panels:
    """In a plan that leaves parameters alone, FP32 ones are packed once for each version and not in every step."""
    matrix, (depth, columns) = (
        weight_matrix(program, weights, transposed, arithmetic, packing),
        _extents(weights, transposed),
    )
    if (
        program.plan.trains
        or weights.role != "parameter"
        or weights.encoding
        or as_it_lies(program, matrix, depth, 2**30)
    ):
        return matrix
    key, words = (weights.name, transposed), packed_words(program, depth, columns)

    def build(builder: Program, address: Index) -> None:
        _pack_by_team(builder, weights, transposed, Region(key, 0, words, address))

    return packed_panels(program, program.derive(key, words, build), depth, columns)


def shared_right_side(program: Program, weights: Tensor, transposed: bool = False) -> tuple[Panels, Sequence[Region]]:
    """Panels that all tasks of the next job can use, and what that job then reads."""
    matrix, (depth, columns) = right_side(program, weights, transposed), _extents(weights, transposed)
    ready = matrix if isinstance(matrix, Panels) else as_it_lies(program, matrix, depth, 2**30)
    if ready is not None:
        return ready, []
    region = program.shared(packed_words(program, depth, columns))
    _pack_by_team(program, weights, transposed, region)
    return packed_panels(program, region.address, depth, columns), [region]
