"""Tensors in safetensors files."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from layerwright.compiler.layout import MASTER, Layout
from layerwright.compiler.precision import Scheme
from layerwright.core.errors import FileError
from layerwright.core.files import PathLike, reading, replacing
from layerwright.core.shapes import Shape
from layerwright.network.store import ParameterStore

_DTYPES = {
    "float32": "F32",
    "bfloat16": "BF16",
    "float16": "F16",
    "int8": "I8",
    "uint8": "U8",
    "int16": "I16",
    "uint16": "U16",
}
_FLOAT_FORMATS = {"bf16": "bfloat16", "fp16": "float16"}


def write_tensors(path: PathLike, tensors: Mapping[str, np.ndarray], metadata: Mapping[str, str]) -> None:
    with replacing(path) as temporary:
        temporary.touch()
        mode = temporary.stat().st_mode
        try:
            save_file(dict(tensors), temporary, dict(metadata))
        except SafetensorError as error:
            raise FileError(f"Can't write {path}: {error}.") from None
        temporary.chmod(mode)  # safetensors makes its files private


def expected_tensors(layout: Layout, buffer: str, compact: Scheme) -> dict[str, tuple[str, Shape]]:
    """The type and shape of each tensor in the binary of one buffer. An encoded tensor's arrays are `name:array`."""
    tensors = {name: ("float32", layout.specs[name].tensor.shape) for name in layout.names(buffer)}
    for name, encoding in compact.encodings if buffer == MASTER else ():
        for array, stored in encoding.arrays.items():
            tensors[f"{name}:{array}"] = (_FLOAT_FORMATS.get(encoding.codec.name, stored.dtype), stored.shape)
    return tensors


def stored_tensors(store: ParameterStore, buffer: str) -> dict[str, np.ndarray]:
    """Writable views, under the names of `expected_tensors`."""
    tensors = {name: store.writable(name) for name in store.layout.names(buffer)}
    if store.compact and buffer == MASTER:
        import ml_dtypes  # noqa: F401  (teaches NumPy the name bfloat16)

        types = expected_tensors(store.layout, buffer, store.compact.scheme)
        for name in store.compact.scheme.by_name:
            for array, values in store.compact.arrays(name).items():
                tensors[f"{name}:{array}"] = values.view(types[f"{name}:{array}"][0])
    return tensors


def check_tensors(path: PathLike, fingerprint: str, expected: Mapping[str, tuple[str, Shape]]) -> None:
    try:
        with safe_open(path, "numpy") as file:
            slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
            found = {name: (each.get_dtype(), tuple(each.get_shape())) for name, each in slices.items()}
            found_fingerprint = (file.metadata() or {}).get("layout_fingerprint")
    except (OSError, SafetensorError) as error:
        raise FileError(f"Can't read {path}: {error}.") from None
    if found_fingerprint != fingerprint or found != {
        name: (_DTYPES[kind], shape) for name, (kind, shape) in expected.items()
    }:
        raise FileError(
            f"{path} holds the numbers of a network with other layers or shapes: its layout fingerprint differs."
        )


def read_into(path: PathLike, tensors: Mapping[str, np.ndarray]) -> None:
    """Reads a checked file straight into place. safetensors' reader would map and copy it, at twice the memory."""
    with reading(path), Path(path).open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(length))
        for name, tensor in tensors.items():
            file.seek(8 + length + header[name]["data_offsets"][0])
            if file.readinto(tensor.reshape(-1).view(np.uint8).data) != tensor.nbytes:
                raise FileError(f"{path} is cut short.")
