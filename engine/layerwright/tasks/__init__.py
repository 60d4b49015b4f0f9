"""What a network is trained to do. Each task is one file that implements `Task`, and one entry in `TASKS`."""

from collections.abc import Sequence

from layerwright.core.errors import PropertyError, unknown_name
from layerwright.data import Column, Table
from layerwright.tasks.base import Prepared, Task
from layerwright.tasks.classification import Classification
from layerwright.tasks.regression import Regression
from layerwright.tasks.results import Confusion, Evaluation, Predictions, Scatter

__all__ = [
    "TASKS",
    "Confusion",
    "Evaluation",
    "Predictions",
    "Prepared",
    "Scatter",
    "Task",
    "find_task",
    "guess_task",
]

TASKS: dict[str, Task] = {task.name: task for task in (Classification(), Regression())}
"""The tasks by name. The first one that suits the data is the guess."""


def find_task(name: str) -> Task:
    wanted = str(name).strip().lower()
    for task in TASKS.values():
        if wanted in (task.name, *task.aliases):
            return task
    raise PropertyError(f"{unknown_name('task', name, TASKS)} This version of Layerwright has no others.")


def guess_task(table: Table, targets: Sequence[Column]) -> Task:
    """The first task that suits the targets; failing that, regression, which will say what is wrong with them."""
    return next((task for task in TASKS.values() if task.suits(table, targets)), TASKS[Regression.name])
