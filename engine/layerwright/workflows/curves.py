"""A run's history in its folder. The curves of a very long run would outgrow `run.json`, so they get a binary."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from layerwright.core.errors import FileError
from layerwright.network.binaries import write_tensors
from layerwright.training import History
from layerwright.training.history import CURVES, MOST_EPOCHS_IN_JSON

_FILE = "curves.safetensors"


def write_history(folder: Path, history: History) -> dict[str, Any]:
    """Writes the binary if one is needed, and returns what goes into `run.json`."""
    if history.epochs <= MOST_EPOCHS_IN_JSON:
        return history.to_json()
    write_tensors(folder / _FILE, {name: np.array(getattr(history, name), np.float64) for name in CURVES}, {})
    empty: dict[str, Any] = {name: [] for name in CURVES}
    return replace(history, **empty).to_json() | {"binary_epochs": history.epochs}


def read_history(folder: Path, content: Any) -> History:
    content = dict(content)
    if epochs := content.pop("binary_epochs", 0):
        try:
            curves = load_file(folder / _FILE)
        except (OSError, SafetensorError) as error:
            raise FileError(f"Can't read {folder / _FILE}: {error}.") from None
        # A resumed run that died between its two writes has left longer curves.
        content |= {name: curves[name][:epochs].tolist() for name in CURVES if name in curves}
    return History.from_json(content)
