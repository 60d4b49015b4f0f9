"""Where sequences begin: token embeddings, positions and padding."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from layerwright import ops
from layerwright.core.errors import GraphError
from layerwright.core.properties import prop
from layerwright.core.shapes import format_shape
from layerwright.layers.base import Layer, WeightedLayer, register_layer, require_rank
from layerwright.layers.basic import count_property, dropout_property
from layerwright.layers.initializers import normal
from layerwright.layers.scope import Scope
from layerwright.ops import Tensor


def position_angles(steps: int, width: int, base: float = 10000.0) -> np.ndarray:
    """(steps, ceil(width / 2)): the angles of sinusoidal and rotary positions."""
    return np.arange(steps)[:, None] * base ** (-np.arange(0, width, 2) / width)


def at_positions(scope: Scope, sequence: Tensor, mask: Tensor | None, table: Callable[[int], Tensor]) -> Tensor:
    """A table's row for each step; `table` hears how many rows are needed. Padding takes up no position."""
    if continuation := scope.continuation(sequence):
        positions = scope.shared(("continued positions", mask), partial(continuation.positions, mask))
        return ops.gather(table(continuation.capacity), positions)
    steps = sequence.shape[1]
    if mask is None:
        return ops.take_slice(table(steps), 0, 0, steps)
    return ops.gather(table(steps), scope.shared(("positions", mask), partial(_positions, mask)))


def _positions(mask: Tensor) -> Tensor:
    counted, distance, steps = mask, 1, mask.shape[1]
    while distance < steps:  # a running sum, by doubling
        shifted = [ops.zeros((mask.shape[0], distance)), ops.take_slice(counted, 1, 0, steps - distance)]
        counted, distance = counted + ops.concatenate(shifted, 1), 2 * distance
    return ops.to_int(counted - mask)


def _sinusoids(steps: int, width: int) -> np.ndarray:
    angles = position_angles(steps, width)
    return np.stack([np.sin(angles), np.cos(angles)], -1).reshape(steps, -1)[:, :width]


@register_layer
class Embedding(WeightedLayer):
    """Looks up a learned vector for each id: steps gives steps:width."""

    kind = "embedding"
    category = "Sequence"
    takes_ids = True

    vocabulary: int = count_property(1000, "The number of ids, which run from 0.")
    width: int = count_property(64, "The length of each vector.")
    positions: Literal["none", "learned", "sinusoidal"] = prop("none", "Add a vector that tells each step's position.")
    max_length: int | None = count_property(None, "Positions to learn; none for the input's length.")
    padding_id: int | None = prop(None, "The id that marks padding, which later layers then ignore.", ge=0)
    dropout: float = dropout_property()
    tied_to: str | None = prop(None, "The label of an earlier embedding whose vectors this one shares.")

    def forward(self, scope: Scope, ids: Tensor) -> Tensor:
        require_rank(ids, 1)
        if ids.dtype != "int32":
            raise GraphError("It looks up whole-number ids, which must come straight from an input.")
        if self.padding_id is not None and self.padding_id >= self.vocabulary:
            raise GraphError(f"padding_id must be below the vocabulary of {self.vocabulary}.")
        vectors = ops.gather(self._table(scope), ids)
        mask = None
        if self.padding_id is not None:
            mask = ops.apply(lambda token: ops.where(ops.equal(token, self.padding_id), 0.0, 1.0), ids)
        if self.positions != "none":
            vectors = vectors + at_positions(scope, ids, mask, partial(self._position_table, scope))
        return scope.with_mask(scope.dropout(vectors, self.dropout), mask)

    def _table(self, scope: Scope) -> Tensor:
        shape = (self.vocabulary, self.width)
        if self.tied_to is None:
            # Fixed sinusoids have a deviation of 0.7, and would drown small vectors.
            return scope.parameter("weight", shape, normal(0.7 if self.positions == "sinusoidal" else self.width**-0.5))
        table = scope.weight_of(self.tied_to)
        if table.shape != shape:
            raise GraphError(f"Tied to {self.tied_to}, its vocabulary and width must be {format_shape(table.shape)}.")
        return table

    def _position_table(self, scope: Scope, steps: int) -> Tensor:
        if self.positions == "sinusoidal":
            return ops.generated((steps, self.width), partial(_sinusoids, steps, self.width))
        length = self.max_length or scope.declared_shape("position_weight", (steps,))[0]
        # A cache has more room than the input has steps, which was checked with the graph itself.
        if steps > length and not (scope.recording.continuation and steps == scope.recording.continuation.capacity):
            raise GraphError(f"{steps} steps are more than the {length} learned positions. Raise max_length.")
        return scope.parameter("position_weight", (length, self.width), normal(0.5 * self.width**-0.5))


@register_layer
class Masking(Layer):
    """Marks the steps whose features all equal a value as padding, which later layers then ignore."""

    kind = "masking"
    category = "Sequence"

    value: float = prop(0.0, "The value that fills padded steps.")

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        require_rank(x, 2)
        real = ops.reduce_max(ops.apply(lambda x: ops.where(ops.equal(x, self.value), 0.0, 1.0), x), 2, keep_axes=True)
        return scope.with_mask(x * real, ops.reshape(real, x.shape[:2]))
