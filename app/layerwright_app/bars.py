"""The bars above and below the pages: target, task, device, precision and Train; sizes and progress."""

from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QProgressBar, QStatusBar, QWidget

from layerwright.core.devices import ComputeSettings
from layerwright.core.shapes import format_bytes
from layerwright.network import Network
from layerwright.tasks import TASKS
from layerwright.workflows import Project
from layerwright_app.pages.base import Context, Page
from layerwright_app.widgets.basics import Choice, Notice, as_html, column, label, row
from layerwright_app.widgets.numbers import compact, duration

_TASK_TITLES = {name: task.title for name, task in sorted(TASKS.items()) if task.trains}
_NO_TARGET = ""
_PROGRESS_STEPS = 1000
_PAUSE_MILLISECONDS = 150


class Header(Page):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.task, self.notice = Choice("Task", _TASK_TITLES), Notice()
        self.task.setToolTip("What kind of answer the network gives")
        self.task.picked.connect(self.document.change_task)
        self.target = Choice("Target")
        self.target.setToolTip("The column that the network learns to predict")
        self.target.picked.connect(self._choose_target)
        self.compute = {name: Choice(name.capitalize()) for name in ("device", "precision")}
        parts: list[QWidget] = []
        for name, choice in self.compute.items():
            choice.picked.connect(partial(self._choose_compute, name))
        for choice in (self.target, self.task, *self.compute.values()):
            choice.setMinimumContentsLength({self.target: 11, self.task: 16}.get(choice, 9))
            parts += [label(f"  {choice.accessibleName()}", "muted"), choice]
        self.train, self.pause = context.button("train", "primary"), context.button("pause", "plain")
        self.stop = context.button("stop", "primary")
        files = [context.button(key) for key in ("open", "save", "devices")]
        context.trainer.devices.found.connect(self.refresh)
        buttons = row(*files, None, *parts, label(" "), self.pause, self.stop, self.train, spacing=6)
        self.setLayout(column(buttons, self.notice))

    def redraw(self) -> None:
        project, training = self.document.project, self.context.trainer.is_active
        self.task.select(project.task if project.columns or self.document.saved_model else None)
        several = {None: ", ".join(project.targets)} if len(project.targets) > 1 else {}
        names = {each.name: each.name for each in project.columns}
        if not TASKS[project.task].needs_target:
            names = {_NO_TARGET: "(none)", **names}
        self.target.offer({**several, **names}, None if several else (*project.targets, _NO_TARGET)[0])
        for choice in (self.target, self.task):
            choice.setEnabled(self.document.table is not None)
        self.train.setVisible(not training)
        self.pause.setVisible(training)
        self.stop.setVisible(training)
        expected, error = self.context.trainer.devices.resolve(project.compute)
        placement = self.context.trainer.placement or expected
        if placement and expected and placement.device != expected.device and project.compute.device == "auto":
            self.notice.say(placement.device_reason, "warning")
        else:
            self.notice.say(error)
        for name, choice in self.compute.items():
            chosen, field = getattr(project.compute, name), ComputeSettings.properties()[name]
            options = {value: value.upper() for value in field.choices} | {"auto": "Auto"}
            if placement and chosen == "auto":
                options["auto"] = f"Auto: {getattr(placement, name).upper()}"
            choice.offer(options, chosen)
            # The run in progress keeps its device, and the bar must show the one in use.
            choice.setEnabled(not training)
            choice.setToolTip(as_html(getattr(placement, f"{name}_reason") if placement else error))

    def _choose_target(self, name: str | None) -> None:
        if name is not None:
            self.document.edit_with_table(
                "Choose the target", lambda project, table: project.with_targets(table, [name] if name else [])
            )

    def _choose_compute(self, name: str, value: str) -> None:
        self.document.edit(f"Change the {name}", compute=self.document.project.compute.replace(**{name: value}))


def _sizes(project: Project) -> str:
    summary = Network(graph=project.graph).summary(project.training.batch_size, project.training)
    memory = format_bytes(summary.training_bytes)
    return f"{summary.parameters:,} parameters  ·  {compact(summary.flops)} FLOPs a sample  ·  {memory} to train"


class Footer(QStatusBar):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._document, self._trainer = context.document, context.trainer
        self.sizes, self.activity = label("", "muted"), label("", "muted")
        self.progress = QProgressBar(textVisible=False)
        self.progress.setFixedWidth(160)
        self.progress.setAccessibleName("Progress")
        self.setSizeGripEnabled(False)
        self.setContentsMargins(8, 0, 8, 0)
        self.addWidget(self.sizes)
        self.addPermanentWidget(self.activity)
        self.addPermanentWidget(self.progress)
        self._measured: object = None
        self._measuring = False
        # Planning a deep network takes a while, so it waits for a pause in the editing.
        pause = QTimer(self, singleShot=True, interval=_PAUSE_MILLISECONDS)
        pause.timeout.connect(self._measure)
        self._document.changed.connect(pause.start)
        self._document.opened.connect(self._forget)
        for signal in (self._document.changed, self._trainer.changed, self._trainer.progressed):
            signal.connect(self._show_activity)
        self._show_activity()

    def _forget(self) -> None:
        self._measured = None
        self.sizes.clear()

    def _measure(self) -> None:
        project = self._document.project
        subject = (project.graph, project.training)
        if self._measuring or subject == self._measured or self._document.is_busy:
            return
        self._measured, self._measuring = subject, True
        self._document.background.run(partial(_sizes, project), self._show_sizes, lambda _: self._show_sizes(""))

    def _show_sizes(self, text: str) -> None:
        self._measuring = False
        self.sizes.setText(text)
        self._measure()

    def _show_activity(self) -> None:
        trainer, progress = self._trainer, self._trainer.progress
        text = trainer.activity or "Reading the data…" * self._document.is_busy
        if trainer.phase == "running" and not text:
            speed = compact(progress.samples_per_second)
            text = f"Epoch {progress.epoch:,}  ·  {speed} samples/s  ·  {duration(progress.seconds_left)} left"
        self.activity.setText(text)
        self.progress.setVisible(bool(text))
        self.progress.setMaximum(_PROGRESS_STEPS if trainer.phase in ("running", "paused", "stopping") else 0)
        self.progress.setValue(round(progress.fraction * _PROGRESS_STEPS))
