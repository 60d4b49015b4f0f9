"""Aligned host memory."""

import mmap
from contextlib import suppress
from math import isfinite
from pathlib import Path

import numpy as np

from layerwright.core.errors import DeviceError
from layerwright.core.shapes import ALIGNMENT, format_bytes

_HUGE_PAGE = 2**21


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
    """This reads a whole data set or all the weights. A finite sum settles it in one quick pass."""
    with np.errstate(all="ignore"):
        return isfinite(np.einsum("i->", array.ravel("K"))) or bool(np.isfinite(array).all())


def available_bytes() -> int:
    """Memory that this process can still take, within its container's limit if it has one."""
    import psutil

    available = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        available = min(
            available, int(Path("/sys/fs/cgroup/memory.max").read_bytes()) - psutil.Process().memory_info().rss
        )
    return available
