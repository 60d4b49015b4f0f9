"""Batch, layer and RMS normalisation."""

from typing import Any

from layerwright import ops
from layerwright.core.properties import prop
from layerwright.layers.base import WeightedLayer, register_layer
from layerwright.layers.basic import activation_property
from layerwright.layers.scope import Scope
from layerwright.ops import ActivationName, Expr, Tensor


def _epsilon_property() -> Any:
    return prop(1e-5, "Added to the variance, so that nothing is divided by zero.", ge=1e-30)


@register_layer
class BatchNorm(WeightedLayer):
    """Standardises each channel over the batch, then applies a learned gain and bias.

    Prediction, and training while frozen, use running statistics, folded into one multiply-add.
    """

    kind = "batch_norm"
    category = "Normalisation"

    activation: ActivationName = activation_property()
    momentum: float = prop(0.1, "How far each batch moves the running statistics.", gt=0, le=1)
    epsilon: float = _epsilon_property()

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        channels = x.shape[-1:]
        gain, bias = scope.parameter("gain", channels, 1.0), scope.parameter("bias", channels)
        mean, variance = scope.state("mean", channels), scope.state("variance", channels, 1.0)
        scope.recording.uses_batch_statistics |= not scope.frozen
        if scope.training and not scope.frozen:
            mean, variance = self._measure(scope, x, mean, variance)
        factor = ops.apply(lambda gain, variance: gain / ops.sqrt(variance + self.epsilon), gain, variance)
        return ops.activate(ops.apply(lambda x, m, f, b: (x - m) * f + b, x, mean, factor, bias), self.activation)

    def _measure(
        self, scope: Scope, x: Tensor, running_mean: Tensor, running_variance: Tensor
    ) -> tuple[Tensor, Tensor]:
        mask, channels = scope.mask(x), x.shape[-1:]
        real = ops.constant(1.0) if mask is None else ops.reshape(mask, (*mask.shape, 1))
        count = ops.constant(x.size / channels[0]) if mask is None else ops.maximum(ops.total(mask), 1)
        (total,) = ops.apply_many(lambda x, real: [x * real], x, real, shape=channels)
        mean = total / count
        # Deviations from the mean sum to zero, so the variance has no gradient through the mean.
        (squares,) = ops.apply_many(
            lambda x, mean, real: [(x - ops.stop_gradient(mean)) ** 2 * real], x, mean, real, shape=channels
        )

        def blended(old: Expr, new: Expr) -> Expr:
            return old + self.momentum * (new - old)

        def blended_variance(old: Expr, squares: Expr, count: Expr) -> Expr:
            return ops.where(count > 1, blended(old, squares / ops.maximum(count - 1, 1)), old)

        scope.update(running_mean, ops.apply(blended, running_mean, mean))
        scope.update(running_variance, ops.apply(blended_variance, running_variance, squares, count))
        return mean, squares / count


def _unit_rms(x: Expr, features: int, epsilon: float) -> Expr:
    return x * (1 / ops.sqrt(ops.row_sum(x * x) / features + epsilon))


@register_layer
class LayerNorm(WeightedLayer):
    """Standardises along the last axis, then applies a learned gain and bias."""

    kind = "layer_norm"
    category = "Normalisation"

    epsilon: float = _epsilon_property()

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        features = x.shape[-1]

        def normalise(x: Expr, gain: Expr, bias: Expr) -> Expr:
            return _unit_rms(x - ops.row_sum(x) / features, features, self.epsilon) * gain + bias

        return ops.apply(normalise, x, scope.parameter("gain", (features,), 1.0), scope.parameter("bias", (features,)))


@register_layer
class RmsNorm(WeightedLayer):
    """Divides by the root mean square along the last axis, then applies a learned gain."""

    kind = "rms_norm"
    category = "Normalisation"

    epsilon: float = _epsilon_property()

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        features = x.shape[-1]
        gain = scope.parameter("gain", (features,), 1.0)
        return ops.apply(lambda x, gain: _unit_rms(x, features, self.epsilon) * gain, x, gain)
