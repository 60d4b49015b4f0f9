"""Operations that move elements without changing them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from layerwright.core.errors import GraphError
from layerwright.core.shapes import Shape, format_shape
from layerwright.ops.tensor import Call, SingleOutput, Tensor


@dataclass(frozen=True)
class Reshape(SingleOutput):
    def input_gradient(self, call: Call, upstream: Tensor, index: int) -> Tensor:
        return reshape(upstream, call.inputs[0].shape)


@dataclass(frozen=True)
class Permute(SingleOutput):
    order: tuple[int, ...]

    def input_gradient(self, call: Call, upstream: Tensor, index: int) -> Tensor:
        return permute(upstream, tuple(map(self.order.index, range(len(self.order)))))


@dataclass(frozen=True)
class Slice(SingleOutput):
    axis: int
    start: int

    def input_gradient(self, call: Call, upstream: Tensor, index: int) -> Tensor:
        return Pad(self.axis, self.start)([upstream], call.inputs[0].shape)[0]


@dataclass(frozen=True)
class Pad(SingleOutput):
    """Zeros, with the input placed at `start` along `axis`."""

    axis: int
    start: int

    def input_gradient(self, call: Call, upstream: Tensor, index: int) -> Tensor:
        return take_slice(upstream, self.axis, self.start, self.start + call.inputs[0].shape[self.axis])


@dataclass(frozen=True)
class Concatenate(SingleOutput):
    axis: int

    def input_gradient(self, call: Call, upstream: Tensor, index: int) -> Tensor:
        start = sum(piece.shape[self.axis] for piece in call.inputs[:index])
        return take_slice(upstream, self.axis, start, start + call.inputs[index].shape[self.axis])


def with_extent(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    if prod(shape) != x.size:
        raise GraphError(
            f"A tensor of shape {format_shape(x.shape)} can't be reshaped to {format_shape(tuple(shape))}."
        )
    return x if tuple(shape) == x.shape else Reshape()([x], tuple(shape), dtypes=[x.dtype])[0]


def permute(x: Tensor, order: Sequence[int]) -> Tensor:
    if sorted(order) != list(range(len(x.shape))):
        raise GraphError(f"An order must name each of the {len(x.shape)} axes once.")
    shape = tuple(x.shape[axis] for axis in order)
    moving = [axis for axis in order if x.shape[axis] > 1]
    return reshape(x, shape) if moving == sorted(moving) else Permute(tuple(order))([x], shape, dtypes=[x.dtype])[0]


def take_slice(x: Tensor, axis: int, start: int, stop: int) -> Tensor:
    axis %= len(x.shape)
    if not 0 <= start < stop <= x.shape[axis]:
        raise GraphError(f"An axis of {x.shape[axis]} has no elements from {start} to {stop}.")
    shape = with_extent(x.shape, axis, stop - start)
    return x if shape == x.shape else Slice(axis, start)([x], shape, dtypes=[x.dtype])[0]


def concatenate(pieces: Sequence[Tensor], axis: int = -1) -> Tensor:
    first = pieces[0]
    axis %= len(first.shape)
    if len({(with_extent(piece.shape, axis, 0), len(piece.shape), piece.dtype) for piece in pieces}) > 1:
        shapes = " and ".join(format_shape(piece.shape[1:]) for piece in pieces)
        raise GraphError(f"The shapes {shapes} must agree on every axis but the joined one.")
    shape = with_extent(first.shape, axis, sum(piece.shape[axis] for piece in pieces))
    return first if len(pieces) == 1 else Concatenate(axis)(pieces, shape, dtypes=[first.dtype])[0]
