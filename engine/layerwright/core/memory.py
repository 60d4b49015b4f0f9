"""Aligned host memory."""

import mmap
from contextlib import suppress
from pathlib import Path

import numpy as np

from layerwright.core.errors import DeviceError
from layerwright.core.shapes import ALIGNMENT, format_bytes

_HUGE_PAGE, _PIECE = 2**21, 2**17


def aligned_zeros(nbytes: int) -> np.ndarray:
    """Zeroed bytes that start on a cache line. Large blocks ask for huge pages, which spare the address cache."""
    try:
        if nbytes < _HUGE_PAGE:
            block = np.zeros(nbytes + ALIGNMENT, np.uint8)
            return block[-block.ctypes.data % ALIGNMENT :][:nbytes]
        mapping = mmap.mmap(-1, nbytes + _HUGE_PAGE, access=mmap.ACCESS_COPY)
    except (MemoryError, OSError):
        raise DeviceError(f"There isn't enough memory for a block of {format_bytes(nbytes)}.") from None
    block = np.frombuffer(mapping, np.uint8)
    start = -block.ctypes.data % _HUGE_PAGE
    with suppress(AttributeError, OSError):
        mapping.madvise(mmap.MADV_HUGEPAGE, start, nbytes)
    return block[start:][:nbytes]


def all_finite(array: np.ndarray) -> bool:
    """In pieces that stay in cache, since this reads a whole data set or all the weights."""
    values = array.ravel("K")
    return all(np.isfinite(values[start : start + _PIECE]).all() for start in range(0, values.size, _PIECE))


def available_bytes() -> int:
    """Memory that this process can still take, within its container's limit if it has one."""
    import psutil

    available = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        available = min(
            available, int(Path("/sys/fs/cgroup/memory.max").read_bytes()) - psutil.Process().memory_info().rss
        )
    return available
