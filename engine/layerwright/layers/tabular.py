"""Layers for the features of a table."""

from math import pi

from layerwright import ops
from layerwright.core.properties import prop
from layerwright.layers.base import WeightedLayer, register_layer, require_rank
from layerwright.layers.basic import count_property
from layerwright.layers.initializers import normal, uniform
from layerwright.layers.scope import Scope
from layerwright.ops import Tensor

# Gains are learned this much faster than weights, so that features are chosen early in training.
_GAIN_RATE = 6.0


@register_layer
class Periodic(WeightedLayer):
    """Each feature times a learned gain, followed by gain * cos(frequency * feature + phase) for each of its waves.

    The waves let the dense layers after it fit sharp changes in a single number, as trees do.
    """

    kind = "periodic"
    category = "Basic"

    waves: int = count_property(8, "The number of cosines of each feature.")
    features: int | None = prop(None, "Only this many features, from the first, get waves; none means all.", ge=0)
    frequency: float = prop(2.0, "The spread of the first frequencies. Higher fits finer detail, and more noise.", gt=0)

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        require_rank(x, 1)
        batch, width = x.shape
        gain = 1 + _GAIN_RATE * scope.parameter("gain", (width,))
        count = width if self.features is None else min(self.features, width)
        if not count:
            return x * gain
        # Declared as vectors, which weight decay leaves alone.
        frequency, phase = (
            ops.reshape(scope.parameter(name, (self.waves * count,), start), (self.waves, count))
            for name, start in (("frequency", normal(self.frequency)), ("phase", uniform(pi)))
        )
        waves = ops.apply(
            lambda x, gain, frequency, phase: gain * ops.cos(frequency * x + phase),
            ops.reshape(ops.take_slice(x, 1, 0, count), (batch, 1, count)),
            ops.take_slice(gain, 0, 0, count),
            frequency,
            phase,
        )
        return ops.concatenate([x * gain, ops.reshape(waves, (batch, self.waves * count))])
