"""Scaled dot-product attention as one operation, so that a back end need not keep the scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from layerwright.core.errors import GraphError
from layerwright.ops.derivatives import argument_gradients
from layerwright.ops.formula import Expr, argument, softmax, substitute, where
from layerwright.ops.products import require_numbers
from layerwright.ops.random import dropped
from layerwright.ops.tensor import Call, Differentiable, Gradients, Operation, Tensor, constant

_HIDDEN = -1e30  # finite, so that a row of nothing but padding gives no NaN


class WeightFormulas(NamedTuple):
    """Formulas along a row of keys.

    Their arguments are the score, the key's mask, the query's and the key's step, the seed, the number of the head's
    first row among all rows, the weight's upstream gradient, and the weight as it was kept.
    """

    weight: Expr
    thinned: Expr
    """After dropout."""
    score_gradient: Expr
    kept_thinned: Expr


@dataclass(frozen=True)
class Attention(Differentiable):
    """Inputs: queries, keys and values, each (batch, steps, heads * width); the keys' mask; the dropout seed.

    With `keep_weights` a second output holds the weights for the gradient, which otherwise computes them again.
    """

    heads: int
    key_heads: int
    causal: bool
    masked: bool
    dropout: float
    keep_weights: bool

    def formulas(self, width: int) -> WeightFormulas:
        score, mask, upstream, kept = (argument(index) for index in (0, 1, 6, 7))
        query, key, seed, first_row = (argument(index, "int32") for index in (2, 3, 4, 5))
        scaled = score * width**-0.5
        if self.masked:
            scaled = where(mask > 0, scaled, _HIDDEN)
        if self.causal:
            scaled = where(key <= query, scaled, 2 * _HIDDEN)
        weight = softmax(scaled)
        thinned = dropped(weight, self.dropout, seed, first_row + query, key) if self.dropout else weight
        (score_gradient,) = argument_gradients([thinned], [upstream], 1)
        return WeightFormulas(weight, thinned, *substitute([score_gradient, thinned], {weight: kept}))

    def flops(self, call: Call) -> int:
        return 4 * call.inputs[0].size * call.inputs[1].shape[1]

    def gradient(self, call: Call, upstream: Gradients, wanted: Sequence[bool]) -> Gradients:
        assert upstream[0] is not None
        shapes = (tensor.shape for tensor in call.inputs[:3])
        return [*AttentionGradient(self)([*call.inputs, upstream[0], *call.outputs[1:]], *shapes), None, None]


@dataclass(frozen=True)
class AttentionGradient(Operation):
    """Inputs: those of the attention, the upstream gradient, and the weights if they were kept."""

    attention: Attention

    def flops(self, call: Call) -> int:
        return 2 * self.attention.flops(call)


def attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    heads: int,
    *,
    causal: bool = False,
    key_mask: Tensor | None = None,
    dropout: float = 0.0,
    seed: Tensor | None = None,
    keep_weights: bool = False,
) -> Tensor:
    """Keys and values with fewer heads than the queries are shared by groups of query heads."""
    require_numbers(queries, keys, values)
    batch, steps, features = queries.shape
    width = features // heads
    if features % heads or keys.shape != values.shape or keys.shape[-1] % width or features % keys.shape[-1]:
        raise GraphError(f"{heads} heads don't divide queries of {features} and keys of {keys.shape[-1]} features.")
    if causal and keys.shape[1] != steps:
        raise GraphError("Causal attention needs as many keys as queries.")
    operation = Attention(heads, keys.shape[-1] // width, causal, key_mask is not None, dropout, keep_weights)
    mask = constant(1.0) if key_mask is None else key_mask
    kept = [(batch, heads, steps, keys.shape[1])] if keep_weights else []
    return operation([queries, keys, values, mask, constant(0) if seed is None else seed], queries.shape, *kept)[0]
