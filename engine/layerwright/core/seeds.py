"""What may seed the engine's random choices."""

from numbers import Integral

from layerwright.core.errors import PropertyError

SEED_LIMIT = 2**63


def is_seed(value: object) -> bool:
    return isinstance(value, Integral) and 0 <= int(value) < SEED_LIMIT


def checked_seed(seed: int) -> int:
    """As a plain int, which JSON can hold."""
    if not is_seed(seed):
        raise PropertyError(f"seed can't be {seed!r}: it must be a whole number, at least 0 and below 2^63.")
    return int(seed)
