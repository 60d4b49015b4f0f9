"""Activation functions, as formulas."""

from collections.abc import Callable
from math import pi
from typing import Literal

from layerwright.ops.elementwise import Map, Result, apply
from layerwright.ops.formula import Expr, argument, erf, exp, maximum, minimum, sigmoid, softmax, softplus, tanh, where
from layerwright.ops.layout import Reshape, reshape
from layerwright.ops.tensor import Tensor

ActivationName = Literal[
    "identity", "relu", "leaky_relu", "elu", "sigmoid", "tanh", "gelu", "gelu_tanh", "silu", "softplus", "softmax"
]

ACTIVATIONS: dict[ActivationName, Callable[[Expr], Expr]] = {
    "identity": lambda x: x,
    "relu": lambda x: maximum(x, 0),
    "leaky_relu": lambda x: where(x > 0, x, 0.01 * x),
    "elu": lambda x: where(x > 0, x, exp(minimum(x, 1)) - 1),
    "sigmoid": sigmoid,
    "tanh": tanh,
    "gelu": lambda x: x * (0.5 + 0.5 * erf(x * 0.5**0.5)),
    "gelu_tanh": lambda x: x * sigmoid((8 / pi) ** 0.5 * x * (1 + 0.044715 * x * x)),
    "silu": lambda x: x * sigmoid(x),
    "softplus": softplus,
    "softmax": softmax,
}


def activate(x: Tensor, name: ActivationName) -> Tensor:
    return apply(ACTIVATIONS[name], x)


def without_final(x: Tensor, *names: ActivationName) -> Tensor:
    """What x was before one of these activations, if that was the last thing to happen to it; otherwise x."""
    if x.call is None:
        return x
    operation = x.call.operation
    if isinstance(operation, Reshape):
        before = without_final(x.call.inputs[0], *names)
        return x if before is x.call.inputs[0] else reshape(before, x.shape)
    candidates = [Map(x.shape, (Result(ACTIVATIONS[name](argument(0)), x.shape),)) for name in names]
    return x.call.inputs[0] if operation in candidates else x
