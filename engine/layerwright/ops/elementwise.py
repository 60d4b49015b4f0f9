"""Formulas over tensors. One operation covers activations, arithmetic, normalisation, losses, sums and optimisers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from layerwright.core.errors import GraphError
from layerwright.core.shapes import Shape, format_shape
from layerwright.ops import formula
from layerwright.ops.derivatives import derivatives
from layerwright.ops.formula import ROW_PRIMITIVES, Expr, argument, arguments_of, substitute, walk
from layerwright.ops.layout import reshape
from layerwright.ops.tensor import Call, Differentiable, Gradients, Tensor, constant

Reduction = Literal["sum", "max"]


@dataclass(frozen=True)
class Result:
    """One output of a map. Where its shape has 1 and the map's shape has more, the values are reduced."""

    formula: Expr
    shape: Shape
    reduction: Reduction = "sum"


@dataclass(frozen=True)
class Map(Differentiable):
    """Evaluates formulas at every element of `shape`. Argument i is input i, broadcast as in NumPy."""

    shape: Shape
    results: tuple[Result, ...]

    @cached_property
    def by_rows(self) -> bool:
        """Whether a formula looks along the last axis, which must then be computed whole."""
        return any(node.name in ROW_PRIMITIVES for node in walk(result.formula for result in self.results))

    def reduces(self, index: int) -> bool:
        return aligned(self.results[index].shape, len(self.shape)) != self.shape

    def gradient(self, call: Call, upstream: Gradients, wanted: Sequence[bool]) -> Gradients:
        operands = Operands(call.inputs)
        formulas, seeds, known = [], [], {}
        for index, (result, gradient) in enumerate(zip(self.results, upstream, strict=True)):
            if not self.reduces(index) and result.formula.operands:
                known[result.formula] = operands[call.outputs[index]]
            if gradient is not None:
                formulas.append(result.formula)
                seeds.append(operands[gradient])
                if result.reduction == "max":
                    seeds[-1] = self._shared_among_ties(operands, result, call.outputs[index], seeds[-1])
        indices = [index for index, want in enumerate(wanted) if want]
        found = derivatives(formulas, seeds, [argument(index) for index in indices])
        flowing = {index: expr for index, expr in zip(indices, found, strict=True) if expr is not None}
        results = map(Result, substitute(flowing.values(), known), (call.inputs[index].shape for index in flowing))
        gradients = dict(zip(flowing, operands.evaluate(self.shape, results), strict=True))
        return [gradients.get(index) for index in range(len(wanted))]

    def _shared_among_ties(self, operands: "Operands", result: Result, largest: Tensor, gradient: Expr) -> Expr:
        is_largest = formula.equal(result.formula, operands[largest])
        (ties,) = operands.evaluate(self.shape, [Result(formula.where(is_largest, 1.0, 0.0), result.shape)])
        return formula.where(is_largest, gradient / operands[ties], 0.0)


class Operands:
    """Numbers the tensors that a formula reads, and turns finished formulas into a call."""

    def __init__(self, tensors: Iterable[Tensor] = ()) -> None:
        self.tensors = list(tensors)

    def __getitem__(self, tensor: Tensor) -> Expr:
        if tensor.data is not None and tensor.data.size == 1:
            return formula.constant(tensor.data.item(), tensor.dtype)
        if tensor not in self.tensors:
            self.tensors.append(tensor)
        return argument(self.tensors.index(tensor), tensor.dtype)

    def compact(self, results: Sequence[Result]) -> tuple[tuple[Tensor, ...], tuple[Result, ...]]:
        """The tensors that the results really read, and the results renumbered to match."""
        formulas = [result.formula for result in results]
        used = arguments_of(formulas)
        formulas_now = substitute(formulas, {old: argument(index, old.dtype) for index, old in enumerate(used)})
        renumbered = (Result(new, old.shape, old.reduction) for new, old in zip(formulas_now, results, strict=True))
        return tuple(self.tensors[node.value] for node in used), tuple(renumbered)

    def evaluate(self, shape: Shape, results: Iterable[Result]) -> list[Tensor]:
        """One tensor for each result. A result that is a constant or just one of the operands costs nothing."""
        results = list(results)
        tensors: dict[Result, Tensor] = {}
        for result in results:
            if result.formula.name == "argument":
                operand = self.tensors[result.formula.value]
                if operand.shape == result.shape == shape:
                    tensors[result] = operand
            elif result.formula.name == "constant" and result.shape == shape:
                tensors[result] = replace(constant(result.formula.value), shape=shape)
        computed = [result for result in dict.fromkeys(results) if result not in tensors]
        if computed:
            inputs, renumbered = self.compact(computed)
            dtypes = [result.formula.dtype for result in computed]
            outputs = Map(shape, renumbered)(inputs, *(result.shape for result in computed), dtypes=dtypes)
            tensors.update(zip(computed, outputs, strict=True))
        return [tensors[result] for result in results]


def aligned(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def broadcast_shape(tensors: Iterable[Tensor]) -> Shape:
    shapes = [tensor.shape for tensor in tensors]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise GraphError(f"The shapes {' and '.join(map(format_shape, shapes))} don't broadcast together.") from None


def apply_many(function: Callable[..., Sequence[Expr]], *tensors: Tensor, shape: Shape | None = None) -> list[Tensor]:
    """Like `apply`, for a formula with several results."""
    operands, domain = Operands(), broadcast_shape(tensors)
    formulas = function(*(operands[tensor] for tensor in tensors))
    return operands.evaluate(domain, (Result(each, shape or domain) for each in formulas))


def apply(function: Callable[..., Expr], *tensors: Tensor) -> Tensor:
    """Evaluates a formula at every element. Its gradient is one pass too, and keeps none of its inner values."""
    return apply_many(lambda *values: [function(*values)], *tensors)[0]


def apply_primitive(name: str, operands: Sequence[Any]) -> Tensor:
    tensors = [constant(each.astype("float32")) if isinstance(each, np.ndarray) else each for each in operands]

    def primitive(*values: Expr) -> Expr:
        pending = iter(values)
        return Expr.primitive(name, *(next(pending) if isinstance(each, Tensor) else each for each in tensors))

    return apply(primitive, *(each for each in tensors if isinstance(each, Tensor)))


def broadcast(x: Tensor, shape: Shape) -> Tensor:
    operands = Operands()
    return operands.evaluate(shape, [Result(operands[x], shape)])[0]


def zeros(shape: Shape) -> Tensor:
    return broadcast(constant(0.0), shape)


def _reduce(x: Tensor, axes: int | Iterable[int], keep_axes: bool, reduction: Reduction) -> Tensor:
    rank = len(x.shape)
    reduced = {axis % rank for axis in ([axes] if isinstance(axes, int) else axes)}
    kept = tuple(1 if axis in reduced else extent for axis, extent in enumerate(x.shape))
    operands = Operands()
    (result,) = operands.evaluate(x.shape, [Result(operands[x], kept, reduction)])
    remaining = tuple(extent for axis, extent in enumerate(x.shape) if axis not in reduced)
    return result if keep_axes else reshape(result, remaining or (1,))


def reduce_sum(x: Tensor, axes: int | Iterable[int], keep_axes: bool = False) -> Tensor:
    return _reduce(x, axes, keep_axes, "sum")


def reduce_max(x: Tensor, axes: int | Iterable[int], keep_axes: bool = False) -> Tensor:
    return _reduce(x, axes, keep_axes, "max")


def reduce_mean(x: Tensor, axes: int | Iterable[int], keep_axes: bool = False) -> Tensor:
    total = reduce_sum(x, axes, keep_axes)
    return total * (total.size / x.size)


def total(x: Tensor) -> Tensor:
    """The sum of all elements, with shape (1,)."""
    return reduce_sum(x, range(len(x.shape)))
