"""Layers that bring inputs to a common scale, and outputs back to their units and bounds."""

from typing import ClassVar, Literal

import numpy as np

from layerwright import ops
from layerwright.core.errors import GraphError, PropertyError
from layerwright.core.properties import prop
from layerwright.layers.base import Layer, register_layer
from layerwright.layers.scope import Scope
from layerwright.ops import Tensor


def per_feature(name: str, values: tuple[float, ...], x: Tensor) -> Tensor:
    if len(values) not in (1, x.shape[-1]):
        raise GraphError(f"{name} has {len(values)} values; give one, or one for each of the {x.shape[-1]} features.")
    return ops.constant(np.array(values, np.float32))


class FittedScale(Layer):
    """A centre and a spread for each feature, measured when the network first trains unless they are given."""

    category = "Scaling"
    resetting_properties = ("method",)
    measures: ClassVar[Literal["source", "targets"]]

    method: Literal["standard", "min_max", "robust"] = prop(
        "standard", "Mean and deviation; the range, mapped to -1..1; or median and interquartile range."
    )
    centre: tuple[float, ...] = prop((), "Fixed centres, in place of measured ones.")
    spread: tuple[float, ...] = prop((), "Fixed spreads, in place of measured ones.", gt=0)

    def measure(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centre and spread of each feature. A constant feature gets a spread of 1."""
        columns = values.reshape(-1, values.shape[-1]).astype(np.float64)
        deviation = columns.std(0)
        if self.method == "standard":
            centre, spread = columns.mean(0), deviation
        elif self.method == "min_max":
            centre, spread = (columns.max(0) + columns.min(0)) / 2, np.ptp(columns, 0) / 2
        else:
            low, centre, high = np.percentile(columns, [25, 50, 75], axis=0)
            spread = np.where(high > low, high - low, deviation)
        return centre, np.where(np.ptp(columns, 0) > 0, spread, 1.0)

    def centre_and_spread(self, scope: Scope, x: Tensor) -> tuple[Tensor, Tensor]:
        scope.state("measured", (1,))
        centre, spread = scope.state("centre", x.shape[-1:]), scope.state("spread", x.shape[-1:], 1.0)
        return (
            per_feature("centre", self.centre, x) if self.centre else centre,
            per_feature("spread", self.spread, x) if self.spread else spread,
        )


@register_layer
class Scaling(FittedScale):
    """(x - centre) / spread for each feature, measured on the training rows."""

    kind = "scaling"
    measures = "source"

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return ops.apply(lambda x, centre, spread: (x - centre) / spread, x, *self.centre_and_spread(scope, x))


@register_layer
class Unscaling(FittedScale):
    """x * spread + centre for each output, measured on the training targets."""

    kind = "unscaling"
    measures = "targets"

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return ops.apply(lambda x, centre, spread: x * spread + centre, x, *self.centre_and_spread(scope, x))


@register_layer
class Clamp(Layer):
    """Keeps each value within bounds."""

    kind = "clamp"
    category = "Scaling"

    minimum: tuple[float, ...] = prop((), "The lower bound, or one for each feature; empty for none.")
    maximum: tuple[float, ...] = prop((), "The upper bound, or one for each feature; empty for none.")

    def check(self) -> None:
        comparable = len(self.minimum) == len(self.maximum) or 1 in (len(self.minimum), len(self.maximum))
        if comparable and np.any(np.array(self.minimum) > np.array(self.maximum)):
            raise PropertyError("minimum can't be above maximum.")

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        if self.minimum:
            x = ops.maximum(x, per_feature("minimum", self.minimum, x))
        return ops.minimum(x, per_feature("maximum", self.maximum, x)) if self.maximum else x
