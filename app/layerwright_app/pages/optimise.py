"""The Optimise tab: goals, what each input may do, and constraints."""

from functools import partial
from typing import Any

from PySide6.QtWidgets import QComboBox, QLineEdit, QPlainTextEdit, QToolButton, QWidget

from layerwright.core.errors import PropertyError
from layerwright.tasks import Task
from layerwright.workflows.analysis.optimisation import MAX_GOALS
from layerwright.workflows.analysis.surface import Outline, table_task
from layerwright_app.pages.model import ModelPage
from layerwright_app.pages.panels import MOST_ROWS, Panel, counter
from layerwright_app.theme import icon
from layerwright_app.widgets.basics import Choice, button, clear, column, label, row
from layerwright_app.widgets.freedoms import Freedoms
from layerwright_app.worker import exploring
from layerwright_app.worker.client import Job

_AIMS = {"maximize": "Maximise", "minimize": "Minimise", "reach": "Reach"}


class GoalRow(QWidget):
    def __init__(self, names: list[str], place: int) -> None:
        super().__init__()
        self.aim, self.subject, self.value = Choice("Aim", _AIMS), QComboBox(editable=True), QLineEdit()
        self.aim.setCurrentIndex(0)
        self.aim.setMinimumContentsLength(7)
        self.aim.picked.connect(self._show_value)
        self.subject.setAccessibleName("Goal")
        self.subject.setToolTip("An output, an input, or a sum such as 2 * a + b")
        self.subject.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.subject.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.subject.addItems(names)
        self.subject.setCurrentIndex(min(place, len(names) - 1))
        self.value.setAccessibleName("Value to reach")
        self.value.setPlaceholderText("value")
        self.value.setFixedWidth(80)
        self.remove = QToolButton()
        self.remove.setIcon(icon("close"))
        self.remove.setAccessibleName("Remove the goal")
        self.setLayout(row(self.aim, self.subject, self.value, self.remove, grow=self.subject, spacing=4))
        self.value.hide()

    def _show_value(self, aim: str) -> None:
        self.value.setVisible(aim == "reach")


class OptimisePanel(Panel):
    needs_outline = True

    def __init__(self, page: ModelPage) -> None:
        advice = "Finds the inputs that give the best outputs. Goals that pull apart give a front of trade-offs."
        super().__init__(page, exploring.optimize, "Optimise", "Best inputs", advice)
        self.goals: list[GoalRow] = []
        self._names: list[str] = []
        self._goal_rows, self._add = column(spacing=4), button("Add goal", self.add_goal)
        self.inputs, self.row = Freedoms(), counter("Held values", 0, MOST_ROWS, 0, "typical")
        self.row.setMaximumWidth(80)
        self.row.setToolTip("Where the values of inputs that don't vary come from: typical ones, or a data row's")
        self.row.valueChanged.connect(self._fetch_row)
        self.constraints = QPlainTextEdit(placeholderText="One on each line, on inputs or outputs: a + 2 * b <= 10")
        self.constraints.setAccessibleName("Constraints")
        self.constraints.setTabChangesFocus(True)
        self.constraints.setFixedHeight(3 * self.fontMetrics().height() + 18)
        ticks = [button(text, partial(self.inputs.vary_all, text == "Vary all")) for text in ("Vary all", "Hold all")]
        self.lay_out(
            row(label("Goals", "heading"), None, self._add),
            self._goal_rows,
            row(label("Inputs", "heading"), None, *ticks, label(" at data row"), self.row, spacing=4),
            self.inputs,
            label("Constraints", "heading"),
            self.constraints,
            grow=self.inputs,
            width=520,
        )

    def require(self, task: Task) -> object:
        return table_task(task)

    def offer(self, outline: Outline) -> None:
        """What was typed stays for as long as it still fits the model."""
        super().offer(outline)
        names = [*outline.outputs, *(variable.name for variable in outline.inputs if variable.kind != "category")]
        if names != self._names:
            self._names, self.goals = names, []
            clear(self._goal_rows)
            self.constraints.clear()
            self.add_goal()
        self.inputs.offer(outline)

    def add_goal(self) -> None:
        self.goals.append(goal := GoalRow(self._names, len(self.goals)))
        self._goal_rows.addWidget(goal)
        goal.remove.clicked.connect(partial(self._remove_goal, goal))
        self._count_goals()

    def choices(self) -> dict[str, Any]:
        aims: dict[str, Any] = {"maximize": [], "minimize": [], "reach": {}}
        for goal in self.goals:
            aim, subject = list(_AIMS)[goal.aim.currentIndex()], goal.subject.currentText()
            if aim != "reach":
                aims[aim].append(subject)
            elif aims[aim].setdefault(subject, goal.value.text()) != goal.value.text():
                raise PropertyError(f"{subject} has two values to reach. Keep one of them.")
        lines = [line for line in self.constraints.toPlainText().splitlines() if line.strip()]
        return {**aims, **self.inputs.choices(), "constraints": lines}

    def _remove_goal(self, goal: GoalRow, checked: bool = False) -> None:
        self.goals.remove(goal)
        goal.deleteLater()
        self._count_goals()

    def _count_goals(self) -> None:
        self._add.setEnabled(len(self.goals) < MAX_GOALS)
        for goal in self.goals:
            goal.remove.setEnabled(len(self.goals) > 1)

    def _fetch_row(self, number: int) -> None:
        page = self.page
        assert page.run is not None
        work = partial(exploring.outline, page.document.project, page.run, page.path, page.options, row=number or None)
        page.context.worker.submit(Job(work, page.if_current(self.inputs.hold_at), page.if_current(self.notice.say)))
