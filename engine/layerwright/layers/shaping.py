"""Layers that join, divide and rearrange."""

import operator
from collections.abc import Sequence
from functools import reduce
from math import prod

from layerwright import ops
from layerwright.core.errors import GraphError
from layerwright.core.properties import Dimensions, prop
from layerwright.core.shapes import MAX_ELEMENTS, format_shape
from layerwright.layers.base import Layer, register_layer, tensor_axis
from layerwright.layers.basic import count_property
from layerwright.layers.scope import Scope
from layerwright.ops import Tensor


class _Merge(Layer):
    category = "Merge"
    min_sources = 2
    max_sources = None


def _matching(sources: Sequence[Tensor]) -> Sequence[Tensor]:
    """Sources of one rank whose extents are equal or 1, so that the batch never meets another axis."""
    shapes = [source.shape for source in sources]
    if len(set(map(len, shapes))) > 1 or any(len({*extents} - {1}) > 1 for extents in zip(*shapes, strict=True)):
        raise GraphError(f"The shapes {' and '.join(format_shape(shape[1:]) for shape in shapes)} must be the same.")
    return sources


@register_layer
class Add(_Merge):
    """The sum of its sources. An axis of length 1 is repeated to match the others."""

    kind = "add"

    def forward(self, scope: Scope, *sources: Tensor) -> Tensor:
        return reduce(operator.add, _matching(sources))


@register_layer
class Average(_Merge):
    """The mean of its sources. As the last layer of a task's network it makes an ensemble: each source trains apart."""

    kind = "average"

    def forward(self, scope: Scope, *sources: Tensor) -> Tensor:
        return reduce(operator.add, _matching(sources)) * (1 / len(sources))


@register_layer
class Multiply(_Merge):
    """The product of its sources, value by value. An axis of length 1 is repeated to match the others."""

    kind = "multiply"

    def forward(self, scope: Scope, *sources: Tensor) -> Tensor:
        return reduce(operator.mul, _matching(sources))


@register_layer
class Concatenate(_Merge):
    """Joins its sources along one axis."""

    kind = "concatenate"

    axis: int = prop(-1, "The axis of a sample to join along, from 0; -1 is the last.", ge=-3, le=2)

    def forward(self, scope: Scope, *sources: Tensor) -> Tensor:
        axis = tensor_axis(sources[0], self.axis)
        joined = ops.concatenate(sources, axis)
        masks = [scope.mask(source) for source in sources]
        if axis == 1 and any(mask is not None for mask in masks):
            pieces = [
                ops.zeros(x.shape[:2]) + 1 if mask is None else mask for x, mask in zip(sources, masks, strict=True)
            ]
            scope.with_mask(joined, ops.concatenate(pieces, 1))
        return joined


@register_layer
class Split(Layer):
    """Cuts an axis into equal parts and gives one of them. Use one split for each part that you need."""

    kind = "split"
    category = "Shape"

    parts: int = count_property(2, "The number of equal parts.")
    index: int = prop(0, "The part to give, from 0.", ge=0)
    axis: int = prop(-1, "The axis of a sample to cut, from 0; -1 is the last.", ge=-3, le=2)

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        axis = tensor_axis(x, self.axis)
        length, rest = divmod(x.shape[axis], self.parts)
        if rest or self.index >= self.parts:
            raise GraphError(f"An axis of {x.shape[axis]} has no part {self.index} of {self.parts} equal ones.")
        cut = (axis, self.index * length, (self.index + 1) * length)
        part, mask = ops.take_slice(x, *cut), scope.mask(x)
        return scope.with_mask(part, ops.take_slice(mask, *cut)) if axis == 1 and mask is not None else part


class _Rearrangement(Layer):
    category = "Shape"
    keeps_steps = False


@register_layer
class Flatten(_Rearrangement):
    """Turns each sample into a vector."""

    kind = "flatten"

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return ops.reshape(scope.fill_padding(x), (x.shape[0], prod(x.shape[1:])))


@register_layer
class Reshape(_Rearrangement):
    """Gives each sample another shape with the same values in the same order."""

    kind = "reshape"

    shape: Dimensions = prop((-1,), "The new shape; one dimension may be -1, for what is left.", ge=-1, le=MAX_ELEMENTS)

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        size, known = prod(x.shape[1:]), prod(extent for extent in self.shape if extent != -1)
        shape = tuple(size // max(known, 1) if extent == -1 else extent for extent in self.shape)
        if not shape or prod(shape) != size or self.shape.count(-1) > 1:
            raise GraphError(f"The {size} values of {format_shape(x.shape[1:])} don't fill {format_shape(self.shape)}.")
        return ops.reshape(scope.fill_padding(x), (x.shape[0], *shape))


@register_layer
class Permute(_Rearrangement):
    """Reorders the axes of each sample."""

    kind = "permute"

    order: tuple[int, ...] = prop((1, 0), "The source's axes, from 0, in their new order.", ge=0, le=2)

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        if sorted(self.order) != list(range(len(x.shape) - 1)):
            raise GraphError(f"The order must name each axis of {format_shape(x.shape[1:])} once, counting from 0.")
        return ops.permute(scope.fill_padding(x), (0, *(axis + 1 for axis in self.order)))
