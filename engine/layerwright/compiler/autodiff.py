"""Reverse-mode differentiation of a list of calls, by each operation's own gradient rule."""

from collections.abc import Sequence

from layerwright.ops.tensor import Differentiable, Tensor, calls_behind, constant


def gradients(loss: Tensor, parameters: Sequence[Tensor], scale: float = 1.0) -> dict[Tensor, Tensor]:
    """The gradient of `scale * loss` for each parameter that has any effect on it."""
    calls = calls_behind([loss])
    affected = set(parameters)
    for call in calls:
        if any(tensor in affected for tensor in call.inputs):
            affected.update(tensor for tensor in call.outputs if tensor.dtype == "float32")

    found = {loss: constant(float(scale))}
    for call in reversed(calls):
        upstream = [found.get(tensor) for tensor in call.outputs]
        wanted = [tensor in affected for tensor in call.inputs]
        if any(wanted) and any(gradient is not None for gradient in upstream):
            assert isinstance(call.operation, Differentiable)
            shares = call.operation.gradient(call, upstream, wanted)
            for tensor, want, share in zip(call.inputs, wanted, shares, strict=True):
                if want and share is not None:
                    found[tensor] = found[tensor] + share if tensor in found else share
    return {parameter: found[parameter] for parameter in parameters if parameter in found}
