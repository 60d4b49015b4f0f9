"""The Predict page: a model's answers for the rows of a new file."""

from functools import partial
from typing import Any

from PySide6.QtWidgets import QCheckBox, QStackedWidget

from layerwright.data import ReadOptions, Table, read_table
from layerwright.data.options import counted
from layerwright.tasks import Predictions, find_task
from layerwright_app import dialogs
from layerwright_app.pages.base import Context
from layerwright_app.pages.model import ModelPage
from layerwright_app.pages.trying import TextTrial
from layerwright_app.widgets.basics import card, clear, column, empty_state, holding, label, row, splitter
from layerwright_app.widgets.results import view_widget
from layerwright_app.widgets.tables import RowsView
from layerwright_app.worker import jobs

_VIEW_HEIGHT = 300
_CHOICES = {
    "backtest": "Predict each row from the rows before it, in place of the steps to come",
    "uncertainty": "Add intervals for numbers, and name inputs that are beyond the training range",
}


class PredictPage(ModelPage):
    def __init__(self, context: Context) -> None:
        super().__init__(context, jobs.predict)
        self.predictions: Predictions | None = None
        self.title, self.rows = label("", "heading", wrap=True), RowsView("Predictions")
        self._content = QStackedWidget()
        advice = "Data of the kind that the model was trained on. Columns are matched by name, and need no target."
        self._content.addWidget(empty_state("Drop new data here", advice, context.button("predict_file", "primary")))
        heading = row(self.title, context.button("save_predictions", "primary"), grow=self.title)
        self._views = column()
        self._views_holder = holding(self._views)
        self._content.addWidget(card(heading, self._views_holder, self.rows, grow=self.rows))
        self.choices = {name: QCheckBox(name.capitalize()) for name in _CHOICES}
        for name, box in self.choices.items():
            box.setToolTip(_CHOICES[name])
            box.clicked.connect(self._apply)
        buttons = [context.button(key, "plain") for key in ("predict_file", "save_model")]
        self.trial = TextTrial(context)
        self.lay_out(
            [*self.choices.values(), *buttons],
            splitter("predict", {self.trial: 330, self._content: 250}, vertical=True),
        )

    def start_job(self) -> None:
        chosen: dict[str, Any] = {name: self.choices[name].isChecked() for name in self._offered}
        self._job = partial(jobs.predict, **chosen)
        super().start_job()

    @property
    def _offered(self) -> list[str]:
        task = find_task(self.run.task) if self.run else None
        return ["backtest"] * task.has_backtest + ["uncertainty"] * task.adds_uncertainty if task else []

    def show_result(self, result: tuple[ReadOptions, dict[str, Any]] | None) -> None:
        self.trial.show_run(self.run)
        for name, box in self.choices.items():
            box.setVisible(name in self._offered)
        if result is None or self.path is None:
            self._show(None)
            return
        options, fields = result

        def join(table: Table) -> None:
            predictions = Predictions(table, **fields)
            if predictions.per_row and len(predictions) != table.row_count:
                self.notice.say(f"{table.source} changed while it was read. Choose it again.")
            else:
                self._show(predictions)

        read = partial(read_table, self.path, self.options, decided=options)
        self.document.background.run(read, self.if_current(join), self.if_current(self.notice.say))

    def _show(self, predictions: Predictions | None) -> None:
        self.predictions = predictions
        self._content.setCurrentIndex(predictions is not None)
        self.context.actions["save_predictions"].setEnabled(predictions is not None)
        clear(self._views)
        for view in () if predictions is None else predictions.views:
            widget = view_widget(view)
            widget.setFixedHeight(_VIEW_HEIGHT)
            self._views.addWidget(widget)
        self._views_holder.setVisible(self._views.count() > 0)
        if predictions is None or self.path is None:
            self.rows.show_text((), [])
            return
        # The answers come first on the screen, where they are seen without scrolling.
        start = len(predictions.names) - len(predictions.columns)

        def fetch(first: int, count: int) -> list[tuple[str, ...]]:
            return [cells[start:] + cells[:start] for cells in predictions.rows(first, count)]

        count = len(predictions)
        self.title.setText(f"Predictions for {self.path.name}: {counted(count, 'row')}")
        self.rows.show_rows(predictions.names[start:] + predictions.names[:start], len(predictions), fetch)
        self.rows.stress(tuple(predictions.columns))
        self.reading.show_record(self.options, predictions.table.options)
        self.show_notes(predictions.notes)

    def save(self) -> None:
        if self.predictions is None or self.path is None:
            return
        suggestion = self.path.with_name(f"{self.path.stem}-predictions.csv")
        if path := dialogs.file_to_save(
            self, "Save the predictions", suggestion, "CSV table (*.csv);;NumPy arrays (*.npz)"
        ):
            save = partial(self.predictions.save, path)
            self.document.background.run(save, lambda _: self.notice.say(f"Saved {path}.", "info"), self.notice.say)
