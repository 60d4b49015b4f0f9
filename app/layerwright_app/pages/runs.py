"""The table of a project's runs."""

from PySide6.QtCore import QItemSelectionModel, Signal
from PySide6.QtWidgets import QTableView

from layerwright.workflows import Run
from layerwright_app.document import Document
from layerwright_app.widgets.basics import in_words
from layerwright_app.widgets.numbers import duration, figure
from layerwright_app.widgets.tables import RowsView

_HEADINGS = ("Run", "Score", "Parameters", "Epochs", "Time", "Ended by", "Project")
_ENDINGS = {"epochs": "Last epoch", "time": "Time budget", "stopped": "Stop", "diverged": "Divergence"}


def main_score(run: Run) -> str:
    metrics = run.evaluation.metrics if run.evaluation else {}
    return next((f"{name} {figure(score)}" for name, score in metrics.items()), "–")


def _cells(run: Run, fingerprint: str) -> list[str]:
    history = run.history
    ending = _ENDINGS.get(history.stop_reason, in_words(history.stop_reason))
    course = [f"{history.epochs:,}", duration(history.seconds), ending] if run.has_model else ["–", "–", "Interruption"]
    state = "as it is now" if run.fingerprint == fingerprint else "changed since"
    return [run.name, main_score(run), f"{run.parameters:,}", *course, state]


class RunsView(RowsView):
    """Newest first. The current row is the document's run; other selected rows are overlaid on its curves."""

    overlay_changed = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__("Runs", numbered=False, padding=16)
        self._document = document
        self._runs: list[Run] = []
        self._shown: list[list[str]] | None = None
        self._redrawing = False
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.horizontalHeader().setStretchLastSection(True)
        self.selectionModel().selectionChanged.connect(self._choose)

    @property
    def selected_runs(self) -> list[Run]:
        return [self._runs[index.row()] for index in self.selectionModel().selectedRows()]

    def redraw(self) -> None:
        document = self._document
        self._runs = document.runs[::-1]
        rows = [_cells(run, document.project.fingerprint) for run in self._runs]
        self._redrawing = True
        if rows != self._shown:
            self._shown = rows
            self.show_text(_HEADINGS, rows)
        if document.run and document.run not in self.selected_runs:
            flag = QItemSelectionModel.SelectionFlag
            index = self.rows.index(self._runs.index(document.run), 0)
            self.selectionModel().setCurrentIndex(index, flag.ClearAndSelect | flag.Rows)
        self._redrawing = False

    def _choose(self) -> None:
        if self._redrawing:
            return
        selected = self.selected_runs
        if selected and self._document.run not in selected:
            self._document.show_run(selected[0])
        self.overlay_changed.emit()
