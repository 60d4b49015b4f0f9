"""The Evaluate page: a model's scores beside its baselines', on held-out rows or on another file."""

from PySide6.QtWidgets import QTabWidget

from layerwright.tasks import Evaluation
from layerwright_app.pages.base import Context
from layerwright_app.pages.model import ModelPage
from layerwright_app.widgets.basics import Figure, button, card, clear, label, row, splitter
from layerwright_app.widgets.plots import Plot
from layerwright_app.widgets.results import view_widget
from layerwright_app.widgets.tables import RowsView
from layerwright_app.worker import jobs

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
        buttons = [context.button(key, "plain") for key in ("evaluate_file", "save_plot", "save_model")]
        self.lay_out([self._back, *buttons], splitter("evaluate", {scores: 440, card(self.views): 730}))

    @property
    def plot(self) -> Plot | None:
        return view if isinstance(view := self.views.currentWidget(), Plot) else None

    def show_result(self, result: Evaluation | None) -> None:
        self.evaluation = evaluation = result if self.path or not self.run else self.run.evaluation
        self._back.setVisible(self.path is not None)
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
            self._figures.addWidget(Figure(metric, score, f"{header[2]}: {baselines[0]}" if baselines else ""))
        for each in evaluation.views:
            self.views.addTab(view_widget(each), each.title.replace("&", "&&"))
        self.show_notes(evaluation.notes if self.path else ())
