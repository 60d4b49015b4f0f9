"""Refuses work that can't fit in memory, before any of it is allocated."""

from collections.abc import Callable

from layerwright.core.errors import DeviceError, GraphError
from layerwright.core.shapes import format_bytes
from layerwright.network.runtime import Runtime
from layerwright.network.store import ALWAYS_FITS

_REUSED = ("activations", "derived", "gradients", "optimizer")


def require_room(runtime: Runtime, bytes_for: Callable[[int], int], batch: int, what: str, advice: str = "") -> None:
    """`bytes_for` gives the need at a batch size, beyond the parameters themselves."""

    def need(rows: int) -> float:
        try:
            return bytes_for(rows)
        except GraphError:
            # A tensor above the size limit; any other problem shows at a batch of one too.
            bytes_for(1)
            return float("inf")

    needed = need(batch)
    if needed <= ALWAYS_FITS:
        return
    storage = runtime.storage
    room = runtime.backend.available_bytes() + sum(storage.buffers[name] for name in _REUSED)
    if needed <= room:
        return
    fitting = batch // 2
    while fitting and need(fitting) > 0.9 * room:
        fitting //= 2
    amount = "tensors above the size limit" if needed == float("inf") else format_bytes(needed)
    remedy = (
        f"A batch size of {fitting} would fit.{advice}"
        if fitting
        else "Not even one sample fits: make the network smaller."
    )
    raise DeviceError(
        f"{what} in batches of {batch} needs {amount}, and {format_bytes(room)} of memory is free. {remedy}"
    )
