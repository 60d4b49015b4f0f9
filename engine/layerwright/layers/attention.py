"""Multi-head attention and the gated feed-forward layer that often follows it."""

from functools import partial
from typing import Literal

import numpy as np

from layerwright import ops
from layerwright.core.errors import GraphError, PropertyError
from layerwright.core.properties import prop
from layerwright.layers.base import WeightedLayer, register_layer, require_rank
from layerwright.layers.basic import Dense, count_property, dropout_property
from layerwright.layers.embedding import at_positions, position_angles
from layerwright.layers.scope import Scope
from layerwright.ops import Tensor

LONGEST_KEPT = 128
"""Up to this many keys, keeping the attention weights for the gradient costs less than computing them again."""


class AttentionProperties(WeightedLayer):
    category = "Attention"

    heads: int = count_property(4, "The number of heads; it must divide the features.")
    causal: bool = prop(False, "Let each step see only itself and earlier steps.")
    dropout: float = dropout_property()
    key_heads: int | None = count_property(None, "Fewer key and value heads, each shared by a group of queries.")
    rotary: bool = prop(False, "Rotate queries and keys by their positions (RoPE, with each head split in halves).")
    rotary_base: float = prop(10000.0, "The longest wavelength of the rotation.", gt=1)
    rotary_scaling: tuple[float, ...] = prop(
        (), "Llama 3's slowing of long waves: the factor, the low and high frequency factors, the first length.", gt=0
    )
    bias: bool = prop(True, "Give the projections learned offsets.")
    scores: Literal["auto", "keep", "recompute"] = prop(
        "auto",
        f"Keep the score matrix for the gradient, or compute it again. Auto keeps it up to {LONGEST_KEPT} steps.",
    )

    def check(self) -> None:
        if (given := self.rotary_scaling) and (len(given) != 4 or given[1] >= given[2]):
            raise PropertyError("rotary_scaling takes four numbers, of which the second is below the third.")


@register_layer
class Attention(AttentionProperties):
    """softmax(queries @ keysᵀ / √width) @ values in each head: steps:features gives the same shape.

    With a second source, keys and values come from that one. Padding is never attended to.
    """

    kind = "attention"
    max_sources = 2

    def forward(self, scope: Scope, x: Tensor, memory: Tensor | None = None) -> Tensor:
        memory = x if memory is None else memory
        require_rank(x, 2)
        require_rank(memory, 2)
        features, key_heads = x.shape[-1], self.key_heads or self.heads
        if features % self.heads:
            raise GraphError(f"{self.heads} heads don't divide the {features} features.")
        if self.heads % key_heads:
            raise GraphError(f"{key_heads} key heads don't divide the {self.heads} heads.")
        width = features // self.heads

        def project(name: str, source: Tensor, heads: int) -> Tensor:
            return scope.apply(name, Dense(units=heads * width, bias=self.bias), source)

        queries, keys = project("query", x, self.heads), project("key", memory, key_heads)
        if self.rotary:
            queries, keys = (self._rotate(scope, each, width) for each in (queries, keys))
        keep = self.scores == "keep" or (self.scores == "auto" and memory.shape[1] <= LONGEST_KEPT)
        rate = self.dropout if scope.training else 0.0
        attended = ops.attend(
            queries,
            keys,
            project("value", memory, key_heads),
            self.heads,
            causal=self.causal,
            key_mask=scope.mask(memory),
            dropout=rate,
            seed=scope.seed("scores") if rate else None,
            keep_weights=keep and scope.training,
        )
        if self.causal and scope.continuation(queries) and (continuation := scope.continuation(keys)):
            attended = continuation.attend(attended)
        return project("output", attended, self.heads)

    def _angles(self, steps: int, width: int) -> np.ndarray:
        angles = position_angles(steps, width, self.rotary_base)
        if not self.rotary_scaling:
            return angles
        factor, low, high, first_length = self.rotary_scaling
        turns = first_length * position_angles(2, width, self.rotary_base)[1] / (2 * np.pi)
        return angles * np.interp(turns, [low, high], [1 / factor, 1])

    def _rotate(self, scope: Scope, x: Tensor, width: int) -> Tensor:
        if width % 2:
            raise GraphError(f"Rotary positions need heads of even width, and these have {width}.")
        (batch, steps, features), mask = x.shape, scope.mask(x)

        def table(turn: np.ufunc, rows: int) -> Tensor:
            return ops.generated((rows, 1, width // 2), lambda: turn(self._angles(rows, width)))

        key = (steps, mask, width, self.rotary_base, self.rotary_scaling, scope.continuation(x))
        cosine, sine = (
            scope.shared((turn, *key), partial(at_positions, scope, x, mask, partial(table, turn)))
            for turn in (np.cos, np.sin)
        )
        heads = ops.reshape(x, (batch, steps, features // width, width))
        first, second = ops.take_slice(heads, 3, 0, width // 2), ops.take_slice(heads, 3, width // 2, width)
        halves = ops.apply_many(lambda a, b, c, s: (a * c - b * s, b * c + a * s), first, second, cosine, sine)
        return ops.reshape(ops.concatenate(halves), x.shape)


@register_layer
class SwiGlu(WeightedLayer):
    """A gated feed-forward layer: (silu(x @ gate) * (x @ up)) @ down, which keeps the shape."""

    kind = "swiglu"
    category = "Attention"

    hidden: int = count_property(256, "The width between the projections.")
    bias: bool = prop(False, "Give the projections learned offsets.")

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        gate, up = (scope.apply(name, Dense(units=self.hidden, bias=self.bias), x) for name in ("gate", "up"))
        gated = ops.apply(lambda gate, up: gate * ops.sigmoid(gate) * up, gate, up)
        return scope.apply("down", Dense(units=x.shape[-1], bias=self.bias), gated)
