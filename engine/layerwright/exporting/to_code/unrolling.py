"""Runs the loops on symbols, which gives each output as one formula of the inputs."""

from collections.abc import Callable
from functools import reduce
from itertools import product
from math import inf

import numpy as np

from layerwright.exporting.ends.columns import bend, soften
from layerwright.exporting.to_code.loops import Buffer, Loops, Nest, View
from layerwright.ops import Expr, Tensor
from layerwright.ops.activations import ACTIVATIONS
from layerwright.ops.composites import expand_composites
from layerwright.ops.formula import argument, constant, maximum, walk

_X = argument(0)
DEFINITIONS: dict[str, Expr] = {
    **{name: function(_X) for name, function in ACTIVATIONS.items() if name not in ("identity", "tanh", "softmax")},
    "soften": soften(_X),
}
"""Functions of one number that a formula calls by name."""
_NAMED = {formula: Expr(name, (_X,), None, "float32") for name, formula in DEFINITIONS.items()}
DEFINITIONS |= {name: expand_composites([DEFINITIONS[name]])[0] for name in ("sigmoid", "softplus")}
DEFINITIONS["soften"] = bend(_X)  # without its guard against overflow

_NUMPY_NAMES = {"and": "logical_and", "nearest": "rint", "negate": "negative", "to_int": "trunc", "to_float": "float64"}
_WEIGHT_DIGITS = 7
_LONGEST_SUM = 200


class Unrolled:
    """Element i of input n is the argument (n, i). `layers` tells where each result was made."""

    def __init__(self, loops: Loops) -> None:
        self._loops = loops
        self._memory: dict[Buffer, dict[int, Expr]] = {}
        self.layers: dict[Expr, str | None] = {}
        self.subtotals: set[Expr] = set()
        """The parts of sums that are too long for a line."""
        for number, given in enumerate(loops.computation.inputs):
            symbols = (Expr("argument", (), (number, index), "float32") for index in range(given.tensor.size))
            self._memory[loops.view(given.tensor).buffer] = dict(enumerate(symbols))
        for repetition in loops.repetitions:
            for step, nest in product(range(repetition.count), repetition.nests):
                self._run(nest, step)

    def of(self, tensor: Tensor) -> list[Expr]:
        return [self._load(self._loops.view(tensor).buffer, index) for index in range(tensor.size)]

    def _run(self, nest: Nest, step: int) -> None:
        nodes, terms = walk([_NAMED.get(nest.formula, nest.formula)]), dict[int, list[Expr]]()
        places = (self._places(view, step) for view in (nest.target, *nest.sources))
        for target, *sources in zip(*places, strict=True):
            values: dict[Expr, Expr] = {}
            for node in nodes:
                if node.name == "argument":
                    values[node] = self._load(nest.sources[node.value].buffer, sources[node.value])
                else:
                    values[node] = self._made(node, [values[operand] for operand in node.operands], nest.layer)
            terms.setdefault(target, []).append(values[nodes[-1]])
        combine: Callable[[Expr, Expr], Expr] = Expr.__add__ if nest.reduction == "sum" else maximum
        pattern = combine(_X, argument(1))
        for target, parts in terms.items():
            while len(parts) > 1:
                runs = (parts[start : start + _LONGEST_SUM] for start in range(0, len(parts), _LONGEST_SUM))
                parts = [reduce(lambda a, b: self._made(pattern, [a, b], nest.layer), run) for run in runs]
                self.subtotals.update(parts if len(parts) > 1 else ())
            self._memory.setdefault(nest.target.buffer, {})[target] = parts[0]

    def _places(self, view: View, step: int) -> list[int]:
        places = view.offset + view.step * step + np.tensordot(view.strides, np.indices(view.shape), 1).ravel()
        if view.row is not None:
            rows = [int(self._load(view.row.buffer, place).value) for place in self._places(view.row, step)]
            places += view.row_size * np.array(rows)
        return places.tolist()

    def _load(self, buffer: Buffer, place: int) -> Expr:
        if buffer.values is None:
            return self._memory[buffer][place]
        value = buffer.values[place]
        return constant(_rounded(value) if buffer.values.dtype == np.float32 else value)

    def _made(self, like: Expr, operands: list[Expr], layer: str | None) -> Expr:
        """A step like this one on other operands, with whatever is constant worked out."""
        name, fixed = like.name, [operand.name == "constant" for operand in operands]
        if name == "constant":
            return constant(_rounded(like.value) if layer else like.value)
        if name == "where" and fixed[0]:
            return operands[1 if operands[0].value else 2]
        if all(fixed) and (function := getattr(np, _NUMPY_NAMES.get(name, name), None)):
            with np.errstate(all="ignore"):
                value = float(function(*(operand.value for operand in operands)))
            return constant(_rounded(value) if layer else value)
        if name == "multiply" and fixed[1]:
            operands, fixed = operands[::-1], fixed[::-1]
        if name == "multiply" and operands[0].is_constant(0):
            return operands[0]
        if name in ("add", "subtract", "multiply"):
            node = Expr.primitive(name, *operands)
        elif name == "less" and operands[0].name == "abs" and operands[1].is_constant(inf):
            node = Expr("known", operands[0].operands, None, "float32")
        else:
            node = Expr(name, tuple(operands), None, "float32")
        self.layers.setdefault(node, layer)
        return node


def _rounded(value: float) -> float:
    return float(f"{value:.{_WEIGHT_DIGITS}g}")
