"""The task and the columns to train on: from the user's word, a guess, or the model to go on from."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from layerwright.core.errors import DataError, PropertyError
from layerwright.data import Column, Kind, ReadOptions, Table, TableSource, guess_columns, guess_target, read_table
from layerwright.data.columns import is_free_text, why_useless
from layerwright.data.options import option, shown
from layerwright.model import Model
from layerwright.model.model import logger
from layerwright.tasks import Task, find_task, guess_task, task_for_options, task_without_target
from layerwright.tasks.base import with_role


@dataclass(frozen=True)
class Wishes:
    """What the user said of the task and the columns."""

    task: str | None
    task_options: dict[str, Any]
    targets: list[str]
    ignored: list[str]
    kinds: dict[Kind, list[str]]

    def wanted_task(self) -> Task | None:
        return task_for_options(self.task_options, find_task(self.task) if self.task else None)


class Choice(NamedTuple):
    table: Table
    task: Task
    columns: tuple[Column, ...]
    notes: list[str]


def choose_anew(data: TableSource, reading: ReadOptions, wishes: Wishes) -> Choice:
    wanted = wishes.wanted_task()
    table = read_table(data, wanted.reading(reading, data) if wanted else reading, wishes.targets)
    ignored = set(map(table.require, wishes.ignored))
    used = table.without(ignored)
    wanted = wanted or (None if wishes.targets else task_without_target(used))
    columns, why_ignored = _guessed_columns(table, wishes, wanted is None or wanted.needs_target)
    may_be_text = any(column.kind == "text" for column in columns) or not any(wishes.kinds.values())
    task = wanted or guess_task(used, [column for column in columns if column.role == "target"], text=may_be_text)
    task_for_options(wishes.task_options, task)
    columns = tuple(c.replace(role="ignore") if c.name in ignored else c for c in task.arranged(table, columns))
    if not wishes.task:
        logger.info("The task is %s; %s changes it.", task.name, option("task"))
    notes = [why_ignored[column.name] for column in columns if column.role == "ignore" and column.name in why_ignored]
    return Choice(table, task, columns, notes)


def choose_as(model: Model, data: TableSource, reading: ReadOptions, wishes: Wishes) -> Choice:
    """The model's own task and columns, which the wishes may repeat but not change."""
    task, columns, wanted = model.require_task(), model.columns, wishes.wanted_task()
    table = read_table(data, task.reading(reading, data), [column.name for column in columns])
    own = {column.name for column in with_role(table, columns, "target")}
    if (
        wishes.ignored
        or any(wishes.kinds.values())
        or wishes.task_options
        or wanted not in (None, task)
        or set(map(table.require, wishes.targets)) not in (set(), own)
    ):
        raise PropertyError(
            f"That model keeps its own task ({task.name}), target ({', '.join(own) or 'none'}) and columns."
            " Its task's settings stay too."
        )
    return Choice(table, task, columns, [])


def _guessed_columns(table: Table, wishes: Wishes, needs_target: bool) -> tuple[tuple[Column, ...], dict[str, str]]:
    """The columns, and a note for each that is ignored without the user's word."""
    columns = {column.name: column for column in guess_columns(table)}
    for kind, names in wishes.kinds.items():
        columns |= {name: Column(name=name, kind=kind) for name in map(table.require, names)}
    targets, ignored = list(map(table.require, wishes.targets)), list(map(table.require, wishes.ignored))
    if both := [name for name in targets if name in ignored]:
        raise DataError(f"{shown(both[0])} can't be both a target and ignored.")
    useless = [column for column in columns.values() if column.role == "ignore" and column.name not in ignored]
    columns |= {name: columns[name].replace(role="ignore") for name in ignored}
    if needs_target and not targets:
        targets = [guess_target(list(columns.values()), table)]
        if not table.kinds:
            logger.warning("The target is %s; %s changes it.", shown(targets[0]), option("target"))
    notes = {
        column.name: f"{why_useless(table, column.name, column.kind)}"
        f" It is ignored, unless named by {option(column.kind)}."
        + " To learn labels from it alone, use the task text_classification."
        * is_free_text(table, column.name)
        for column in useless
    }
    chosen = [columns.pop(name).replace(role="target") for name in dict.fromkeys(targets)]
    return (*columns.values(), *chosen), notes
