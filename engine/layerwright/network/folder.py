"""The model folder: `model.json`, and safetensors binaries whose names and checksums it holds."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from layerwright.compiler.layout import MASTER, STATES, Layout
from layerwright.core.devices import ComputeSettings, resolve
from layerwright.core.errors import FileError, GraphError, PropertyError
from layerwright.core.files import PathLike, read_document, replacing, write_document
from layerwright.graph import Graph
from layerwright.network.network import Network
from layerwright.network.store import ParameterStore

FORMAT, VERSION, DOCUMENT = "layerwright-model", 1, "model.json"

_BINARIES = {"parameters": MASTER, "states": STATES}
_BINARY_NAME = re.compile(r"(parameters|states)-[0-9a-f]{16}\.safetensors")
_LEFTOVER = re.compile(rf"{_BINARY_NAME.pattern}|\.[0-9a-f]{{32}}\.tmp|\.tmp\w+")
_OWN_KEYS = ("graph", "seed", "layout_fingerprint", "binaries")


def write_tensors(path: PathLike, tensors: Mapping[str, np.ndarray], metadata: Mapping[str, str]) -> None:
    with replacing(path) as temporary:
        temporary.touch()
        mode = temporary.stat().st_mode
        try:
            save_file(dict(tensors), temporary, dict(metadata))
        except SafetensorError as error:
            raise FileError(f"Can't write {path}: {error}.") from None
        temporary.chmod(mode)  # safetensors makes its files private


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _old_binaries(folder: Path) -> set[str]:
    binaries = read_document(folder / DOCUMENT, FORMAT, VERSION).get("binaries")
    entries = binaries.values() if isinstance(binaries, dict) else ()
    return {
        name for entry in entries if isinstance(entry, dict) and _BINARY_NAME.fullmatch(name := str(entry.get("file")))
    }


def check_destination(folder: PathLike, overwrite: bool) -> None:
    """Refuses a place that holds anything but a model, and a model unless it may be replaced."""
    path = Path(folder)
    try:
        if (path / DOCUMENT).is_file():
            _old_binaries(path)
            if not overwrite:
                raise FileError(
                    f"There is already a model in {folder}. To replace it, use --overwrite (overwrite=True)."
                )
        elif path.exists() and not (path.is_dir() and all(_LEFTOVER.fullmatch(each.name) for each in path.iterdir())):
            raise FileError(f"{folder} exists and isn't a model, so it won't be replaced. Choose another name.")
    except OSError as error:
        raise FileError(f"Can't write {folder}: {error.strerror or error}.") from error


def save_network(
    network: Network, folder: PathLike, extra: Mapping[str, Any] | None = None, overwrite: bool = False
) -> None:
    """New binaries go under new names, then the document is replaced, and only then do the old binaries go."""
    check_destination(folder, overwrite)
    path, runtime = Path(folder), network.runtime
    old = _old_binaries(path) if (path / DOCUMENT).is_file() else set()
    store, binaries = runtime.store, {}
    try:
        with runtime.lock:
            for role, buffer in _BINARIES.items():
                name = f"{role}-{hashlib.sha256(store.layout.fingerprint.encode() + hashlib.sha256(store.buffers[buffer].data).digest()).hexdigest()[:16]}.safetensors"
                tensors = {each: store.writable(each) for each in store.layout.names(buffer)}
                write_tensors(path / name, tensors, {"layout_fingerprint": store.layout.fingerprint})
                binaries[role] = {"file": name, "sha256": _checksum(path / name)}
        own = {"graph": network.graph.to_json(), "seed": network.seed, "layout_fingerprint": store.layout.fingerprint}
        write_document(path / DOCUMENT, FORMAT, VERSION, {**(extra or {}), **own, "binaries": binaries})
    except OSError as error:
        raise FileError(f"Can't write {folder}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError, FileError):
            current = _old_binaries(path) if (path / DOCUMENT).exists() else set()
            for name in (old | {entry["file"] for entry in binaries.values()}) - current:
                (path / name).unlink()


def _checked_binary(folder: Path, entry: Any, layout: Layout, buffer: str) -> Path:
    if not isinstance(entry, dict) or not _BINARY_NAME.fullmatch(str(entry.get("file"))):
        raise FileError(f"{folder / DOCUMENT} is damaged: it must name binaries within its own folder.")
    path = folder / entry["file"]
    if not path.is_file():
        raise FileError(f"{path} is missing. Copy the model's whole folder.")
    if _checksum(path) != entry.get("sha256"):
        raise FileError(f"{path} is damaged or was changed: its checksum doesn't match {DOCUMENT}.")
    check_tensors(path, layout, layout.names(buffer))
    return path


def check_tensors(path: PathLike, layout: Layout, names: list[str]) -> None:
    with safe_open(path, "numpy") as file:
        slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
        found = {name: (each.get_dtype(), tuple(each.get_shape())) for name, each in slices.items()}
        fingerprint = (file.metadata() or {}).get("layout_fingerprint")
    if fingerprint != layout.fingerprint or found != {name: ("F32", layout.specs[name].tensor.shape) for name in names}:
        raise FileError(f"{path} holds the numbers of a network with other layers or shapes.")


def load_network(folder: PathLike, compute: ComputeSettings | None = None) -> tuple[Network, dict[str, Any]]:
    """The network, and whatever else the document holds. All is checked before memory for parameters is taken."""
    path = Path(folder).parent if Path(folder).name == DOCUMENT else Path(folder)
    if not (path / DOCUMENT).is_file():
        raise FileError(
            f"{folder} isn't a model: it has no {DOCUMENT}." if path.exists() else f"There is no model at {folder}."
        )
    document = read_document(path / DOCUMENT, FORMAT, VERSION)
    graph_json, seed, fingerprint, binaries = (document.pop(key, None) for key in _OWN_KEYS)
    try:
        graph = Graph.from_json(graph_json)
        graph.require_valid()
    except (GraphError, PropertyError) as error:
        advice = " If the layer is your own, import its module first." if "Unknown layer" in str(error) else ""
        raise FileError(f"Can't open {path / DOCUMENT}. {error}{advice}") from None
    layout, network = Layout(graph.analysis.recording.specs), Network(graph=graph)
    if (
        fingerprint != layout.fingerprint
        or not isinstance(binaries, dict)
        or not isinstance(seed, int)
        or not 0 <= seed < 2**63
    ):
        raise FileError(f"{path / DOCUMENT} is damaged or was changed: its layers don't match its binaries.")
    network.compute, network.seed = compute or ComputeSettings(), seed
    placement = resolve(network.compute)
    try:
        files = [_checked_binary(path, binaries.get(role), layout, buffer) for role, buffer in _BINARIES.items()]
        store = ParameterStore(layout, version=1)
        for binary in files:
            with safe_open(binary, "numpy") as file:
                for name in file.keys():  # noqa: SIM118
                    store.writable(name)[...] = file.get_tensor(name)
    except (OSError, SafetensorError) as error:
        raise FileError(f"Can't read the binaries of {folder}: {error}.") from None
    network.adopt(store, placement)
    return network, document
