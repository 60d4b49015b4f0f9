"""The Search page: what to vary, the trials with their scores and sizes, and adopting one."""

from typing import Any

import numpy as np
from PySide6.QtWidgets import QAbstractItemView, QPlainTextEdit, QStackedWidget

from layerwright.core.errors import LayerwrightError
from layerwright.workflows.searching import SearchSettings, Trial
from layerwright.workflows.searching.space import Space
from layerwright_app.pages.base import Context, Page
from layerwright_app.searcher import Searcher
from layerwright_app.widgets.basics import (
    Choice,
    Field,
    Notice,
    button,
    card,
    column,
    empty_state,
    holding,
    label,
    row,
    splitter,
)
from layerwright_app.widgets.forms import RecordForm
from layerwright_app.widgets.plots import Plot
from layerwright_app.widgets.tables import RowsView

_METHODS = {None: "Network and settings", "growing": "Inputs, growing", "genetic": "Inputs, genetic"}
_ADVICE = (
    "Trains variants of the project and scores each on the validation rows. "
    "The trials are kept with the project, so a search can be stopped and taken up again."
)
_STALE = "The data, columns, task, split or seed have changed since this search, so its trials can't be adopted."


class SearchPage(Page):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.searcher = Searcher(self, self.document)
        self.searcher.changed.connect(self.refresh)
        self.searcher.loaded.connect(self._take_settings)
        context.files.leaving.connect(self.searcher.abandon)
        self.settings = SearchSettings()
        self._space: Space | None = None
        self._default = ""
        self._rows: list[list[str]] = []
        self._selected: int | None = None

        self.method, self.more = Choice("Search for", _METHODS), Choice("Add something to vary")
        self.method.picked.connect(lambda inputs: self._change(self.settings.replace(inputs=inputs, trials=None)))
        self.more.setPlaceholderText("Add a property…")
        self.more.picked.connect(self._add_line)
        self.vary = QPlainTextEdit(tabChangesFocus=True)
        self.vary.setAccessibleName("What to vary")
        self.vary.textChanged.connect(self._check_lines)
        self.problem = label("", "error", wrap=True)
        hint = label("One a line: NAME=LOW..HIGH, or NAME=A,B,C. Width is a factor.", "help", wrap=True)
        self._lines = holding(column(self.vary, self.problem, hint, self.more, grow=self.vary))
        self.form = RecordForm(leave_out=("vary", "inputs"), unset="auto")
        self.form.edited.connect(self._change)
        self.form.hints = {"cluster": "this computer"}
        self._start = button("Start search", self.start, "Train and score variants of the project", "primary")
        self._stop = button("Stop search", self.searcher.stop, "The trials so far are kept")
        self._choices = holding(column(self.method, self._lines, self.form, None))
        settings = card(label("Search for", "heading"), self._choices, self._start, self._stop, grow=self._choices)

        self.notice, self.choice = Notice(), Choice("Earlier searches")
        self.choice.setMinimumContentsLength(10)
        self.choice.picked.connect(self.searcher.show)
        self.plot, self._title = Plot("Score against size", "", ""), label("Score against size", "heading")
        self.plot.getAxis("bottom").whole_numbers = True
        self.plot.scene().sigMouseClicked.connect(self._select_nearest)
        self.trials = RowsView("Trials", numbered=False, padding=18)
        self.trials.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.trials.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.trials.horizontalHeader().setStretchLastSection(True)
        self.trials.selectionModel().selectionChanged.connect(self._choose)
        self._adopt = button("Adopt this one", self.adopt, "Give the project this trial's network and settings")
        self.detail = label("", "help", wrap=True)
        chart = card(row(self._title, None, self.choice, context.button("save_plot")), self.plot, grow=self.plot)
        table = card(self.trials, row(self.detail, self._adopt, grow=self.detail), grow=self.trials)
        self._results = QStackedWidget()
        self._results.addWidget(empty_state("Find a better network", _ADVICE))
        self._results.addWidget(splitter("trials", {chart: 290, table: 300}, vertical=True))
        results = holding(column(self.notice, self._results, grow=self._results))
        self.setLayout(column(splitter("search", {settings: 290, results: 880})))

    @property
    def selected(self) -> Trial | None:
        """The one that the user picked, or else the best."""
        found = self.searcher.shown
        if found and self._selected and self._selected <= len(found.trials):
            return found.trial(self._selected)
        return found.best if found else None

    def redraw(self) -> None:
        searcher, active = self.searcher, self.searcher.is_active
        searcher.load()
        self._follow_project()
        self.method.select(self.settings.inputs)
        self.form.show_record(self.settings)
        self._lines.setVisible(self.settings.inputs is None)
        self._choices.setEnabled(not active)
        self._start.setVisible(not active)
        self._start.setEnabled(not self.document.is_busy)
        self._stop.setVisible(active)
        found = searcher.shown
        self.choice.offer({path: f"Search {path.name}" for path in searcher.searches}, found and found.folder)
        self.choice.setEnabled(not active)
        self._results.setCurrentIndex(found is not None)
        self.notice.say(*self._status())
        self._show_trials()

    def start(self) -> None:
        if isinstance(field := self.focusWidget(), Field):
            field.enter()
        lines = () if self.settings.inputs else self._written_lines
        self._selected = None
        self.searcher.load()
        self.searcher.start(self.settings.replace(vary=lines))

    def adopt(self) -> None:
        found, trial = self.searcher.shown, self.selected
        if found and trial:
            self.document.edit_with_table(f"Adopt trial {trial.number}", lambda project, _: found.adopt(project, trial))

    # What to search.

    @property
    def _written_lines(self) -> tuple[str, ...]:
        return tuple(filter(str.strip, self.vary.toPlainText().splitlines()))

    def _change(self, settings: SearchSettings) -> None:
        self.settings = settings
        self.refresh()

    def _take_settings(self) -> None:
        """Those of the latest search, so that starting goes on with it."""
        found = self.searcher.shown
        self.settings, self._selected = found.settings.replace(vary=()) if found else SearchSettings(), None
        self.vary.setPlainText("\n".join(found.settings.vary) if found and found.settings.vary else self._default)

    def _follow_project(self) -> None:
        project, shown = self.document.project, self._space and self._space.project
        if shown and (shown.graph, shown.training) == (project.graph, project.training):
            return
        self._space = Space(project)
        self.more.offer({name: name for name in self._space.targets}, None)
        untouched, self._default = self.vary.toPlainText() == self._default, "\n".join(self._space.default())
        if untouched and not self.searcher.is_active:
            self.vary.setPlainText(self._default)
        self._check_lines()

    def _add_line(self, name: str) -> None:
        if self._space:
            self.vary.appendPlainText(self._space.suggestion(name))
        self.more.select(None)

    def _check_lines(self) -> None:
        try:
            if self._space:
                self._space.parse(self._written_lines)
            self.problem.setText("")
        except LayerwrightError as error:
            self.problem.setText(str(error).partition(" Allowed:")[0])
        self.problem.setVisible(bool(self.problem.text()))

    # Results.

    def _status(self) -> tuple[str, str]:
        searcher, found = self.searcher, self.searcher.shown
        if searcher.error:
            return searcher.error, "error"
        if searcher.is_active and (searcher.is_stopping or not searcher.has_begun):
            return "Stopping…" if searcher.is_stopping else "Reading the data…", "info"
        if found is None:
            return "", "info"
        if searcher.is_active:
            return f"Searching… {found.summary}", "info"
        project = self.document.project
        if not found.holds_for(project):
            return f"{found.summary} {_STALE}", "warning"
        if project.fingerprint != found.fingerprint:
            trial = found.adopted(project)
            change = f"is now trial {trial.number}: press Train for its model" if trial else "has changed since"
            return f"{found.summary} The project {change}. Starting begins a new search from there.", "info"
        unfinished = found.folder == searcher.stopped_in or len(found.ended) < len(found.trials)
        return found.summary + " Start again to go on." * unfinished, "info"

    def _show_trials(self) -> None:
        if (found := self.searcher.shown) is None:
            return
        header, *rows = found.table(running=self.searcher.is_active)
        selection, trial = self.trials.selectionModel(), self.selected
        selection.blockSignals(True)
        if [header, *rows] != self._rows:
            self._rows, scrolled = [header, *rows], self.trials.verticalScrollBar().value()
            self.trials.show_text(header, rows)
            self.trials.verticalScrollBar().setValue(scrolled)
        if trial:
            flags = selection.SelectionFlag.ClearAndSelect | selection.SelectionFlag.Rows
            selection.select(self.trials.rows.index(found.ranked.index(trial), 0), flags)
        selection.blockSignals(False)
        self.trials.viewport().update()
        self._show_selected()

    def _choose(self) -> None:
        if rows := self.trials.selectionModel().selectedRows():
            self._selected = int(self._rows[1 + rows[0].row()][0])
            self._show_selected()

    def _show_selected(self) -> None:
        found, trial = self.searcher.shown, self.selected
        assert found is not None
        self.plot.show_chart(found.chart(trial))
        self.detail.setText(found.describe(trial)[:600] if trial else "")
        self._adopt.setEnabled(bool(trial and trial.is_adoptable and found.holds_for(self.document.project)))

    def _select_nearest(self, click: Any) -> None:
        found, box = self.searcher.shown, self.plot.getViewBox()
        if found and (scored := found.scored):
            place = box.mapSceneToView(click.scenePos())
            points = np.array([(found.size_of(trial), trial.metrics[found.metric]) for trial in scored], float)
            distances = np.hypot(*((points - (place.x(), place.y())) / box.viewPixelSize()).T)
            self._selected = scored[int(distances.argmin())].number
            self._show_trials()
            self.trials.scrollTo(self.trials.selectionModel().selectedRows()[0])
