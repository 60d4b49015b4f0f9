"""How much a model's score suffers when one input is shuffled among the rows."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from layerwright.core.errors import DataError, PropertyError, unknown_name
from layerwright.core.seeds import checked_seed
from layerwright.data import Table, TableSource
from layerwright.data.options import counted, option
from layerwright.model import Model
from layerwright.model.model import log_notes
from layerwright.tasks import Task
from layerwright.tasks.diagnostics.shuffling import Shuffles
from layerwright.tasks.results import is_error
from layerwright.tasks.views import Bars
from layerwright.workflows.analysis.findings import Cell, Finding, OnStep, check_count

MAX_REPEATS = 100

_FEWEST_ROWS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Importance(Finding):
    """`losses` holds how much worse `metric` got than `score` in each shuffle, by input, the most important first."""

    metric: str
    score: float
    rows: int
    losses: dict[str, np.ndarray]

    def __getitem__(self, name: str) -> float:
        return float(self.losses[name].mean())

    @property
    def measure(self) -> str:
        return f"{'Rise' if is_error(self.metric) else 'Fall'} in {self.metric} when shuffled"

    @property
    def title(self) -> str:
        return f"{self.measure}, from {self.spell(self.score)} on {counted(self.rows, 'row')}"

    def table(self) -> tuple[tuple[str, ...], list[tuple[Cell, ...]]]:
        rows: list[tuple[Cell, ...]] = [(name, self[name], float(each.std())) for name, each in self.losses.items()]
        return ("input", "importance", "deviation"), rows

    def view(self) -> Bars:
        means, spreads = zip(*((self[name], float(each.std())) for name, each in self.losses.items()), strict=True)
        return Bars("Importance of inputs", self.measure, tuple(self.losses), means, spreads)


def shuffling_task(task: Task) -> Shuffles:
    if not isinstance(task, Shuffles):
        raise DataError(f"Importance is for tasks whose inputs are the columns of a table, not {task.name}.")
    return task


def importance(
    model: Model,
    data: TableSource,
    *,
    metric: str | None = None,
    repeats: int = 5,
    seed: int = 0,
    rows: np.ndarray | None = None,
    on_step: OnStep | None = None,
    **reading: Any,
) -> Importance:
    """Shuffles each input `repeats` times, on `rows` of the data or on all. Give it rows that training didn't see."""
    check_count("repeats", repeats, 1, MAX_REPEATS)
    seed = checked_seed(seed)
    shuffling_task(model.require_task())
    found = shuffle_inputs(model, model.read(data, **reading), rows, repeats, metric, seed, on_step)
    log_notes(found.notes)
    return found


def shuffle_inputs(
    model: Model,
    table: Table,
    rows: np.ndarray | None,
    repeats: int,
    metric: str | None = None,
    seed: int = 0,
    on_step: OnStep | None = None,
) -> Importance:
    task, notes, random = shuffling_task(model.require_task()), list(table.notes), np.random.default_rng(seed)
    scorer = task.scorer(model.preprocessing, model.network, table, rows, notes)
    if scorer.rows < _FEWEST_ROWS:
        raise DataError(f"Shuffling needs at least {_FEWEST_ROWS} rows to score, and has {scorer.rows}.")
    with warnings.catch_warnings(action="ignore"):
        scores = scorer.score(0, np.arange(scorer.rows))
        metric = metric or next((name for name in (scorer.metric, *scores) if scores.get(name) is not None), "")
        if metric not in scores:
            raise PropertyError(unknown_name("metric", metric, scores))
        # The same orders for each input, so that luck doesn't tell two inputs apart.
        orders, shuffled = [random.permutation(scorer.rows) for _ in range(repeats)], []
        for index in range(len(scorer.inputs)):
            shuffled.append([scorer.score(index, order)[metric] for order in orders])
            if on_step:
                on_step(len(shuffled) / len(scorer.inputs))
    if (score := scores[metric]) is None or not np.isfinite(changes := np.array(shuffled, float) - score).all():
        raise DataError(f"These rows leave {metric} undefined. Choose another with {option('metric')}.")
    losses = changes if is_error(metric) else 0 - changes
    ranked = {scorer.inputs[index]: losses[index] for index in np.argsort(-losses.mean(axis=1), kind="stable")}
    return Importance(metric, score, scorer.rows, ranked, notes=tuple(notes), source=table.path)
