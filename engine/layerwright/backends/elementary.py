"""Elementary functions from arithmetic alone, so that they vectorise. Each is good to a few units in the last place.

The coefficients are minimax fits for relative error over the stated range.
"""

from collections.abc import Callable, Iterable, Sequence
from math import inf, nan, pi

from layerwright.ops.formula import Expr, from_bits, maximum, minimum, nearest, rewrite, to_bits, to_float, where

_ROUNDER = 1.5 * 2**23  # adding it leaves a small number's nearest integer in the low bits


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    result = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        result = result * x + coefficient
    return result


def _exp(x: Expr) -> Expr:
    x = minimum(maximum(x, -88.0), 88.7)
    biased = x * 1.44269504089 + (_ROUNDER + 127)
    power = biased - (_ROUNDER + 127)
    rest = x - power * 0.693359375 + power * 2.12194440e-4
    return _polynomial(rest, (1, 0.999999707, 0.499991493, 0.166676365, 0.041897966, 0.00829030764)) * from_bits(
        to_bits(biased) << 23
    )


def _log(x: Expr) -> Expr:
    root_half = 0x3F3504F3
    shifted = to_bits(x) + (0x3F800000 - root_half)
    power, fraction = to_float((shifted >> 23) - 127), from_bits((shifted & 0x7FFFFF) + root_half)
    ratio = (fraction - 1) / (fraction + 1)
    value = ratio * _polynomial(ratio * ratio, (2, 2 / 3, 2 / 5, 2 / 7, 2 / 9)) + power * 0.69314718056
    return where(x > 0, where(x < inf, value, x), where(x >= 0, -inf, nan))


def _saturating(limit: float, numerator: Sequence[float], denominator: Sequence[float]) -> Callable[[Expr], Expr]:
    """An odd function that is ±1 beyond the limit."""

    def function(x: Expr) -> Expr:
        x = minimum(maximum(x, -limit), limit)
        return minimum(maximum(x * _polynomial(x * x, numerator) / _polynomial(x * x, denominator), -1), 1)

    return function


def _sine(x: Expr, quarter_turns: int) -> Expr:
    half_turns = nearest(x * (1 / pi) + quarter_turns / 2)
    shift = half_turns - quarter_turns / 2
    rest = x - shift * 3.140625 - shift * 9.67502593994140625e-4 - shift * 1.509957990978376432e-7
    value = rest * _polynomial(rest * rest, (1, -0.166666567, 0.00833302517, -0.000198074202, 2.60190565e-06))
    return from_bits(to_bits(value) ^ (to_bits(half_turns + _ROUNDER) << 31))


_FUNCTIONS: dict[str, Callable[[Expr], Expr]] = {
    "exp": _exp,
    "log": _log,
    "sin": lambda x: _sine(x, 0),
    "cos": lambda x: _sine(x, 1),
    "tanh": _saturating(
        9.0,
        (0.999999988, 0.134132471, 0.00353402702, 2.12510473e-05, 1.42692333e-08),
        (1, 0.467465698, 0.0260227519, 0.000334886507, 8.14512531e-07),
    ),
    "erf": _saturating(
        4.0,
        (1.12837915, 0.189667496, 0.0526681745, 0.00373837566, 0.000285062998, 2.06646989e-06),
        (1, 0.501421224, 0.113819238, 0.0149143362, 0.00115738359, 3.82700276e-05),
    ),
}


def expand_functions(formulas: Iterable[Expr]) -> tuple[Expr, ...]:
    return rewrite(formulas, lambda node, new: _FUNCTIONS[node.name](*new) if node.name in _FUNCTIONS else None)
