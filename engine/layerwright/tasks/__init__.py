"""What a network is trained to do. Each task is a subclass of `Task` in `TASKS`; the subpackages hold their parts."""

from collections.abc import Collection, Sequence

from layerwright.core.errors import PropertyError, unknown_name
from layerwright.data import Column, Table
from layerwright.data.options import option
from layerwright.tasks.anomaly_detection import AnomalyDetection
from layerwright.tasks.base import Prepared, Task, TaskSettings
from layerwright.tasks.classification import Classification
from layerwright.tasks.forecasting import Forecasting
from layerwright.tasks.generic import Generic
from layerwright.tasks.image_classification import ImageClassification
from layerwright.tasks.language_modeling import LanguageModeling
from layerwright.tasks.object_detection import ObjectDetection
from layerwright.tasks.regression import Regression
from layerwright.tasks.results import Evaluation, Predictions
from layerwright.tasks.text_classification import TextClassification
from layerwright.tasks.text_embedding import TextEmbedding
from layerwright.tasks.translation import Translation
from layerwright.tasks.views import Chart, Confusion, Gallery, Listing, Picture, Scatter, View

__all__ = [
    "TASKS",
    "Chart",
    "Confusion",
    "Evaluation",
    "Gallery",
    "Listing",
    "Picture",
    "Predictions",
    "Prepared",
    "Scatter",
    "Task",
    "TaskSettings",
    "View",
    "find_task",
    "guess_task",
    "task_for_options",
    "task_without_target",
]

_ALL = (
    Generic(),
    ObjectDetection(),
    ImageClassification(),
    Translation(),
    TextClassification(),
    LanguageModeling(),
    TextEmbedding(),
    Classification(),
    Regression(),
    Forecasting(),
    AnomalyDetection(),
)
TASKS: dict[str, Task] = {task.name: task for task in _ALL}
"""The tasks by name. The first one that suits the data is the guess."""


def find_task(name: str) -> Task:
    wanted = str(name).strip().lower()
    for task in TASKS.values():
        if wanted in (task.name, *task.aliases):
            return task
    raise PropertyError(unknown_name("task", name, TASKS))


def guess_task(table: Table, targets: Sequence[Column], *, text: bool = True) -> Task:
    """The first task that suits the targets; failing that, regression, which will say what is wrong with them.

    Without `text`, none that reads text.
    """
    likely = (task for task in TASKS.values() if task.trains and not task.chosen_by_user and task.suits(table, targets))
    return next((task for task in likely if text or not task.reads_text), TASKS[Regression.name])


def task_without_target(table: Table) -> Task | None:
    """The task for data that has no use for a target, such as plain text."""
    likely = (task for task in TASKS.values() if task.trains and not (task.chosen_by_user or task.needs_target))
    return next((task for task in likely if task.suits(table, ())), None)


def task_for_options(names: Collection[str], wanted: Task | None) -> Task | None:
    """The task that has these settings. Without a wanted one, a setting of just one task chooses it."""
    for name in names:
        owners = [task for task in TASKS.values() if name in task.settings.properties()]
        wanted = wanted or (owners[0] if len(owners) == 1 else None)
        if wanted and wanted not in owners:
            users = " and ".join(owner.name for owner in owners)
            raise PropertyError(f"{wanted.title} doesn't take {option(name)}, which is for {users}.")
    return wanted
