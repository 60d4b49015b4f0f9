"""The model folder: `model.json`, and safetensors binaries whose names and checksums it holds."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from layerwright.compiler.layout import MASTER, STATES, Layout
from layerwright.compiler.precision import Scheme, choose_scheme
from layerwright.core.devices import ComputeSettings, WeightFormat
from layerwright.core.errors import FileError, GraphError, LayerwrightError
from layerwright.core.files import PathLike, read_document, reading, sha256_of, write_document, writing
from layerwright.core.seeds import is_seed
from layerwright.graph import Graph
from layerwright.network.binaries import check_tensors, expected_tensors, read_into, stored_tensors, write_tensors
from layerwright.network.encoded import Encoded
from layerwright.network.network import Network
from layerwright.network.store import ParameterStore

FORMAT, VERSION, DOCUMENT = "layerwright-model", 1, "model.json"

_BINARIES = {"parameters": MASTER, "states": STATES}
_BINARY_NAME = re.compile(r"(parameters|states)-[0-9a-f]{16}\.safetensors")
_LEFTOVER = re.compile(rf"{_BINARY_NAME.pattern}|\.[0-9a-f]{{32}}\.tmp|\.tmp\w+")
_OWN_KEYS = ("graph", "seed", "layout_fingerprint", "binaries", "compact")


def _saved(folder: Path) -> dict[str, Any]:
    return read_document(folder / DOCUMENT, FORMAT, VERSION) if (folder / DOCUMENT).is_file() else {}


def _named_binaries(document: Mapping[str, Any]) -> set[str]:
    binaries = document.get("binaries")
    names = (
        str(entry.get("file"))
        for entry in (binaries.values() if isinstance(binaries, dict) else ())
        if isinstance(entry, dict)
    )
    return set(filter(_BINARY_NAME.fullmatch, names))


def check_destination(folder: PathLike, overwrite: bool, compact: bool = False) -> None:
    """Refuses a place that holds anything but a model, and a model unless it may be replaced."""
    path = Path(folder)
    with writing(folder):
        if (path / DOCUMENT).is_file():
            if not _saved(path).get("compact") and compact:
                raise FileError(
                    f"A compact model can't replace {folder}, which has the FP32 master. Choose another name."
                )
            if not overwrite:
                raise FileError(
                    f"There is already a model in {folder}. To replace it, use --overwrite (overwrite=True)."
                )
        elif path.exists() and not (path.is_dir() and all(_LEFTOVER.fullmatch(each.name) for each in path.iterdir())):
            raise FileError(f"{folder} exists and isn't a model, so it won't be replaced. Choose another name.")


def _write_binary(folder: Path, role: str, store: ParameterStore) -> Path:
    """Named after its content, so that it never takes the place of a different one."""
    tensors, digest = stored_tensors(store, _BINARIES[role]), hashlib.sha256(store.layout.fingerprint.encode())
    for name, tensor in tensors.items():
        digest.update(f"{name}{tensor.dtype}".encode())
        digest.update(tensor.reshape(-1).view(np.uint8).data)
    path = folder / f"{role}-{digest.hexdigest()[:16]}.safetensors"
    write_tensors(path, tensors, {"layout_fingerprint": store.layout.fingerprint})
    return path


def save_network(
    network: Network, folder: PathLike, extra: Mapping[str, Any] | None = None, overwrite: bool = False
) -> None:
    """New binaries go under new names, then the document is replaced, and only then do the old binaries go."""
    path, store = Path(folder), network.runtime.store
    check_destination(folder, overwrite, compact=store.compact is not None)
    own = {"graph": network.graph.to_json(), "seed": network.seed, "layout_fingerprint": store.layout.fingerprint}
    if store.compact:
        scheme = store.compact.scheme
        own["compact"] = {"precision": scheme.precision, "calibrated": scheme.calibrated, "formats": scheme.formats}
    old, written = _named_binaries(_saved(path)), dict[str, Path]()
    try:
        with writing(folder):
            with network.runtime.lock:
                for role in _BINARIES:
                    written[role] = _write_binary(path, role, store)
            binaries = {role: {"file": file.name, "sha256": sha256_of(file)} for role, file in written.items()}
            write_document(path / DOCUMENT, FORMAT, VERSION, {**(extra or {}), **own, "binaries": binaries})
    finally:
        with suppress(OSError, FileError):
            for name in (old | {file.name for file in written.values()}) - _named_binaries(_saved(path)):
                (path / name).unlink()


def _checked_binary(folder: Path, entry: Any) -> Path:
    if not isinstance(entry, dict) or not _BINARY_NAME.fullmatch(str(entry.get("file"))):
        raise FileError(f"{folder / DOCUMENT} is damaged: it must name binaries within its own folder.")
    path = folder / entry["file"]
    with reading(path):
        if not path.is_file():
            raise FileError(f"{path} is missing. Copy the model's whole folder.")
        if sha256_of(path) != entry.get("sha256"):
            raise FileError(f"{path} is damaged or was changed: its checksum doesn't match {DOCUMENT}.")
    return path


class _Compact(BaseModel):
    precision: WeightFormat
    calibrated: bool
    formats: dict[str, WeightFormat]


def _compact_scheme(graph: Graph, description: Any) -> Scheme:
    try:
        saved = _Compact.model_validate(description)
    except ValidationError:
        raise GraphError("Its description of the compact weights is damaged.") from None
    scheme = choose_scheme(graph, saved.precision, formats=saved.formats, calibrated=saved.calibrated)
    if not scheme or scheme.formats != saved.formats:
        raise GraphError("Its compact weights don't suit its layers.")
    return scheme


def load_network(folder: PathLike, compute: ComputeSettings | None = None) -> tuple[Network, dict[str, Any]]:
    """The network, and whatever else the document holds. All is checked before memory for parameters is taken."""
    path = Path(folder).parent if Path(folder).name == DOCUMENT else Path(folder)
    if not (path / DOCUMENT).is_file():
        raise FileError(
            f"{folder} isn't a model: it has no {DOCUMENT}." if path.exists() else f"There is no model at {folder}."
        )
    document = _saved(path)
    graph_json, seed, fingerprint, binaries, compact = (document.pop(key, None) for key in _OWN_KEYS)
    try:
        graph = Graph.from_json(graph_json)
        graph.require_valid()
        scheme = Scheme() if compact is None else _compact_scheme(graph, compact)
    except LayerwrightError as error:
        advice = " If the layer is your own, import its module first." if "Unknown layer" in str(error) else ""
        raise FileError(f"Can't open {path / DOCUMENT}. {error}{advice}") from None
    layout = Layout(graph.analysis.recording.specs, without=scheme.by_name)
    if fingerprint != layout.fingerprint or not isinstance(binaries, dict) or not is_seed(seed):
        raise FileError(f"{path / DOCUMENT} is damaged or was changed: its layers don't match its binaries.")
    files = {buffer: _checked_binary(path, binaries.get(role)) for role, buffer in _BINARIES.items()}
    for buffer, file in files.items():
        check_tensors(file, fingerprint, expected_tensors(layout, buffer, scheme))
    store = ParameterStore(layout, 1, Encoded(scheme) if scheme else None)
    for buffer, file in files.items():
        read_into(file, stored_tensors(store, buffer))
    network = Network(graph=graph)
    network.seed = seed
    return network.adopt(store, compute or ComputeSettings()), document


def save_parameters(network: Network, path: PathLike, overwrite: bool) -> None:
    if Path(path).exists() and not overwrite:
        raise FileError(f"{path} exists. To replace it, pass overwrite=True.")
    with network.runtime.lock:
        tensors = {
            name: np.ascontiguousarray(values) for name, values in {**network.parameters, **network.states}.items()
        }
        write_tensors(path, tensors, {"layout_fingerprint": network.runtime.store.layout.fingerprint})


def load_parameters(network: Network, path: PathLike) -> None:
    layout = network.runtime.store.layout
    check_tensors(
        path, layout.fingerprint, {name: ("float32", spec.tensor.shape) for name, spec in layout.specs.items()}
    )
    tensors = {name: np.empty(spec.tensor.shape, np.float32) for name, spec in layout.specs.items()}
    read_into(path, tensors)
    network.set_parameters(tensors)
