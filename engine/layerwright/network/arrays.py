"""Checks users' arrays against a graph, and puts them in the form that plans read."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from layerwright.core.errors import DataError
from layerwright.core.memory import all_finite
from layerwright.core.shapes import Shape, format_shape
from layerwright.graph import Graph
from layerwright.layers import Input


def by_label(data: Any, labels: Sequence[str], what: str) -> list[Any]:
    """One item for each label, from a mapping, a list of them, or the only one."""
    if isinstance(data, Mapping):
        if set(data) != set(labels):
            raise DataError(
                f"The network's {what} are {', '.join(labels)}, but the data has {', '.join(map(str, data))}."
            )
        return [data[label] for label in labels]
    if len(labels) == 1:
        return [data]
    if not isinstance(data, list | tuple) or len(data) != len(labels):
        raise DataError(
            f"The network has the {what} {', '.join(labels)}: give a list of {len(labels)}, or a dict by label."
        )
    return list(data)


def array_module(array: Any) -> Any:
    """NumPy, or for an array on the GPU, CuPy."""
    return sys.modules["cupy"] if hasattr(array, "__cuda_array_interface__") and "cupy" in sys.modules else np


def to_host(array: Any) -> Any:
    return array if array_module(array) is np else array_module(array).asnumpy(array)


def numbers(data: Any, name: str) -> np.ndarray:
    try:
        array = array_module(data).asarray(data)
        if array.dtype.kind in "OV":
            array = array.astype(np.float64)
    except (ValueError, TypeError) as error:
        raise DataError(f"The data for {name} isn't an array of numbers: {error}") from None
    if array.dtype.kind not in "fiub" or not array.ndim:
        raise DataError(f"The data for {name} must be an array of real numbers, with a row for each sample.")
    return array


def require_finite(array: np.ndarray, name: str) -> None:
    if array.dtype.kind == "f" and not all_finite(array):
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise DataError(
            f"Row {row} of {name} has NaN, infinity, or a number too large for FP32. Fill it in or leave it out."
        )


def require_same_length(arrays: Sequence[np.ndarray]) -> None:
    if len({len(array) for array in arrays}) > 1:
        raise DataError(
            f"The arrays must have a row for each sample, but have {' and '.join(str(len(a)) for a in arrays)} rows."
        )


class Feed:
    """The rules for the data of one input, or of a layer whose result is fed in its place."""

    def __init__(self, graph: Graph, label: str) -> None:
        layer = graph[label].layer
        self.label = label
        self.shape: Shape = layer.shape if isinstance(layer, Input) else graph.shape(label)
        readers = [graph[consumer].layer for consumer in graph.consumers(label)]
        self.id_limit = min((getattr(reader, "vocabulary", 2**31) for reader in readers if reader.takes_ids), default=0)
        self.dtype = np.dtype(np.int32 if self.id_limit else np.float32)
        self._channel_axis = 0 if isinstance(layer, Input) and layer.layout == "nchw" else -1

    def prepare(self, data: Any) -> np.ndarray:
        array = numbers(data, self.label)
        if array.shape[1:] != self.shape:
            array = self._shaped(array)
        if self.id_limit and array.size:
            self.check_ids(array)
        with np.errstate(over="ignore"):
            array = array_module(array).ascontiguousarray(array, self.dtype)
        return array if getattr(array.flags, "aligned", True) else array.copy()

    def _shaped(self, array: np.ndarray) -> np.ndarray:
        """A missing axis of one channel is supplied. Steps and pixels may differ in number, if the layers allow it."""
        sample, axis = array.shape[1:], self._channel_axis
        if (
            len(sample) == len(self.shape) - 1
            and self.shape[axis] == 1
            and sample == tuple(np.delete(self.shape, axis))
        ):
            return array.reshape(len(array), *self.shape)
        if len(sample) != len(self.shape) or (not self.id_limit and sample[axis] != self.shape[axis]):
            hint = " For one sample, pass x[None]." if array.shape == self.shape else ""
            raise DataError(
                f"{self.label} takes samples of shape {format_shape(self.shape)}, "
                f"and the data's are {format_shape(sample) or 'single numbers'}.{hint}"
            )
        return array

    def check_ids(self, array: np.ndarray) -> None:
        whole = array.dtype.kind != "f" or (array == array_module(array).floor(array)).all()
        if not whole or array.min() < 0 or array.max() >= self.id_limit:
            ids = to_host(array)
            place = tuple(np.argwhere((ids < 0) | (ids >= self.id_limit) | (ids != np.floor(ids)))[0])
            raise DataError(
                f"Row {place[0]} of {self.label} has the id {ids[place]}; "
                f"ids are whole numbers from 0 to {self.id_limit - 1}."
            )
