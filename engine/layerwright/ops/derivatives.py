"""Reverse-mode differentiation of formulas: one rule for each primitive."""

from collections.abc import Callable, Sequence
from math import pi

from layerwright.ops.formula import Expr, argument, constant, cos, exp, row_sum, sigmoid, sign, sin, walk, where

# A rule gets the upstream gradient, the result and the operands. It prefers the result to the operands, because the
# result is usually kept anyway and the operands then need not be.
_RULES: dict[str, Callable[..., tuple[Expr | None, ...]]] = {
    "add": lambda g, y, a, b: (g, g),
    "subtract": lambda g, y, a, b: (g, -g),
    "multiply": lambda g, y, a, b: (g * b, g * a),
    "divide": lambda g, y, a, b: (g / b, -g * (y / b)),
    "negate": lambda g, y, x: (-g,),
    "abs": lambda g, y, x: (g * sign(x),),
    "sqrt": lambda g, y, x: (g * (0.5 / y),),
    "exp": lambda g, y, x: (g * y,),
    "log": lambda g, y, x: (g / x,),
    "sin": lambda g, y, x: (g * cos(x),),
    "cos": lambda g, y, x: (-g * sin(x),),
    "tanh": lambda g, y, x: (g * (1 - y * y),),
    "erf": lambda g, y, x: (g * (2 / pi**0.5) * exp(-(x * x)),),
    "sigmoid": lambda g, y, x: (g * y * (1 - y),),
    "softplus": lambda g, y, x: (g * sigmoid(x),),
    "softmax": lambda g, y, x: (y * (g - row_sum(g * y)),),
    "row_sum": lambda g, y, x: (row_sum(g),),
    "maximum": lambda g, y, a, b: (where(y > b, g, 0.0), where(y > b, 0.0, g)),
    "minimum": lambda g, y, a, b: (where(y < b, g, 0.0), where(y < b, 0.0, g)),
    "where": lambda g, y, test, a, b: (None, where(test, g, 0.0), where(test, 0.0, g)),
}


def derivatives(results: Sequence[Expr], upstream: Sequence[Expr], wanted: Sequence[Expr]) -> list[Expr | None]:
    """The gradient of sum(result * upstream) for each wanted node, or None where nothing flows to it."""
    order = walk(results)
    affected = set(wanted)
    for node in order:
        if node.name in _RULES and any(operand in affected for operand in node.operands):
            affected.add(node)

    gradients: dict[Expr, Expr] = {}

    def accumulate(node: Expr, gradient: Expr | None) -> None:
        if gradient is not None and node in affected:
            gradients[node] = gradients[node] + gradient if node in gradients else gradient

    for result, gradient in zip(results, upstream, strict=True):
        accumulate(result, gradient)
    for node in reversed(order):
        if node in gradients and node.name in _RULES:
            for operand, share in zip(
                node.operands, _RULES[node.name](gradients[node], node, *node.operands), strict=True
            ):
                accumulate(operand, share)
    return [gradients.get(node) for node in wanted]


def argument_gradients(results: Sequence[Expr], upstream: Sequence[Expr], count: int) -> list[Expr]:
    """For each of the first `count` arguments, with zero where nothing flows."""
    found = derivatives(results, upstream, [argument(index) for index in range(count)])
    return [constant(0) if gradient is None else gradient for gradient in found]
