"""Layers that summarise windows, whole images and whole sequences."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from math import inf
from typing import ClassVar, Literal

from layerwright import ops
from layerwright.core.errors import GraphError
from layerwright.core.properties import prop
from layerwright.layers.base import Layer, register_layer, require_rank
from layerwright.layers.scope import Scope
from layerwright.layers.windows import Windowed, extents_property, margin_property
from layerwright.ops import Expr, Tensor, Window

_LOWEST = -3e38
_MOST_TAPS_AT_ONCE = 9


def _largest(taps: Sequence[Expr]) -> Expr:
    return reduce(lambda best, tap: ops.maximum(tap, best), taps)


def _sum(taps: Sequence[Expr]) -> Expr:
    return reduce(operator.add, taps)


def _pool(image: Tensor, window: Window, combine: Callable[[Sequence[Expr]], Expr], fill: float) -> Tensor:
    """Large windows go across and then down, which reads each pixel far less often."""
    window.result_shape(image.shape, 1)
    if len(window.taps) <= _MOST_TAPS_AT_ONCE or 1 in window.size:
        return ops.pool(image, window, combine, fill)
    across = Window(
        (1, window.size[1]), (1, window.stride[1]), before=(0, window.before[1]), after=(0, window.after[1])
    )
    down = Window((window.size[0], 1), (window.stride[0], 1), before=(window.before[0], 0), after=(window.after[0], 0))
    return ops.pool(ops.pool(image, across, combine, fill), down, combine, fill)


class _Pooling(Windowed):
    category = "Pooling"
    averages: ClassVar[bool]

    size: tuple[int, ...] = extents_property((2,), "The size of the window.", most=128)
    stride: tuple[int, ...] = extents_property((), "How far the window moves; empty for its size.")
    padding: Literal["valid", "same"] = prop("valid", "None, or enough to keep the size at stride 1. It never counts.")
    margin: tuple[int, ...] = margin_property()

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        image = self.as_image(scope.fill_padding(x, 0.0 if self.averages else _LOWEST))
        window = Window(self.pair(self.size), self.pair(self.stride or self.size))
        window = self.padded(window, image, self.padding, self.margin)
        if any(max(window.before[axis], window.after[axis]) >= window.size[axis] for axis in (0, 1)):
            raise GraphError("The padding must be smaller than the window.")
        pooled = self._average(image, window, scope.mask(x)) if self.averages else _pool(image, window, _largest, -inf)
        result = self.masked_like(scope, self.from_image(pooled), x, window)
        return scope.with_mask(scope.fill_padding(result), scope.mask(result))

    def _average(self, image: Tensor, window: Window, mask: Tensor | None) -> Tensor:
        total = _pool(image, window, _sum, 0.0)
        if mask is None and window == replace(window, before=(0, 0), after=(0, 0)):
            return total / len(window.taps)
        shape = (1 if mask is None else image.shape[0], *image.shape[1:3], 1)
        real = ops.zeros(shape) + 1 if mask is None else ops.reshape(mask, shape)
        return total * (1 / ops.maximum(_pool(real, window, _sum, 0.0), 1))


@register_layer
class MaxPool1d(_Pooling):
    """The largest value in each window of a sequence."""

    kind = "max_pool1d"
    axes = 1
    averages = False


@register_layer
class MaxPool2d(_Pooling):
    """The largest value in each window of an image."""

    kind = "max_pool2d"
    axes = 2
    averages = False


@register_layer
class AveragePool1d(_Pooling):
    """The mean of each window of a sequence."""

    kind = "average_pool1d"
    axes = 1
    averages = True


@register_layer
class AveragePool2d(_Pooling):
    """The mean of each window of an image."""

    kind = "average_pool2d"
    axes = 2
    averages = True


class _Summary(Layer):
    category = "Pooling"


@register_layer
class GlobalAveragePool(_Summary):
    """The mean of each channel over a whole sequence or image."""

    kind = "global_average_pool"

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        require_rank(x, 2, 3)
        mask = scope.mask(x)
        if mask is None:
            return ops.reduce_mean(x, range(1, len(x.shape) - 1))
        return ops.reduce_sum(scope.fill_padding(x), 1) / ops.maximum(ops.reduce_sum(mask, 1, keep_axes=True), 1)


@register_layer
class GlobalMaxPool(_Summary):
    """The largest value of each channel over a whole sequence or image."""

    kind = "global_max_pool"

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        require_rank(x, 2, 3)
        largest = ops.reduce_max(scope.fill_padding(x, _LOWEST), range(1, len(x.shape) - 1))
        return largest if scope.mask(x) is None else ops.apply(lambda x: ops.where(x <= _LOWEST, 0.0, x), largest)


class _EndStep(_Summary):
    last: ClassVar[bool]

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        require_rank(x, 2)
        batch, steps, features = x.shape
        mask = scope.mask(x)
        if mask is None:
            index = steps - 1 if self.last else 0
            return ops.reshape(ops.take_slice(x, 1, index, index + 1), (batch, features))

        def is_end(real: Expr, step: Expr) -> Expr:
            rank = ops.to_float(step + 1 if self.last else steps - step)
            return ops.where(ops.equal(rank, ops.row_max(real * rank)), 1.0, 0.0)

        chosen = ops.apply(is_end, mask, ops.positions(steps))
        return ops.reduce_sum(x * ops.reshape(chosen, (batch, steps, 1)), 1)


@register_layer
class FirstStep(_EndStep):
    """The first step of a sequence that isn't padding."""

    kind = "first_step"
    last = False


@register_layer
class LastStep(_EndStep):
    """The last step of a sequence that isn't padding."""

    kind = "last_step"
    last = True
