"""The Precision page: a model's score, size and speed in each weight format, and saving it in one of them."""

from functools import partial

from PySide6.QtWidgets import QAbstractItemView, QCheckBox, QStackedWidget

from layerwright.core.devices import ComputeSettings
from layerwright.workflows.precisions import Comparison, FormatResult
from layerwright_app import dialogs
from layerwright_app.pages.base import Context
from layerwright_app.pages.model import ModelPage
from layerwright_app.widgets.basics import Choice, as_html, button, card, empty_state, label, splitter
from layerwright_app.widgets.tables import RowsView
from layerwright_app.worker import jobs
from layerwright_app.worker.client import Job

_LEGEND = (
    "Speed is beside FP32's, so below 1x is slower; other busy programs disturb it. "
    "Error is how far the outputs move from FP32's, as a share of their spread."
)
_CALIBRATING = "Asks for data, which needs no target, and fixes the scales of int8's activations from it."


class PrecisionPage(ModelPage):
    def __init__(self, context: Context) -> None:
        super().__init__(context, jobs.compare, follows_precision=False)
        self.comparison: Comparison | None = None
        field = ComputeSettings.properties()["inference_precision"]
        self.inference = Choice("Predict in", {name: name for name in field.choices})
        self.inference.setToolTip(as_html(field.help))
        self.inference.picked.connect(self._choose_inference)
        self.title, self._details = label("", "heading", wrap=True), label("", "heading", wrap=True)
        self.formats = RowsView("Formats", numbered=False, padding=22)
        self.formats.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.formats.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.formats.selectionModel().selectionChanged.connect(self._show_selected)
        self.layers, self.notes = RowsView("Error by layer", numbered=False), label("", "help", wrap=True)
        self.formats.horizontalHeader().setStretchLastSection(True)
        self.layers.horizontalHeader().setStretchLastSection(True)
        self._save = button("Save compact model…", self._save_compact, "For prediction only", "primary")
        self._legend, self.calibrate = label("", "help", wrap=True), QCheckBox("Calibrate on typical data")
        self.calibrate.setToolTip(as_html(_CALIBRATING))
        self._back = button("Back to held-out rows", self.forget_file)
        table = card(self.title, self.formats, self._legend, grow=self.formats)
        details = card(self._details, self.layers, self.notes, self.calibrate, self._save, grow=self.layers)
        advice = (
            "Measures the score, size and speed of each weight format: on the held-out rows, or a table dropped here."
        )
        self._content = QStackedWidget()
        self._content.addWidget(empty_state("Smaller and faster models", advice, context.button("compare", "primary")))
        self._content.addWidget(splitter("precision", {table: 820, details: 350}))
        self.lay_out([self._back, label("Predict in"), self.inference], self._content)

    @property
    def selected(self) -> FormatResult | None:
        rows = self.formats.selectionModel().selectedRows()
        return self.comparison.results[rows[0].row()] if self.comparison and rows else None

    def redraw(self) -> None:
        self.inference.select(self.document.project.compute.inference_precision)
        super().redraw()

    def compare(self) -> None:
        if not self.is_working:
            self.start_job()

    def show_result(self, result: Comparison | None) -> None:
        self.comparison = result
        self._back.setVisible(self.has_way_back)
        self._content.setCurrentIndex(result is not None)
        if result is None:
            return
        self.notice.dismiss()
        header, *rows = result.table()
        self.title.setText(result.title)
        self._legend.setText("\n".join([_LEGEND, *(f"{name}: {why}" for name, why in result.refused.items())]))
        self.formats.show_text(header, rows)
        names = [each.format for each in result.results]
        self.formats.selectRow(names.index("int8") if "int8" in names else 0)

    def _show_selected(self) -> None:
        result = self.selected
        self._save.setEnabled(bool(result and result.format != "fp32"))
        self.calibrate.setVisible(bool(result and result.format == "int8"))
        self._details.setText(f"With one layer at a time in {result.format}" if result else "")
        errors = result.layer_errors if result else {}
        self.layers.show_text(("layer", "error"), [(name, f"{error:.2%}") for name, error in errors.items()])
        self.notes.setText("\n".join(result.notes[:6]) if result else "")

    def _choose_inference(self, name: str) -> None:
        compute = self.document.project.compute.replace(inference_precision=name)
        self.document.edit("Change the inference precision", compute=compute)

    def _save_compact(self) -> None:
        run, result = self.run, self.selected
        if not (run and result):
            return
        calibrates = result.format == "int8" and self.calibrate.isChecked()
        typical = self.context.files.choose_data("Choose typical data to calibrate on") if calibrates else None
        if calibrates and typical is None:
            return
        suggestion = self.context.files.folder / f"{self.document.name}-{result.format}"
        if folder := dialogs.file_to_save(self, "Save the compact model", suggestion, dialogs.MODELS):
            saved = partial(self.notice.say, f"Saved the {result.format} model in {folder}.", "info")
            work = partial(jobs.save_compact, run, result.format, typical, folder)
            self.context.files.submit_save(Job(work, lambda _: saved(), self.notice.say))
