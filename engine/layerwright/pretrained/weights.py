"""A checkpoint's tensors, checked against a graph and converted one at a time into a network's storage."""

import re
from collections import Counter
from math import prod
from pathlib import Path

import numpy as np

from layerwright.compiler.layout import Layout
from layerwright.compiler.precision import choose_scheme
from layerwright.core.errors import FileError
from layerwright.core.shapes import Shape, format_shape
from layerwright.graph import Graph
from layerwright.network.encoded import Encoded
from layerwright.network.store import ParameterStore
from layerwright.pretrained.blueprint import Blueprint
from layerwright.pretrained.tensors import FLOATS, list_tensors

_FORMATS = {"BF16": "bf16", "F16": "fp16"}


class Weights:
    def __init__(self, folder: Path, plan: Blueprint, graph: Graph) -> None:
        """Reads only the files' headers, and refuses a checkpoint that has other tensors than the graph."""
        self._folder, self._graph, self._origins, self._tensors = folder, graph, plan.origins, list_tensors(folder)
        for key, twin in plan.twins.items():
            if twin in self._tensors:
                self._tensors.setdefault(key, self._tensors.pop(twin))
        for name in self._origins:
            self._check(name, graph.analysis.recording.specs[name].tensor.shape)
        used = {key for origin in self._origins.values() for key in origin.keys}
        for key, stored in self._tensors.items():
            if key not in used and not re.fullmatch(plan.unused, key):
                raise FileError(
                    f"{stored.path} has the tensor {stored.name}, which the {plan.family} of its config.json lacks. "
                    "Layerwright doesn't support this variant."
                )

    def __contains__(self, name: str) -> bool:
        return name in self._origins

    def read(self, name: str) -> np.ndarray:
        keys, convert = self._origins[name]
        return convert(*(self._tensors[key].read() for key in keys))

    @property
    def precision(self) -> str:
        """The format that holds most of them."""
        sizes = Counter[str]()
        for stored in self._tensors.values():
            sizes[_FORMATS.get(stored.dtype, "fp32")] += prod(stored.shape)
        return sizes.most_common(1)[0][0]

    def store(self, precision: str) -> ParameterStore:
        """Compact in any format but FP32; then only one tensor at a time is ever FP32."""
        scheme = choose_scheme(self._graph, precision)
        layout = Layout(self._graph.analysis.recording.specs, without=scheme.by_name)
        store = ParameterStore(layout, 1, Encoded(scheme) if scheme else None)
        if store.compact:
            store.compact.encode(self.read)
        for name in layout.places:
            if name in self:
                store.writable(name)[...] = self.read(name)
            else:
                store.initialise(name, 0)
        return store

    def _check(self, name: str, shape: Shape) -> None:
        keys, convert = self._origins[name]
        if missing := [key for key in keys if key not in self._tensors]:
            raise FileError(f"The weights in {self._folder} lack {missing[0]}, which its config.json calls for.")
        tensors = [self._tensors[key] for key in keys]
        for stored in tensors:
            if stored.dtype not in FLOATS:
                raise FileError(f"{stored.path}: {stored.name} is {stored.dtype}; use weights that aren't quantised.")
        try:
            fits = convert(*(np.broadcast_to(np.float32(0), stored.shape) for stored in tensors)).shape == shape
        except (ValueError, IndexError):
            fits = False
        if not fits:
            found = " and ".join(f"{stored.name} has the shape {format_shape(stored.shape)}" for stored in tensors)
            raise FileError(f"{tensors[0].path} doesn't match its config.json: {found}.")
