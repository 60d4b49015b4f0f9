"""The tensors of a checkpoint, in one safetensors file or several. They are read one at a time, when asked for."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open

from layerwright.core.errors import FileError
from layerwright.core.memory import all_finite
from layerwright.core.shapes import Shape
from layerwright.network.binaries import read_into
from layerwright.pretrained.config import Config
from layerwright.pretrained.hub import INDEX, WEIGHTS

FLOATS = {"F32": "float32", "BF16": "bfloat16", "F16": "float16", "F64": "float64"}

_WRAPPER = re.compile(r"^(bert|transformer|model)\.")
_SHARD = re.compile(r"[\w.-]+\.safetensors")


class Stored(NamedTuple):
    path: Path
    name: str
    dtype: str
    shape: Shape

    def read(self) -> np.ndarray:
        """As FP32."""
        import ml_dtypes  # noqa: F401  (teaches NumPy the name bfloat16)

        values = np.empty(self.shape, FLOATS[self.dtype])
        read_into(self.path, {self.name: values})
        values = values.astype(np.float32, copy=False)
        if not all_finite(values):
            raise FileError(f"{self.path} is damaged: {self.name} includes NaN or infinity.")
        return values


def weight_files(folder: Path) -> list[str]:
    """The names of the files that should hold the weights."""
    if (folder / WEIGHTS).is_file() or not (folder / INDEX).is_file():
        return [WEIGHTS]
    names = sorted(set(Config.read(folder / INDEX).get("weight_map", dict[str, str]).values()))
    if not names or not all(map(_SHARD.fullmatch, names)):
        raise FileError(f"{folder / INDEX} is damaged: it must name safetensors files within its own folder.")
    return names


def list_tensors(folder: Path) -> dict[str, Stored]:
    """By name, in one spelling: without the prefix that a head adds, and with today's names for gains and biases."""
    tensors = {}
    for path in (folder / name for name in weight_files(folder)):
        try:
            with safe_open(path, "numpy") as file:
                for name in file.keys():  # noqa: SIM118
                    found = file.get_slice(name)
                    key = _WRAPPER.sub("", name).replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
                    tensors[key] = Stored(path, name, found.get_dtype(), tuple(found.get_shape()))
        except (OSError, SafetensorError) as error:
            raise FileError(
                f"Can't read {path}: {error}. It may be cut short, or a Git LFS pointer; get it again."
            ) from None
    return tensors
