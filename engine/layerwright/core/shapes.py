"""Shapes and their limits."""

from math import prod

from layerwright.core.errors import GraphError

Shape = tuple[int, ...]

MAX_SAMPLE_RANK = 3
MAX_ELEMENTS = 2**31 - 1
ALIGNMENT = 64


def format_shape(shape: Shape) -> str:
    return ":".join(map(str, shape))


def checked_size(shape: Shape) -> int:
    """The number of elements; refuses shapes that are empty or overflow a 32-bit index."""
    if any(extent < 1 for extent in shape):
        raise GraphError(f"The shape {format_shape(shape)} has no elements.")
    size = prod(shape)
    if size > MAX_ELEMENTS:
        raise GraphError(f"A tensor of shape {format_shape(shape)} is above the limit of {MAX_ELEMENTS:,} elements.")
    return size


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def power_of_two_below(count: int) -> int:
    """The largest that isn't above the count, and at least 1."""
    return 1 << max(count, 1).bit_length() - 1


def power_of_two_above(count: int) -> int:
    """The smallest that isn't below the count."""
    return power_of_two_below(2 * count - 1)


def format_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.0f} {unit}" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"
