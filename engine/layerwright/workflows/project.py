"""A project: the data, the decisions about it, the network and how to train it, as one immutable value."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import FiniteFloat, TypeAdapter

from layerwright.core.devices import ComputeSettings
from layerwright.core.errors import DataError, FileError, LayerwrightError, PropertyError
from layerwright.core.files import PathLike
from layerwright.core.seeds import checked_seed
from layerwright.data import (
    Column,
    Kind,
    ReadOptions,
    Role,
    SplitSettings,
    Table,
    TableSource,
    guess_columns,
    guess_target,
    read_table,
)
from layerwright.graph import Graph, Problem
from layerwright.model.model import first_fault
from layerwright.pretrained import anchored
from layerwright.tasks import Prepared, Task, TaskSettings, find_task, guess_task, task_without_target
from layerwright.tasks.base import pretrained_in
from layerwright.training import TrainingSettings
from layerwright.workflows.ensembles import as_ensemble
from layerwright.workflows.pipeline import Hooks, OnProgress, ShouldStop
from layerwright.workflows.project_file import PROJECT_SUFFIX, ProjectFile, file_checksum, relative_path
from layerwright.workflows.runs import OnStart, Run, fingerprint_of, list_runs, run_project
from layerwright.workflows.sizing import narrowed_for

Positions = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class DataFile:
    """`reading` holds what the user chose. `decided` adds what was worked out, and holds if the file is unchanged."""

    path: Path
    checksum: str | None
    reading: ReadOptions
    decided: ReadOptions

    @classmethod
    def of(cls, table: Table) -> "DataFile | None":
        return cls(table.path, file_checksum(table.path), table.requested, table.options) if table.path else None

    def state(self) -> Literal["same", "changed", "missing"]:
        """Reads the whole file."""
        checksum = file_checksum(self.path)
        return "missing" if checksum is None else "same" if checksum == self.checksum else "changed"


@dataclass(frozen=True)
class Review:
    """`error` says why the data can't be trained on, if so; `problems` say why the network can't, by layer."""

    error: str | None = None
    problems: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()
    training_rows: int = 0
    validation_rows: int = 0
    test_rows: int = 0


@dataclass(frozen=True)
class Project:
    """Every edit gives a new project, so undo is a swap of values.

    `replace` changes any field and nothing else. The `with_` methods take the open table, and keep the rest in step:
    a network or setting that is still the starter's follows the data, and an edited network has only its input width
    and output units changed. They succeed even where the result can't be trained; `review` then says why.
    """

    data: DataFile | None = None
    columns: tuple[Column, ...] = ()
    task: str = "regression"
    task_settings: TaskSettings = field(default_factory=TaskSettings)
    """Of the task's own type. Any other gives way to the task's defaults."""
    split: SplitSettings = field(default_factory=SplitSettings)
    graph: Graph = field(default_factory=Graph)
    positions: Positions = field(default_factory=dict)
    """Where each layer is on the canvas, by label. Layers that aren't listed are placed by the window."""
    training: TrainingSettings = field(default_factory=TrainingSettings)
    compute: ComputeSettings = field(default_factory=ComputeSettings)
    seed: int = 0
    starter_checksum: str = ""
    """Of the last starter network, to tell whether the user has edited it."""
    starter_training: TrainingSettings = field(default_factory=TrainingSettings)
    file: ProjectFile | None = field(default=None, compare=False, repr=False)
    """Set by `open` and `save`. After undoing past a Save As, carry it over: `older.replace(file=newer.file)`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", checked_seed(self.seed))
        if type(self.task_settings) is not type(defaults := find_task(self.task).settings):
            object.__setattr__(self, "task_settings", defaults)

    def replace(self, **changes: Any) -> "Project":
        return dataclasses.replace(self, **changes)

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns if column.role == "target")

    # Data.

    @classmethod
    def from_data(cls, data: TableSource, target: str | Sequence[str] = (), **reading: Any) -> "Project":
        """A project that is ready to train on a file. `reading` takes any of `ReadOptions`."""
        table = read_table(data, ReadOptions(**reading))
        return cls.from_table(table, [target] if isinstance(target, str) else target)

    @classmethod
    def from_table(cls, table: Table, targets: Sequence[str] = ()) -> "Project":
        """The same for a table that is already open. Without `targets` one is guessed."""
        project = cls(data=DataFile.of(table), columns=guess_columns(table))
        return project.with_targets(table, targets or project._likely_targets(table))

    def read_table(self) -> Table:
        """Opens the project's data. To read it otherwise, or from elsewhere, see `with_table`."""
        return self.read_checked_table()[0]

    def read_checked_table(self) -> tuple[Table, bool]:
        """The same, and whether the data is still as the project knew it."""
        if self.data is None:
            raise DataError("This project has no data file. Open a table first.")
        state = self.data.state()
        if state == "missing":
            raise DataError(
                f"The project's data, {self.data.path}, is missing. Locate it in the window, or use --data."
            )
        same = state == "same"
        return read_table(self.data.path, self.data.reading, decided=self.data.decided if same else None), same

    def with_data_at(self, path: PathLike) -> "Project":
        """With the data file in another place. Nothing is read; `data.state()` says whether it is the same file."""
        if self.data is None:
            return self.with_table(read_table(path))
        return self.replace(data=dataclasses.replace(self.data, path=Path(path).resolve()))

    def with_table(self, table: Table) -> "Project":
        """On data that was moved, changed or read with other options: `project.with_table(read_table(path, options))`.

        Columns whose names remain keep their decisions, unless the options changed: then their kinds are guessed anew.
        """
        data = DataFile.of(table)
        same_reading = self.data is None or data is None or self.data.reading == data.reading
        earlier = {table.find(column.name): column for column in self.columns}

        def merged(guess: Column) -> Column:
            old = earlier.get(guess.name, guess)
            if same_reading or old.kind == guess.kind:
                return old.replace(name=guess.name)
            return guess.replace(role="target") if old.role == "target" else guess

        project = self.replace(data=data, columns=tuple(map(merged, guess_columns(table))))
        task = find_task(self.task)
        if (task.chosen_by_user and not task.needs_target) or (
            project.targets and set(project._target_columns) <= set(self.columns)
        ):
            return project.in_step(table)
        return project.with_targets(table, project.targets or project._likely_targets(table))

    def with_column(self, table: Table, name: str, *, kind: Kind | None = None, role: Role | None = None) -> "Project":
        """Changes one column. A new target joins the others where the task takes several, and else replaces them."""
        name = table.require(name)
        project = self._with_columns({name}, **{key: value for key, value in (("kind", kind), ("role", role)) if value})
        if project._target_columns == self._target_columns or not project.targets:
            return project.in_step(table)
        together = project._likely_task(table).several_targets
        return project.with_targets(table, project.targets if together or name not in project.targets else [name])

    def with_targets(self, table: Table, names: Sequence[str], task: str | None = None) -> "Project":
        """Makes these the targets and the former ones inputs. Without `task` a guessed one is guessed again."""
        project = self._with_columns(self.targets, role="input")._with_columns(map(table.require, names), role="target")
        job = find_task(task) if task else project._likely_task(table)
        return project.replace(task=job.name, columns=job.arranged(table, project.columns)).in_step(table)

    def with_task(self, table: Table, task: str, **settings: Any) -> "Project":
        """`task` is a key of `layerwright.tasks.TASKS`, and `settings` are changes to that task's.

        A task that needs a target gets one; one that doesn't makes an input of a target that it has no use for.
        """
        job, targets = find_task(task), self.targets
        if source := settings.get("pretrained"):
            settings["pretrained"] = anchored(os.fspath(source))
        project = self.replace(task=job.name)
        project = project.replace(task_settings=project.task_settings.replace(**settings))
        if job.needs_target and not targets and self.columns:
            targets = (guess_target(self.columns, table),)
        elif not job.needs_target and not job.suits(table, self._target_columns):
            targets = ()
        return project.with_targets(table, targets, job.name)

    def with_starter(self, table: Table) -> "Project":
        """With the starter network and training settings in place of edited ones."""
        return self.replace(graph=Graph(), training=self.starter_training).in_step(table)

    def as_ensemble(self, members: int = 5) -> "Project":
        """With copies of the network side by side, whose outputs are averaged."""
        if pretrained_in(self.task_settings):
            raise PropertyError("An ensemble starts from random weights, so it can't be made of a pretrained model.")
        return self.replace(graph=as_ensemble(self.graph, members), positions={})

    def in_step(self, table: Table) -> "Project":
        """Fits network and settings to the data. Use it after replacing `split` or `seed`, which can change widths."""
        try:
            return self.fitted_to(self.prepare(table))
        except DataError:
            return self
        except FileError:
            # Such as a pretrained model that is yet to be downloaded. The starter is made when it is there.
            return self.replace(graph=Graph()) if _checksum(self.graph) == self.starter_checksum else self

    def prepare(self, table: Table) -> Prepared:
        return find_task(self.task).prepare(table, self.columns, self.split, self.seed, None, self.task_settings)

    def fitted_to(self, prepared: Prepared) -> "Project":
        task = find_task(self.task)
        graph, starter = task.starter_graph(prepared), task.starter_training(prepared)
        chosen = {name: value for name, value in self.training if value != getattr(self.starter_training, name)}
        if self.training.loss.kind not in task.losses_for(prepared):
            chosen.pop("loss", None)
        project = self.replace(training=starter.replace(**chosen), starter_training=starter)
        if len(self.graph) and _checksum(self.graph) != self.starter_checksum:
            return project.replace(graph=task.adapt_graph(self.graph, prepared))
        graph = narrowed_for(graph, project.training)
        same_layers = [node.label for node in graph] == [node.label for node in self.graph]
        return project.replace(
            graph=graph, starter_checksum=_checksum(graph), positions=self.positions if same_layers else {}
        )

    def review(self, table: Table) -> Review:
        """What training would find, without training."""
        try:
            prepared = self.prepare(table)
        except LayerwrightError as error:
            return Review(str(error), self.graph.problems)
        task = find_task(self.task)
        rows = map(len, (prepared.split.training, prepared.split.validation, prepared.split.test))
        return Review(None, task.problems(task.adapt_graph(self.graph, prepared), prepared), prepared.notes, *rows)

    @property
    def _target_columns(self) -> list[Column]:
        return [column for column in self.columns if column.role == "target"]

    def _likely_targets(self, table: Table) -> list[str]:
        return [] if task_without_target(table) else [guess_target(self.columns, table)]

    def _likely_task(self, table: Table) -> Task:
        task = find_task(self.task)
        if task.chosen_by_user:
            return task
        return (None if self.targets else task_without_target(table)) or guess_task(table, self._target_columns)

    def _with_columns(self, names: Iterable[str], **changes: Any) -> "Project":
        chosen = set(names)
        return self.replace(columns=tuple(c.replace(**changes) if c.name in chosen else c for c in self.columns))

    # Runs.

    @property
    def runs_folder(self) -> Path | None:
        """NAME.runs beside the project's file; None until it has one."""
        return self.path and self.path.with_suffix(".runs")

    @cached_property
    def fingerprint(self) -> str:
        """Equals a run's while nothing that its result depends on has changed."""
        return fingerprint_of(self)

    def runs(self) -> list[Run]:
        """Oldest first."""
        return list_runs(self.runs_folder) if self.runs_folder else []

    def run(
        self,
        *,
        on_start: OnStart | None = None,
        on_progress: OnProgress | None = None,
        should_stop: ShouldStop | None = None,
        resume: bool = False,
        runs_folder: PathLike | None = None,
    ) -> Run:
        """Reads the data, trains the project as it stands, and keeps model, history and scores in a new run.

        A stop request or Ctrl-C keeps the best epoch so far. `resume` goes on with the latest run that was stopped or
        killed, if the project is still the same. A project with no file runs in `runs_folder`, or else in a new
        temporary folder; after saving it, `move_runs` brings those runs along. `on_start` is given the run and its
        network before training begins, so that `on_progress` can look at the network's storage or weights.
        """
        return run_project(self, runs_folder or self.runs_folder, Hooks(on_progress, should_stop), resume, on_start)

    # Files.

    @property
    def path(self) -> Path | None:
        return self.file.path if self.file else None

    @classmethod
    def open(cls, path: PathLike) -> "Project":
        """Opens a project without touching its data, or raises a FileError."""
        file = ProjectFile(Path(path).resolve())
        content = file.read()
        try:
            return cls.from_json(content, file.path.parent).replace(file=file)
        except KeyError as error:
            raise FileError(f"The project {path} is damaged: it has no {error}.") from None
        except (ValueError, TypeError, OverflowError) as error:
            raise FileError(f"The project {path} can't be opened: {first_fault(error)}") from None

    def save(self, path: PathLike | None = None, *, overwrite: bool = False) -> "Project":
        """Saves to the project's file, or to `path`, which then becomes its file. Returns the project.

        Raises ProjectConflict, unless `overwrite`, if a file is there that this project didn't come from.
        """
        target = self.path if path is None else _project_path(path)
        if target is None:
            raise FileError("This project has no file yet. Give save a path.")
        file = self.file if self.file and self.file.path == target else ProjectFile(target)
        file.write(self.to_json(target.parent), overwrite)
        object.__setattr__(self, "file", file)
        return self

    def save_copy(self, path: PathLike) -> None:
        """Writes a copy, as for recovery after a crash, over any earlier one. The project keeps its own file."""
        self.replace(file=None).save(path, overwrite=True)

    def to_json(self, folder: Path) -> dict[str, Any]:
        """The content of a project file in `folder`."""
        if self.columns and self.data is None:
            raise FileError("This project was made from a data frame. Save the frame as a file, and start from that.")
        return {
            "task": self.task,
            "task_settings": self.task_settings.to_json(),
            "data": self.data
            and {
                "path": relative_path(self.data.path, folder),
                "sha256": self.data.checksum,
                "reading": self.data.reading.to_json(),
                "decided": self.data.decided.to_json(),
            },
            "columns": [column.to_json() for column in self.columns],
            "split": self.split.to_json(),
            "graph": self.graph.to_json(),
            "positions": {label: list(place) for label, place in self.positions.items() if label in self.graph},
            "training": self.training.to_json(),
            "compute": self.compute.to_json(),
            "seed": self.seed,
            "starter": {"graph_sha256": self.starter_checksum, "training": self.starter_training.to_json()},
        }

    @classmethod
    def from_json(cls, content: dict[str, Any], folder: Path) -> "Project":
        data, columns = content["data"], tuple(Column(**column) for column in content["columns"])
        if len({column.name for column in columns}) < len(columns):
            raise PropertyError("Two of its columns have the same name.")
        if data is not None:
            path = Path(os.path.normpath(folder / data["path"]))
            data = DataFile(path, str(data["sha256"]), ReadOptions(**data["reading"]), ReadOptions(**data["decided"]))
        return cls(
            data=data,
            columns=columns,
            task=find_task(content["task"]).name,
            task_settings=find_task(content["task"]).settings.replace(**content.get("task_settings", {})),
            split=SplitSettings(**content["split"]),
            graph=Graph.from_json(content["graph"]),
            positions=TypeAdapter(dict[str, tuple[FiniteFloat, FiniteFloat]]).validate_python(content["positions"]),
            training=TrainingSettings(**content["training"]),
            compute=ComputeSettings(**content["compute"]),
            seed=content["seed"],
            starter_checksum=str(content["starter"]["graph_sha256"]),
            starter_training=TrainingSettings(**content["starter"]["training"]),
        )


def _project_path(path: PathLike) -> Path:
    """With the project suffix, so that a project is never saved over a file of another kind."""
    resolved = Path(path).resolve()
    return resolved if resolved.suffix.lower() == PROJECT_SUFFIX else Path(f"{resolved}{PROJECT_SUFFIX}")


def _checksum(graph: Graph) -> str:
    # Of the properties that differ from their defaults, so that it outlives a version that adds some.
    layers = [(node.label, node.sources, str(node.layer)) for node in graph]
    return hashlib.sha256(json.dumps([layers, graph.chosen_outputs]).encode()).hexdigest()
