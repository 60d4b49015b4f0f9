"""Recurrent layers. Gates are in PyTorch's order."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from layerwright import ops
from layerwright.core.properties import prop
from layerwright.layers.base import WeightedLayer, register_layer, require_rank
from layerwright.layers.basic import count_property
from layerwright.layers.initializers import Initializer, filled, uniform
from layerwright.layers.scope import Scope
from layerwright.ops import Cell, Expr, Tensor

Values = Sequence[Expr]


def _summed(*groups: Values) -> list[Expr]:
    return [a + b + c for a, b, c in zip(*groups, strict=True)]


def _plain_step(from_input: Values, from_state: Values, biases: Values, states: Values) -> Values:
    return [ops.tanh(*_summed(from_input, from_state, biases))]


def _lstm_step(from_input: Values, from_state: Values, biases: Values, states: Values) -> Values:
    write, keep, candidate, show = _summed(from_input, from_state, biases)
    memory = ops.sigmoid(keep) * states[1] + ops.sigmoid(write) * ops.tanh(candidate)
    return [ops.sigmoid(show) * ops.tanh(memory), memory]


def _gru_step(from_input: Values, from_state: Values, biases: Values, states: Values) -> Values:
    reset, keep = map(ops.sigmoid, _summed(from_input[:2], from_state[:2], biases[:2]))
    candidate = ops.tanh(from_input[2] + biases[2] + reset * (from_state[2] + biases[3]))
    return [candidate + keep * (states[0] - candidate)]


class _Recurrent(WeightedLayer):
    category = "Sequence"
    cell: ClassVar[Cell]

    units: int = count_property(64, "The size of the state and of the output.")
    sequence: bool = prop(False, "Give the output at every step, and not only the last.")
    bidirectional: bool = prop(False, "Also read backwards, with weights of its own; the output is twice as wide.")

    def first_biases(self) -> Initializer:
        return filled(0)

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        require_rank(x, 2)
        width, start = self.cell.gates * self.units, uniform(self.units**-0.5)
        outputs = [
            ops.recur(
                self.cell,
                x,
                scope.parameter(f"{prefix}input_weight", (x.shape[-1], width), start),
                scope.parameter(f"{prefix}state_weight", (self.units, width), start),
                scope.parameter(f"{prefix}bias", (self.cell.biases * self.units,), self.first_biases()),
                mask=scope.mask(x),
                reverse=bool(prefix),
                every_step=self.sequence,
                training=scope.training or scope.recording.differentiated,
            )
            for prefix in (["", "reverse_"] if self.bidirectional else [""])
        ]
        return ops.concatenate(outputs)


@register_layer
class Rnn(_Recurrent):
    """h = tanh(x @ input_weight + h @ state_weight + bias) at each step: steps:features gives units."""

    kind = "rnn"
    cell = Cell(_plain_step, gates=1, biases=1, states=1, merged=True)


@register_layer
class Lstm(_Recurrent):
    """Long short-term memory: steps:features gives units, or steps:units as a sequence."""

    kind = "lstm"
    cell = Cell(_lstm_step, gates=4, biases=4, states=2, merged=True)

    def first_biases(self) -> Initializer:
        # An open forget gate lets gradients reach early steps from the start.
        return lambda random, shape: np.repeat([0.0, 1.0, 0.0, 0.0], self.units)


@register_layer
class Gru(_Recurrent):
    """A gated recurrent unit: steps:features gives units, or steps:units as a sequence."""

    kind = "gru"
    cell = Cell(_gru_step, gates=3, biases=4, states=1, merged=False)
