"""First values of parameters."""

from collections.abc import Callable
from math import prod
from typing import Any, Literal

import numpy as np

from layerwright.core.properties import prop
from layerwright.core.shapes import Shape

Initializer = Callable[["np.random.Generator", Shape], np.ndarray]
InitializerName = Literal["glorot", "he", "pytorch", "uniform"]


def initializer_property() -> Any:
    return prop("glorot", "How the weights start: Glorot, He (for deep ReLU stacks), PyTorch's, or within ±0.05.")


def filled(value: float) -> Initializer:
    return lambda random, shape: np.full(shape, value, np.float32)


def uniform(bound: float) -> Initializer:
    return lambda random, shape: (random.random(shape, np.float32) - 0.5) * (2 * bound)


def normal(deviation: float) -> Initializer:
    return lambda random, shape: random.standard_normal(shape, np.float32) * deviation


def for_weights(name: InitializerName, shape: Shape) -> Initializer:
    """For a shape (*window, inputs, outputs)."""
    fan_in, fan_out = prod(shape[:-1]), prod(shape[:-2]) * shape[-1]
    bounds = {"glorot": (6 / (fan_in + fan_out)) ** 0.5, "he": (6 / fan_in) ** 0.5, "pytorch": fan_in**-0.5}
    return uniform(bounds.get(name, 0.05))


def for_biases(name: InitializerName, weight_shape: Shape) -> Initializer:
    return for_weights(name, weight_shape) if name == "pytorch" else filled(0)
