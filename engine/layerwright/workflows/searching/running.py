"""Running a search: the one loop that feeds trials to a pool, and records what comes back."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from layerwright.core.devices import resolve
from layerwright.core.errors import DataError, LayerwrightError, PropertyError, unknown_name
from layerwright.core.files import PathLike
from layerwright.data.options import counted, option
from layerwright.model.model import log_notes, logger
from layerwright.tasks import Prepared
from layerwright.workflows.pipeline import ShouldStop
from layerwright.workflows.project import Project
from layerwright.workflows.runs import exclusive, graph_for, new_numbered_folder, with_current_data, with_late_starter
from layerwright.workflows.searching.pools import ClusterPool, LocalPool, Pool
from layerwright.workflows.searching.proposers import Genetic, Growing, Parzen, Proposer
from layerwright.workflows.searching.record import Search, basis_of, list_searches, searches_folder
from layerwright.workflows.searching.settings import SearchSettings
from layerwright.workflows.searching.source import Source
from layerwright.workflows.searching.space import Space
from layerwright.workflows.searching.trials import Trial, pruning_limits, run_trial

OnTrial = Callable[[Search, Trial | None], object]
"""Hears of the search as it opens, and then with each trial that starts or ends."""

_POLL_SECONDS = 0.1
_MOST_DEFAULT_WORKERS = 8
_UNRANKED = ("flagged", "coverage")


def search(
    project: Project | PathLike,
    *,
    vary: str | Sequence[str] | Mapping[str, Any] = (),
    folder: PathLike | None = None,
    on_trial: OnTrial | None = None,
    should_stop: ShouldStop | None = None,
    **options: Any,
) -> Search:
    """Searches, or goes on with the same search of the same project. `options` are those of `SearchSettings`.

    `vary` takes lines such as `depth=1..4`, or a dict in which a tuple is a range and a list holds choices. Searches
    are kept beside the project's file, or in `folder`, or else in a new temporary one. Ctrl-C ends the call as
    `should_stop` does, and it gives the trials so far.
    """
    settings = SearchSettings(vary=_lines(vary), **options)
    project = Project.open(project) if isinstance(project, str | os.PathLike) else project
    project, table, notes = with_current_data(project)
    prepared = project.prepare(table)
    if not len(prepared.split.validation):
        raise DataError("A search scores its trials on validation rows, and this project holds out none.")
    project = with_late_starter(project, prepared)
    project = project.replace(graph=graph_for(project, prepared))
    space = Space(project)
    columns = selectable_inputs(prepared) if settings.inputs else ()
    proposer: Proposer
    if settings.inputs:
        if len(columns) < 2:
            raise DataError(f"There is nothing to select: the project has {counted(len(columns), 'optional input')}.")
        proposer = (Growing if settings.inputs == "growing" else Genetic)(columns)
    else:
        proposer = Parzen(dimensions := space.parse(settings.vary or space.default()))
        settings = settings.replace(vary=tuple(map(str, dimensions)))
    log_notes([*notes, *table.notes, *prepared.notes])

    pool, threads = _pool(project, settings, Source.of(project, prepared.split))
    with closing(pool):
        home = Path(folder or searches_folder(project) or tempfile.mkdtemp(prefix="layerwright-searches-")).resolve()
        found = _find_or_start(home, project, settings, columns)
        with _forgotten_if_unrankable(found.folder), exclusive(found.folder, "search"):
            found = Search.open(found.folder)
            trials = settings.trials or max(found.settings.trials or proposer.default_trials, len(found.trials))
            found = replace(found, settings=settings.replace(trials=trials))
            found.write()
            return _Course(found, space, proposer, pool, threads, on_trial).run(should_stop or (lambda: False))


def selectable_inputs(prepared: Prepared) -> tuple[str, ...]:
    """The columns that a task lists as its inputs, which leaves out those it can't do without, such as the time."""
    variables = getattr(prepared.preprocessing, "inputs", ())
    # Columns of text are listed by name, and read as one.
    names = {variable.name for variable in variables if not isinstance(variable, str)}
    return tuple(name for name in prepared.table.names if name in names)


def _lines(vary: str | Sequence[str] | Mapping[str, Any]) -> tuple[str, ...]:
    def written(values: Any) -> str:
        joint = ".." if isinstance(values, tuple) and len(values) == 2 else ","
        return joint.join(map(str, values)) if isinstance(values, tuple | list | range | np.ndarray) else str(values)

    if isinstance(vary, Mapping):
        return tuple(f"{name}={written(values)}" for name, values in vary.items())
    return tuple(line for line in (vary.splitlines() if isinstance(vary, str) else vary) if str(line).strip())


def _pool(project: Project, settings: SearchSettings, source: Source) -> tuple[Pool, int]:
    """And the threads of each trial."""
    if settings.cluster:
        return ClusterPool(source, settings.cluster, settings.workers), project.compute.threads or 1
    place = resolve(project.compute)
    workers = settings.workers or (min(place.threads, _MOST_DEFAULT_WORKERS) if place.device == "cpu" else 1)
    return LocalPool(source, workers), max(1, place.threads // workers)


def _find_or_start(home: Path, project: Project, settings: SearchSettings, columns: tuple[str, ...]) -> Search:
    earlier = list_searches(home, with_trials=False)
    of_project = [each for each in earlier if each.fingerprint == project.fingerprint]
    if same := [each for each in of_project if each.settings.question == settings.question]:
        return same[-1]
    if earlier:
        what = "The search's settings differ from those of" if of_project else "The project has changed since"
        logger.warning("%s search %s, so this is a new search.", what, (of_project or earlier)[-1].name)
    found = Search(new_numbered_folder(home), settings, project.fingerprint, basis_of(project, columns), columns)
    found.write()
    return found


class _Unrankable(PropertyError):
    """The metric can't rank this project's trials."""


@contextmanager
def _forgotten_if_unrankable(folder: Path) -> Iterator[None]:
    """Such a search ends at its first score. If it stayed as the latest, its trial would be adopted as the best."""
    try:
        yield
    except _Unrankable:
        shutil.rmtree(folder)
        raise


class _Course:
    """One call's part of a search."""

    def __init__(
        self, found: Search, space: Space, proposer: Proposer, pool: Pool, threads: int, on_trial: OnTrial | None
    ) -> None:
        self.found, self.space, self.proposer, self.pool, self.threads = found, space, proposer, pool, threads
        self.on_trial = on_trial or (lambda *_: None)
        # If nothing ever succeeded, the fault lay with the computer or the cluster, and may have been put right.
        again = ("running",) if found.best else ("running", "failed")
        self.waiting = [Trial(each.number, each.values, each.inputs) for each in found.trials if each.state in again]

    def run(self, should_stop: ShouldStop) -> Search:
        self.on_trial(self.found, None)
        self._check_metric()
        try:
            while self._fill(should_stop):
                ended: list[Trial] = []
                while not ended and not should_stop():
                    ended = list(self.pool.ended(_POLL_SECONDS))
                for trial in ended:
                    self._record(trial)
                self._check_metric()
            stopped = should_stop()
        except KeyboardInterrupt:
            stopped = True
        if not stopped and not self.found.best:
            raise LayerwrightError(f"No trial succeeded. The first one failed thus: {self.found.trials[0].error}")
        return replace(self.found, stopped=stopped)

    def _fill(self, should_stop: ShouldStop) -> bool:
        """Starts trials while there is room. Returns whether there are any to wait for."""
        while not should_stop():
            # With no worker, one trial waits on the cluster for the first to come.
            if len(self.pool.running) >= max(1, capacity := self.pool.capacity) or not (trial := self._next()):
                return bool(self.pool.running)
            if not capacity:
                logger.warning("The cluster has no workers. Waiting for one to join.")
            self._start(trial)
        return False

    def _next(self) -> Trial | None:
        trials, settings = self.found.trials, self.found.settings
        if self.waiting:
            return self.waiting.pop(0)
        if len(trials) >= (settings.trials or 0):
            return None
        random = np.random.default_rng([settings.seed, len(trials)])
        return self.proposer.propose(trials, self.found.metric, random) if trials else Trial(1)

    def _start(self, trial: Trial) -> None:
        try:
            project = self.found.with_inputs(self.space.applied(trial.values), trial)
        except LayerwrightError as error:
            self._record(trial.failed(error))
            return
        project = project.replace(compute=project.compute.replace(threads=self.threads), file=None)
        prunes = self.found.settings.prune and self.proposer.prunes and trial.number > 1
        self._record(trial)
        self.pool.submit(trial, partial(run_trial, trial, project, pruning_limits(self.found.trials if prunes else ())))

    def _record(self, trial: Trial) -> None:
        self.found.write_trial(trial)
        self.found = self.found.with_trial(trial)
        self.on_trial(self.found, trial)

    def _check_metric(self) -> None:
        """Which scores a task has on this data shows only once a trial has them."""
        metric, scores = self.found.metric, next((each.metrics for each in self.found.trials if each.metrics), None)
        if scores is None:
            return
        usable = [name for name, score in scores.items() if score is not None and name not in _UNRANKED]
        if metric not in scores:
            raise _Unrankable(unknown_name("metric", metric, usable))
        if metric not in usable:
            raise _Unrankable(
                f"{metric} can't rank trials on these validation rows. Set {option('metric')} to {' or '.join(usable)}."
            )
