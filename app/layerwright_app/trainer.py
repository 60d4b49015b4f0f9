"""The run in progress, as the window sees it."""

from contextlib import suppress
from functools import partial
from math import nan
from pathlib import Path
from typing import Literal

from PySide6.QtCore import QObject, Signal

from layerwright.core.devices import Placement
from layerwright.core.errors import LayerwrightError
from layerwright.network.storage import Storage
from layerwright.training import History, Progress
from layerwright.training.history import CURVES
from layerwright.workflows import Project, Run
from layerwright.workflows.moves import Histogram
from layerwright_app.devices import Devices
from layerwright_app.document import Document
from layerwright_app.worker import jobs
from layerwright_app.worker.client import Job, Worker

Phase = Literal["idle", "waiting", "preparing", "running", "paused", "stopping"]

_MOST_STEP_POINTS = 1000


class Trainer(QObject):
    changed = Signal()
    """The phase or the placement has changed."""
    progressed = Signal()
    refused = Signal(str)
    """The page that shows why training can't start."""

    def __init__(self, document: Document, worker: Worker, devices: Devices) -> None:
        super().__init__(document)
        self._document, self._worker, self.devices = document, worker, devices
        self._job: Job | None = None
        self._resumed: Run | None = None
        self.folder: Path | None = None
        self.phase: Phase = "idle"
        self.error = ""
        self.history = History()
        self.step_losses: list[tuple[float, float]] = []
        """Epochs done, and the mean loss of the steps just before. Only long epochs give any."""
        self.progress = Progress("compiling")
        self.storage: Storage | None = None
        self.histograms: dict[str, Histogram] = {}
        self._trained = Project()
        self._placement: Placement | None = None
        document.changed.connect(self._submit_when_ready)
        document.opened.connect(self._enter_idle)

    @property
    def is_active(self) -> bool:
        return self.phase != "idle"

    @property
    def activity(self) -> str:
        """What is going on, wherever the curves don't show it."""
        if self.phase in ("waiting", "preparing"):
            return f"{self.progress.message.rstrip('.…')}…"
        if self.phase == "running" and self.progress.stage == "epoch" and self.progress.fraction >= 1:
            return "Scoring the model…"
        return {"paused": "Paused.", "stopping": "Stopping, and scoring the best epoch…"}.get(self.phase, "")

    @property
    def placement(self) -> Placement | None:
        """Where the last run really computed, which a failed check of the GPU changes, while that still applies."""
        project = self._document.project
        same = (project.compute, project.graph) == (self._trained.compute, self._trained.graph)
        return self._placement if self.is_active or same else None

    @property
    def resumable(self) -> Run | None:
        """The latest stopped or killed run of the project as it stands."""
        same = (run for run in self._document.runs[::-1] if run.fingerprint == self._document.project.fingerprint)
        return next((run for run in same if run.can_resume), None)

    def start(self, *, resume: bool = False) -> None:
        self._resumed = self.resumable if resume else None
        self.history, self.storage, self.folder = History(), None, None
        self.histograms, self._placement, self.step_losses = {}, None, []
        self.progress = Progress("compiling", "Warming up")
        self._enter("waiting")
        self._submit_when_ready()

    def pause(self) -> None:
        """Pauses, or goes on."""
        pausing = self.phase == "running"
        self._worker.tell("pause" if pausing else "continue")
        self._enter("paused" if pausing else "running")

    def stop(self) -> None:
        """Asks training to end with its best epoch. Before the first step, or when asked twice, it ends at once."""
        if self.phase in ("running", "paused"):
            self._worker.tell("stop")
            self._enter("stopping")
        elif self.is_active:
            if self._job:
                self._worker.cancel(self._job)
            self._end()
            self._worker.start()

    def _enter(self, phase: Phase, error: str = "") -> None:
        self.phase, self.error = phase, error
        self.changed.emit()

    def _enter_idle(self) -> None:
        self._enter("idle")

    def _submit_when_ready(self) -> None:
        document = self._document
        if self.phase != "waiting" or document.is_busy:
            return
        if document.data_error or document.problems:
            self._enter("idle")
            self.refused.emit("data" if document.data_error else "network")
            return
        if error := self.devices.resolve(document.project.compute)[1]:
            self._enter("idle", error)
            return
        self._trained = document.project
        folder = self._resumed.folder.parent if self._resumed else document.runs_folder
        work = partial(jobs.train, document.project, folder, self._resumed is not None)
        self._job = Job(work, lambda _: self._end(), self._end, self._take, lasting=True)
        document.is_training = True
        document.write_autosave()
        self._worker.submit(self._job)
        self._enter("preparing")

    def _take(self, report: jobs.Report) -> None:
        history, earlier = self.history, self._resumed.history if self._resumed else History()
        for epoch, *values in report.epochs:
            for name, value in zip(CURVES, values, strict=True):
                curve = getattr(history, name)
                if len(curve) < epoch - 1:
                    # A resumed run reports only its new epochs.
                    curve[:] = (getattr(earlier, name) + [nan] * epoch)[: epoch - 1]
                curve.append(value)
        if report.progress.stage == "step":
            self._add_step_loss(self.progress, report.progress)
        history.score_name = report.progress.score_name
        history.best_epoch = report.progress.best_epoch or history.best_epoch
        self.progress, self.storage, self.folder = report.progress, report.storage, report.run_folder
        self.histograms = report.histograms or self.histograms
        if report.placement != self._placement:
            self._placement = report.placement
            self.changed.emit()
        if self.phase == "preparing" and report.progress.stage != "compiling":
            self._enter("running")
        self.progressed.emit()

    def _add_step_loss(self, before: Progress, now: Progress) -> None:
        """Reports hold the epoch's mean so far, which would lag behind, and jump at each new epoch."""
        share, total = now.epoch_share, now.loss * now.epoch_share
        if before.stage == "step" and before.epoch == now.epoch and before.epoch_share < share:
            share, total = share - before.epoch_share, total - before.loss * before.epoch_share
        self.step_losses.append((now.epoch - 1 + now.epoch_share, total / share))
        if len(self.step_losses) > _MOST_STEP_POINTS:
            del self.step_losses[1::2]

    def _end(self, error: str = "") -> None:
        self._job, self._document.is_training = None, False
        with suppress(LayerwrightError):
            if self.folder and not (run := Run.open(self.folder)).has_model and not run.can_resume:
                run.delete()
        self._document.load_runs(self.folder)
        self._document.write_autosave()
        self._enter("idle", error)
