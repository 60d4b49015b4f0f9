"""Primitives that have a gradient rule of their own but are computed from simpler ones, on every device."""

from collections.abc import Callable, Iterable

from layerwright.ops.formula import Expr, exp, log, maximum, rewrite, row_max, row_sum, where


def _softmax(x: Expr) -> Expr:
    raised = exp(x - row_max(x))
    return raised * (1 / row_sum(raised))


def _softplus(x: Expr) -> Expr:
    small = exp(-abs(x))
    return maximum(x, 0) + where(small < 0.01, small * (1 - small * (0.5 - small / 3)), log(1 + small))


_EXPANSIONS: dict[str, Callable[[Expr], Expr]] = {
    "sigmoid": lambda x: 1 / (1 + exp(-x)),
    "softmax": _softmax,
    "softplus": _softplus,
    "stop_gradient": lambda x: x,
}


def expand_composites(formulas: Iterable[Expr]) -> tuple[Expr, ...]:
    return rewrite(formulas, lambda node, new: _EXPANSIONS[node.name](*new) if node.name in _EXPANSIONS else None)
