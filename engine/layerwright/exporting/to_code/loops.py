"""A computation for one sample as nests of loops, each of which evaluates one scalar formula."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from layerwright.core.shapes import Shape
from layerwright.exporting.computation import Computation
from layerwright.ops import Expr, Tensor
from layerwright.ops.composites import expand_composites
from layerwright.ops.elementwise import Reduction, aligned
from layerwright.ops.formula import ROW_PRIMITIVES, ROW_REDUCTIONS, argument, arguments_of, substitute, walk


@dataclass(eq=False)
class Buffer:
    """Working memory, or with `values` a constant."""

    size: int
    values: np.ndarray | None = None


@dataclass(frozen=True)
class View:
    """Elements of a buffer. They move by `step` in each round of a repetition, and by `row_size` times `row`."""

    buffer: Buffer
    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0
    step: int = 0
    row: "View | None" = None
    row_size: int = 0

    @classmethod
    def whole(cls, buffer: Buffer, shape: Shape, offset: int = 0, step: int = 0) -> "View":
        """A buffer of one element stands for all."""
        strides = (prod(shape[axis + 1 :]) * (buffer.size > 1) for axis in range(len(shape)))
        return cls(buffer, shape, tuple(strides), offset, step)

    def reshaped(self, *shape: int) -> "View":
        """Of a view with no holes."""
        return View.whole(self.buffer, shape, self.offset, self.step)

    def permuted(self, *order: int) -> "View":
        return replace(self, shape=tuple(self.shape[i] for i in order), strides=tuple(self.strides[i] for i in order))

    def cut(self, axis: int, start: int, length: int) -> "View":
        shape = list(self.shape)
        shape[axis] = length
        return replace(self, shape=tuple(shape), offset=self.offset + start * self.strides[axis])

    def spread(self, shape: Shape) -> "View":
        """Broadcast as in NumPy, with no stride along an axis of one element."""
        strides = zip(aligned(self.shape, len(shape)), aligned(self.strides, len(shape)), strict=True)
        row = self.row and self.row.spread(shape)
        return replace(self, shape=shape, strides=tuple(stride * (extent > 1) for extent, stride in strides), row=row)

    @property
    def buffers(self) -> list[Buffer]:
        return [self.buffer, *([self.row.buffer] if self.row else [])]


@dataclass(frozen=True)
class Nest:
    """target = formula(sources) at each element of the target's shape, reduced along the axes where it stands still."""

    target: View
    formula: Expr
    sources: tuple[View, ...]
    reduction: Reduction
    layer: str | None

    @property
    def kept_axes(self) -> list[int]:
        return [axis for axis, extent in enumerate(self.target.shape) if extent > 1 and self.target.strides[axis]]

    @property
    def reduced_axes(self) -> list[int]:
        return [axis for axis, extent in enumerate(self.target.shape) if extent > 1 and not self.target.strides[axis]]


@dataclass
class Repetition:
    """Nests that run in turn, so many times."""

    count: int
    nests: list[Nest] = field(default_factory=list)


class Loops:
    def __init__(self, computation: Computation) -> None:
        self.computation = computation
        self.repetitions = [Repetition(1)]
        self.layer: str | None = None
        """The label that new nests get."""
        self._buffers: dict[Tensor, Buffer] = {}

    def view(self, tensor: Tensor) -> View:
        if tensor not in self._buffers:
            if tensor.role in ("temporary", "input"):
                self._buffers[tensor] = Buffer(tensor.size)
            else:
                values = self.computation.values_of(tensor).ravel()
                self._buffers[tensor] = Buffer(values.size, values)
        return View.whole(self._buffers[tensor], tensor.shape)

    def alias(self, tensor: Tensor, source: Tensor) -> None:
        self._buffers[tensor] = self.view(source).buffer

    def scratch(self, *shape: int) -> View:
        return View.whole(Buffer(prod(shape)), shape)

    def repeat(self, count: int) -> None:
        """The nests from here to the next call run so many times."""
        self.repetitions.append(Repetition(count))

    def evaluate(
        self, target: View, formula: Expr, *sources: View, shape: Shape | None = None, reduction: Reduction = "sum"
    ) -> None:
        """Argument i of the formula is source i. What looks along a row gets a nest of its own, beforehand."""
        shape = shape or np.broadcast_shapes(target.shape, *(source.shape for source in sources))
        if any(node.name in ROW_PRIMITIVES for node in walk([formula])):
            (formula,) = expand_composites([formula])
        while pending := [node for node in walk([formula]) if node.name in ROW_REDUCTIONS]:
            along_row, result = pending[0], self.scratch(*shape[:-1], 1)
            kind: Reduction = "max" if along_row.name == "row_max" else "sum"
            self.evaluate(result, along_row.operands[0], *sources, shape=shape, reduction=kind)
            (formula,) = substitute([formula], {along_row: argument(len(sources), along_row.dtype)})
            sources = (*sources, result)
        used = arguments_of([formula])
        (formula,) = substitute([formula], {old: argument(index, old.dtype) for index, old in enumerate(used)})
        views = tuple(sources[node.value].spread(shape) for node in used)
        self.repetitions[-1].nests.append(Nest(target.spread(shape), formula, views, reduction, self.layer))

    def copy(self, target: View, source: View) -> None:
        self.evaluate(target, argument(0), source)

    def multiply(self, target: View, left: View, right: View) -> None:
        """Sums products along the axes that the target lacks."""
        self.evaluate(target, argument(0) * argument(1), left, right)

    def rows_times(self, rows: View, matrix: View, target: View | None = None) -> View:
        depth, width = matrix.shape
        count = prod(rows.shape) // depth
        target = target or self.scratch(count, width)
        self.multiply(target.reshaped(count, 1, width), rows.reshaped(count, depth, 1), matrix)
        return target


def pieces(view: View, count: int) -> Sequence[View]:
    """The last axis in equal parts."""
    width = view.shape[-1] // count
    return [view.cut(-1, index * width, width) for index in range(count)]
