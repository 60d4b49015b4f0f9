"""Convolution over sequences and images, and upsampling."""

from typing import Literal

from layerwright import ops
from layerwright.core.properties import prop
from layerwright.layers.base import Layer, WeightedLayer, register_layer, require_rank
from layerwright.layers.basic import activation_property, count_property
from layerwright.layers.initializers import InitializerName, for_biases, for_weights, initializer_property
from layerwright.layers.scope import Scope
from layerwright.layers.windows import MAX_WINDOW, Windowed, extents_property, margin_property
from layerwright.ops import ActivationName, Tensor, Window


class _Convolution(Windowed, WeightedLayer):
    category = "Convolution"

    filters: int = count_property(32, "The number of output channels.")
    kernel: tuple[int, ...] = extents_property((3,), "The size of the window.")
    stride: tuple[int, ...] = extents_property((1,), "How far the window moves.")
    padding: Literal["valid", "same", "causal"] = prop(
        "valid", "None; zeros that keep the size at stride 1; or those zeros all at the start, to see only the past."
    )
    activation: ActivationName = activation_property()
    margin: tuple[int, ...] = margin_property()
    dilation: tuple[int, ...] = extents_property((1,), "The distance between the window's elements.")
    groups: int = count_property(1, "Divides channels and filters into groups that don't mix.")
    bias: bool = prop(True, "Add a learned offset to each filter.")
    initializer: InitializerName = initializer_property()

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        image = self.as_image(scope.fill_padding(x))
        window = Window(self.pair(self.kernel), self.pair(self.stride), self.pair(self.dilation))
        window = self.padded(window, image, self.padding, self.margin)
        shape = (*window.size, max(1, x.shape[-1] // self.groups), self.filters)
        weight = scope.parameter("weight", shape, for_weights(self.initializer, shape))
        y = ops.convolve(image, weight, window, self.groups)
        if self.bias:
            y = y + scope.parameter("bias", (self.filters,), for_biases(self.initializer, shape))
        return self.masked_like(scope, self.from_image(ops.activate(y, self.activation)), x, window)


@register_layer
class Conv1d(_Convolution):
    """Slides learned filters along a sequence: steps:channels gives steps:filters."""

    kind = "conv1d"
    axes = 1


@register_layer
class Conv2d(_Convolution):
    """Slides learned filters over an image: height:width:channels gives height:width:filters."""

    kind = "conv2d"
    axes = 2


@register_layer
class Upsample(Layer):
    """Enlarges a sequence or an image by repeating each step or pixel."""

    kind = "upsample"
    category = "Convolution"
    keeps_steps = False

    factor: int = prop(2, "How often each step, or each pixel along both axes, is repeated.", ge=1, le=MAX_WINDOW)

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        require_rank(x, 2, 3)
        mask = scope.mask(x)
        for axis in range(len(x.shape) - 2, 0, -1):
            x = self._repeat(x, axis)
        return x if mask is None else scope.with_mask(x, self._repeat(mask, 1))

    def _repeat(self, x: Tensor, axis: int) -> Tensor:
        outer, inner = x.shape[: axis + 1], x.shape[axis + 1 :]
        repeated = ops.broadcast(ops.reshape(x, (*outer, 1, *inner)), (*outer, self.factor, *inner))
        return ops.reshape(repeated, (*outer[:-1], outer[-1] * self.factor, *inner))
