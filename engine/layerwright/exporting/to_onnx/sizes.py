"""Which numbers in a computation depend on the batch size or on a length.

Layers are traced at fixed sizes. So the model is traced again with each size changed by one, and the traces compared.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from layerwright.core.errors import GraphError
from layerwright.exporting.computation import BATCH, Computation, Ends, ExportError, Sizes
from layerwright.ops import Tensor
from layerwright.ops.layout import Slice
from layerwright.ops.spatial import Convolution, Pool

_SHORTEST_TRACED = 4
"""With fewer steps than this, layers skip calls."""


@dataclass(frozen=True)
class Varying:
    """slope * size + offset. With no size, it depends on several."""

    size: str | None
    slope: int = 1
    offset: int = 0


Extent = int | Varying


class Traces:
    """A computation, and for each size that may vary, a twin in which that size is smaller by one."""

    def __init__(self, ends: Ends, lengths: Sizes, varying: bool) -> None:
        sizes = {BATCH: 3, **lengths}
        self.computation, self.varying = Computation(ends, sizes), varying
        self._twins = {
            name: _paired(self.computation, Computation(ends, sizes | {name: size - 1}), name)
            for name, size in sizes.items()
            if varying or name == BATCH
        }

    def twins(self, part: Any) -> dict[str, Any]:
        """The counterparts of a call or tensor."""
        return {name: twins[part] for name, twins in self._twins.items()}

    def follow(self, part: Any, read: Callable[[Any], int]) -> Extent:
        return self.fitted(read(part), {name: read(twin) for name, twin in self.twins(part).items()})

    def fitted(self, value: int, in_twins: Mapping[str, int]) -> Extent:
        slopes = {name: value - other for name, other in in_twins.items() if other != value}
        if len(slopes) != 1:
            return Varying(None) if slopes else value
        ((name, slope),) = slopes.items()
        return Varying(name, slope, value - slope * self.computation.sizes[name])

    def shape(self, tensor: Tensor) -> list[Extent]:
        return self.shape_from(tensor, lambda each: each.shape)

    def shape_from(self, part: Any, read: Callable[[Any], tuple[int, ...]]) -> list[Extent]:
        twins = {name: read(twin) for name, twin in self.twins(part).items()}
        return [
            self.fitted(extent, {name: shape[axis] for name, shape in twins.items()})
            for axis, extent in enumerate(read(part))
        ]


def _paired(one: Computation, other: Computation, size: str) -> dict[Any, Any]:
    if [type(call.operation) for call in one.calls] != [type(call.operation) for call in other.calls]:
        differing = (a for a, b in zip(one.calls, other.calls, strict=False) if a.operation != b.operation)
        raise one.refusal(next(differing, one.calls[-1]), "ONNX", f"other steps for another {size}")
    pairs: dict[Any, Any] = {a.tensor: b.tensor for a, b in zip(one.inputs, other.inputs, strict=True)}
    pairs |= {a.tensor: b.tensor for a, b in zip(one.outputs, other.outputs, strict=True)}
    for call, twin in zip(one.calls, other.calls, strict=True):
        pairs |= zip((call, *call.inputs, *call.outputs), (twin, *twin.inputs, *twin.outputs), strict=False)
        if isinstance(call.operation, Convolution | Pool) and call.inputs[0].shape[1:] != twin.inputs[0].shape[1:]:
            window = call.operation.window
            if window.stride[1] > 1 or window.before[1] + window.after[1] < window.span(1) - 1:
                raise one.refusal(call, "ONNX", "a window that shortens the sequence")
    return pairs


def varying_traces(ends: Ends) -> Traces | None:
    """Traces in which the lengths vary, if the layers allow that."""
    usual = ends.lengths
    if not usual or min(usual.values()) < _SHORTEST_TRACED:
        return None
    # At its longest, a sequence takes a table of positions whole, and at any other length a slice of it.
    for change in (0, 1, -1):
        with suppress(GraphError, ExportError):
            traces = Traces(ends, {name: size + change for name, size in usual.items()}, varying=True)
            if change >= 0 or _kinds(traces.computation) == _kinds(Computation(ends, {BATCH: 3, **usual})):
                return traces
    return None


def _kinds(computation: Computation) -> list[type]:
    return [type(call.operation) for call in computation.calls if not isinstance(call.operation, Slice)]
