"""What a network is trained to do. Each task is one file that implements `Task`, and one entry in `TASKS`."""

from collections.abc import Collection, Sequence

from layerwright.core.errors import PropertyError, unknown_name
from layerwright.data import Column, Table
from layerwright.data.options import option
from layerwright.tasks.anomaly_detection import AnomalyDetection
from layerwright.tasks.base import Prepared, Task, TaskSettings
from layerwright.tasks.classification import Classification
from layerwright.tasks.forecasting import Forecasting
from layerwright.tasks.regression import Regression
from layerwright.tasks.results import Evaluation, Predictions
from layerwright.tasks.views import Chart, Confusion, Listing, Scatter, View

__all__ = [
    "TASKS",
    "Chart",
    "Confusion",
    "Evaluation",
    "Listing",
    "Predictions",
    "Prepared",
    "Scatter",
    "Task",
    "TaskSettings",
    "View",
    "find_task",
    "guess_task",
    "task_for_options",
]

TASKS: dict[str, Task] = {
    task.name: task for task in (Classification(), Regression(), Forecasting(), AnomalyDetection())
}
"""The tasks by name. The first one that suits the data is the guess."""


def find_task(name: str) -> Task:
    wanted = str(name).strip().lower()
    for task in TASKS.values():
        if wanted in (task.name, *task.aliases):
            return task
    raise PropertyError(f"{unknown_name('task', name, TASKS)} This version of Layerwright has no others.")


def guess_task(table: Table, targets: Sequence[Column]) -> Task:
    """The first task that suits the targets; failing that, regression, which will say what is wrong with them."""
    likely = (task for task in TASKS.values() if not task.chosen_by_user and task.suits(table, targets))
    return next(likely, TASKS[Regression.name])


def task_for_options(names: Collection[str], wanted: Task | None) -> Task | None:
    """The task that has these settings. Without a wanted one, they choose it."""
    for name in names:
        owners = [task for task in TASKS.values() if name in task.settings.properties()]
        wanted = wanted or owners[0]
        if wanted not in owners:
            raise PropertyError(f"{wanted.title} doesn't take {option(name)}, which is for {owners[0].name}.")
    return wanted
