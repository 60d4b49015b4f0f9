"""The Evaluate page: a model's scores beside its baselines', on held-out rows or on another file."""

from collections.abc import Callable
from functools import cache, partial

from PySide6.QtWidgets import QStackedWidget, QTabWidget

from layerwright.data import Table
from layerwright.tasks import Evaluation
from layerwright.tasks.diagnostics.mistakes import show_cell
from layerwright.tasks.results import format_score
from layerwright_app import dialogs
from layerwright_app.pages.base import Context
from layerwright_app.pages.model import ModelPage
from layerwright_app.widgets.basics import Figure, button, card, clear, empty_state, label, row, splitter
from layerwright_app.widgets.confusion import ConfusionView
from layerwright_app.widgets.plots import Plot
from layerwright_app.widgets.results import view_widget
from layerwright_app.widgets.tables import RowsView
from layerwright_app.worker import exploring, jobs
from layerwright_app.worker.client import Job

_HEADLINE_SCORES = 3


class EvaluatePage(ModelPage):
    def __init__(self, context: Context) -> None:
        super().__init__(context, jobs.evaluate)
        self.evaluation: Evaluation | None = None
        self.scored_on, self._figures = label("", "heading", wrap=True), row()
        self.scores, self.views = RowsView("Scores", numbered=False, padding=34), QTabWidget()
        self._back = button("Back to held-out rows", self.forget_file)
        about = label("The simple models beside the network were fitted on the same training rows.", "help", wrap=True)
        scores = card(self.scored_on, self._figures, self.scores, about, grow=self.scores)
        buttons = [context.button(key, "plain") for key in ("evaluate_file", "save_plot", "save_model", "save_report")]
        advice = "Data with the right answers, which the model's are compared with."
        self._content = QStackedWidget()
        self._content.addWidget(empty_state("Drop data here", advice, context.button("evaluate_file", "primary")))
        self._content.addWidget(splitter("evaluate", {scores: 430, card(self.views): 740}))
        self.lay_out([self._back, *buttons], self._content)

    @property
    def has_scores(self) -> bool:
        run = self.document.model_run
        return (self.evaluation if self.path else run and run.evaluation) is not None

    @property
    def plot(self) -> Plot | ConfusionView | None:
        view = self.views.currentWidget()
        return view if view is None or isinstance(view, Plot | ConfusionView) else view.findChild(Plot)

    def show_result(self, result: Evaluation | None) -> None:
        self.evaluation = evaluation = result if self.path or not self.run else self.run.evaluation
        self._back.setVisible(self.has_way_back)
        self._content.setCurrentIndex(evaluation is not None)
        self.context.actions["save_report"].setEnabled(self.has_scores)
        clear(self._figures)
        while view := self.views.widget(0):
            self.views.removeTab(0)
            view.deleteLater()
        if evaluation is None:
            self.scored_on.clear()
            self.scores.show_text((), [])
            return
        self.scored_on.setText(f"Scores on {evaluation.scored_on}" + (f" of {self.path.name}" if self.path else ""))
        header, *rows = evaluation.score_table()
        self.scores.show_text(header, rows)
        self.scores.stress(header[1:2])
        for metric, score, *baselines in rows[:_HEADLINE_SCORES]:
            beside = f"{header[2]}: {baselines[0]}" if baselines and baselines[0] != format_score(None) else " "
            self._figures.addWidget(Figure(metric, score, beside))
        read = self._reader()
        for each in evaluation.views:
            self.views.addTab(widget := view_widget(each), each.title.replace("&", "&&"))
            if isinstance(widget, ConfusionView):
                widget.opened.connect(partial(self._open_cell, read))
        self.show_notes(evaluation.notes if self.path else ())

    def save_report(self) -> None:
        suggestion = self.context.files.folder / f"{self.document.name}-report.html"
        if self.run and (path := dialogs.file_to_save(self, "Save the report", suggestion, "Web page (*.html)")):
            work = partial(exploring.report, self.document.project, self.run, self.path, self.options, path)
            self.notice.say(f"Writing {path}…", "info")
            self.context.files.submit_save(
                Job(work, lambda _: self.notice.say(f"Saved {path}.", "info"), self.notice.say)
            )

    def _reader(self) -> Callable[[], Table]:
        """Gives the table that was scored, which is read when a cell is first opened."""
        run, table = self.run, self.document.table
        assert run is not None
        if self.path:
            return cache(exploring.rereader(run, self.path, self.options))
        if table and run.fingerprint == self.document.project.fingerprint:
            return lambda: table
        return cache(lambda: run.held_out_rows()[0])

    def _open_cell(self, read: Callable[[], Table], widget: ConfusionView, actual: int, predicted: int) -> None:
        matrix = widget.matrix
        self.document.background.run(
            lambda: show_cell(read(), matrix, actual, predicted),
            self.if_current(lambda view: widget.show_samples(view.title, view_widget(view))),
            self.if_current(self.notice.say),
        )
