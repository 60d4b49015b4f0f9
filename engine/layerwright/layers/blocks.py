"""Blocks, built from the other layers."""

from collections.abc import Callable
from typing import Literal

from layerwright import ops
from layerwright.core.properties import prop
from layerwright.layers.attention import Attention, AttentionProperties, SwiGlu
from layerwright.layers.base import WeightedLayer, register_layer, require_rank
from layerwright.layers.basic import Dense, activation_property, count_property
from layerwright.layers.convolution import Conv1d, Conv2d
from layerwright.layers.normalisation import BatchNorm, LayerNorm, RmsNorm
from layerwright.layers.scope import Scope
from layerwright.ops import ActivationName, Tensor


@register_layer
class TransformerBlock(AttentionProperties):
    """Self-attention, then a feed-forward network, each normalised and added to its input.

    With a second source it is a decoder block, which attends to that source in between.
    """

    kind = "transformer_block"
    category = "Blocks"
    max_sources = 2

    hidden: int = count_property(256, "The width of the feed-forward network.")
    activation: Literal["gelu", "gelu_tanh", "relu", "silu", "swiglu"] = prop("gelu", "The feed-forward function.")
    norm: Literal["layer", "rms"] = prop("layer", "The kind of normalisation.")
    norm_first: bool = prop(True, "Normalise before each part (pre-norm), and not after the sum.")
    epsilon: float = prop(1e-5, "The normalisation's epsilon.", ge=1e-30)

    def forward(self, scope: Scope, x: Tensor, memory: Tensor | None = None) -> Tensor:
        require_rank(x, 2)
        attention = Attention(**{name: getattr(self, name) for name in AttentionProperties.properties()})
        norm = (LayerNorm if self.norm == "layer" else RmsNorm)(epsilon=self.epsilon)

        def residual(name: str, x: Tensor, part: Callable[[Tensor], Tensor]) -> Tensor:
            change = part(scope.apply(f"{name}_norm", norm, x) if self.norm_first else x)
            total = scope.with_mask(x + scope.dropout(change, self.dropout, name), scope.mask(x))
            return total if self.norm_first else scope.apply(f"{name}_norm", norm, total)

        x = residual("attention", x, lambda x: scope.apply("attention", attention, x))
        if memory is not None:
            cross = attention.replace(causal=False, rotary=False)
            x = residual("cross_attention", x, lambda x: scope.apply("cross_attention", cross, x, memory))
        return residual("feed_forward", x, lambda x: self._feed_forward(scope, x))

    def _feed_forward(self, scope: Scope, x: Tensor) -> Tensor:
        if self.activation == "swiglu":
            return scope.apply("swiglu", SwiGlu(hidden=self.hidden, bias=self.bias), x)
        hidden = scope.apply("up", Dense(units=self.hidden, activation=self.activation, bias=self.bias), x)
        return scope.apply("down", Dense(units=x.shape[-1], bias=self.bias), hidden)


@register_layer
class ResidualBlock(WeightedLayer):
    """ResNet's basic block: two normalised convolutions added to the input, over an image or a sequence.

    If filters or stride change the shape, the input passes through a convolution of size 1 on its way to the sum.
    """

    kind = "residual_block"
    category = "Blocks"

    filters: int = count_property(64, "The number of output channels.")
    stride: int = prop(1, "The stride of the first convolution, or of a bottleneck's middle one.", ge=1, le=8)
    kernel: int = prop(3, "The size of the windows; an even size is raised by one.", ge=1, le=31)
    activation: ActivationName = activation_property("relu")
    bottleneck: int | None = count_property(
        None, "Narrow to this many channels with a convolution of size 1 first, and widen with another last."
    )

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        require_rank(x, 2, 3)
        convolution = Conv2d if len(x.shape) == 4 else Conv1d

        def normalised(
            name: str, x: Tensor, margin: int, stride: int, activation: ActivationName, filters: int = self.filters
        ) -> Tensor:
            window = {"kernel": 2 * margin + 1, "stride": stride, "margin": margin}
            layer = convolution(filters=filters, bias=False, initializer="he").replace(**window)
            return scope.apply(f"{name}_norm", BatchNorm(activation=activation), scope.apply(name, layer, x))

        if self.bottleneck is None:
            change = normalised("first", x, self.kernel // 2, self.stride, self.activation)
            change = normalised("second", change, self.kernel // 2, 1, "identity")
        else:
            change = normalised("first", x, 0, 1, self.activation, self.bottleneck)
            change = normalised("second", change, self.kernel // 2, self.stride, self.activation, self.bottleneck)
            change = normalised("third", change, 0, 1, "identity")
        if self.stride > 1 or x.shape[-1] != self.filters:
            x = normalised("shortcut", x, 0, self.stride, "identity")
        return scope.with_mask(ops.activate(x + change, self.activation), scope.mask(change))
