"""What a loss is."""

from abc import abstractmethod
from typing import ClassVar, Self

import numpy as np

from layerwright.core.errors import DataError
from layerwright.core.properties import Component, Registry
from layerwright.core.shapes import Shape, format_shape
from layerwright.ops import ActivationName, Tensor


class Loss(Component):
    """How far outputs are from targets. The loss of a batch is the mean of its terms."""

    registry: ClassVar[Registry["Loss"]] = Registry("loss")

    includes: ClassVar[ActivationName | None] = None
    """An activation that is part of the loss. If the network ends in it, the loss reads the logits before it."""

    @abstractmethod
    def terms(self, output: Tensor, target: Tensor) -> Tensor:
        """One term for each element of the output."""

    def targets(self, values: np.ndarray, output_shape: Shape) -> np.ndarray:
        """The user's targets, checked and in the form that `terms` takes."""
        if _squeezed(values.shape[1:]) != _squeezed(output_shape):
            raise DataError(
                f"Each target has the shape {format_shape(values.shape[1:]) or 1}, "
                f"but the network's output has {format_shape(output_shape)}."
            )
        return np.ascontiguousarray(values, np.float32).reshape(len(values), *output_shape)

    def fitted(self, targets: np.ndarray, output_shape: Shape) -> Self:
        """This loss, with whatever it takes from the training targets filled in."""
        return self


def _squeezed(shape: Shape) -> Shape:
    return tuple(extent for extent in shape if extent != 1)


def require_within(values: np.ndarray, low: float, high: float, what: str) -> None:
    if values.min() < low or values.max() > high:
        row, *_ = place = tuple(np.argwhere((values < low) | (values > high))[0])
        raise DataError(f"{what} must be from {low} to {high}, but row {row} has {values[place]}.")


def balancing_weights(counts: np.ndarray) -> tuple[float, ...]:
    """Weights under which each class that occurs counts alike, and the mean weight of a sample is 1."""
    occurring = counts > 0
    return tuple(np.where(occurring, counts.sum() / occurring.sum() / np.where(occurring, counts, 1), 1.0).tolist())
