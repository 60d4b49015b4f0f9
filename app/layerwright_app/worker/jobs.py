"""What the worker does. Each job takes its `Link` last, and makes the same calls as the command line."""

from dataclasses import dataclass, field
from functools import lru_cache
from math import nan
from pathlib import Path
from time import monotonic
from typing import Any

from layerwright.core.devices import ComputeSettings, Placement
from layerwright.data import ReadOptions
from layerwright.model import Model, load
from layerwright.network import Network
from layerwright.network.storage import Storage, StorageState
from layerwright.tasks import Evaluation
from layerwright.training import Progress
from layerwright.workflows import Project, Run
from layerwright.workflows.moves import Histogram, Placed, move_model, place_model, weight_histograms
from layerwright.workflows.precisions import Comparison, compare_held_out, compare_precisions
from layerwright.workflows.saved_models import SavedModel
from layerwright_app.worker.process import Link

# Reports start quickly and then slow down, since redrawing takes a core from training.
_FIRST_INTERVAL, _LAST_INTERVAL, _SLOWING = 0.05, 0.25, 1.2
_HISTOGRAM_INTERVAL = 1.0


@dataclass(frozen=True)
class Report:
    progress: Progress
    run_folder: Path | None = None
    storage: Storage | None = None
    epochs: list[tuple[int, float, float, float, float]] = field(default_factory=list)
    """Number, loss, validation loss and score, and learning rate of each epoch since the last report."""
    placement: Placement | None = None
    histograms: dict[str, Histogram] | None = None
    """None where the last ones still stand."""


class _Reporter:
    """Gathers the reports of training, which may come thousands a second, into a few."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._folder: Path | None = None
        self._network: Network | None = None
        self._epochs: list[tuple[int, float, float, float, float]] = []
        self._due, self._interval = 0.0, _FIRST_INTERVAL
        self._histograms_due = 0.0

    def start(self, run: Run, network: Network) -> None:
        self._folder, self._network = run.folder, network
        self.progress(Progress("compiling", "Preparing the rows"))

    def progress(self, progress: Progress) -> None:
        if progress.stage == "epoch":
            held_out = nan if progress.validation_loss is None else progress.validation_loss
            self._epochs.append(
                (progress.epoch, progress.loss, held_out, progress.validation_score, progress.learning_rate)
            )
        preparing = progress.stage == "compiling"
        paused = not self._link.unpaused.is_set()
        if preparing or paused or monotonic() >= self._due:
            self._link.report(self._report(progress))
            self._epochs = []
            self._due = 0.0 if preparing else monotonic() + self._interval
            self._interval = min(self._interval * (1 if preparing else _SLOWING), _LAST_INTERVAL)
        if paused:
            self._link.unpaused.wait()

    def _report(self, progress: Progress) -> Report:
        network, histograms = self._network, None
        if network is None:
            return Report(progress, epochs=self._epochs)
        if monotonic() >= self._histograms_due:
            histograms = weight_histograms(network)
            self._histograms_due = monotonic() + _HISTOGRAM_INTERVAL
        return Report(progress, self._folder, network.storage, self._epochs, network.placement, histograms)


def train(project: Project, runs_folder: Path, resume: bool, link: Link) -> Path:
    _kept_model.cache_clear()
    reporter = _Reporter(link)
    reporter.progress(Progress("compiling", "Reading the data"))
    run = project.run(
        on_start=reporter.start,
        on_progress=reporter.progress,
        should_stop=link.stopped.is_set,
        resume=resume,
        runs_folder=runs_folder,
    )
    return run.folder


def open_model(folder: Path, link: Link) -> SavedModel:
    return SavedModel.at(folder)


def evaluate(project: Project, run: Run, path: Path, reading: ReadOptions, link: Link) -> Evaluation:
    return run.model(**dict(project.compute)).evaluate(path, **dict(reading))


def predict(
    project: Project, run: Run, path: Path, reading: ReadOptions, link: Link, **choices: bool
) -> tuple[ReadOptions, dict[str, Any]]:
    """How the table was read, and the other fields of the predictions. The table itself can't leave this process."""
    predictions = run.model(**dict(project.compute)).predict(path, **choices, **dict(reading))
    return predictions.table.options, {name: value for name, value in vars(predictions).items() if name != "table"}


def reply(run: Run, compute: ComputeSettings, text: str, sampling: dict[str, Any], link: Link) -> None:
    written = (run.model_folder / "model.json").stat().st_mtime_ns
    for piece in _kept_model(run.model_folder, written, compute).stream(text, **sampling):
        link.report(piece)
        if link.stopped.is_set():
            break


@lru_cache(1)
def _kept_model(folder: Path, written: int, compute: ComputeSettings) -> Model:
    """Loading and planning take far longer than a short answer does."""
    return load(folder, **dict(compute))


def compare(project: Project, run: Run, path: Path | None, reading: ReadOptions, link: Link) -> Comparison:
    def announce(name: str) -> None:
        link.report(f"Measuring {name}…")

    model = run.model(device=project.compute.device, threads=project.compute.threads)
    if path is None:
        return compare_held_out(run, model, on_format=announce)
    return compare_precisions(model, path, on_format=announce, **dict(reading))


def place(folder: Path, compute: ComputeSettings, link: Link) -> Placed:
    return place_model(folder, compute)


def move(folder: Path, compute: ComputeSettings, target: StorageState, out: Path | None, link: Link) -> Placed:
    return move_model(folder, compute, target, out)


def save_compact(run: Run, format: str, calibrate: Path | None, folder: Path, link: Link) -> None:
    run.model(device="cpu").quantize(format, calibrate).save(folder, overwrite=True)


def save_model(run: Run, folder: Path, link: Link) -> None:
    run.model().save(folder, overwrite=True)
