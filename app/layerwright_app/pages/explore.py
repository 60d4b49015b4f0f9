"""The Explore page: what a model depends on, how it responds, its best inputs, and cross-validation."""

from contextlib import suppress
from typing import Any

from PySide6.QtWidgets import QFormLayout, QTabWidget, QWidget

from layerwright.core.errors import DataError
from layerwright.tasks import Task, find_task
from layerwright.workflows.analysis.cross_validation import MAX_FOLDS
from layerwright.workflows.analysis.permutation import MAX_REPEATS, shuffling_task
from layerwright.workflows.analysis.surface import Outline, table_task
from layerwright_app.pages.base import Context
from layerwright_app.pages.model import ModelPage
from layerwright_app.pages.optimise import OptimisePanel
from layerwright_app.pages.panels import MOST_ROWS, Panel, counter
from layerwright_app.widgets.basics import Choice, button, card, label
from layerwright_app.widgets.plots import Plot
from layerwright_app.worker import exploring


def _form(fields: dict[str, QWidget]) -> QFormLayout:
    form = QFormLayout()
    form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for name, field in fields.items():
        form.addRow(label(name), field)
    return form


class ImportancePanel(Panel):
    def __init__(self, page: ModelPage) -> None:
        advice = "Shuffles one input at a time among the rows, and measures how much worse the score gets."
        super().__init__(page, exploring.importance, "Measure", "Importance of inputs", advice)
        self.score, self.repeats = Choice("Score"), counter("Shuffles", 1, MAX_REPEATS, 5)
        caution = "Inputs that carry the same information share their importance, so each may look small."
        self.lay_out(_form({"Score": self.score, "Shuffles": self.repeats}), label(caution, "help", wrap=True))

    def require(self, task: Task) -> object:
        return shuffling_task(task)

    def reset(self) -> None:
        super().reset()
        evaluation = self.page.run and self.page.run.evaluation
        self.score.offer({None: "auto"} | {name: name for name in (evaluation.metrics if evaluation else ())}, None)

    def choices(self) -> dict[str, Any]:
        metric = self.score.currentText() if self.score.currentIndex() > 0 else None
        return {"metric": metric, "repeats": self.repeats.value()}


class ResponsePanel(Panel):
    needs_outline = True

    def __init__(self, page: ModelPage) -> None:
        advice = "Moves one input through its training range while the others stay as they are."
        super().__init__(page, exploring.response, "Draw", "Response curve", advice)
        self.input, self.output = Choice("Input"), Choice("Output")
        self.row = counter("Data row", 0, MOST_ROWS, 0, "mean over rows")
        for signal in (self.input.picked, self.output.picked, self.row.valueChanged):
            signal.connect(self.start)
        about = "The curve shows what the model has learned, which need not be cause and effect."
        form = _form({"Input": self.input, "Output": self.output, "Data row": self.row})
        self.lay_out(form, label(about, "help", wrap=True))

    def require(self, task: Task) -> object:
        return table_task(task)

    def offer(self, outline: Outline) -> None:
        super().offer(outline)
        names = [variable.name for variable in outline.inputs]
        current = self.input.currentText()
        self.input.offer({name: name for name in names}, current if current in names else names[0])
        several = len(outline.outputs) > 1
        outputs = ({None: "all"} if several else {}) | {name: name for name in outline.outputs}
        self.output.offer(outputs, None if several else outline.outputs[0])

    def choices(self) -> dict[str, Any]:
        output = self.output.currentText() if self.output.currentIndex() > 0 else None
        return {"input": self.input.currentText(), "output": output, "row": self.row.value() or None}


class FoldsPanel(Panel):
    is_long = True

    def __init__(self, page: ModelPage) -> None:
        advice = (
            "Trains the project once for each fold of its rows, and scores each model on the fold that it never saw."
        )
        super().__init__(page, exploring.cross_validate, "Cross-validate", "Cross-validation", advice)
        self.folds = counter("Folds", 2, MAX_FOLDS, 5)
        about = (
            "It uses the project as it stands. Folds are stratified, by group or by time as the split on the Data page"
            " is, and test rows take no part."
        )
        self.lay_out(_form({"Folds": self.folds}), label(about, "help", wrap=True))

    def require(self, task: Task) -> object:
        if self.page.document.saved_model:
            raise DataError("Cross-validation trains a project, and this is a saved model.")
        return task

    def choices(self) -> dict[str, Any]:
        return {"folds": self.folds.value()}


class ExplorePage(ModelPage):
    """Its own job finds the inputs and outputs that the forms offer."""

    def __init__(self, context: Context) -> None:
        super().__init__(context, exploring.outline, follows_precision=False)
        self.importance, self.response = ImportancePanel(self), ResponsePanel(self)
        self.optimise, self.folds = OptimisePanel(self), FoldsPanel(self)
        self.tabs = QTabWidget()
        self._panels: dict[str, Panel] = {
            "Importance": self.importance,
            "Response": self.response,
            "Optimise": self.optimise,
            "Cross-validation": self.folds,
        }
        for name, panel in self._panels.items():
            self.tabs.addTab(panel, name)
            panel.changed.connect(self._offer_plot)
        self.tabs.currentChanged.connect(self._offer_plot)
        self._back = button("Back to held-out rows", self.forget_file)
        buttons: list[QWidget] = [
            self._back,
            button("Use a file…", self.choose_file, "Analyse on other rows than the held-out ones"),
            context.button("save_plot", "plain"),
        ]
        self.lay_out(buttons, card(self.tabs))
        self._outlined = 0
        """The request that the forms were last filled for."""
        self.document.opened.connect(self.folds.reset)

    @property
    def plot(self) -> Plot | None:
        return list(self._panels.values())[self.tabs.currentIndex()].plot

    def redraw(self) -> None:
        super().redraw()
        if self._outlined != self.request:
            self.start_job()

    def forget_file(self) -> None:
        super().forget_file()
        self.refresh()

    def start_job(self) -> None:
        self._outlined = self.request
        with suppress(DataError):
            if self.run and table_task(find_task(self.run.task)):
                super().start_job()

    def show_result(self, result: Outline | None) -> None:
        self._back.setVisible(self.has_way_back)
        self.notice.dismiss()
        for panel in self._panels.values():
            if result:
                panel.offer(result)
            elif not (panel is self.folds and panel.is_working and self.run):
                # Cross-validation is about the project, so it goes on when another run or file is chosen.
                panel.reset()
        panels = list(self._panels.values())
        if self.run and not panels[self.tabs.currentIndex()].suits:
            self.tabs.setCurrentWidget(next((panel for panel in panels if panel.suits), self.importance))

    def _offer_plot(self) -> None:
        if self.isVisible():
            self.context.actions["save_plot"].setEnabled(self.plot is not None)
