"""Formulas over strided views of memory: the one way in which the back end copies, fills, sums and computes."""

import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import inf, prod
from typing import NamedTuple

from layerwright.backends.cpu.kernels.catalogue import SHORT_ROW, Access, MapKernel, Mode
from layerwright.backends.cpu.program import LINE_WORDS, Index, Part, Program, Region, split
from layerwright.core.shapes import Shape, round_up
from layerwright.ops.composites import expand_composites
from layerwright.ops.elementwise import Map, aligned
from layerwright.ops.formula import ROW_REDUCTIONS, Expr, argument, constant, substitute, walk
from layerwright.ops.tensor import Call, Tensor

_COSTLY = frozenset({"exp", "log", "sin", "cos", "tanh", "erf", "sigmoid", "softmax", "softplus", "sqrt", "divide"})


class View(NamedTuple):
    """Memory as seen from a map's shape, in words. A stride of zero repeats an input, or reduces into an output."""

    address: Index
    strides: tuple[int, ...]
    mode: Mode = "store"
    storage: str = "word"
    """Or a narrower integer type, in whose elements the address and strides then count."""

    def moved(self, axis: int, index: Index) -> "View":
        return View(self.address + index * self.strides[axis], self.strides, self.mode, self.storage)


def strides_of(shape: Shape, rank: int | None = None) -> tuple[int, ...]:
    """Of a contiguous array, broadcast to `rank` axes."""
    shape = aligned(shape, rank or len(shape))
    return tuple(prod(shape[axis + 1 :]) if extent > 1 else 0 for axis, extent in enumerate(shape))


def view_of(program: Program, tensor: Tensor, rank: int | None = None) -> View:
    return strided(program, tensor, 0, strides_of(tensor.shape, rank))


def strided(program: Program, tensor: Tensor, start: Index, strides: tuple[int, ...]) -> View:
    """The only encoded tensor that a map meets is the BF16 mirror that it writes."""
    if tensor.encoding is None:
        return View(program.address(tensor) + start, strides)
    return View(program.address(tensor) * 2 + start, strides, storage="uint16")


class _Prepared(NamedTuple):
    formulas: tuple[Expr, ...]
    used_inputs: list[int]
    constants: list[int]
    by_rows: bool


@lru_cache(maxsize=1024)
def _prepare(formulas: tuple[Expr, ...]) -> _Prepared:
    """Numbers arguments by first use and makes constants run-time values, so that like formulas share a kernel."""
    formulas = expand_composites(formulas)
    nodes = walk(formulas)
    inputs = [node for node in nodes if node.name == "argument"]
    constants = [
        node for node in nodes if node.name == "constant" and node.dtype == "float32" and node.value not in (0, 1)
    ]
    renumbered = substitute(formulas, {node: argument(i, node.dtype) for i, node in enumerate([*inputs, *constants])})
    limited = (node.value * inf if abs(node.value) > 3.4028234e38 else node.value for node in constants)
    bits = [int.from_bytes(struct.pack("<f", value), "little") for value in limited]
    return _Prepared(
        renumbered, [node.value for node in inputs], bits, any(node.name in ROW_REDUCTIONS for node in nodes)
    )


def _collapsed(shape: Shape, views: Sequence[View], keep_last: bool) -> list[tuple[int, list[int]]]:
    """(extent, each view's stride) for as few axes as describe the same walk."""
    axes: list[tuple[int, list[int]]] = []
    for axis, extent in enumerate(shape):
        strides, kept = [view.strides[axis] for view in views], keep_last and axis == len(shape) - 1
        if extent == 1:
            axes += [(1, [1] * len(views))] * kept
        elif axes and not kept and axes[-1][1] == [stride * extent for stride in strides]:
            axes[-1] = (axes[-1][0] * extent, strides)
        else:
            axes.append((extent, strides))
    return axes or [(1, [1] * len(views))]


def _nested(program: Program, axes: Sequence[tuple[int, list[int]]], addresses: list[Index]) -> Iterator[list[Index]]:
    if not axes:
        yield addresses
        return
    extent, strides = axes[0]
    for index in program.loop(extent):
        yield from _nested(
            program, axes[1:], [each + index * stride for each, stride in zip(addresses, strides, strict=True)]
        )


def evaluate(
    program: Program, shape: Shape, formulas: Sequence[Expr], inputs: Sequence[View], outputs: Sequence[View]
) -> None:
    if 0 in shape:
        return
    prepared = _prepare(tuple(formulas))
    views = [*(inputs[index] for index in prepared.used_inputs), *outputs]
    axes = _collapsed(shape, views, prepared.by_rows)
    axes = [(1, [0] * len(views))] * (3 - len(axes)) + axes
    access: list[Access] = ["vector" if stride == 1 else "strided" if stride else "scalar" for stride in axes[-1][1]]
    count = len(prepared.used_inputs)
    modes = tuple(zip(access[count:], (view.mode for view in outputs), strict=True))
    storage = tuple("word" if view.storage == "float32" else view.storage for view in views)
    kernel = MapKernel(
        prepared.formulas, tuple(access[:count]), modes, storage, prepared.by_rows and shape[-1] <= SHORT_ROW
    )
    inner = axes[-3:]
    numbers = [*(extent for extent, _ in inner), *(strides[i] for i in range(len(views)) for _, strides in inner)]
    for addresses in _nested(program, axes[:-3], [view.address for view in views]):
        program.call(kernel, addresses, [*numbers, *prepared.constants])


def copy(program: Program, shape: Shape, source: View, result: View) -> None:
    evaluate(program, shape, [argument(0)], [source], [result])


def fill(program: Program, shape: Shape, result: View, value: float = 0.0) -> None:
    """An int fills with its bits."""
    evaluate(
        program,
        shape,
        [constant(value, "int32" if isinstance(value, int) else "float32")],
        [],
        [result._replace(mode="store")],
    )


def fill_words(program: Program, address: Index, words: int, value: float = 0.0) -> None:
    fill(program, (words,), View(address, (1,)), value)


def neutral(mode: Mode) -> float:
    return -inf if mode == "max" else 0.0


def map_cycles(program: Program, size: int, formulas: Sequence[Expr], operands: int) -> float:
    """A rough cost, for deciding how to share work out."""
    work = sum(5 if node.name in _COSTLY else 0.3 for node in walk(formulas) if node.operands)
    return size / program.processor.lanes * (work + 1.5 * operands)


class PartialResults:
    """A reduction that several tasks contribute to. Each has its own copy, and the copies are combined in order."""

    def __init__(self, program: Program, tensor: Tensor, mode: Mode, tasks: int, continues: bool = False) -> None:
        """With `continues`, the tensor already holds the results of an earlier job."""
        self.program, self.tensor, self.mode, self.tasks, self.continues = program, tensor, mode, tasks, continues
        self.apart = tasks > 1 or continues
        self.stride = round_up(tensor.size, LINE_WORDS)
        self.region: Region = program.shared(tasks * self.stride) if self.apart else program.region(tensor)

    def start(self, task: Index) -> Index:
        address = self.region.address + task * self.stride
        fill_words(self.program, address, self.tensor.size, neutral(self.mode))
        return address

    def combine(self) -> None:
        program, size = self.program, self.tensor.size
        if self.apart:
            shares = split(size, program.parts(size * self.tasks / 4), LINE_WORDS)
            for _, part in program.tasks(shares, reads=[self.region], writes=[self.tensor]):
                result, first = program.address(self.tensor) + part.start, self.region.address + part.start
                fill_words(program, result, 0 if self.continues else part.extent, neutral(self.mode))
                copy(program, (self.tasks, part.extent), View(first, (self.stride, 1)), View(result, (0, 1), self.mode))


def split_axis(shape: Shape, parts: int, keep_last: bool) -> tuple[int, list[Part]]:
    """The outermost axis that divides evenly enough, and its parts."""
    axes = range(max(1, len(shape) - keep_last))
    axis = next((each for each in axes if shape[each] % parts == 0 or shape[each] >= 4 * parts), None)
    axis = max(axes, key=shape.__getitem__) if axis is None else axis
    if axis == len(shape) - 1:
        return axis, split(shape[axis], 1 if keep_last else parts, LINE_WORDS)
    return axis, split(shape[axis], parts)


def lower_map(program: Program, call: Call) -> None:
    operation = call.operation
    assert isinstance(operation, Map)
    shape, rank, formulas = operation.shape, len(operation.shape), [result.formula for result in operation.results]
    cycles = map_cycles(program, prod(shape), formulas, len(call.inputs) + len(call.outputs))
    axis, parts = split_axis(shape, program.parts(cycles), operation.by_rows)
    modes: list[Mode] = [
        result.reduction if operation.reduces(i) else "store" for i, result in enumerate(operation.results)
    ]
    partials = {
        tensor: PartialResults(program, tensor, mode, len(parts))
        for tensor, mode in zip(call.outputs, modes, strict=True)
        if mode != "store" and aligned(tensor.shape, rank)[axis] == 1
    }
    writes = [partials[tensor].region if tensor in partials else tensor for tensor in call.outputs]
    for task, part in program.tasks(parts, reads=call.inputs, writes=writes):
        share = (*shape[:axis], part.extent, *shape[axis + 1 :])
        outputs = []
        for tensor, mode in zip(call.outputs, modes, strict=True):
            view = view_of(program, tensor, rank)._replace(mode=mode).moved(axis, part.start)
            outputs.append(view._replace(address=partials[tensor].start(task)) if tensor in partials else view)
            if mode != "store" and tensor not in partials:
                fill(program, tuple(map(min, share, aligned(tensor.shape, rank))), outputs[-1], neutral(mode))
        evaluate(
            program,
            share,
            formulas,
            [view_of(program, each, rank).moved(axis, part.start) for each in call.inputs],
            outputs,
        )
    for partial in partials.values():
        partial.combine()
