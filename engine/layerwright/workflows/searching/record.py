"""A search as it is kept: a numbered folder with its settings, and a file for each trial."""

import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from layerwright.core.errors import FileError, PropertyError
from layerwright.core.files import PathLike, read_document, write_document, writing
from layerwright.core.text_tables import aligned
from layerwright.data.options import counted
from layerwright.graph import Graph
from layerwright.model.model import first_fault
from layerwright.tasks.results import format_score
from layerwright.tasks.views import Chart, Trace
from layerwright.training import TrainingSettings
from layerwright.workflows.project import Project
from layerwright.workflows.runs import new_numbered_folder, numbered_folders, with_current_data
from layerwright.workflows.searching.settings import SearchSettings
from layerwright.workflows.searching.space import with_design
from layerwright.workflows.searching.trials import LOSS, Trial

_FORMAT, _TRIAL_FORMAT, _VERSION = "layerwright-search", "layerwright-trial", 1


@dataclass(frozen=True, repr=False)
class Search:
    folder: Path
    settings: SearchSettings
    """With the default space and number of trials filled in."""
    fingerprint: str
    """Of the project that it started from."""
    basis: str
    """Of that project without all that trials change. Scores hold for any project with the same basis."""
    columns: tuple[str, ...] = ()
    """Those that are being selected."""
    trials: tuple[Trial, ...] = ()
    stopped: bool = False
    """Whether the call that gave it was interrupted."""
    taken_up: str = ""
    """When it was last started or resumed, in UTC."""

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def ended(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.state != "running"]

    @property
    def metric(self) -> str:
        return self.settings.metric or next((name for trial in self.trials for name in trial.metrics), "score")

    @property
    def ranked(self) -> list[Trial]:
        """Best first, and those without a score last."""
        metric = self.metric
        return sorted(self.trials, key=lambda trial: trial.cost(metric) if trial.metrics else (float("inf"),) * 3)

    @property
    def scored(self) -> list[Trial]:
        metric = self.metric
        return [trial for trial in self.ranked if trial.metrics.get(metric) is not None]

    @property
    def best(self) -> Trial | None:
        return next((trial for trial in self.ranked if trial.state == "complete"), None)

    def trial(self, number: int) -> Trial:
        if not 1 <= number <= len(self.trials):
            raise PropertyError(f"Search {self.name} has {counted(len(self.trials), 'trial')}, and no trial {number}.")
        return self.trials[number - 1]

    def with_trial(self, trial: Trial) -> "Search":
        return replace(self, trials=(*self.trials[: trial.number - 1], trial, *self.trials[trial.number :]))

    # Adopting.

    def holds_for(self, project: Project) -> bool:
        return basis_of(project, self.columns) == self.basis

    def adopted(self, project: Project) -> Trial | None:
        """The trial that the project is now, if any."""
        design = (project.graph.to_json(), project.training.to_json())
        same = (trial for trial in self.trials if (trial.graph, trial.training) == design and self.holds_for(project))
        return next((trial for trial in same if self.with_inputs(project, trial).columns == project.columns), None)

    def with_inputs(self, project: Project, trial: Trial) -> Project:
        return _with_inputs(project, self.columns, self.columns if trial.inputs is None else trial.inputs)

    def adopt(self, project: Project, trial: Trial | int | None = None) -> Project:
        """The project with a trial's network, training settings and inputs; by default the best one's."""
        chosen = self.best if trial is None else self.trial(trial) if isinstance(trial, int) else trial
        if chosen is None:
            raise PropertyError(f"Search {self.name} has no complete trial to adopt.")
        if not chosen.is_adoptable:
            raise PropertyError(f"Trial {chosen.number} can't be adopted. {chosen.error or 'It has not ended.'}")
        if not self.holds_for(project) and project.data and project.data.state() == "changed":
            project = with_current_data(project)[0]
        if not self.holds_for(project):
            raise PropertyError(
                f"The project's data, columns, task, split or seed have changed since search {self.name}. Search again."
            )
        graph, training = Graph.from_json(chosen.graph), TrainingSettings(**chosen.training or {})
        return with_design(self.with_inputs(project, chosen), graph, training)

    # Showing.

    def __repr__(self) -> str:
        return "\n".join([self.summary, *aligned(self.table())])

    @property
    def summary(self) -> str:
        states = [trial.state for trial in self.ended]
        counts = "".join(f", {states.count(state)} {state}" for state in ("pruned", "failed") if state in states)
        text = f"Search {self.name}: {counted(len(states), 'trial')}{counts}."
        if best := self.best:
            own, score = (format_score(trial.metrics.get(self.metric)) for trial in (self.trials[0], best))
            text += f" The best is trial {best.number}, with {self.metric} {score} on the validation rows"
            text += f"; the project had {own}." if best.number > 1 and self.trials[0].metrics else "."
        return text

    def table(self, running: bool = False) -> list[list[str]]:
        """Text for a table: a header, then the trials as they are ranked. `running` says that the search is."""
        scores = list(dict.fromkeys([self.metric, LOSS]))
        names = list(next((trial.values for trial in self.trials if trial.values), ()))
        rows = [["trial", "state", *scores, "parameters", "seconds", *names, "inputs" if self.columns else "remark"]]
        for trial in self.ranked:
            rows.append(
                [
                    str(trial.number),
                    "unfinished" if trial.state == "running" and not running else trial.state,
                    *(format_score(trial.metrics.get(name)) for name in scores),
                    f"{trial.parameters:,}" if trial.parameters else "-",
                    f"{trial.seconds:.1f}" if trial.seconds else "-",
                    *(str(trial.values.get(name, "-")) for name in names),
                    trial.remark,
                ]
            )
        return rows

    def describe(self, trial: Trial) -> str:
        scores = ", ".join(f"{name} {format_score(score)}" for name, score in trial.metrics.items())
        return f"Trial {trial.number}: {scores or trial.state}" + f". {trial.remark}" * bool(trial.remark)

    def size_of(self, trial: Trial) -> int:
        return len(self.columns if trial.inputs is None else trial.inputs) if self.columns else trial.parameters

    def chart(self, marked: Trial | None = None) -> Chart:
        """Score against size, with a line through the trials that no smaller one beats."""
        metric, scored = self.metric, self.scored
        front: list[Trial] = []
        for trial in scored:
            if not front or self.size_of(trial) < self.size_of(front[-1]):
                front.append(trial)

        def points(trials: list[Trial]) -> tuple[list[float], list[float]]:
            return [float(self.size_of(each)) for each in trials], [each.metrics[metric] or 0.0 for each in trials]

        traces = (
            Trace("Trials", *points(scored), 0, "dots"),
            Trace("Best for its size", *points(front), 0, "dashed"),
            Trace("The project as it stood", *points([each for each in scored if each.number == 1]), 2, "dots"),
            Trace("Selected", *points([each for each in scored if each is marked]), 1, "mark"),
        )
        size = "Inputs" if self.columns else "Parameters"
        return Chart("Score against size", size, f"Validation {metric}", traces)

    def to_json(self) -> dict[str, Any]:
        trials = [{k: v for k, v in vars(trial).items() if k not in ("graph", "training")} for trial in self.trials]
        best = self.best and self.best.number
        return {"search": self.name, "metric": self.metric, "best": best, "trials": trials}

    # Files.

    def write(self) -> None:
        content = {name: getattr(self, name) for name in ("fingerprint", "basis", "columns")}
        content["taken_up"] = datetime.now(UTC).isoformat()
        settings = self.settings.replace(cluster=None, workers=None).to_json()
        write_document(self.folder / "search.json", _FORMAT, _VERSION, {"settings": settings, **content})

    def write_trial(self, trial: Trial) -> None:
        write_document(_trial_path(self.folder, trial.number), _TRIAL_FORMAT, _VERSION, asdict(trial))

    @classmethod
    def open(cls, folder: PathLike, *, with_trials: bool = True) -> "Search":
        path, trials = Path(folder).resolve(), list[Trial]()
        content, adapter = read_document(path / "search.json", _FORMAT, _VERSION), TypeAdapter(Trial)
        try:
            while with_trials and (file := _trial_path(path, len(trials) + 1)).exists():
                trial = adapter.validate_python(read_document(file, _TRIAL_FORMAT, _VERSION))
                trials.append(replace(trial, number=len(trials) + 1))
            settings, columns = SearchSettings(**content["settings"]), tuple(map(str, content["columns"]))
            fingerprint, basis, taken_up = (str(content[name]) for name in ("fingerprint", "basis", "taken_up"))
            return cls(path, settings, fingerprint, basis, columns, tuple(trials), taken_up=taken_up)
        except (ValueError, TypeError, KeyError) as error:
            raise FileError(f"The search {folder} is damaged; delete it to start anew. {first_fault(error)}") from None


def _trial_path(folder: Path, number: int) -> Path:
    return folder / f"trial-{number:04}.json"


def searches_folder(project: Project) -> Path | None:
    """NAME.search beside the project's file; None until it has one."""
    return project.path and project.path.with_suffix(".search")


def list_searches(where: Project | PathLike, *, with_trials: bool = True) -> list[Search]:
    """Those of a project or in a folder that can be read. The one that was taken up last comes last."""
    folder, searches = searches_folder(where) if isinstance(where, Project) else Path(where), []
    for path in numbered_folders(folder) if folder else ():
        with suppress(FileError):
            searches.append(Search.open(path, with_trials=with_trials))
    return sorted(searches, key=lambda each: each.taken_up)


def move_searches(source: Path, destination: Path) -> None:
    """Behind any that the destination has, as when a project is first saved."""
    for found in list_searches(source, with_trials=False):
        with writing(folder := new_numbered_folder(destination)):
            shutil.copytree(found.folder, folder, dirs_exist_ok=True)
            shutil.rmtree(found.folder)


def _with_inputs(project: Project, among: Collection[str], kept: Collection[str]) -> Project:
    roles = {name: "input" if name in kept else "ignore" for name in among}
    columns = (c.replace(role=roles[c.name]) if c.name in roles and c.role != "target" else c for c in project.columns)
    return project.replace(columns=tuple(columns))


def basis_of(project: Project, columns: Collection[str]) -> str:
    bare = _with_inputs(project, columns, columns).replace(graph=Graph(), training=TrainingSettings())
    return bare.fingerprint
