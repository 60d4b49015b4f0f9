"""What the tabs of the Explore page share: a form, a job in the worker, and its result as a plot and a table."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QProgressBar, QSpinBox, QStackedWidget, QWidget

from layerwright.core.errors import LayerwrightError
from layerwright.tasks import Task, find_task
from layerwright.workflows.analysis import Finding
from layerwright.workflows.analysis.surface import Outline
from layerwright_app import dialogs
from layerwright_app.pages.model import ModelPage
from layerwright_app.widgets.basics import (
    Notice,
    Part,
    button,
    clear,
    column,
    empty_state,
    holding,
    label,
    row,
    splitter,
)
from layerwright_app.widgets.plots import Plot
from layerwright_app.widgets.results import view_widget
from layerwright_app.widgets.tables import RowsView
from layerwright_app.worker.client import Job

MOST_ROWS = 10**9


def counter(name: str, least: int, most: int, value: int, lowest_means: str = "") -> QSpinBox:
    box = QSpinBox(minimum=least, maximum=most, value=value)
    box.setSpecialValueText(lowest_means)
    box.setKeyboardTracking(False)
    box.setAccessibleName(name)
    box.setButtonSymbols(QSpinBox.ButtonSymbols.NoButtons)
    return box


class Panel(QWidget):
    """A subclass lays out its form and says what its job is given."""

    changed = Signal()
    """The plot has come or gone."""
    needs_outline = False
    is_long = False
    """Other pages' jobs shouldn't wait for it."""

    def __init__(self, page: ModelPage, job: Callable[..., Finding], verb: str, heading: str, advice: str) -> None:
        super().__init__()
        self.page, self._work, self._name = page, job, heading
        self._job: Job | None = None
        self.suits = False
        self.finding: Finding | None = None
        self.plot: Plot | None = None
        self.notice, self.title, self.rows = (
            Notice(),
            label("", "heading", wrap=True),
            RowsView(heading, numbered=False),
        )
        self._start = button(verb, self.start, advice, "primary")
        self._stop = button("Stop", self.stop, "End the analysis")
        self._stop.setAccessibleName("Stop the analysis")
        self._bar = QProgressBar(textVisible=False)
        self._bar.setAccessibleName("Progress of the analysis")
        self._plot_holder = holding(column())
        self._shown = QStackedWidget()
        self._shown.addWidget(empty := empty_state(heading, advice))
        empty.setProperty("role", "")
        self._halves = splitter(f"{job.__name__}_result", {self._plot_holder: 330, self.rows: 120}, vertical=True)
        top = row(self.title, button("Save table…", self.save, "Save the table as CSV"), grow=self.title)
        self._shown.addWidget(holding(column(top, self._halves, grow=self._halves)))

    def lay_out(self, *form: Part, grow: Part = None, width: int = 260) -> None:
        buttons = row(self._start, self._stop, self._bar, grow=self._bar)
        left = holding(column(*form, buttons, *([] if grow else [None]), grow=grow))
        right = holding(column(self.notice, self._shown, grow=self._shown))
        for side, margins in ((left, (0, 0, 6, 0)), (right, (6, 0, 0, 0))):
            side.setContentsMargins(*margins)
        self._form = left
        self.setLayout(column(splitter(self._work.__name__, {left: width, right: 1160 - width}), margin=6))
        self._set_job(None)

    @property
    def is_working(self) -> bool:
        return self._job is not None

    def choices(self) -> dict[str, Any]:
        raise NotImplementedError

    def require(self, task: Task) -> object:
        """Raises a LayerwrightError if the analysis isn't for this task."""
        return task

    def offer(self, outline: Outline) -> None:
        """Is given a table model's inputs and outputs, once they are known."""
        self._form.setEnabled(self.suits)

    def reset(self) -> None:
        """For another model or file. The answer to a job in progress is dropped."""
        self.stop()
        self.show_finding(None)
        try:
            self.suits = bool(self.page.run and self.require(find_task(self.page.run.task)))
        except LayerwrightError as refusal:
            self.suits = False
            self.notice.say(str(refusal), "info")
        self._form.setEnabled(self.suits and not self.needs_outline)

    def start(self) -> None:
        page = self.page

        def if_latest(receive: Callable[[Any], object]) -> Callable[[Any], object]:
            return lambda answer: job is self._job and receive(answer)

        try:
            work = partial(self._work, page.document.project, page.run, page.path, page.options, **self.choices())
        except LayerwrightError as error:
            self.notice.say(str(error))
            return
        job = Job(work, if_latest(self._finish), if_latest(self._fail), if_latest(self._advance))
        job.lasting = self.is_long and not page.context.trainer.is_active
        self.notice.dismiss()
        self._set_job(job)
        page.context.worker.submit(job)

    def stop(self) -> None:
        """These jobs write nothing, so they can be ended at any point."""
        worker = self.page.context.worker
        if self._job and worker.holds(self._job):
            worker.cancel(self._job)
            worker.start()
            self.notice.say("Stopped.", "info")
        self._set_job(None)

    def show_finding(self, finding: Finding | None) -> None:
        self.finding, view = finding, finding and finding.view()
        holder = self._plot_holder.layout()
        assert holder is not None
        clear(holder)
        widget = view_widget(view) if view else None
        self.plot = widget if isinstance(widget, Plot) else None
        if widget:
            holder.addWidget(widget)
        self._plot_holder.setVisible(widget is not None)
        self._shown.setCurrentIndex(finding is not None)
        self.notice.say("\n".join(finding.notes[:4]) if finding else "", "warning")
        if finding:
            listing = finding.listing()
            self.title.setText(listing.title)
            self.rows.show_text(listing.header, listing.rows)
        self.changed.emit()

    def save(self) -> None:
        files = self.page.context.files
        suggestion = files.folder / f"{self.page.document.name}-{self._name.lower().replace(' ', '-')}.csv"
        if self.finding and (path := dialogs.file_to_save(self, "Save the table", suggestion, "CSV table (*.csv)")):
            data = self.page.document.project.data
            files.attempt(
                partial(replace(self.finding, source=self.page.path or (data.path if data else None)).save, path)
            )

    def _set_job(self, job: Job | None) -> None:
        self._job = job
        self._start.setEnabled(job is None)
        self._stop.setVisible(job is not None)
        self._bar.setVisible(job is not None)
        self._bar.setRange(0, 0)

    def _advance(self, report: Finding | float) -> None:
        if isinstance(report, Finding):
            self.show_finding(report)
        else:
            self._bar.setRange(0, 100)
            self._bar.setValue(round(100 * report))

    def _finish(self, finding: Finding) -> None:
        self._set_job(None)
        self.show_finding(finding)

    def _fail(self, message: str) -> None:
        self._set_job(None)
        self.show_finding(None)
        self.notice.say(message)
