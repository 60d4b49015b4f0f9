"""Losses of the difference between output and target."""

from abc import abstractmethod
from typing import Self

import numpy as np

from layerwright import ops
from layerwright.core.properties import prop
from layerwright.core.shapes import Shape
from layerwright.losses.base import Loss
from layerwright.ops import Expr, Tensor


class _ErrorLoss(Loss):
    @abstractmethod
    def of_error(self, error: Expr) -> Expr: ...

    def terms(self, output: Tensor, target: Tensor) -> Tensor:
        return ops.apply(lambda output, target: self.of_error(output - target), output, target)


@Loss.registry.register
class MeanSquaredError(_ErrorLoss):
    """The mean of error²."""

    kind = "mse"

    def of_error(self, error: Expr) -> Expr:
        return error * error


@Loss.registry.register
class NormalizedSquaredError(_ErrorLoss):
    """The mean of error², over the targets' variance: 1 for always answering their mean, 0 for a perfect fit."""

    kind = "normalized_squared_error"

    variance: float | None = prop(None, "The divisor; none takes the training targets' variance.", gt=0)

    def fitted(self, targets: np.ndarray, output_shape: Shape) -> Self:
        return self.replace(variance=self.variance or float(targets.var(0, np.float64).mean()) or 1.0)

    def of_error(self, error: Expr) -> Expr:
        return error * error / (self.variance or 1.0)


@Loss.registry.register
class AbsoluteError(_ErrorLoss):
    """The mean of |error|."""

    kind = "mae"

    def of_error(self, error: Expr) -> Expr:
        return abs(error)


@Loss.registry.register
class Huber(_ErrorLoss):
    """error² / 2 up to delta, and linear beyond it, so that outliers count less."""

    kind = "huber"

    delta: float = prop(1.0, "Where the loss turns from quadratic to linear.", gt=0)

    def of_error(self, error: Expr) -> Expr:
        return ops.where(abs(error) < self.delta, 0.5 * error * error, self.delta * (abs(error) - 0.5 * self.delta))


@Loss.registry.register
class Minkowski(_ErrorLoss):
    """The mean of |error| to a power."""

    kind = "minkowski"

    power: float = prop(1.5, "1 gives the absolute error and 2 the squared one.", ge=1, le=8)

    def of_error(self, error: Expr) -> Expr:
        return ops.maximum(abs(error), 1e-20) ** self.power
