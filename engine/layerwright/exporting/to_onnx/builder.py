"""An ONNX graph in the making: its nodes, its constants, and the value that stands for each tensor."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from layerwright.exporting.computation import Unsupported
from layerwright.exporting.to_onnx.sizes import Extent, Traces, Varying
from layerwright.ops import Tensor

_SMALL = 16


def element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Builder:
    def __init__(self, traces: Traces) -> None:
        self.traces, self.computation = traces, traces.computation
        self.model = onnx.ModelProto()
        self.graph = self.model.graph
        self.number: DTypeLike = np.float32
        """The type of the numbers in the call that is being lowered."""
        self.section = "input"
        """Starts the names of values, which viewers show."""
        self.sizes: dict[str, str] = {}
        """For each size that varies, a value of one element that holds it."""
        self._taken = {each.name for each in self.computation.inputs}
        self._read: set[str] = set()
        self._serials = count()
        self._values: dict[Tensor, dict[np.dtype, str]] = {}
        self._constants: dict[tuple[Any, ...], str] = {}
        self._extents: dict[Varying, str] = {}

    def fresh(self, what: str) -> str:
        """A name that no column has."""
        return next(name for serial in self._serials if (name := f"{self.section}/{what}{serial}") not in self._taken)

    def node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.node_with(1, kind, *inputs, **attributes)[0]

    def node_with(self, outputs: int, kind: str, *inputs: str, **attributes: Any) -> list[str]:
        names = [self.fresh(kind) for _ in range(outputs)]
        self._read.update(inputs)
        self.graph.node.append(helper.make_node(kind, inputs, names, name=names[0], **attributes))
        return names

    @contextmanager
    def subgraph(self) -> Iterator[onnx.GraphProto]:
        """Takes the nodes that are made meanwhile. They may read the values that exist, and constants."""
        self.graph = onnx.GraphProto(name=self.fresh("body"))
        try:
            yield self.graph
        finally:
            self.graph = self.model.graph

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.int64) -> str:
        array = np.asarray(values, dtype)
        key = (array.dtype, array.shape, tuple(array.ravel().tolist())) if array.size <= _SMALL else None
        if key in self._constants:
            return self._constants[key]
        name = self.fresh("constant")
        self.model.graph.initializer.append(numpy_helper.from_array(array, name))
        if key:
            self._constants[key] = name
        return name

    def drop_unread_constants(self) -> None:
        """Runtimes warn of them."""
        constants = self.model.graph.initializer
        for index in reversed(range(len(constants))):
            if constants[index].name not in self._read:
                del constants[index]

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.node("Cast", value, to=element_type(dtype))

    def type_of(self, dtype: str) -> np.dtype:
        """For one of the engine's types."""
        return np.dtype({"float32": self.number, "int32": np.int64, "bool": bool}[dtype])

    def write(self, tensor: Tensor, value: str) -> None:
        self._values[tensor] = {self.type_of(tensor.dtype): value}

    def read(self, tensor: Tensor) -> str:
        dtype = self.type_of(tensor.dtype)
        if tensor not in self._values:
            self.write(tensor, self._leaf(tensor, dtype))
        forms = self._values[tensor]
        if dtype not in forms:
            forms[dtype] = self.cast(next(iter(forms.values())), dtype)
        return forms[dtype]

    # Sizes.

    def extent(self, extent: Extent) -> str:
        """A value of one element."""
        if isinstance(extent, int):
            return self.constant([extent])
        if extent.size is None:
            raise Unsupported("a size that depends on both the batch and a length")
        if extent not in self._extents:
            value = self.sizes[extent.size]
            if extent.slope != 1:
                value = self.node("Mul", value, self.constant([extent.slope]))
            if extent.offset:
                value = self.node("Max", self.node("Add", value, self.constant([extent.offset])), self.constant([0]))
            self._extents[extent] = value
        return self._extents[extent]

    def extents(self, extents: Sequence[Extent]) -> str:
        if all(isinstance(each, int) for each in extents):
            return self.constant(np.array(extents))
        return self.node("Concat", *map(self.extent, extents), axis=0)

    def reshape(self, value: str, shape: Sequence[Extent]) -> str:
        """One axis can take what is left, so most shapes are constants."""
        varying = [axis for axis, extent in enumerate(shape) if isinstance(extent, Varying)]
        rest = next((axis for axis in varying if shape[axis] == Varying(None)), varying[0] if varying else None)
        return self.node("Reshape", value, self.extents([-1 if i == rest else each for i, each in enumerate(shape)]))

    def cut(self, value: str, axis: int, start: Extent, length: Extent) -> str:
        first = self.extent(start)
        fixed = isinstance(start, int) and isinstance(length, int)
        end = self.constant([start + length]) if fixed else self.node("Add", first, self.extent(length))  # type: ignore[operator]
        return self.node("Slice", value, first, end, self.constant([axis]))

    def counting(self, shape: Sequence[Extent]) -> str:
        """0, 1, 2 and so on, in this shape."""
        extents = self.extents(shape)
        numbers = self.node("Range", self.constant(0), self.node("ReduceProd", extents, keepdims=0), self.constant(1))
        return self.node("Reshape", numbers, extents)

    # Weights and constants.

    def is_int8(self, tensor: Tensor) -> bool:
        compact = self.computation.network.runtime.store.compact
        return compact is not None and compact.scheme.formats.get(tensor.name) == "int8"

    def encoded(self, tensor: Tensor) -> dict[str, np.ndarray]:
        compact = self.computation.network.runtime.store.compact
        assert compact is not None
        return compact.arrays(tensor.name)

    def transposed(self, tensor: Tensor, order: Sequence[int]) -> str:
        """A weight is stored in that order, and anything else is reordered when the graph runs."""
        if tensor.role != "parameter":
            return self.node("Transpose", self.read(tensor), perm=order)
        if not self.is_int8(tensor):
            return self.constant(self.computation.values_of(tensor).transpose(order), np.float32)
        arrays, scheme = self.encoded(tensor), self.computation.network.runtime.numerics.inference
        axis = order.index(0 if scheme.by_name[tensor.name].channels_first else len(order) - 1)
        levels = self.constant(arrays["values"].reshape(tensor.shape).transpose(order), np.int8)
        steps = self.constant(np.where(arrays["scale"] > 0, arrays["scale"], 1), np.float32)
        return self.node("DequantizeLinear", levels, steps, self.constant(0 * arrays["scale"], np.int8), axis=axis)

    def _leaf(self, tensor: Tensor, dtype: np.dtype) -> str:
        if tensor.role == "parameter":
            return self.transposed(tensor, range(len(tensor.shape)))
        values, shape = self.computation.values_of(tensor), self.traces.shape(tensor)
        if values.size == 1 and shape != list(values.shape):
            return self.node("Expand", self.constant(values.item(), dtype), self.extents(shape))
        twins = [self.computation.values_of(twin) for twin in self.traces.twins(tensor).values()]
        if all(np.array_equal(values, twin, equal_nan=True) for twin in twins):
            return self.constant(values, dtype)
        if tensor.dtype == "int32" and all((each.ravel() == np.arange(each.size)).all() for each in (values, *twins)):
            return self.counting(shape)
        # What is left is a table with a row for each step, of which a shorter sequence takes the first rows.
        steps = shape[0]
        if not isinstance(steps, Varying) or not all(np.array_equal(values[: len(twin)], twin) for twin in twins):
            raise Unsupported("a constant that depends on the batch or the length")
        size = steps.size or ""
        if self.computation.sizes.get(size, 0) < self.computation.ends.longest.get(size, np.inf):
            raise Unsupported("a table that grows with the batch or the length")
        return self.cut(self.constant(values, dtype), 0, 0, steps)
