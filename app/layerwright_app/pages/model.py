"""What the pages that use a trained model share."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QStackedLayout, QWidget

from layerwright.data import ReadOptions
from layerwright.data.readers import has_reading_options
from layerwright.workflows import Run
from layerwright_app.pages.base import Context, Page
from layerwright_app.pages.runs import main_score
from layerwright_app.widgets.basics import Choice, Notice, card, column, empty_state, holding, label, row
from layerwright_app.widgets.forms import ReadingForm
from layerwright_app.worker.client import Job

_STALE = "The data, network or settings have changed since this run. Train again to see their effect."


class ModelPage(Page):
    """Applies a run's model to a file in the worker, again whenever the run, precision or reading options change."""

    def __init__(self, context: Context, job: Callable[..., object], follows_precision: bool = True) -> None:
        super().__init__(context)
        self._job, self._follows_precision = job, follows_precision
        self._compute = self.document.project.compute
        self._submitted: tuple[int, Job] | None = None
        self.run: Run | None = None
        self.path: Path | None = None
        self.options = ReadOptions()
        self.request = 0
        """Counts the requests, so that the answer to an earlier one is dropped."""
        self.choice, self.stale, self.notice = Choice("Model"), Notice(), Notice()
        self.choice.setMinimumContentsLength(24)
        self.choice.setToolTip("The run whose model is used")
        self.choice.picked.connect(self._choose_run)
        self.reading = ReadingForm()
        self.reading.edited.connect(self._read_again)
        self._reading_card = card(label("Reading", "heading"), self.reading, None)
        self._reading_card.setFixedWidth(260)
        self._stack = QStackedLayout(self)
        self.document.opened.connect(self.forget_file)

    def lay_out(self, buttons: list[QWidget], content: QWidget) -> None:
        heading = card(row(label("Model"), self.choice, None, *buttons))
        body = row(content, self._reading_card, grow=content)
        advice = "Train a network, and its model will be here."
        self._stack.addWidget(empty_state("No model yet", advice, self.context.button("train", "primary")))
        self._stack.addWidget(holding(column(heading, self.stale, self.notice, body, grow=body)))

    @abstractmethod
    def show_result(self, result: Any) -> None:
        """Shows the job's result, or None while there is none."""

    def redraw(self) -> None:
        document, run = self.document, self.document.model_run
        self._stack.setCurrentIndex(run is not None)
        options = {
            index: f"Run {each.name}: {main_score(each)}" for index, each in enumerate(document.runs) if each.has_model
        }
        if saved := document.saved_model:
            self.choice.offer({0: f"{saved.name}: {saved.parameters:,} parameters"}, 0)
        else:
            self.choice.offer(options, run and document.runs.index(run))
        is_stale = run and not saved and run.fingerprint != document.project.fingerprint
        self.stale.say(_STALE if is_stale else "", "warning")
        if run != self.run or (self.path and self._follows_precision and document.project.compute != self._compute):
            self._apply()

    def _choose_run(self, index: int) -> None:
        if self.document.runs:
            self.document.show_run(self.document.runs[index])

    def choose_file(self) -> None:
        if path := self.context.files.choose_data("Choose the data"):
            self.use_file(path)

    def use_file(self, path: Path | None) -> None:
        self.path, self.options = path, ReadOptions()
        self._apply()

    def forget_file(self) -> None:
        self.use_file(None)

    def _read_again(self, options: ReadOptions) -> None:
        self.options = options
        self._apply()

    def _apply(self) -> None:
        self.run, self.request = self.document.model_run, self.request + 1
        self._compute = self.document.project.compute
        self.reading.show_record(self.options)
        self._reading_card.setVisible(self.path is not None and has_reading_options(self.path))
        self.notice.dismiss()
        self.show_result(None)
        if self.run and self.path:
            self.start_job()

    @property
    def has_way_back(self) -> bool:
        """Whether a file has taken the place of held-out rows."""
        return self.path is not None and self.document.saved_model is None

    @property
    def is_working(self) -> bool:
        request, job = self._submitted or (None, None)
        return request == self.request and self.context.worker.holds(job)

    def start_job(self) -> None:
        self.notice.say(f"Working on {self.path.name if self.path else 'the held-out rows'}…", "info")
        work = partial(self._job, self.document.project, self.run, self.path, self.options)
        progress = self.if_current(partial(self.notice.say, level="info"))
        job = Job(work, self.if_current(self.show_result), self.if_current(self.notice.say), progress)
        self._submitted = (self.request, job)
        self.context.worker.submit(job)

    def if_current(self, receive: Callable[[Any], object]) -> Callable[[Any], object]:
        request = self.request
        return lambda answer: request == self.request and receive(answer)

    def show_notes(self, notes: tuple[str, ...]) -> None:
        more = [f"And {len(notes) - 4:,} more."] if len(notes) > 5 else notes[4:]
        self.notice.say("\n".join([*notes[:4], *more]), "warning")
