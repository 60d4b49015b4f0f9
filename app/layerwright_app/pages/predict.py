"""The Predict page: a model's answers for the rows of a new file."""

from functools import partial

import numpy as np
from PySide6.QtWidgets import QStackedWidget

from layerwright.data import ReadOptions, Table, read_table
from layerwright.tasks import Predictions
from layerwright_app import dialogs
from layerwright_app.pages.base import Context
from layerwright_app.pages.model import ModelPage
from layerwright_app.widgets.basics import card, empty_state, label, row
from layerwright_app.widgets.tables import RowsView
from layerwright_app.worker import jobs


class PredictPage(ModelPage):
    def __init__(self, context: Context) -> None:
        super().__init__(context, jobs.predict)
        self.predictions: Predictions | None = None
        self.title, self.rows = label("", "heading", wrap=True), RowsView("Predictions")
        self._content = QStackedWidget()
        advice = "Its columns are matched by name, so their order doesn't matter and the target needn't be there."
        self._content.addWidget(empty_state("Drop a table here", advice, context.button("predict_file", "primary")))
        heading = row(self.title, context.button("save_predictions", "primary"), grow=self.title)
        self._content.addWidget(card(heading, self.rows, grow=self.rows))
        self.lay_out([context.button(key, "plain") for key in ("predict_file", "save_model")], self._content)

    def show_result(self, result: tuple[ReadOptions, dict[str, np.ndarray], tuple[str, ...]] | None) -> None:
        if result is None or self.path is None:
            self._show(None)
            return
        options, columns, notes = result

        def join(table: Table) -> None:
            if any(len(values) != table.row_count for values in columns.values()):
                self.notice.say(f"{table.source} changed while it was read. Choose it again.")
            else:
                self._show(Predictions(table, columns, notes))

        read = partial(read_table, self.path, self.options, decided=options)
        self.document.background.run(read, self.if_current(join), self.if_current(self.notice.say))

    def _show(self, predictions: Predictions | None) -> None:
        self.predictions = predictions
        self._content.setCurrentIndex(predictions is not None)
        self.context.actions["save_predictions"].setEnabled(predictions is not None)
        if predictions is None or self.path is None:
            self.rows.show_text((), [])
            return
        # The answers come first on the screen, where they are seen without scrolling.
        start = len(predictions.table.names)

        def fetch(first: int, count: int) -> list[tuple[str, ...]]:
            return [cells[start:] + cells[:start] for cells in predictions.rows(first, count)]

        self.title.setText(f"Predictions for the {len(predictions):,} rows of {self.path.name}")
        self.rows.show_rows(predictions.names[start:] + predictions.names[:start], len(predictions), fetch)
        self.rows.stress(tuple(predictions.columns))
        self.reading.show_record(self.options, predictions.table.options)
        self.show_notes(predictions.notes)

    def save(self) -> None:
        if self.predictions is None or self.path is None:
            return
        suggestion = self.path.with_name(f"{self.path.stem}-predictions.csv")
        if path := dialogs.file_to_save(self, "Save the predictions", suggestion, "CSV table (*.csv)"):
            save = partial(self.predictions.save, path)
            self.document.background.run(save, lambda _: self.notice.say(f"Saved {path}.", "info"), self.notice.say)
