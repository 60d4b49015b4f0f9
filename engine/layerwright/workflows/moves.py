"""Taking a saved model from one storage state to another, and describing where it then is."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from layerwright.core.devices import ComputeSettings
from layerwright.core.errors import DeviceError, FileError
from layerwright.model import Model, load
from layerwright.network import Network
from layerwright.network.storage import Storage, StorageState


class Histogram(NamedTuple):
    """Counts of weights in equal bins from `low` to `high`."""

    low: float
    high: float
    counts: tuple[int, ...]


def weight_histograms(network: Network) -> dict[str, Histogram]:
    return {
        label: Histogram(float(edges[0]), float(edges[-1]), tuple(counts.tolist()))
        for label, (counts, edges) in network.histograms().items()
    }


@dataclass(frozen=True)
class Placed:
    """The model in `folder`, as it is in memory under `compute`."""

    folder: Path
    compute: ComputeSettings
    storage: Storage
    histograms: dict[str, Histogram]


def place_model(folder: Path, compute: ComputeSettings) -> Placed:
    network = _open(folder, compute).network
    if name := next(iter(network.storage.formats), None):
        network.runtime.decoded(name)  # Reading one encoded tensor builds the whole low-precision copy.
    return Placed(folder, compute, network.storage, weight_histograms(network))


def makes_new_model(state: StorageState, target: StorageState) -> bool:
    """Compacting and expanding leave the model as it is, and need a folder for their result."""
    return state.endswith("compact") != target.endswith("compact")


def move_model(folder: Path, compute: ComputeSettings, target: StorageState, out: Path | None = None) -> Placed:
    """Makes one of `Storage.moves`. A new model goes to `out`, over any model there that it may replace.

    The low-precision format is the one that the model predicts in, or else BF16 for a mirror and INT8 for compacting.
    """
    model = _open(folder, compute)
    state, current = model.network.storage.state, model.network.placement.inference_precision
    low = None if current in ("fp32", "tf32") else current
    if refusal := next(
        (each for each in model.network.storage.moves if each.target == target and not each.possible), None
    ):
        raise DeviceError(refusal.explanation)
    if target.startswith("device") != state.startswith("device"):
        compute = compute.replace(device="cuda" if target.startswith("device") else "cpu")
    if makes_new_model(state, target):
        if out is None:
            raise FileError("This move makes a new model, and needs a folder for it.")
        (model.quantize(low or "int8") if target.endswith("compact") else model.expand()).save(out, overwrite=True)
        folder = out
    if target.endswith("compact"):
        compute = compute.replace(precision="auto", inference_precision="auto")
    elif target.endswith("mirror"):
        compute = compute.replace(inference_precision=low or "bf16")
    else:
        compute = compute.replace(precision="fp32", inference_precision="auto")
    placed = place_model(folder, compute)
    if placed.storage.state != target:
        raise DeviceError(
            f"The model stays in the state {placed.storage.state}: its layers choose their own weight_dtype,"
            " or it has no weights that suit a lower precision."
        )
    return placed


def _open(folder: Path, compute: ComputeSettings) -> Model:
    return load(folder, **dict(compute))
