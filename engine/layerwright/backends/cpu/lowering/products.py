"""Large products: how they are shared among tasks and cut into blocks that stay in cache."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple, Protocol

import numpy as np

from layerwright.backends.cpu.lowering.maps import View, copy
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
from layerwright.backends.cpu.lowering.sink import Block, Rows, Sink
from layerwright.backends.cpu.lowering.weights import right_side
from layerwright.backends.cpu.program import LINE_WORDS, Index, Part, Program, Region, split
from layerwright.core.shapes import ceil_div, round_up
from layerwright.ops.products import MatMul
from layerwright.ops.tensor import Call, Tensor

# In words. Packed panels and an accumulating block each fit a third of a 1 MiB second-level cache.
_PACKED_WORDS = 65_536
_ACCUMULATING_WORDS = 65_536
_RESULT_BLOCK_WORDS = 6144
_LONGEST_DEPTH = 1024
_DEPTH_CHUNK = 256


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

    def emit(self, reads: Sequence[Tensor | Region]) -> None:
        program, sink = self.program, self.sink
        splits = self._splits()
        depth_parts, tasks_per_part = len(splits[0]), prod(map(len, splits[1:]))
        if depth_parts == 1:
            for task, *parts in program.tasks(*splits, reads=reads, writes=sink.writes(tasks_per_part)):
                sink.start(task)
                self._task(None, *parts)
        else:
            size = round_up(sink.result.size, LINE_WORDS)
            partial = program.shared(depth_parts * size)
            for _, *parts in program.tasks(*splits, reads=reads, writes=[partial]):
                self._task(partial.address + parts[0].number * size, *parts)
            self._combine(partial, depth_parts, size, reads)

    def _splits(self) -> list[Sequence[Part]]:
        """Parts of the depth, groups, rows and columns. The longest axis goes first: its operand is then read once."""
        program, rows, depth, panel = self.program, self.rows.count, self.depth.count, self.program.processor.panel
        cycles = self.groups * product_cycles(program, rows, self.columns, depth)
        parts = program.parts(cycles + self.sink.cycles)
        long_sum = (
            self.sums_over_batch
            and depth >= 2 * min(rows, self.columns)
            and rows * self.columns <= 4 * _ACCUMULATING_WORDS
        )
        deep = min(parts, depth // min(rows, self.columns), depth // 32) if long_sum else 1
        depth_parts = self.depth.split(deep - deep % program.threads if deep > program.threads else deep)
        parts = ceil_div(parts, len(depth_parts))
        groups = split(self.groups, parts)
        parts = ceil_div(parts, len(groups))
        # Each part of the rows packs the right-hand side for itself, which few rows don't repay.
        by_rows = parts if rows >= self.columns * (parts if rows < 128 * parts else 1) else 1
        panels = ceil_div(self.columns, panel)
        by_columns = max(
            count
            for count in range(1, parts + 1)
            if parts % count == 0 and count * by_rows <= parts and (panels % count == 0 or panels >= 3 * count)
        )
        return [
            depth_parts,
            groups,
            self.rows.split(min(parts // by_columns, ceil_div(rows, 6))),
            split(self.columns, by_columns, panel),
        ]

    def _task(self, partial: Index | None, depth: Part, groups: Part, rows: Part, columns: Part) -> None:
        program, panel = self.program, self.program.processor.panel
        along, height = self.depth.extent(depth), self.rows.extent(rows).extent
        # A long sum streams both sides past one block of results; otherwise panels stay while the rows stream past.
        streams = self.sums_over_batch and along.extent > _DEPTH_CHUNK
        width = _PACKED_WORDS // (_DEPTH_CHUNK if streams else max(along.extent, 1))
        for group in program.loop(groups.extent):
            group += groups.start
            right = self.right.at(0, group * self.group_stride)
            for span in program.blocks(columns, max(width // panel, 1) * panel, panel):
                if streams:
                    block_rows, chunk, side = _ACCUMULATING_WORDS // span.extent, _DEPTH_CHUNK, right.at(0, span.start)
                else:
                    block_rows = max(_RESULT_BLOCK_WORDS // span.extent, 24 if along.extent <= _LONGEST_DEPTH else 192)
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

    def _combine(self, partial: Region, count: int, size: int, reads: Sequence[Tensor | Region]) -> None:
        """Adds the parts of the depth into the first, in order, and delivers that."""
        program, sink = self.program, self.sink
        shares = split(self.rows.count, program.parts(sink.cycles + count * size / 8))
        for task, share in program.tasks(shares, reads=reads, writes=[partial, *sink.writes(len(shares))]):
            sink.start(task)
            for rows in program.blocks(share, _RESULT_BLOCK_WORDS // sink.width):
                block = self._block(partial.address, Rows.of(rows), Part(0, sink.width))
                others, first = View(block.address + size, (size, 1)), View(block.address, (0, 1), "sum")
                copy(program, (count - 1, rows.extent * sink.width), others, first)
                sink.deliver(block, in_place=False)


def lower_matmul(program: Program, call: Call) -> None:
    sink = Sink(program, call)
    operation, (x, other) = sink.core.operation, sink.core.inputs[:2]
    assert isinstance(operation, MatMul)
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
    product.emit([*call.inputs, *left.regions, *reads])
    sink.finish()
