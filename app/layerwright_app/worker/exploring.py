"""The worker's jobs for looking into a model. Without a file, each uses the run's held-out rows."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from layerwright.core.errors import DataError
from layerwright.core.files import reading as explained
from layerwright.data import ReadOptions, Table, read_table
from layerwright.model import Model
from layerwright.tasks import find_task
from layerwright.training import Progress
from layerwright.workflows import Project, Run, analysis, write_report
from layerwright.workflows.analysis.surface import Outline
from layerwright_app.worker.process import Link

_LEAST_STEP = 0.01


def _open(
    project: Project, run: Run, path: Path | None, reading: ReadOptions
) -> tuple[Model, Table, np.ndarray | None]:
    model = run.model(**dict(project.compute))
    return (model, model.read(path, **dict(reading)), None) if path else (model, *run.held_out_rows())


def rereader(run: Run, path: Path, reading: ReadOptions) -> Callable[[], Table]:
    """For the window's own process: reads a file as the run's model did, unless it changes in the meantime."""

    def stamp() -> int:
        return path.stat().st_mtime_ns if path.exists() else 0

    def read() -> Table:
        with explained(path):
            if stamp() != scored:
                raise DataError(f"{path} has changed since it was scored. Choose it again.")
        return read_table(path, find_task(run.task).reading(reading, path), run.input_names())

    scored = stamp()
    return read


def report(project: Project, run: Run, path: Path | None, reading: ReadOptions, out: Path, link: Link) -> None:
    if path is None:
        # The run's own scores need no data, so a report is still possible when that has gone.
        model, table, rows = run.model(**dict(project.compute)), None, None
        with suppress(DataError):
            table, rows = run.held_out_rows()
        write_report(out, model, run.evaluation, table, rows)
    else:
        model, table, _ = _open(project, run, path, reading)
        write_report(out, model, None, table)


def outline(
    project: Project, run: Run, path: Path | None, reading: ReadOptions, link: Link, row: int | None = None
) -> Outline:
    try:
        model, table, _ = _open(project, run, path, reading)
    except DataError:
        if path or row:
            raise
        return Outline.of(run.model(**dict(project.compute)), None)
    return Outline.of(model, table, row)


def importance(
    project: Project, run: Run, path: Path | None, reading: ReadOptions, link: Link, **choices: Any
) -> analysis.Finding:
    model, table, rows = _open(project, run, path, reading)
    return analysis.importance(model, table, rows=rows, on_step=_stepping(link), **choices)


def response(
    project: Project, run: Run, path: Path | None, reading: ReadOptions, link: Link, **choices: Any
) -> analysis.Finding:
    model, table, rows = _open(project, run, path, reading)
    return analysis.response_curve(model, table, rows=rows, **choices)


def optimize(
    project: Project, run: Run, path: Path | None, reading: ReadOptions, link: Link, **choices: Any
) -> analysis.Finding:
    return analysis.optimize(run.model(**dict(project.compute)), on_step=_stepping(link), **choices)


def cross_validate(
    project: Project, run: Run, path: Path | None, reading: ReadOptions, link: Link, *, folds: int
) -> analysis.Finding:
    """Reports the result so far after each fold, so that stopping keeps it."""
    step, done = _stepping(link), 0

    def on_progress(progress: Progress) -> None:
        step((done + progress.fraction) / folds)

    def on_fold(so_far: analysis.CrossValidation) -> None:
        nonlocal done
        done = len(so_far.folds)
        link.report(so_far)

    return analysis.cross_validate(project, folds=folds, on_progress=on_progress, on_fold=on_fold)


def _stepping(link: Link) -> Callable[[float], None]:
    """Passes on the share that is done, but not a thousand times a second."""
    last = 0.0

    def step(share: float) -> None:
        nonlocal last
        if share >= last + _LEAST_STEP:
            link.report(last := share)

    return step
