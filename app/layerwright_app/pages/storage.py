"""Feeds the storage panel, and has the worker make the moves that it offers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from layerwright.core.devices import ComputeSettings
from layerwright.network.storage import StorageState
from layerwright.workflows.moves import Placed, makes_new_model
from layerwright_app import dialogs
from layerwright_app.pages.base import Context, Page
from layerwright_app.widgets.basics import column
from layerwright_app.widgets.storage import StoragePanel
from layerwright_app.worker import jobs
from layerwright_app.worker.client import Job


class StorageView(Page):
    """Shows the run in progress, the selected run as it ended, or its model after a move or change of precision."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.panel = StoragePanel()
        self.setLayout(column(self.panel))
        self._run_folder: Path | None = None
        self._compute = ComputeSettings()
        self._placed: Placed | None = None
        self._request: object = None
        """What the worker was last asked, until it answers. Answers to anything else are dropped."""
        self.panel.move_chosen.connect(self._move)
        self.panel.back.clicked.connect(self._return_to_run)
        context.trainer.progressed.connect(self.refresh)
        context.trainer.devices.found.connect(self.refresh)

    def redraw(self) -> None:
        trainer, compute = self.context.trainer, self.document.project.compute
        run = None if trainer.is_active else self.document.run
        folder = run.model_folder if run and run.has_model else None
        changed, self._compute = compute != self._compute, compute
        if folder != self._run_folder:
            self._run_folder, self._placed, self._request = folder, None, None
            self.panel.notice.dismiss()
        elif folder and changed:
            self._ask(partial(jobs.place, folder, compute))
        source = trainer if trainer.is_active else self._placed or run
        self.panel.show_storage(source.storage if source else None, source.histograms if source else {})
        self.panel.back.setVisible(self._placed is not None and self._placed.folder != folder)
        if trainer.is_active:
            self.panel.show_moves([], "A model can be moved once training has ended.")
        elif self._request or not trainer.devices.listed:
            self.panel.show_moves([], "Working…")
        else:
            self.panel.show_moves(source.storage.moves if source and source.storage else [])

    def _move(self, target: StorageState) -> None:
        source = self._placed or self.document.run
        if not (source and source.storage and self._run_folder):
            return
        out = None
        if makes_new_model(source.storage.state, target):
            kind = "compact" if source.storage.trains else "expanded"
            suggestion = self.context.files.folder / f"{self.document.name}-{kind}"
            if not (out := dialogs.file_to_save(self, f"Save the {kind} model", suggestion, dialogs.MODELS)):
                return
        placed = self._placed
        folder, compute = (placed.folder, placed.compute) if placed else (self._run_folder, self._compute)
        self._ask(partial(jobs.move, folder, compute, target, out), writes=out is not None)
        self.redraw()

    def _return_to_run(self) -> None:
        self._run_folder = None
        self.redraw()

    def _ask(self, work: Callable[..., Placed], writes: bool = False) -> None:
        self._request = work
        answer = partial(self._take, work)
        (self.context.files.submit_save if writes else self.context.worker.submit)(Job(work, answer, answer))

    def _take(self, request: object, answer: Placed | str) -> None:
        if request is not self._request:
            return
        self._request = None
        if isinstance(answer, str):
            self.panel.notice.say(answer)
        else:
            self._placed, own = answer, answer.folder == self._run_folder
            self.panel.notice.say("" if own else f"This is the model saved in {answer.folder}.", "info")
            if own and self._compute == self.document.project.compute:
                # The run's model is used under the project's settings, so a move is an edit of those.
                self._compute = answer.compute
                self.document.edit("Move the parameters", compute=answer.compute)
        self.refresh()
