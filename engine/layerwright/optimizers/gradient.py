"""First-order optimisers. Each update is a formula, which the compiler fuses into the gradient's own pass."""

from abc import abstractmethod
from collections.abc import Sequence
from math import log
from typing import Any, ClassVar

import numpy as np

from layerwright import ops
from layerwright.core.errors import PropertyError
from layerwright.core.properties import Component, Registry, prop
from layerwright.ops import Expr
from layerwright.ops.formula import quick_divide


def _rate_property(default: float) -> Any:
    return prop(default, "The learning rate; a schedule scales it.", gt=0, le=1e30)


class Optimizer(Component):
    registry: ClassVar[Registry["Optimizer"]] = Registry("optimizer")

    rate: float = _rate_property(0.001)

    @property
    @abstractmethod
    def slots(self) -> tuple[str, ...]:
        """The names of the values that it keeps for each weight. They start at zero."""

    def step_scalars(self, steps: np.ndarray, rates: np.ndarray) -> Sequence[np.ndarray]:
        """The numbers that `update` needs at each of these steps, which count from 1."""
        return [rates]

    @property
    def scalar_count(self) -> int:
        return len(self.step_scalars(np.ones(1), np.ones(1)))

    @abstractmethod
    def update(
        self, weight: Expr, gradient: Expr, slots: Sequence[Expr], scalars: Sequence[Expr], decays: bool
    ) -> Sequence[Expr]:
        """The new weight, then the new slots."""


@Optimizer.registry.register
class Sgd(Optimizer):
    """Stochastic gradient descent, with optional momentum."""

    kind = "sgd"

    rate: float = _rate_property(0.01)
    momentum: float = prop(0.0, "The share of the last step's direction that carries on.", ge=0, lt=1)
    nesterov: bool = prop(False, "Look ahead along the momentum.")

    def check(self) -> None:
        if self.nesterov and not self.momentum:
            raise PropertyError("nesterov needs a momentum above 0.")

    @property
    def slots(self) -> tuple[str, ...]:
        return ("velocity",) if self.momentum else ()

    def update(
        self, weight: Expr, gradient: Expr, slots: Sequence[Expr], scalars: Sequence[Expr], decays: bool
    ) -> Sequence[Expr]:
        (rate,) = scalars
        if not self.momentum:
            return [weight - rate * gradient]
        velocity = self.momentum * slots[0] + gradient
        return [weight - rate * (gradient + self.momentum * velocity if self.nesterov else velocity), velocity]


@Optimizer.registry.register
class Adam(Optimizer):
    """Steps scaled for each weight by running means of its gradient and of the gradient's square."""

    kind = "adam"

    beta1: float = prop(0.9, "The memory of the gradient's mean.", ge=0, lt=1)
    beta2: float = prop(0.999, "The memory of the squared gradient's mean.", ge=0, lt=1)
    epsilon: float = prop(1e-8, "Added to the divisor.", ge=1e-30)

    @property
    def slots(self) -> tuple[str, ...]:
        return ("mean", "square")

    def step_scalars(self, steps: np.ndarray, rates: np.ndarray) -> Sequence[np.ndarray]:
        filled = [1 - np.exp(np.maximum(steps * log(max(beta, 1e-30)), -50)) for beta in (self.beta1, self.beta2)]
        correction = np.sqrt(filled[1])
        return [rates * correction / filled[0], self.epsilon * correction]

    def update(
        self, weight: Expr, gradient: Expr, slots: Sequence[Expr], scalars: Sequence[Expr], decays: bool
    ) -> Sequence[Expr]:
        mean = self.beta1 * slots[0] + (1 - self.beta1) * gradient
        square = self.beta2 * slots[1] + (1 - self.beta2) * gradient * gradient
        return [weight - scalars[0] * quick_divide(mean, ops.sqrt(square) + scalars[1]), mean, square]


@Optimizer.registry.register
class AdamW(Adam):
    """Adam, with weight decay kept apart from the gradient. Biases and normalisation gains don't decay."""

    kind = "adamw"

    weight_decay: float = prop(0.01, "Each step shrinks the weights by this share, times the rate.", ge=0)

    def step_scalars(self, steps: np.ndarray, rates: np.ndarray) -> Sequence[np.ndarray]:
        return [*super().step_scalars(steps, rates), rates * self.weight_decay]

    def update(
        self, weight: Expr, gradient: Expr, slots: Sequence[Expr], scalars: Sequence[Expr], decays: bool
    ) -> Sequence[Expr]:
        return super().update(weight - scalars[2] * weight if decays else weight, gradient, slots, scalars, decays)
