"""How the learning rate changes in the course of training."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from layerwright.core.properties import Component, Registry, prop


def _final_property(default: float) -> Any:
    return prop(default, "The share of the rate that is left at the end.", ge=0, le=1)


def _eased(start: float, end: float, progress: np.ndarray) -> np.ndarray:
    return end + (start - end) * (1 + np.cos(np.pi * progress)) / 2


class Schedule(Component):
    """Works on progress from 0 to 1, so that it fits a number of epochs and a time budget alike."""

    registry: ClassVar[Registry["Schedule"]] = Registry("schedule")

    @abstractmethod
    def factor(self, progress: np.ndarray) -> np.ndarray:
        """What the optimiser's rate is multiplied by."""


@Schedule.registry.register
class Constant(Schedule):
    """The same rate throughout."""

    kind = "constant"

    def factor(self, progress: np.ndarray) -> np.ndarray:
        return np.ones_like(progress)


@Schedule.registry.register
class Step(Schedule):
    """Equal stages, each at a lower rate than the one before."""

    kind = "step"

    stages: int = prop(3, "The number of stages.", ge=1, le=10_000)
    ratio: float = prop(0.1, "Each stage's rate as a share of the one before.", gt=0, le=1)

    def factor(self, progress: np.ndarray) -> np.ndarray:
        return self.ratio ** np.minimum(np.floor(progress * self.stages + 1e-9), self.stages - 1)


@Schedule.registry.register
class Exponential(Schedule):
    """Falls by the same share at every step."""

    kind = "exponential"

    final: float = prop(0.01, "The share of the rate that is left at the end.", gt=0, le=1)

    def factor(self, progress: np.ndarray) -> np.ndarray:
        return self.final**progress


@Schedule.registry.register
class Cosine(Schedule):
    """Falls along half a cosine."""

    kind = "cosine"

    final: float = _final_property(0.0)

    def factor(self, progress: np.ndarray) -> np.ndarray:
        return _eased(1, self.final, progress)


@Schedule.registry.register
class OneCycle(Schedule):
    """Rises from a 25th of the rate to all of it, then falls along half a cosine."""

    kind = "one_cycle"

    warmup: float = prop(0.3, "The share of training in which the rate rises.", gt=0, lt=1)
    final: float = _final_property(0.0001)

    def factor(self, progress: np.ndarray) -> np.ndarray:
        falling = _eased(1, self.final, (progress - self.warmup) / (1 - self.warmup))
        return np.where(progress < self.warmup, _eased(1 / 25, 1, progress / self.warmup), falling)
