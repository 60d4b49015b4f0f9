"""Where an operation's blocks of results go: straight to its output, or through the map that is fused to it."""

from collections.abc import Sequence
from functools import reduce
from itertools import count, islice
from math import prod
from operator import mul
from typing import NamedTuple

from layerwright.backends.cpu.lowering.maps import PartialResults, View, copy, evaluate, map_cycles, strided, strides_of
from layerwright.backends.cpu.program import LINE_WORDS, Index, Part, Program, Region, split
from layerwright.compiler.fusion import Fused
from layerwright.core.shapes import Shape, round_up
from layerwright.ops.elementwise import Map
from layerwright.ops.formula import argument, constant
from layerwright.ops.tensor import Call, Tensor

BLOCK_WORDS = 6144
"""Results are delivered in blocks that fit the first-level cache."""
_TERMS_AT_ONCE = 5


class Rows(NamedTuple):
    """Rows of a result whose axes but the last all count as rows: a grid of `counts`, `steps` rows apart."""

    first: Index
    counts: Shape
    steps: tuple[int, ...]

    @classmethod
    def of(cls, part: Part) -> "Rows":
        return cls(part.start, (part.extent,), (1,))

    @property
    def total(self) -> int:
        return prod(self.counts)

    @property
    def consecutive(self) -> bool:
        wanted = strides_of(self.counts)
        return all(
            step == each or count == 1 for step, each, count in zip(self.steps, wanted, self.counts, strict=True)
        )


class Block(NamedTuple):
    """Results that are waiting for the sink, in consecutive rows of memory."""

    address: Index
    stride: int
    rows: Rows
    columns: Part

    @property
    def shape(self) -> Shape:
        return (*self.rows.counts, self.columns.extent)

    @property
    def view(self) -> View:
        return View(self.address, (*(stride * self.stride for stride in strides_of(self.rows.counts)), 1))


def add_up(program: Program, block: Block, terms: Sequence[Sequence[View]]) -> None:
    """Fills a block with a sum of products, a few terms in each pass."""
    for first in range(0, max(len(terms), 1), _TERMS_AT_ONCE):
        some, arguments = terms[first : first + _TERMS_AT_ONCE], map(argument, count())
        total = sum((reduce(mul, islice(arguments, len(term))) for term in some), constant(0))
        result = block.view._replace(mode="sum" if first else "store")
        evaluate(program, block.shape, [total], [view for term in some for view in term], [result])


class Sink:
    def __init__(self, program: Program, call: Call) -> None:
        self.program, self.call = program, call
        fused = call.operation if isinstance(call.operation, Fused) else None
        self.core = fused.core if fused else call
        self.epilogue = fused.epilogue if fused else None
        self.result = self.core.outputs[0]
        self.width = self.result.shape[-1]
        self.partials: dict[Tensor, PartialResults] = {}
        self._unfinished: list[PartialResults] = []
        self._addresses: dict[Tensor, Index] = {}
        # Computing in place in an output lets the processor fetch its lines while it is busy multiplying.
        read = [program.region(tensor) for tensor in call.inputs]
        full = [
            each
            for each in (self.result, *call.outputs)
            if each in call.outputs and each.size == self.result.size and not each.encoding
        ]
        self._host = next((each for each in full if not any(map(program.region(each).overlaps, read))), None)

    @property
    def _map(self) -> Map:
        assert self.epilogue is not None and isinstance(self.epilogue.operation, Map)
        return self.epilogue.operation

    @property
    def cycles(self) -> float:
        formulas = [result.formula for result in self._map.results] if self.epilogue else []
        return map_cycles(self.program, self.result.size, formulas, len(self.call.inputs) + len(self.call.outputs) - 2)

    def writes(self, tasks: int) -> list[Tensor | Region]:
        """Readies a job of this many tasks, and gives what it writes."""
        if self.epilogue is not None:
            self.partials = {
                tensor: PartialResults(self.program, tensor, result.reduction, tasks, bool(self._unfinished))
                for tensor, result in zip(self.call.outputs, self._map.results, strict=True)
                if tensor.size != self.result.size
            }
            self._unfinished += self.partials.values()
        return [self.partials[tensor].region if tensor in self.partials else tensor for tensor in self.call.outputs]

    def start(self, task: Index) -> None:
        self._addresses = {tensor: partial.start(task) for tensor, partial in self.partials.items()}

    def block(self, rows: Rows, columns: Part) -> Block:
        """Memory to compute a block in."""
        if self._host is not None and rows.consecutive:
            address = self.program.address(self._host) + rows.first * self.width + columns.start
            return Block(address, self.width, rows, columns)
        stride = round_up(columns.extent, LINE_WORDS) if columns.extent < self.width else self.width
        return Block(self.program.scratch(rows.total * stride), stride, rows, columns)

    def deliver(self, block: Block) -> None:
        if self.epilogue is not None:
            inputs = [
                block.view if tensor is self.result else self._view(tensor, block) for tensor in self.epilogue.inputs
            ]
            outputs = [self._view(tensor, block) for tensor in self.call.outputs]
            formulas = [result.formula for result in self._map.results]
            if self._host is self.result and block.rows.consecutive:
                del formulas[index := self.call.outputs.index(self.result)], outputs[index]
            evaluate(self.program, block.shape, formulas, inputs, outputs)
        elif self._host is None or not block.rows.consecutive:
            copy(self.program, block.shape, block.view, self._view(self.result, block))

    def deliver_sum(self, partial: Region, copies: int, size: int) -> None:
        """A job that adds several copies of the result, `size` words apart, in order."""
        program = self.program
        shares = split(self.result.size // self.width, program.parts(self.cycles + copies * size / 8))
        for task, share in program.tasks(shares, reads=[*self.call.inputs, partial], writes=self.writes(len(shares))):
            self.start(task)
            for rows in program.blocks(share, BLOCK_WORDS // self.width):
                block = self.block(Rows.of(rows), Part(0, self.width))
                first = partial.address + rows.start * self.width
                add_up(program, block, [[View(first + i * size, (self.width, 1))] for i in range(copies)])
                self.deliver(block)

    def finish(self) -> None:
        for partial in self._unfinished:
            partial.combine()

    def _view(self, tensor: Tensor, block: Block) -> View:
        row_stride = tensor.shape[-1] if tensor.size > tensor.shape[-1] else 0
        column_stride = int(tensor.shape[-1] > 1)
        start = block.rows.first * row_stride + block.columns.start * column_stride
        strides = (*(step * row_stride for step in block.rows.steps), column_stride)
        if tensor in self.partials:
            return View(self._addresses[tensor] + start, strides, self.partials[tensor].mode)
        return strided(self.program, tensor, start, strides)
