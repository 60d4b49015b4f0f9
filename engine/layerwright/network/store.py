"""A network's numbers: one flat FP32 master of parameters, and a second buffer of states."""

import zlib
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from layerwright.compiler.layout import MASTER, STATES, Layout
from layerwright.core.errors import DataError, DeviceError, GraphError, unknown_name
from layerwright.core.memory import aligned_zeros, all_finite, available_bytes
from layerwright.core.shapes import format_bytes, format_shape
from layerwright.network.encoded import Encoded

ALWAYS_FITS = 2**26
"""Bytes that aren't worth asking the system about."""


class ParameterStore:
    def __init__(self, layout: Layout, version: int = 0, compact: Encoded | None = None) -> None:
        """With `compact` there is no master: its buffer holds only the tensors that aren't encoded."""
        needed = sum(layout.nbytes.values())
        if needed > ALWAYS_FITS and needed > (available := available_bytes()):
            raise DeviceError(
                f"The network's parameters need {format_bytes(needed)}, "
                f"and {format_bytes(available)} of memory is free. Make the largest layers smaller."
            )
        self.layout, self.version, self.compact = layout, version, compact
        self._buffers = {name: aligned_zeros(nbytes) for name, nbytes in layout.nbytes.items()}
        self.fetch: Callable[[Mapping[str, np.ndarray]], None] | None = None
        """Set while a GPU has newer values, which it copies into the buffers."""

    @property
    def buffers(self) -> dict[str, np.ndarray]:
        if self.fetch is not None:
            self.fetch(self._buffers)
            self.fetch = None
        return self._buffers

    def writable(self, name: str) -> np.ndarray:
        """For the engine, which raises the version when it has written."""
        place, tensor = self.layout.places[name], self.layout.specs[name].tensor
        return (
            self.buffers[place.buffer][place.offset : place.offset + tensor.nbytes]
            .view(np.float32)
            .reshape(tensor.shape)
        )

    def require_master(self, otherwise: str) -> None:
        if self.compact:
            raise DeviceError(
                f"This model is compact: it has no FP32 master, so {otherwise}. "
                "Use the model that it was made from, or expand it to FP32."
            )

    def initialise(self, name: str, seed: int) -> None:
        """Each tensor has a random stream of its own, so that editing one layer changes no other."""
        spec = self.layout.specs[name]
        self.writable(name)[...] = spec.initializer(
            np.random.default_rng([seed, zlib.crc32(name.encode())]), spec.tensor.shape
        )

    def write(self, values: Mapping[str, ArrayLike]) -> None:
        """Sets parameters and states by name: all of them, or on an error none."""
        self.require_master("its weights can't be set")
        arrays = {}
        for name, value in values.items():
            if name not in self.layout.specs:
                raise GraphError(unknown_name("parameter", name, self.layout.specs))
            array = arrays[name] = np.array(value, np.float32)
            if array.shape != (shape := self.layout.specs[name].tensor.shape):
                raise DataError(
                    f"{name} has the shape {format_shape(shape)}, not {format_shape(array.shape) or 'of a number'}."
                )
            if not np.isfinite(array).all():
                raise DataError(f"The values for {name} include NaN or infinity.")
        for name, array in arrays.items():
            self.writable(name)[...] = array
        self.version += 1

    def snapshot(self, into: dict[str, np.ndarray]) -> None:
        """Frozen parameters are left out: their pages stay untouched, and so take no memory."""
        for name in (MASTER, STATES):
            if name not in into:
                into[name] = aligned_zeros(self.buffers[name].nbytes)
        for name, run in self.layout.changing:
            into[name][run] = self.buffers[name][run]

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None:
        for name, run in self.layout.changing:
            self.buffers[name][run] = snapshot[name][run]
        self.version += 1

    def copy(self) -> "ParameterStore":
        twin = ParameterStore(self.layout, self.version, self.compact)
        for name, buffer in self.buffers.items():
            twin.buffers[name][:] = buffer
        return twin

    @property
    def is_finite(self) -> bool:
        return all(all_finite(buffer.view(np.float32)) for buffer in self.buffers.values())


class Tensors(Mapping[str, np.ndarray]):
    """Read-only views of a store's parameters or states, by name. They follow training; copy one to keep it.

    A compact network's weights are decoded each time they are asked for.
    """

    def __init__(self, store: ParameterStore, role: str, decoded: Callable[[str], np.ndarray]) -> None:
        self._store, self._decoded = store, decoded
        self._names = dict.fromkeys(name for name, spec in store.layout.specs.items() if spec.tensor.role == role)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise KeyError(unknown_name("tensor", name, self._names))
        values = self._store.writable(name) if name in self._store.layout.places else self._decoded(name)
        return np.asarray(values.data.toreadonly())

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{name}: {format_shape(array.shape)}" for name, array in self.items()) + "}"

    def vector(self) -> np.ndarray:
        """A copy of all the values, in order."""
        return np.concatenate([np.zeros(0, np.float32), *(array.ravel() for array in self.values())])

    def unflatten(self, vector: ArrayLike) -> dict[str, np.ndarray]:
        """The inverse of `vector`, in the form that `Network.set_parameters` takes."""
        values, ends = np.asarray(vector), np.cumsum([0, *(array.size for array in self.values())])
        if values.shape != (ends[-1],):
            raise DataError(
                f"The vector must have {ends[-1]:,} values, and has the shape {format_shape(values.shape)}."
            )
        return {name: values[ends[i] : ends[i + 1]].reshape(self[name].shape) for i, name in enumerate(self)}
