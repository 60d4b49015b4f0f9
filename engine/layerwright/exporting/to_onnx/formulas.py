"""Scalar formulas as ONNX nodes, which broadcast as the engine's maps do."""

from collections.abc import Mapping, Sequence
from math import isclose, pi

import numpy as np

from layerwright.exporting.computation import Unsupported
from layerwright.exporting.to_onnx.builder import Builder
from layerwright.ops import Expr
from layerwright.ops.formula import ROW_PRIMITIVES

_NODES = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "quick_divide": "Div",
    "negate": "Neg",
    "abs": "Abs",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "equal": "Equal",
    "where": "Where",
    "maximum": "Max",
    "minimum": "Min",
    "nearest": "Round",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "sin": "Sin",
    "cos": "Cos",
    "tanh": "Tanh",
    "erf": "Erf",
    "sigmoid": "Sigmoid",
    "softplus": "Softplus",
    "softmax": "Softmax",
    "stop_gradient": "Identity",
}
_ROW_NODES = {"row_sum": "ReduceSum", "row_max": "ReduceMax"}


class Formulas:
    """Evaluates formulas on some values, each common part once.

    `short` holds the arguments that don't span the last axis, and `row` is a value that holds its length.
    """

    def __init__(self, builder: Builder, arguments: Sequence[str], short: Sequence[int] = (), row: str = "") -> None:
        self._builder, self._arguments, self._short, self._row = builder, arguments, set(short), row
        self._made: dict[tuple[Expr, ...], str] = {}
        self._spanning: dict[Expr, bool] = {}

    def value(self, node: Expr, twins: Mapping[str, Expr] | None = None) -> str:
        """`twins` are the same formula at other sizes, which tell the constants that follow a size."""
        twins = twins or {}
        if (key := (node, *twins.values())) not in self._made:
            if any((twin.name, len(twin.operands)) != (node.name, len(node.operands)) for twin in twins.values()):
                raise Unsupported("a formula that changes with the batch or the length")
            self._made[key] = self._make(node, twins)
        return self._made[key]

    def _make(self, node: Expr, twins: Mapping[str, Expr]) -> str:
        builder, name = self._builder, node.name
        if name == "argument":
            return self._arguments[node.value]
        if name == "constant":
            return self._constant(node, twins)

        def operand(index: int) -> str:
            return self.value(node.operands[index], {size: twin.operands[index] for size, twin in twins.items()})

        if name == "maximum" and node.operands[1].is_constant(0) and builder.type_of(node.dtype) == np.float32:
            return builder.node("Relu", operand(0))
        operands = [operand(index) for index in range(len(node.operands))]
        if name in ROW_PRIMITIVES and not self.spans_row(node.operands[0]):
            operands[0] = builder.node("Expand", operands[0], self._row)
        if name in _ROW_NODES:
            return builder.node(_ROW_NODES[name], operands[0], builder.constant([-1]))
        if name in ("to_float", "to_int"):
            return builder.cast(operands[0], builder.type_of(node.dtype))
        if name in ("and", "xor") and node.dtype == "bool":
            return builder.node(name.capitalize(), *operands)
        if name == "cos" and builder.number == np.float64:  # which some runtimes have only for FP32
            return builder.node("Sin", builder.node("Add", operands[0], builder.constant(pi / 2, np.float64)))
        if name not in _NODES:
            raise Unsupported(f"{name} on the bits of numbers")
        return builder.node(_NODES[name], *operands)

    def spans_row(self, node: Expr) -> bool:
        if node not in self._spanning:
            if node.name == "argument":
                self._spanning[node] = node.value not in self._short
            else:
                spans = node.name == "softmax" or any(map(self.spans_row, node.operands))
                self._spanning[node] = spans and node.name not in _ROW_NODES
        return self._spanning[node]

    def _constant(self, node: Expr, twins: Mapping[str, Expr]) -> str:
        """A length, or one over a length as in a mean, is computed when the graph runs."""
        builder, dtype = self._builder, self._builder.type_of(node.dtype)
        values = [node.value, *(twin.value for twin in twins.values())]
        if np.array_equal(values, [node.value] * len(values), equal_nan=True):
            return builder.constant(node.value, dtype)
        inverted = all(0 < abs(value) < 1 for value in values)
        counts = [1 / value if inverted else value for value in values]
        if not all(isclose(count, round(count)) for count in counts):
            raise Unsupported("a number that depends on the batch or the length")
        extent = builder.traces.fitted(round(counts[0]), dict(zip(twins, map(round, counts[1:]), strict=True)))
        value = builder.cast(builder.extent(extent), dtype)
        return builder.node("Div", builder.constant(1, dtype), value) if inverted else value
