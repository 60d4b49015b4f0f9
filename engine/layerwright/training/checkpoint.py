"""One file that holds all of a run in progress, so that it can go on to the same bits."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from layerwright.core.errors import FileError
from layerwright.core.files import PathLike
from layerwright.network.binaries import write_tensors

FILE = "checkpoint.safetensors"


def _digest(arrays: Mapping[str, np.ndarray], position: str) -> str:
    digest = hashlib.sha256(position.encode())
    for name in sorted(arrays):
        digest.update(arrays[name].data)
    return digest.hexdigest()


class Checkpoint:
    def __init__(self, folder: PathLike, identity: Mapping[str, Any]) -> None:
        """`identity` holds whatever must be the same in a run that goes on from here."""
        self.path, self.identity = Path(folder) / FILE, json.loads(json.dumps(identity))

    def write(self, arrays: Mapping[str, np.ndarray], position: Mapping[str, Any]) -> None:
        text = json.dumps({"identity": self.identity, "position": position})
        write_tensors(self.path, arrays, {"run": text, "sha256": _digest(arrays, text)})

    def read(self) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
        if not self.path.exists():
            return None
        try:
            with safe_open(self.path, "numpy") as file:
                metadata, arrays = file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (OSError, SafetensorError) as error:
            raise FileError(f"Can't resume: {self.path} is damaged ({error}). Train without resuming.") from None
        if _digest(arrays, metadata.get("run", "")) != metadata.get("sha256"):
            raise FileError(f"Can't resume: {self.path} is damaged. Train without resuming.")
        run = json.loads(metadata["run"])
        if changed := [name for name, value in self.identity.items() if run["identity"].get(name) != value]:
            raise FileError(
                f"Can't resume from {self.path}: the {' and '.join(changed)} changed. Train without resuming."
            )
        return arrays, run["position"]

    def remove(self) -> None:
        with suppress(OSError):
            self.path.unlink()
            self.path.parent.rmdir()
