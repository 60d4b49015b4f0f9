"""Inputs, dense layers, activations and dropout."""

from typing import Any, Literal

from layerwright import ops
from layerwright.core.errors import GraphError, PropertyError
from layerwright.core.properties import Dimensions, prop
from layerwright.core.shapes import MAX_ELEMENTS, MAX_SAMPLE_RANK
from layerwright.layers.base import Layer, WeightedLayer, register_layer
from layerwright.layers.initializers import InitializerName, for_biases, for_weights, initializer_property
from layerwright.layers.scope import Scope
from layerwright.ops import ActivationName, Tensor


def activation_property(default: ActivationName = "identity") -> Any:
    return prop(default, "The function applied to each result.")


def dropout_property(help: str = "The share of results that is zeroed at random during training.") -> Any:
    return prop(0.0, help, ge=0, lt=1)


def count_property(default: int | None, help: str) -> Any:
    return prop(default, help, ge=1, le=MAX_ELEMENTS)


@register_layer
class Input(Layer):
    """Where samples enter the network."""

    kind = "input"
    category = "Basic"
    min_sources = 0
    max_sources = 0

    shape: Dimensions = prop((1,), "The shape of one sample, without the batch.", ge=1, le=MAX_ELEMENTS)
    layout: Literal["nhwc", "nchw"] = prop("nhwc", "Whether channels come last (nhwc) or first (nchw) in the data.")
    variables: tuple[str, ...] = prop((), "Names for the features or channels.")

    def check(self) -> None:
        if not 1 <= len(self.shape) <= MAX_SAMPLE_RANK:
            raise PropertyError(f"shape must have 1 to {MAX_SAMPLE_RANK} dimensions, without the batch.")

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        if self.layout == "nchw":
            x = ops.permute(x, (0, *range(2, len(x.shape)), 1))
        if self.variables and len(self.variables) != x.shape[-1]:
            raise GraphError(f"{len(self.variables)} variables are named, but there are {x.shape[-1]}.")
        return x


@register_layer
class Dense(WeightedLayer):
    """A fully connected layer: activation(x @ weight + bias). The last axis changes from features to units."""

    kind = "dense"
    category = "Basic"

    units: int = count_property(64, "The number of outputs.")
    activation: ActivationName = activation_property()
    dropout: float = dropout_property()
    bias: bool = prop(True, "Add a learned offset to each output.")
    initializer: InitializerName = initializer_property()
    tied_to: str | None = prop(None, "The label of an earlier layer whose weight this one shares.")
    transposed: bool = prop(True, "Use a tied weight transposed, as a decoder or a language model's head does.")

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        shape = (x.shape[-1], self.units)
        if self.tied_to is None:
            y = x @ scope.parameter("weight", shape, for_weights(self.initializer, shape))
        else:
            y = ops.matmul(x, scope.weight_of(self.tied_to), self.transposed)
            if y.shape[-1] != self.units:
                raise GraphError(f"Tied to {self.tied_to}, it must have {y.shape[-1]} units.")
        if self.bias:
            y = y + scope.parameter("bias", (self.units,), for_biases(self.initializer, shape))
        return scope.dropout(ops.activate(y, self.activation), self.dropout)


@register_layer
class Activation(Layer):
    """Applies a function to each value; softmax works along the last axis."""

    kind = "activation"
    category = "Basic"

    activation: ActivationName = activation_property("relu")

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return ops.activate(x, self.activation)


@register_layer
class Dropout(Layer):
    """Zeroes values at random during training and scales up the rest. In prediction it does nothing."""

    kind = "dropout"
    category = "Basic"

    rate: float = prop(0.1, "The share of values that is zeroed.", ge=0, lt=1)

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return scope.dropout(x, self.rate)
