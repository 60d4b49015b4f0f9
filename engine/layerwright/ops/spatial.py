"""Windows that slide over channels-last images: convolution and pooling. A sequence is an image of height one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from math import inf

from layerwright.core.errors import GraphError
from layerwright.core.shapes import Shape, ceil_div, format_shape
from layerwright.ops.derivatives import argument_gradients
from layerwright.ops.formula import Expr, argument
from layerwright.ops.products import Product, require_numbers
from layerwright.ops.tensor import Call, Operation, SingleOutput, Tensor

Pair = tuple[int, int]


@dataclass(frozen=True)
class Window:
    """Each pair is (down, across)."""

    size: Pair
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    before: Pair = (0, 0)
    after: Pair = (0, 0)

    def span(self, axis: int) -> int:
        return (self.size[axis] - 1) * self.dilation[axis] + 1

    @property
    def taps(self) -> list[Pair]:
        """Where each element of the window lies, from its corner, in reading order."""
        return list(product(*(range(0, self.span(axis), self.dilation[axis]) for axis in (0, 1))))  # type: ignore[arg-type]

    def padded(self, image: Shape) -> Pair:
        return image[1] + self.before[0] + self.after[0], image[2] + self.before[1] + self.after[1]

    def result_shape(self, image: Shape, channels: int) -> Shape:
        padded = self.padded(image)
        if any(self.span(axis) > padded[axis] for axis in (0, 1)):
            first = 1 if padded[0] == self.span(0) == 1 else 0
            span, room = format_shape((self.span(0), self.span(1))[first:]), format_shape(padded[first:])
            raise GraphError(f"A window of {span} doesn't fit in {room}. Use a smaller one, or padding=same.")
        down, across = ((padded[axis] - self.span(axis)) // self.stride[axis] + 1 for axis in (0, 1))
        return (image[0], down, across, channels)

    def same_padding(self, image: Shape) -> Pair:
        """The total padding that gives ceil(extent / stride) results along each axis."""
        down, across = (
            max(0, (ceil_div(extent, self.stride[axis]) - 1) * self.stride[axis] + self.span(axis) - extent)
            for axis, extent in enumerate(image[1:3])
        )
        return down, across


@dataclass(frozen=True)
class Convolution(Product, SingleOutput):
    """Images (batch, height, width, channels) with weights (down, across, channels / groups, filters)."""

    window: Window
    groups: int

    def flops(self, call: Call) -> int:
        return _flops(call.inputs[1], call.outputs[0])

    def input_gradient(self, call: Call, upstream: Tensor, index: int) -> Tensor:
        images, weights = call.inputs
        kind = ConvolutionWeightGradient if index else ConvolutionImageGradient
        operands = [images, upstream] if index else [upstream, weights]
        return kind(self.window, self.groups, arithmetic=self.arithmetic)(operands, call.inputs[index].shape)[0]


@dataclass(frozen=True)
class ConvolutionImageGradient(Product):
    window: Window
    groups: int

    def flops(self, call: Call) -> int:
        return _flops(call.inputs[1], call.inputs[0])


@dataclass(frozen=True)
class ConvolutionWeightGradient(Product):
    window: Window
    groups: int

    def flops(self, call: Call) -> int:
        return _flops(call.outputs[0], call.inputs[1])


def _flops(weights: Tensor, result: Tensor) -> int:
    return 2 * weights.size * result.size // result.shape[-1]


@dataclass(frozen=True)
class Pool(SingleOutput):
    """A formula of the window's elements, in each channel alone. Padding holds `fill`."""

    window: Window
    formula: Expr
    fill: float

    @property
    def takes_largest(self) -> bool:
        return self.fill == -inf

    def tap_gradients(self) -> list[Expr]:
        """Formulas of the window's elements and then the upstream gradient."""
        count = len(self.window.taps)
        return argument_gradients([self.formula], [argument(count)], count)

    def input_gradient(self, call: Call, upstream: Tensor, index: int) -> Tensor:
        return PoolGradient(self)([call.inputs[0], upstream], call.inputs[0].shape)[0]


@dataclass(frozen=True)
class PoolGradient(Operation):
    pool: Pool


def convolve(images: Tensor, weights: Tensor, window: Window, groups: int = 1) -> Tensor:
    require_numbers(images, weights)
    filters = weights.shape[-1]
    if images.shape[-1] % groups or filters % groups:
        raise GraphError(f"{groups} groups must divide both the {images.shape[-1]} channels and the {filters} filters.")
    if len(images.shape) != 4 or weights.shape != (*window.size, images.shape[-1] // groups, filters):
        raise GraphError(f"Weights of {format_shape(weights.shape)} don't suit images of {format_shape(images.shape)}.")
    return Convolution(window, groups)([images, weights], window.result_shape(images.shape, filters))[0]


def pool(images: Tensor, window: Window, combine: Callable[[Sequence[Expr]], Expr], fill: float) -> Tensor:
    require_numbers(images)
    shape = window.result_shape(images.shape, images.shape[-1])
    return Pool(window, combine([argument(tap) for tap in range(len(window.taps))]), fill)([images], shape)[0]
