"""Small products within one task, and the packing of their right-hand sides."""

from typing import NamedTuple

import numpy as np

from layerwright.backends.cpu.kernels.catalogue import ProductKernel, TransposeKernel
from layerwright.backends.cpu.lowering.maps import View, copy
from layerwright.backends.cpu.program import Index, Program, Region, split
from layerwright.core.shapes import ceil_div, round_up
from layerwright.ops.tensor import Tensor

_STAYS_IN_L1_WORDS = 4096


class Matrix(NamedTuple):
    """Strides in words; one of them is 1."""

    address: Index
    row_stride: int
    column_stride: int = 1

    def at(self, row: Index, column: Index) -> "Matrix":
        return self._replace(address=self.address + row * self.row_stride + column * self.column_stride)

    @property
    def transposed(self) -> "Matrix":
        return Matrix(self.address, self.column_stride, self.row_stride)


class Panels(NamedTuple):
    """A right-hand side as the kernel reads it: panels of consecutive columns, `column_stride` words a column apart."""

    address: Index
    row_stride: int
    column_stride: int

    def at(self, row: Index, column: Index) -> "Panels":
        """The column must start a panel."""
        return self._replace(address=self.address + row * self.row_stride + column * self.column_stride)


class Left(NamedTuple):
    """A left-hand side: element (i, k) is at address + row_offsets[i] + depth_offsets[k]."""

    address: Index
    row_offsets: Index
    depth_offsets: Index


def offsets(program: Program, count: int, stride: int) -> Index:
    return program.table(np.arange(count) * stride)


def product_cycles(program: Program, rows: int, columns: int, depth: int) -> float:
    """Two multiply-adds a cycle; with few rows, reading the right-hand side takes longer."""
    return max(rows, 6) * depth * ceil_div(columns, program.processor.lanes) / 2


def _panel_parts(program: Program, columns: int) -> list[tuple[int, int, int]]:
    """(first column, number of panels, their width): the whole panels, then a narrower one."""
    whole, rest = divmod(columns, program.processor.panel)
    parts = [(0, whole, program.processor.panel), (columns - rest, 1, rest)]
    return [part for part in parts if part[1] and part[2]]


def packed_panels(program: Program, address: Index, depth: int, columns: int) -> Panels:
    return Panels(address, min(program.processor.panel, round_up(columns, program.processor.lanes)), depth)


def packed_words(program: Program, depth: int, columns: int) -> int:
    return depth * round_up(columns, packed_panels(program, 0, depth, columns).row_stride)


def pack(program: Program, matrix: Matrix, depth: int, columns: int, panels: Panels) -> Panels:
    for first, count, width in _panel_parts(program, columns):
        if matrix.column_stride == 1:
            source = View(matrix.address + first, (matrix.row_stride, width, 1))
            result = View(panels.at(0, first).address, (panels.row_stride, width * panels.column_stride, 1))
            copy(program, (depth, count, width), source, result)
        else:
            for panel in program.loop(count):
                addresses = [each.at(0, first + panel * width).address for each in (matrix, panels)]
                program.call(TransposeKernel(), addresses, [width, depth, matrix.column_stride, panels.row_stride])
    return panels


def as_it_lies(program: Program, matrix: Matrix, depth: int, rows: int) -> Panels | None:
    """The matrix itself, unless packing it pays for a product of this many rows."""
    compact = matrix.row_stride <= program.processor.panel or depth * matrix.row_stride <= _STAYS_IN_L1_WORDS
    return Panels(*matrix) if matrix.column_stride == 1 and (compact or rows <= 12) else None


def in_scratch(program: Program, matrix: Matrix | Panels, depth: int, columns: int, rows: int) -> Panels:
    """Packed by this task, for its own use, if that pays."""
    if isinstance(matrix, Panels):
        return matrix
    if (unpacked := as_it_lies(program, matrix, depth, rows)) is not None:
        return unpacked
    scratch = program.scratch(packed_words(program, depth, columns))
    return pack(program, matrix, depth, columns, packed_panels(program, scratch, depth, columns))


def _pack_by_team(program: Program, weights: Tensor, transposed: bool, region: Region) -> None:
    matrix, (depth, columns) = weight_matrix(program, weights, transposed), _extents(weights, transposed)
    panels = packed_panels(program, region.address, depth, columns)
    shares = split(columns, program.parts(weights.size / 4), program.processor.panel)
    for _, part in program.tasks(shares, reads=[weights], writes=[region]):
        pack(program, matrix.at(0, part.start), depth, part.extent, panels.at(0, part.start))


def _extents(weights: Tensor, transposed: bool) -> tuple[int, int]:
    rows, columns = weights.size // weights.shape[-1], weights.shape[-1]
    return (columns, rows) if transposed else (rows, columns)


def weight_matrix(program: Program, weights: Tensor, transposed: bool = False) -> Matrix:
    matrix = Matrix(program.address(weights), weights.shape[-1])
    return matrix.transposed if transposed else matrix


def right_side(program: Program, weights: Tensor, transposed: bool = False) -> Matrix | Panels:
    """In a plan that leaves parameters alone, they are packed once for each version and not in every step."""
    matrix, (depth, columns) = weight_matrix(program, weights, transposed), _extents(weights, transposed)
    if program.plan.trains or weights.role != "parameter" or as_it_lies(program, matrix, depth, 2**30):
        return matrix
    key, words = (weights.name, transposed), packed_words(program, depth, columns)

    def build(builder: Program, address: Index) -> None:
        _pack_by_team(builder, weights, transposed, Region(key, 0, words, address))

    return packed_panels(program, program.derive(key, words, build), depth, columns)


def shared_right_side(program: Program, weights: Tensor, transposed: bool = False) -> tuple[Panels, list[Region]]:
    """Panels that all tasks of the next job can use, and what that job then reads."""
    matrix, (depth, columns) = right_side(program, weights, transposed), _extents(weights, transposed)
    ready = matrix if isinstance(matrix, Panels) else as_it_lies(program, matrix, depth, 2**30)
    if ready is not None:
        return ready, []
    region = program.shared(packed_words(program, depth, columns))
    _pack_by_team(program, weights, transposed, region)
    return packed_panels(program, region.address, depth, columns), [region]


def multiply_tables(
    program: Program,
    left: Left,
    right: Panels,
    result: Matrix,
    rows: int,
    columns: int,
    depth: int,
    accumulate: Index = 0,
) -> None:
    lanes = program.processor.lanes
    for first, count, width in _panel_parts(program, columns):
        vectors = ceil_div(width, lanes)
        tiles = ceil_div(rows, program.processor.tile_rows(vectors))
        numbers = [rows % tiles, tiles, rows // tiles, depth, width, right.row_stride, result.row_stride]
        for panel in program.loop(count):
            column = first + panel * width
            addresses = [*left, right.at(0, column).address, result.address + column, accumulate]
            program.call(ProductKernel(vectors, width % lanes != 0), addresses, numbers)


def multiply(
    program: Program,
    left: Matrix,
    right: Panels,
    result: Matrix,
    rows: int,
    columns: int,
    depth: int,
    accumulate: Index = 0,
) -> None:
    """result (+)= left @ right. It accumulates where `accumulate` is not zero."""
    tables = Left(left.address, offsets(program, rows, left.row_stride), offsets(program, depth, left.column_stride))
    multiply_tables(program, tables, right, result, rows, columns, depth, accumulate)
