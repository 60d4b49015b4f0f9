"""The Export page: a model as a file that needs no Layerwright, and how closely that file agrees with the engine."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QRadioButton, QStackedWidget

from layerwright.exporting import FORMATS, Exported, Format, formats_for
from layerwright_app import dialogs
from layerwright_app.pages.base import Context
from layerwright_app.pages.model import ModelPage
from layerwright_app.widgets.basics import Notice, button, card, column, empty_state, holding, label, row
from layerwright_app.widgets.tables import RowsView
from layerwright_app.worker.client import Job
from layerwright_app.worker.exports import export_run

_ADVICE = (
    "An export takes raw inputs and gives final answers, with the preprocessing and the labels inside."
    " Before it is kept, it is run and compared with the engine."
)


class ExportPage(ModelPage):
    def __init__(self, context: Context) -> None:
        super().__init__(context, export_run, follows_precision=False)
        self.exported: Exported | None = None
        self.formats = {name: QRadioButton(each.title) for name, each in FORMATS.items()}
        self.int8 = QCheckBox("INT8 weights and activations (QDQ)")
        self.int8.setToolTip("A smaller ONNX file, which computes with whole numbers")
        self._export = button("Export…", self.export, "Write the file, and check it against the engine", "primary")
        options = (
            column(row(self.formats[name], None), label(each.summary, "help", wrap=True), spacing=0)
            for name, each in FORMATS.items()
        )
        choices = card(label("Format", "heading"), *options, self.int8, self._export, None)
        choices.setFixedWidth(300)
        for choice in self.formats.values():
            choice.toggled.connect(self._enable)

        self.title, self.verdict = label("", "heading", wrap=True), Notice()
        self.inputs, self.outputs = RowsView("Inputs", numbered=False), RowsView("Outputs", numbered=False)
        for view in (self.inputs, self.outputs):
            view.horizontalHeader().setStretchLastSection(True)
        ends = row(self.inputs, self.outputs)
        self._content = QStackedWidget()
        self._content.addWidget(empty_state("Use the model anywhere", _ADVICE))
        self._content.addWidget(card(self.title, self.verdict, ends, grow=ends))
        self.lay_out([context.button("save_model", "plain")], holding(row(choices, self._content, grow=self._content)))

    @property
    def chosen(self) -> Format | None:
        ready = (name for name, choice in self.formats.items() if choice.isChecked() and choice.isEnabled())
        return FORMATS.get(next(ready, ""))

    def use_file(self, path: Path | None) -> None:
        """An export reads no data, so a dropped file starts a project, as it does on most pages."""
        if path:
            self.context.files.open(path)
        else:
            super().use_file(None)

    def show_result(self, result: Exported | None) -> None:
        self.exported = result
        self._content.setCurrentIndex(result is not None)
        possible = [each.name for each in formats_for(self.run.task)] if self.run else []
        for name, choice in self.formats.items():
            choice.setEnabled(name in possible)
        if possible and not self.chosen:
            self.formats[possible[0]].setChecked(True)
        self._enable()
        if result is not None:
            self.show_notes(result.notes)
            self.title.setText(result.headline)
            self.verdict.say(result.verdict, "warning" if result.difference is None else "info")
            self.inputs.show_text(("input", "type"), result.inputs)
            self.outputs.show_text(("output", "type"), result.outputs)

    def _enable(self) -> None:
        chosen = self.chosen
        self._export.setEnabled(chosen is not None)
        self.int8.setEnabled(chosen is not None and chosen.keeps_int8)

    def export(self) -> None:
        run, chosen = self.run, self.chosen
        if not (run and chosen):
            return
        suggestion = self.context.files.folder / f"{self.document.name}{chosen.suffixes[0]}"
        kinds = ";;".join(f"{chosen.title} (*{suffix})" for suffix in chosen.suffixes)
        if path := dialogs.file_to_save(self, "Export the model", suggestion, kinds):
            self.show_result(None)
            self.notice.say(f"Writing and checking {path.name}…", "info")
            precision = "int8" if self.int8.isChecked() and chosen.keeps_int8 else "auto"
            work = partial(self._job, run, chosen.name, precision, path)
            self.context.files.submit_save(Job(work, self.if_current(self.show_result), self.notice.say))
