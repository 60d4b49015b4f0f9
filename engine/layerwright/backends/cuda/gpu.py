"""Memory, copies and streams on the first GPU, through CuPy."""

from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

import cupy
import numpy as np

from layerwright.core.errors import DeviceError
from layerwright.core.shapes import format_bytes


def address(array: Any) -> int:
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr


def available_bytes() -> int:
    return cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()


def zeros(nbytes: int) -> Any:
    try:
        buffer = cupy.zeros(nbytes, np.uint8)
    except MemoryError:
        raise DeviceError(
            f"The GPU has no room for {format_bytes(nbytes)} more; the weights are unharmed. Use a smaller batch "
            "(with accumulate to keep its effect), recompute or bf16, or close other programs that use the GPU."
        ) from None
    cupy.cuda.get_current_stream().synchronize()
    return buffer


@cache
def compiled(source: str) -> Any:
    """CuPy keeps the machine code on disk. Denormal numbers are flushed to zero, as on the CPU."""
    prelude = files(__package__).joinpath("prelude.cuh").read_text()
    return cupy.RawModule(code=prelude + source, options=("--std=c++17", "--ftz=true"))


class Queue:
    """Work for the GPU, done in order. It doesn't hold up other streams, so it can be captured while they run."""

    def __init__(self) -> None:
        self.stream = cupy.cuda.Stream(non_blocking=True)

    def copy(self, source: int, destination: int, nbytes: int) -> None:
        """Between any two of host and GPU memory."""
        if nbytes:
            cupy.cuda.runtime.memcpyAsync(destination, source, nbytes, cupy.cuda.runtime.memcpyDefault, self.stream.ptr)

    def wait_for(self, other: "Queue | None" = None) -> None:
        """What follows comes after the work of another queue, or of the caller's own CuPy stream."""
        self.stream.wait_event((other.stream if other else cupy.cuda.get_current_stream()).record())

    def captured(self, enqueue: Callable[[], None]) -> Any:
        with self.stream:
            self.stream.begin_capture()
            try:
                enqueue()
            finally:
                graph = self.stream.end_capture()
        return graph


def pinned(nbytes: int) -> np.ndarray:
    return np.frombuffer(cupy.cuda.alloc_pinned_memory(nbytes), np.uint8, nbytes)
