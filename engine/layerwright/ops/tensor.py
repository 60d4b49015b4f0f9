"""Symbolic tensors, and the calls of operations that connect them. Nothing here holds or computes numbers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from math import prod
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from layerwright.core.shapes import Shape, checked_size
from layerwright.ops.formula import Dtype, Value

if TYPE_CHECKING:
    from layerwright.ops.codecs import Encoding

Role = Literal["temporary", "constant", "parameter", "state", "slot", "cache", "input", "output", "dataset"]
"""Where a tensor's memory comes from. Inputs and outputs move on with each step; a slot belongs to the optimiser.

A cache holds what one run of a plan leaves for the next.
"""

ITEM_BYTES = 4


@dataclass(eq=False, repr=False, slots=True)
class Tensor(Value):
    """A contiguous array that will exist when the plan runs. The first axis of an activation is the batch."""

    shape: Shape
    dtype: Dtype = "float32"
    role: Role = "temporary"
    name: str = ""
    data: np.ndarray | None = None
    """A constant's values; a single one stands for all."""
    make: Callable[[], ArrayLike] | None = None
    """Gives a large constant's values when a plan runs, so that checking a graph allocates nothing."""
    call: "Call | None" = None
    encoding: "Encoding | None" = None
    """For weights that aren't stored as FP32."""

    @classmethod
    def primitive(cls, name: str, *operands: Any) -> "Tensor":
        from layerwright.ops.elementwise import apply_primitive

        return apply_primitive(name, operands)

    def __matmul__(self, other: "Tensor") -> "Tensor":
        from layerwright.ops.products import matmul

        return matmul(self, other)

    def __repr__(self) -> str:
        return f"Tensor({self.name or self.role}, {self.shape})"

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * ITEM_BYTES if self.encoding is None else self.encoding.nbytes


Gradients = Sequence[Tensor | None]


class Operation:
    """What is computed, apart from its operands. Subclasses are frozen dataclasses."""

    def flops(self, call: "Call") -> int:
        """Multiplications and additions of its matrix products."""
        return 0

    def __call__(self, inputs: Iterable[Tensor], *shapes: Shape, dtypes: Sequence[Dtype] = ()) -> tuple[Tensor, ...]:
        for shape in shapes:
            checked_size(shape)
        outputs = tuple(Tensor(shape, dtypes[i] if dtypes else "float32") for i, shape in enumerate(shapes))
        call = Call(self, tuple(inputs), outputs)
        for output in outputs:
            output.call = call
        return outputs


class Differentiable(Operation, ABC):
    """An operation that layers use. The others appear only in gradient rules."""

    @abstractmethod
    def gradient(self, call: "Call", upstream: Gradients, wanted: Sequence[bool]) -> Gradients:
        """The gradients of the wanted inputs, given those of the outputs; None stands for zero."""


class SingleOutput(Differentiable):
    """An operation with one output, whose inputs' gradients are computed separately."""

    @abstractmethod
    def input_gradient(self, call: "Call", upstream: Tensor, index: int) -> Tensor: ...

    def gradient(self, call: "Call", upstream: Gradients, wanted: Sequence[bool]) -> Gradients:
        (gradient,) = upstream
        assert gradient is not None
        return [self.input_gradient(call, gradient, index) if want else None for index, want in enumerate(wanted)]


_serials = count()


@dataclass(eq=False, slots=True)
class Call:
    operation: Operation
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    serial: float = field(default_factory=lambda: next(_serials))

    @property
    def flops(self) -> int:
        return self.operation.flops(self)


def constant(values: ArrayLike) -> Tensor:
    """Fixed numbers. Integers stay integers, for use as ids."""
    array = np.atleast_1d(np.asarray(values))
    dtype: Dtype = "int32" if array.dtype.kind in "iu" else "float32"
    return Tensor(array.shape, dtype, "constant", data=np.ascontiguousarray(array, dtype))


def generated(shape: Shape, make: Callable[[], ArrayLike], dtype: Dtype = "float32") -> Tensor:
    checked_size(shape)
    return Tensor(shape, dtype, "constant", make=make)


def positions(*shape: int) -> Tensor:
    """0, 1, 2 and so on, in this shape."""
    return generated(shape, lambda: np.arange(prod(shape)), "int32")


def calls_behind(results: Iterable[Tensor], given: Iterable[Tensor] = ()) -> list[Call]:
    """The calls that compute `results` from `given` and the leaves, in the order in which they were made."""
    seen, pending = set(given), list(results)
    calls: set[Call] = set()
    while pending:
        tensor = pending.pop()
        if tensor not in seen:
            seen.add(tensor)
            if tensor.call is not None and tensor.call not in calls:
                calls.add(tensor.call)
                pending.extend(tensor.call.inputs)
    return sorted(calls, key=lambda call: call.serial)
