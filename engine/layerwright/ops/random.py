"""Random numbers as a hash of seed and position, so that no device, thread count or recomputation changes them."""

from layerwright.ops.elementwise import apply
from layerwright.ops.formula import Expr, to_float, where
from layerwright.ops.tensor import Tensor, positions


def mix(bits: Expr) -> Expr:
    """Spreads every bit of a 32-bit integer over all the others (the constants of MurmurHash3's finaliser)."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


def dropped(x: Expr, rate: float, seed: Expr, row: Expr, column: Expr) -> Expr:
    """Zero with probability `rate`; otherwise x, scaled so that the mean stays."""
    uniform = to_float(mix(mix(seed ^ mix(row)) + column) >> 8) * 2.0**-24
    return where(uniform < rate, 0.0, x / (1 - rate))


def dropout(x: Tensor, rate: float, seed: Tensor) -> Tensor:
    rows, columns = positions(*x.shape[:-1], 1), positions(x.shape[-1])
    return apply(lambda value, *place: dropped(value, rate, *place), x, seed, rows, columns)
