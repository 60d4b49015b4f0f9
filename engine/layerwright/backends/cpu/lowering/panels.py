"""Small products within one task, and the packing of their right-hand sides."""

from typing import NamedTuple, Protocol

import numpy as np

from layerwright.backends.cpu.kernels.catalogue import ProductKernel, TransposeKernel
from layerwright.backends.cpu.lowering.maps import View, copy
from layerwright.backends.cpu.program import Index, Program
from layerwright.core.shapes import ceil_div, round_up

_STAYS_IN_L1_WORDS, _STAYS_IN_L2_WORDS = 4096, 262_144
_FEW_ROWS = 128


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

    def pack(self, program: Program, depth: int, columns: int, panels: "Panels") -> None:
        for first, count, width in panel_parts(program, columns):
            if self.column_stride == 1:
                source = View(self.address + first, (self.row_stride, width, 1))
                copy(program, (depth, count, width), source, panels.view(first, width))
            else:
                for panel in program.loop(count):
                    addresses = [each.at(0, first + panel * width).address for each in (self, panels)]
                    program.call(TransposeKernel(), addresses, [width, depth, self.column_stride, panels.row_stride])


class Panels(NamedTuple):
    """A right-hand side as the kernel reads it: panels of consecutive columns, `column_stride` words a column apart."""

    address: Index
    row_stride: int
    column_stride: int

    def at(self, row: Index, column: Index) -> "Panels":
        """The column must start a panel."""
        return self._replace(address=self.address + row * self.row_stride + column * self.column_stride)

    def view(self, first: int, width: int) -> View:
        """By row, panel and column."""
        return View(self.at(0, first).address, (self.row_stride, width * self.column_stride, 1))


class Packable(Protocol):
    """Anything that can be turned into panels."""

    def at(self, row: Index, column: Index) -> "Packable": ...

    def pack(self, program: Program, depth: int, columns: int, panels: Panels) -> None: ...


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


def panel_parts(program: Program, columns: int) -> list[tuple[int, int, int]]:
    """(first column, number of panels, their width): the whole panels, then a narrower one."""
    whole, rest = divmod(columns, program.processor.panel)
    parts = [(0, whole, program.processor.panel), (columns - rest, 1, rest)]
    return [part for part in parts if part[1] and part[2]]


def packed_panels(program: Program, address: Index, depth: int, columns: int) -> Panels:
    return Panels(address, min(program.processor.panel, round_up(columns, program.processor.lanes)), depth)


def packed_words(program: Program, depth: int, columns: int) -> int:
    return depth * round_up(columns, packed_panels(program, 0, depth, columns).row_stride)


def as_it_lies(program: Program, matrix: Packable, depth: int, rows: int) -> Panels | None:
    """The matrix itself, unless packing it is needed, or pays for a product of this many rows."""
    if not isinstance(matrix, Matrix) or matrix.column_stride != 1:
        return None
    compact = matrix.row_stride <= program.processor.panel or depth * matrix.row_stride <= _STAYS_IN_L1_WORDS
    # Wide panels that stay in the second-level cache are read well enough where they are.
    near = program.processor.panel >= 64 and depth * matrix.row_stride <= _STAYS_IN_L2_WORDS
    return Panels(*matrix) if compact or rows <= (_FEW_ROWS if near else 12) else None


def in_scratch(program: Program, matrix: Packable | Panels, depth: int, columns: int, rows: int) -> Panels:
    """Packed by this task, for its own use, if that pays."""
    if isinstance(matrix, Panels):
        return matrix
    panels = as_it_lies(program, matrix, depth, rows)
    if panels is None:
        panels = packed_panels(program, program.scratch(packed_words(program, depth, columns)), depth, columns)
        matrix.pack(program, depth, columns, panels)
    return panels


def multiply_tables(
    program: Program,
    left: Left,
    right: Panels,
    result: Matrix,
    rows: int,
    columns: int,
    depth: int,
    accumulate: Index = 0,
    dot: str = "fp32",
) -> None:
    lanes = program.processor.lanes
    for first, count, width in panel_parts(program, columns):
        vectors = ceil_div(width, lanes)
        tiles = ceil_div(rows, program.processor.tile_rows(vectors))
        numbers = [rows % tiles, tiles, rows // tiles, depth, width, right.row_stride, result.row_stride]
        for panel in program.loop(count):
            column = first + panel * width
            addresses = [*left, right.at(0, column).address, result.address + column, accumulate]
            program.call(ProductKernel(vectors, width % lanes != 0, dot), addresses, numbers)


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
