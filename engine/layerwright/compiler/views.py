"""Calls that need no work, because their result is a stretch of their input's memory."""

from collections.abc import Iterable
from math import prod

from layerwright.ops.layout import Reshape, Slice
from layerwright.ops.tensor import ITEM_BYTES, Call, Tensor


def view_offset(call: Call) -> int | None:
    """Where the result starts within the input, in bytes; None if the call has to move data."""
    operation = call.operation
    if isinstance(operation, Reshape):
        return 0
    if isinstance(operation, Slice) and prod(call.inputs[0].shape[: operation.axis]) == 1:
        return operation.start * prod(call.inputs[0].shape[operation.axis + 1 :]) * ITEM_BYTES
    return None


class Views:
    """Finds the tensor that owns a view's memory."""

    def __init__(self, calls: Iterable[Call]) -> None:
        self.places: dict[Tensor, tuple[Tensor, int]] = {}
        self.working_calls: list[Call] = []
        for call in calls:
            offset = view_offset(call)
            if offset is None:
                self.working_calls.append(call)
            else:
                owner, start = self.place(call.inputs[0])
                self.places[call.outputs[0]] = (owner, start + offset)

    def place(self, tensor: Tensor) -> tuple[Tensor, int]:
        return self.places.get(tensor, (tensor, 0))

    def owner(self, tensor: Tensor) -> Tensor:
        return self.place(tensor)[0]
