"""Large products: how they are shared among tasks and cut into blocks that stay in cache."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple, Protocol

import numpy as np

from layerwright.backends.cpu.lowering.narrowing import Narrowing
from layerwright.backends.cpu.lowering.panels import (
    Left,
    Matrix,
    Packable,
    Panels,
    in_scratch,
    multiply_tables,
    offsets,
    product_cycles,
)
from layerwright.backends.cpu.lowering.sharing import SplitAxis, split_axis_for
from layerwright.backends.cpu.lowering.sink import BLOCK_WORDS, Block, Rows, Sink
from layerwright.backends.cpu.lowering.vectors import lower_vector_product, suits_vector_product
from layerwright.backends.cpu.lowering.weights import right_side
from layerwright.backends.cpu.program import LINE_WORDS, Index, Part, Program, Region, split
from layerwright.core.shapes import ceil_div, round_up
from layerwright.ops.products import MatMul
from layerwright.ops.tensor import Call, Tensor

# In words. Packed panels and an accumulating block each fit half of a 1 MiB second-level cache.
_PACKED_WORDS = 131_072
_ACCUMULATING_WORDS = 65_536
_LONGEST_DEPTH = 1024
_DEPTH_CHUNK = 256
_ROWS_PER_PACKING = 512
_LEAST_BLOCK_ROWS = 36


class Stretch(NamedTuple):
    """Consecutive positions along one of the left-hand side's axes."""

    first: Index
    extent: int
    address: Index
    """This axis's contribution to the left-hand side's address."""
    offsets: Index
    rows: Rows
    """Where the results belong, if these are rows."""


class Axis(Protocol):
    @property
    def count(self) -> int: ...

    def split(self, parts: int) -> Sequence[Part]: ...

    def extent(self, part: Part) -> Part:
        """The positions that a part covers."""

    def stretches(self, program: Program, part: Part, size: int, group: Index) -> Iterator[Stretch]: ...


@dataclass(frozen=True)
class Even:
    """Positions a fixed number of words apart."""

    count: int
    stride: int
    address: Index = 0

    def split(self, parts: int) -> Sequence[Part]:
        return split(self.count, parts)

    def extent(self, part: Part) -> Part:
        return part

    def stretches(self, program: Program, part: Part, size: int, group: Index) -> Iterator[Stretch]:
        for block in program.blocks(part, size, 6):
            address = self.address + block.start * self.stride
            yield Stretch(
                block.start, block.extent, address, offsets(program, block.extent, self.stride), Rows.of(block)
            )


@dataclass(frozen=True)
class Listed:
    """Positions at listed offsets."""

    values: np.ndarray

    @property
    def count(self) -> int:
        return len(self.values)

    def split(self, parts: int) -> Sequence[Part]:
        return split(self.count, parts)

    def extent(self, part: Part) -> Part:
        return part

    def stretches(self, program: Program, part: Part, size: int, group: Index) -> Iterator[Stretch]:
        for block in program.blocks(part, size, 6) if self.count else [part]:
            yield Stretch(block.start, block.extent, 0, program.table(self.values) + block.start, Rows.of(block))


@dataclass
class Product:
    """result[rows, columns] = left[rows, depth] @ right[depth, columns], for each group's own columns."""

    program: Program
    sink: Sink
    rows: Axis
    depth: Axis
    right: Packable | Panels
    columns: int
    dot: str
    groups: int = 1
    group_stride: int = 0
    """Columns from one group's right-hand side to the next."""
    sums_over_batch: bool = False

    def emit(self, reads: Sequence[Tensor | Region], axis: SplitAxis) -> None:
        program, sink = self.program, self.sink
        depths, groups, rows, columns = self._splits(axis)
        # Threads start with consecutive tasks, so the axis that they are to keep goes outermost.
        turn = 1 if axis != "columns" else -1
        splits, size = [depths, groups, *[rows, columns][::turn]], round_up(sink.result.size, LINE_WORDS)
        partial = program.shared(len(depths) * size) if len(depths) > 1 else None
        writes = [partial] if partial else sink.writes(prod(map(len, splits)))
        for task, depth, group, *others in program.tasks(*splits, reads=reads, writes=writes):
            if partial is None:
                sink.start(task)
            self._task(partial.address + depth.number * size if partial else None, depth, group, *others[::turn])
        if partial:
            sink.deliver_sum(partial, len(depths), size)

    def _splits(self, axis: SplitAxis) -> list[Sequence[Part]]:
        """Parts of the depth, groups, rows and columns: of `axis` as far as it goes, and then of the others."""
        program, rows, depth, panel = self.program, self.rows.count, self.depth.count, self.program.processor.panel
        parts = program.parts(self.groups * product_cycles(program, rows, self.columns, depth) + self.sink.cycles)
        # Each part of the depth has its own copy of the result, which a short part doesn't repay.
        deep = min(
            parts, program.threads * max(1, depth // (8 * program.threads * min(rows, self.columns))), depth // 16
        )
        depths = self.depth.split(deep if axis == "depth" else 1)
        groups = split(self.groups, ceil_div(parts, len(depths)))
        parts, panels = ceil_div(parts, len(depths) * len(groups)), ceil_div(self.columns, panel)
        # Likewise each part of the rows packs the right-hand side for itself.
        enough_rows = 6 if isinstance(self.right, Panels) else _ROWS_PER_PACKING
        by_rows = (
            1 if axis == "columns" else min(parts, max(rows // enough_rows, ceil_div(program.threads, len(depths))))
        )
        even = (n for n in range(1, parts // by_rows + 1) if not parts % n and (not panels % n or panels >= 3 * n))
        by_columns = max(even)
        return [
            depths,
            groups,
            self.rows.split(min(parts // by_columns, ceil_div(rows, 6))),
            split(self.columns, by_columns, panel),
        ]

    def _task(self, partial: Index | None, depth: Part, groups: Part, rows: Part, columns: Part) -> None:
        program, panel = self.program, self.program.processor.panel
        along, height = self.depth.extent(depth), self.rows.extent(rows).extent
        # A long sum streams both sides past one block of results; otherwise panels stay while the rows stream past.
        streams = self.sums_over_batch and along.extent > _DEPTH_CHUNK
        streamed_depth = _DEPTH_CHUNK * (2 if 2 * _DEPTH_CHUNK * columns.extent <= _PACKED_WORDS // 2 else 1)
        width = _PACKED_WORDS // (streamed_depth if streams else max(along.extent, 1))
        for group in program.loop(groups.extent):
            group += groups.start
            right = self.right.at(0, group * self.group_stride)
            for span in program.blocks(columns, max(width // panel, 1) * panel, panel):
                if streams:
                    block_rows, chunk, side = (
                        _ACCUMULATING_WORDS // span.extent,
                        streamed_depth,
                        right.at(0, span.start),
                    )
                else:
                    block_rows = max(
                        BLOCK_WORDS // span.extent, _LEAST_BLOCK_ROWS if along.extent <= _LONGEST_DEPTH else 192
                    )
                    chunk = _LONGEST_DEPTH if along.extent <= _LONGEST_DEPTH else _DEPTH_CHUNK
                    side = in_scratch(program, right.at(along.start, span.start), along.extent, span.extent, height)
                    side = side.at(along.start * -1, 0)
                span = Part(span.start + group * self.columns, span.extent)
                for lines in self.rows.stretches(program, rows, block_rows, group):
                    block = self._block(partial, lines.rows, span)
                    for terms in self.depth.stretches(program, depth, chunk, group):
                        multiply_tables(
                            program,
                            Left(lines.address + terms.address, lines.offsets, terms.offsets),
                            in_scratch(program, side.at(terms.first, 0), terms.extent, span.extent, lines.extent),
                            Matrix(block.address, block.stride),
                            lines.extent,
                            span.extent,
                            terms.extent,
                            accumulate=terms.first - along.start,
                            dot=self.dot,
                        )
                    if partial is None:
                        self.sink.deliver(block)

    def _block(self, partial: Index | None, rows: Rows, columns: Part) -> Block:
        if partial is None:
            return self.sink.block(rows, columns)
        return Block(partial + rows.first * self.sink.width + columns.start, self.sink.width, rows, columns)


def lower_matmul(program: Program, call: Call) -> None:
    sink = Sink(program, call)
    operation, (x, other) = sink.core.operation, sink.core.inputs[:2]
    assert isinstance(operation, MatMul)
    if suits_vector_product(program, sink.core):
        lower_vector_product(program, sink)
        return
    rows, columns, depth = operation.extents(sink.core)
    narrowing = Narrowing(program, sink.core, depth)
    words = depth // narrowing.packing
    right: Packable | Panels
    if operation.transpose_left:
        left, upstream = narrowing.along_samples(x, depth), narrowing.along_samples(other, depth)
        strides, right, reads = (1, rows), Matrix(upstream.address, columns), upstream.regions
    else:
        left, strides, reads = narrowing.along_features(x), (words, 1), []
        right = right_side(program, other, operation.transpose_right, narrowing.arithmetic, narrowing.packing)
    axes = Even(rows, strides[0], left.address), Even(words, strides[1])
    product = Product(program, sink, *axes, right, columns, narrowing.dot, sums_over_batch=operation.transpose_left)
    if operation.transpose_left:
        axis = split_axis_for(program, "weight_gradient", depth, rows, columns)
    elif operation.transpose_right:
        axis = split_axis_for(program, "input_gradient", rows, columns, depth)
    else:
        axis = split_axis_for(program, "forward", rows, depth, columns)
    product.emit([*call.inputs, *left.regions, *reads], axis)
    sink.finish()
