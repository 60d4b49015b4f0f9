"""The Train page: live curves, runs, parameter storage and the training settings."""

from functools import partial

import numpy as np
from PySide6.QtWidgets import QCheckBox

from layerwright.core.properties import Record
from layerwright.tasks import find_task
from layerwright.training import History
from layerwright.workflows import Run
from layerwright.workflows.advice import advise
from layerwright_app import dialogs
from layerwright_app.pages.base import Context, Page
from layerwright_app.pages.runs import RunsView, main_score
from layerwright_app.pages.storage import StorageView
from layerwright_app.theme import SERIES
from layerwright_app.widgets.basics import Choice, Figure, Notice, card, column, label, row, scrolling, splitter
from layerwright_app.widgets.forms import RecordForm
from layerwright_app.widgets.numbers import compact, duration, figure
from layerwright_app.widgets.plots import CurvePlot, Series

_MAIN_SETTINGS = ("epochs", "max_seconds", "patience", "batch_size", "rate")
_QUANTITIES = {"loss": "Loss", "score": "Score", "learning_rate": "Learning rate"}
_UNSCORED = "This run has no score curve: it is scored once, when it ends. See Loss, and the Evaluate page."


class TrainPage(Page):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._trainer = context.trainer
        self._trainer.progressed.connect(self._show_progress)
        self.notice = Notice()
        captions = ("Epoch", "Training loss", "Validation loss", "Samples/s", "Time")
        self.figures = {caption: Figure(caption) for caption in captions}
        self.plot, self._readout = CurvePlot("Training curves", "Loss"), label("", "help")
        self._readout.setMinimumWidth(20)
        self.plot.hovered.connect(self._readout.setText)
        self.quantity, self.logarithmic = Choice("Curve", _QUANTITIES), QCheckBox("Log scale")
        self.quantity.setMinimumContentsLength(10)
        self._quantity, self._y_title = "loss", "Loss"
        self.quantity.select(self._quantity)
        self.quantity.picked.connect(self._choose_quantity)
        self.logarithmic.toggled.connect(self.plot.set_logarithmic)
        self.logarithmic.setChecked(True)
        tools = row(self.quantity, self.logarithmic, self._readout, context.button("save_plot"), grow=self._readout)
        curves = card(row(*self.figures.values()), self.notice, tools, self.plot, grow=self.plot)

        self.runs = RunsView(self.document)
        self.runs.overlay_changed.connect(self._show_progress)
        buttons = [context.button(key, "plain") for key in ("resume", "restore_run", "delete_run")]
        self.runs.setToolTip("Select several runs to overlay their curves")
        runs = card(row(label("Runs", "heading"), None, *buttons), self.runs, grow=self.runs)

        storage = StorageView(context)
        self.storage = storage.panel
        self.settings, self.compute = (
            RecordForm(first=_MAIN_SETTINGS),
            RecordForm(leave_out=("device", "precision"), unset="auto"),
        )
        self.settings.edited.connect(partial(self._change, "training"))
        self.compute.edited.connect(partial(self._change, "compute"))
        settings = card(label("Settings", "heading"), scrolling(self.settings, self.compute))
        middle = splitter("curves", {curves: 440, runs: 170}, vertical=True)
        self.setLayout(column(splitter("train", {settings: 275, middle: 595, card(scrolling(storage)): 300})))

    def redraw(self) -> None:
        task, prepared = find_task(self.document.project.task), self.document.prepared
        self.settings.allowed["loss"] = task.losses_for(prepared) if prepared else task.losses
        self.settings.show_record(self.document.project.training)
        self.compute.show_record(self.document.project.compute)
        self.runs.redraw()
        self._show_progress()

    def delete_run(self) -> None:
        run = self.document.run
        if run and dialogs.ask(self, f"Delete run {run.name} and its model?", "This can't be undone.", "Delete"):
            self.context.files.attempt(run.delete)
            self.document.load_runs()

    def _change(self, field: str, settings: Record, name: str) -> None:
        text, changes = f"Change {name}", {field: settings}
        if name in ("optimizer", "loss") and self.document.table:
            # The starter network follows these.
            self.document.edit_with_table(text, lambda project, table: project.replace(**changes).in_step(table))
        else:
            self.document.edit(text, **changes)

    def _choose_quantity(self, quantity: str) -> None:
        self._quantity = quantity
        # Scores can be zero or negative, and differ most near their top.
        self.logarithmic.setChecked(quantity != "score")
        self._show_progress()

    def _show_progress(self) -> None:
        if not self.isVisible():
            return
        trainer = self._trainer
        run = None if trainer.is_active else self.document.run
        history = run.history if run else trainer.history if trainer.is_active else History()
        steps = trainer.step_losses if trainer.is_active or (run and run.folder == trainer.folder) else []
        self._draw_curves(history, steps, [each for each in self.runs.selected_runs if each is not run])
        for each, text in zip(self.figures.values(), self._figures(history), strict=True):
            each.value.setText(text)
        self.notice.say(*self._status(run))

    def _draw_curves(self, history: History, steps: list[tuple[float, float]], others: list[Run]) -> None:
        if self._quantity == "loss":
            curves = {"Training": history.loss, "Validation": history.validation_loss}
            earlier = [run.history.validation_loss or run.history.loss for run in others]
        elif self._quantity == "score":
            curves = {f"Validation {history.score_name}": history.validation_score}
            earlier = [run.history.validation_score * (run.history.score_name == history.score_name) for run in others]
        else:
            curves = {"Learning rate": history.learning_rate}
            earlier = [run.history.learning_rate for run in others]
        series = [Series.by_epoch(name, values, index) for index, (name, values) in enumerate(curves.items())]
        if self._quantity == "loss" and steps:
            done, losses = np.array(steps).T
            series.insert(0, Series("Recent steps", done, losses, SERIES[0], "dashed"))
        for index, (run, values) in enumerate(zip(others, earlier, strict=True)):
            series.append(Series.by_epoch(f"Run {run.name}", values, 2 + index, dashed=True))
        title = history.score_name if self._quantity == "score" and history.score_name else _QUANTITIES[self._quantity]
        if title != self._y_title:
            self._y_title = title
            self.plot.set_titles("Epoch", title)
        self.plot.show_series([each for each in series if each.has_points])
        self.plot.getAxis("bottom").whole_numbers = history.epochs > 1 or not steps
        self.plot.mark(history.best_epoch or None, f"best: {history.best_epoch:,}")
        unscored = self._quantity == "score" and history.epochs and not history.score_name
        absence = _UNSCORED if unscored else "The curves will be drawn here."
        self.plot.show_placeholder("" if self.plot.series else absence)

    def _figures(self, history: History) -> list[str]:
        progress, live = self._trainer.progress, self._trainer.is_active
        if live and progress.stage != "compiling":
            held_out = history.validation_loss[-1] if history.validation_loss else None
            epoch = f"{progress.epoch:,}" + (f" / {progress.epochs:,}" if progress.epochs else "")
            left = f"{duration(progress.seconds_left)} left"
            return [epoch, figure(progress.loss, 3), figure(held_out, 3), compact(progress.samples_per_second), left]
        if live or not history.epochs:
            return ["–"] * len(self.figures)
        losses = [figure(curve[-1] if curve else None, 3) for curve in (history.loss, history.validation_loss)]
        return [f"{history.epochs:,}", *losses, compact(history.samples_per_second), duration(history.seconds)]

    def _status(self, run: Run | None) -> tuple[str, str]:
        trainer = self._trainer
        if trainer.error:
            return trainer.error, "error"
        if trainer.is_active:
            return trainer.activity + " Press Stop again to end without a model." * (
                trainer.phase == "stopping"
            ), "info"
        if run is None:
            return "Press Train. The starter network and these settings suit most data.", "info"
        if run.evaluation is None:
            return f"Run {run.name} was interrupted." + " It can be resumed." * run.can_resume, "warning"
        advice = advise(run)
        text = " ".join(
            [f"Run {run.name}: {main_score(run)} on {run.evaluation.scored_on}.", run.history.message, *advice]
        )
        return text, "warning" if advice or run.history.stop_reason == "diverged" else "info"
