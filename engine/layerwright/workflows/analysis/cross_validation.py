"""Training once for each fold of the rows, to see how far a score depends on which rows were held out."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from layerwright.core.errors import DataError, LayerwrightError, PropertyError
from layerwright.data import SplitSettings, TableSource
from layerwright.data.options import counted, option
from layerwright.data.splits import Fold
from layerwright.model import Model
from layerwright.model.model import logger
from layerwright.tasks import Evaluation, find_task
from layerwright.tasks.results import Scores
from layerwright.tasks.views import Bars
from layerwright.workflows.analysis.findings import Cell, Finding, check_count
from layerwright.workflows.names import Names
from layerwright.workflows.one_step import train
from layerwright.workflows.pipeline import Hooks, OnProgress, ShouldStop, train_model
from layerwright.workflows.project import Project
from layerwright.workflows.project_file import PROJECT_SUFFIX
from layerwright.workflows.runs import network_for, with_late_starter

MAX_FOLDS = 100

_FOR_ONE_MODEL = ("out", "resume", "overwrite", "from_model")


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Finding):
    """`folds` holds each fold's scores on its own rows. It has fewer than `planned` if it was stopped."""

    folds: tuple[Evaluation, ...]
    planned: int

    @property
    def metrics(self) -> Scores:
        """The means, each over the folds that define it."""
        return _summary([fold.metrics for fold in self.folds], np.mean, 1)

    @property
    def deviations(self) -> Scores:
        return _summary([fold.metrics for fold in self.folds], lambda scores: np.std(scores, ddof=1), 2)

    @property
    def baselines(self) -> dict[str, Scores]:
        shared = (name for name in self.folds[0].baselines if all(name in fold.baselines for fold in self.folds))
        return {name: _summary([fold.baselines[name] for fold in self.folds], np.mean, 1) for name in shared}

    @property
    def title(self) -> str:
        so_far = f"{len(self.folds)} of " * (len(self.folds) < self.planned)
        return f"Cross-validation, {so_far}{counted(self.planned, 'fold')}"

    def table(self) -> tuple[tuple[str, ...], list[tuple[Cell, ...]]]:
        columns = {"mean": self.metrics, "deviation": self.deviations}
        columns |= {f"{name} baseline": scores for name, scores in self.baselines.items()}
        columns |= {f"fold {number}": fold.metrics for number, fold in enumerate(self.folds, 1)}
        return ("metric", *columns), [(name, *(each.get(name) for each in columns.values())) for name in self.metrics]

    def view(self) -> Bars | None:
        """The main score."""
        metric = next(iter(self.metrics))
        scores = {f"fold {number}": fold.metrics.get(metric) for number, fold in enumerate(self.folds, 1)}
        scores["mean"] = self.metrics[metric]
        scores |= {f"{name} baseline": each.get(metric) for name, each in self.baselines.items()}
        known = {name: score for name, score in scores.items() if score is not None}
        spreads = tuple((self.deviations[metric] or 0.0) * (name == "mean") for name in known)
        return Bars(self.title, metric, tuple(known), tuple(known.values()), spreads) if known else None

    def to_json(self) -> dict[str, Any]:
        folds = [{"scored_on": fold.scored_on, **fold.to_json()} for fold in self.folds]
        return {"metrics": self.metrics, "deviations": self.deviations, "baselines": self.baselines, "folds": folds}


def cross_validate(
    data: Project | TableSource,
    target: Names = None,
    *,
    folds: int = 5,
    on_fold: Callable[[CrossValidation], object] | None = None,
    on_progress: OnProgress | None = None,
    should_stop: ShouldStop | None = None,
    **options: Any,
) -> CrossValidation:
    """Takes a project or its file, or else data with the options of `train`. No model is kept.

    Preprocessing, weights and the best epoch all come from the other folds' rows. Folds are stratified, by group or
    by time as the split is, and a project's test rows take no part. `on_fold` is given the result so far.
    """
    check_count("folds", folds, 2, MAX_FOLDS)
    options = {name: value for name, value in {"target": target, **options}.items() if value is not None}
    if isinstance(data, str | os.PathLike) and Path(data).suffix.lower() == PROJECT_SUFFIX:
        data = Project.open(data)
    hooks, result = Hooks(on_progress, should_stop), CrossValidation((), folds)
    with _each_notice_once():
        split, train_fold = (_of_project if isinstance(data, Project) else _of_data)(data, options, hooks)
        for index in range(folds):
            model = train_fold(Fold(**dict(split), index=index, count=folds))
            assert model.history is not None and model.evaluation is not None
            if model.history.stop_reason == "stopped":
                break
            if " test " not in model.evaluation.scored_on:
                raise DataError(f"These rows can't be cut into {folds} folds for {model.require_task().name}.")
            result = replace(result, folds=(*result.folds, replace(model.evaluation, views=())))
            if on_fold:
                on_fold(result)
    if not result.folds:
        raise LayerwrightError("Cross-validation was stopped before its first fold ended.")
    source = data.data and data.data.path if isinstance(data, Project) else data
    return replace(result, source=Path(source) if isinstance(source, str | os.PathLike) else None)


def _of_data(data: TableSource, options: dict[str, Any], hooks: Hooks) -> tuple[SplitSettings, Callable[[Fold], Model]]:
    if unfit := [name for name in _FOR_ONE_MODEL if name in options]:
        raise PropertyError(f"Cross-validation trains new models and keeps none, so it doesn't take {unfit[0]}.")
    share = options.pop("validation", SplitSettings().validation)
    if not isinstance(share, int | float):
        raise PropertyError("In cross-validation, validation is a share of each fold's training rows, not other data.")
    return SplitSettings(validation=share), lambda fold: train(data, validation=fold, **vars(hooks), **options)


def _of_project(
    project: Project, options: dict[str, Any], hooks: Hooks
) -> tuple[SplitSettings, Callable[[Fold], Model]]:
    compute = {name: options.pop(name) for name in project.compute.properties() if name in options}
    training = {name: options.pop(name) for name in project.training.properties() if name in options}
    seed = options.pop("seed", project.seed)
    if options:
        raise PropertyError(f"A project has its own data, columns and split. Leave out {option(next(iter(options)))}.")
    project = project.replace(compute=project.compute.replace(**compute), seed=seed)
    task, table = find_task(project.task), project.read_table()

    def train_fold(fold: Fold) -> Model:
        prepared = project.replace(split=fold).prepare(table)
        started = with_late_starter(project, prepared)
        settings = started.training.replace(**training)
        return train_model(task, prepared, network_for(started, prepared), settings, hooks, None, False)

    return project.split, train_fold


def _summary(folds: list[Scores], measure: Callable[[list[float]], Any], fewest: int) -> Scores:
    names = dict.fromkeys(name for fold in folds for name in fold)
    known = {name: [score for fold in folds if (score := fold.get(name)) is not None] for name in names}
    return {name: float(measure(scores)) if len(scores) >= fewest else None for name, scores in known.items()}


@contextmanager
def _each_notice_once() -> Iterator[None]:
    """Every fold finds the same things about the data."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        known = record.getMessage() in seen
        seen.add(record.getMessage())
        return not known

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)
