"""Operations on the steps of a sequence that earlier runs of a plan have left in a cache. They have no gradient."""

from dataclasses import dataclass

from layerwright.ops.attention import Attention
from layerwright.ops.tensor import Call, Operation


@dataclass(frozen=True)
class Append(Operation):
    """Inputs: new steps, and their consecutive numbers (batch, steps), which must lie within the result.

    The result lives in a cache, and only those steps of it are written.
    """


@dataclass(frozen=True)
class CachedAttention(Operation):
    """Causal attention of a few new steps. Inputs: those of the attention, then the numbers of the queries' steps.

    Keys, values and mask have the length of the cache, but the work follows the number of steps so far.
    """

    attention: Attention

    def flops(self, call: Call) -> int:
        return self.attention.flops(call)
