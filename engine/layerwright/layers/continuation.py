"""A pass over only the newest steps of a sequence that is being generated."""

from layerwright import ops
from layerwright.ops import Tensor
from layerwright.ops.attention import Attention
from layerwright.ops.caching import Append, CachedAttention
from layerwright.ops.tensor import Call, calls_behind

STEP_NUMBERS = "step_numbers"


class Continuation:
    """Knows which tensors grow with the sequence, and keeps the earlier steps of those that a layer looks back on."""

    def __init__(self, buffer: str, batch: int, steps: int, capacity: int) -> None:
        """`buffer` names the input that takes the new steps."""
        self.buffer, self.capacity = buffer, capacity
        self.numbers = Tensor((batch, steps), "int32", "input", STEP_NUMBERS)
        self.histories: dict[Tensor, Tensor] = {}
        self.looking_back: set[Call] = set()
        """The calls that mix steps by way of the cache."""
        self._grows: dict[Tensor, bool] = {}

    def grows(self, tensor: Tensor) -> bool:
        if tensor.call is None:
            return tensor.role == "input" and tensor.name in (self.buffer, STEP_NUMBERS)
        for call in calls_behind([tensor], self._grows) if tensor not in self._grows else ():
            self._grows.update(dict.fromkeys(call.outputs, any(map(self.grows, call.inputs))))
        return self._grows[tensor]

    def attend(self, attended: Tensor) -> Tensor:
        """The same causal attention, over all the steps so far."""
        assert attended.call is not None and isinstance(attended.call.operation, Attention)
        attention = attended.call.operation
        queries, keys, values, mask, seed = given = attended.call.inputs
        past = self._history(keys), self._history(values), self._history(mask) if attention.masked else mask
        (result,) = CachedAttention(attention)([queries, *past, seed, self.numbers], attended.shape)
        self.looking_back.update(calls_behind([result], given))
        return result

    def positions(self, mask: Tensor | None) -> Tensor:
        """For each new step, how many come before it. Padding doesn't count."""
        if mask is None:
            return self.numbers
        batch, steps = mask.shape
        earlier = ops.apply(
            lambda real, step, own: ops.where(step < own, real, 0.0),
            ops.reshape(self._history(mask), (batch, 1, self.capacity)),
            ops.positions(self.capacity),
            ops.reshape(self.numbers, (batch, steps, 1)),
        )
        counts = ops.reduce_sum(earlier, 2)
        self.looking_back.update(calls_behind([counts], [mask]))
        return ops.to_int(counts)

    def _history(self, new: Tensor) -> Tensor:
        if new not in self.histories:
            (self.histories[new],) = Append()([new, self.numbers], (new.shape[0], self.capacity, *new.shape[2:]))
        return self.histories[new]
