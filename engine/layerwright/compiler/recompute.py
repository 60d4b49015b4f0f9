"""Trades time for memory: the backward pass computes activations again, from a few that are kept."""

from collections.abc import Collection, Sequence
from math import sqrt

from layerwright.ops.tensor import Call, Tensor, calls_behind


def _segments(forward: Sequence[Call], boundaries: Collection[Tensor]) -> dict[Call, int]:
    """Cuts at layer boundaries, into segments about as large as all the kept boundaries together."""
    total = sum(tensor.nbytes for call in forward for tensor in call.outputs)
    goal = sqrt(total * sum(tensor.nbytes for tensor in boundaries) / len(boundaries))
    segments, number, size = {}, 0, 0
    for call in forward:
        segments[call] = number
        size += sum(tensor.nbytes for tensor in call.outputs)
        if size >= goal and any(tensor in boundaries for tensor in call.outputs):
            number, size = number + 1, 0
    return segments


def with_recomputation(
    calls: Sequence[Call], loss: Tensor, boundaries: Collection[Tensor]
) -> tuple[list[Call], set[Call]]:
    """The calls, with copies of forward calls before the backward calls that need their results; and those copies."""
    assert loss.call is not None
    forward = [call for call in calls if call.serial <= loss.call.serial]
    segments = _segments(forward, set(boundaries))
    made = {tensor: segments[call] for call in forward for tensor in call.outputs}
    kept = {tensor for tensor, segment in made.items() if segment == segments[loss.call] or tensor.size < 4096}
    kept.update(tensor for call in forward for tensor in call.inputs if made.get(tensor) != segments[call])

    result, repeats = list(forward), set()
    copies: dict[Tensor, Tensor] = {}
    for call in calls[len(forward) :]:
        dropped = [tensor for tensor in call.inputs if tensor in made and tensor not in kept and tensor not in copies]
        for original in calls_behind(dropped, given=[*kept, *copies]) if dropped else []:
            outputs = tuple(Tensor(tensor.shape, tensor.dtype) for tensor in original.outputs)
            result.append(Call(original.operation, tuple(copies.get(each, each) for each in original.inputs), outputs))
            repeats.add(result[-1])
            copies.update(zip(original.outputs, outputs, strict=True))
        result.append(Call(call.operation, tuple(copies.get(each, each) for each in call.inputs), call.outputs))
    return result, repeats
