"""The runs of a project: numbered folders, each with its model, history, settings and scores."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import TypeAdapter

from layerwright.core.errors import DataError, FileError
from layerwright.core.files import PathLike, read_document, write_document, writing
from layerwright.data import Table
from layerwright.graph import Graph
from layerwright.model import Model, load
from layerwright.model.model import first_fault
from layerwright.network import Network
from layerwright.network.storage import Storage
from layerwright.tasks import Evaluation, Prepared, find_task
from layerwright.training import History, TrainingSettings
from layerwright.workflows.curves import read_history, write_history
from layerwright.workflows.moves import Histogram, weight_histograms
from layerwright.workflows.pipeline import Hooks, has_checkpoint, train_model

if TYPE_CHECKING:
    from layerwright.workflows.project import Project

_FORMAT = "layerwright-run"
_VERSION = 1

OnStart = Callable[["Run", Network], None]


@dataclass(frozen=True)
class Run:
    """One training of a project. Until it has ended, and if it was killed, it has no model, scores or history."""

    folder: Path
    started: datetime
    task: str
    targets: tuple[str, ...]
    training: TrainingSettings
    parameters: int
    fingerprint: str
    """Of everything that the result depends on."""
    history: History = field(default_factory=History)
    evaluation: Evaluation | None = None
    """On the held-out rows, with the notes on the data."""
    storage: Storage | None = None
    """The network's buffers as training ended."""
    histograms: dict[str, Histogram] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def has_model(self) -> bool:
        return self.evaluation is not None

    @property
    def can_resume(self) -> bool:
        """Whether it was stopped or killed, or hasn't ended yet. With no checkpoint yet it starts again."""
        return not self.has_model or has_checkpoint(self.checkpoint_folder)

    @property
    def model_folder(self) -> Path:
        return self.folder / "model"

    @property
    def checkpoint_folder(self) -> Path:
        return self.folder / "checkpoint"

    @property
    def project_path(self) -> Path:
        """A copy of the project as it was trained."""
        return self.folder / "project.lwproj"

    def model(self, **compute: Any) -> Model:
        """Loads the model; takes the options of `load`."""
        return replace(load(self.model_folder, **compute), history=self.history, evaluation=self.evaluation)

    def input_names(self) -> list[str]:
        from layerwright.workflows.project import Project

        return [column.name for column in Project.open(self.project_path).columns if column.role == "input"]

    def held_out_rows(self) -> tuple[Table, np.ndarray]:
        """The data, and the rows of it that the run was scored on."""
        from layerwright.workflows.project import Project

        project = Project.open(self.project_path)
        if project.data is None or project.data.state() != "same":
            raise DataError(f"The data of run {self.name} has changed or moved since. Choose a file instead.")
        table = project.read_table()
        split = project.prepare(table).split
        return table, next(rows for rows in (split.test, split.validation, split.training) if len(rows))

    def delete(self) -> None:
        """Removes the run and its model, unless it is still training."""
        with writing(self.folder):
            with exclusive(self.folder):
                (self.folder / "run.json").unlink(missing_ok=True)
            shutil.rmtree(self.folder)

    @classmethod
    def open(cls, folder: PathLike) -> "Run":
        path = Path(folder).resolve()
        content = read_document(path / "run.json", _FORMAT, _VERSION)
        try:
            return cls(
                folder=path,
                started=datetime.fromisoformat(content["started"]),
                task=str(content["task"]),
                targets=tuple(map(str, content["targets"])),
                training=TrainingSettings(**content["training"]),
                parameters=int(content["parameters"]),
                fingerprint=str(content["fingerprint"]),
                history=read_history(path, content["history"]),
                evaluation=Evaluation.from_document(content["evaluation"]) if content["evaluation"] else None,
                storage=TypeAdapter(Storage | None).validate_python(content["storage"]),
                histograms=TypeAdapter(dict[str, Histogram]).validate_python(content.get("histograms", {})),
            )
        except (ValueError, TypeError, KeyError, OverflowError) as error:
            raise FileError(f"The run {folder} is damaged: {first_fault(error)}") from None

    def write(self) -> None:
        content = {
            "started": self.started.isoformat(),
            "task": self.task,
            "targets": self.targets,
            "training": self.training.to_json(),
            "parameters": self.parameters,
            "fingerprint": self.fingerprint,
            "storage": self.storage and self.storage.to_json(),
            "histograms": self.histograms,
            "history": write_history(self.folder, self.history),
            "evaluation": self.evaluation and self.evaluation.to_document(),
        }
        write_document(self.folder / "run.json", _FORMAT, _VERSION, content)


def list_runs(folder: PathLike) -> list[Run]:
    """The runs in a folder that can be read, oldest first."""
    runs = []
    for path in numbered_folders(Path(folder)):
        with suppress(FileError):
            runs.append(Run.open(path))
    return runs


def move_runs(source: PathLike, destination: PathLike, *, keep: bool = False) -> list[Run]:
    """Moves runs behind any that the destination has, as when a project is first saved; `keep` copies them.

    Returns the runs in their new place.
    """
    from layerwright.workflows.project import Project

    if Path(source).resolve() == Path(destination).resolve():
        return list_runs(source)
    moved = []
    for run in list_runs(source):
        folder = new_numbered_folder(Path(destination))
        with writing(folder), exclusive(run.folder):
            shutil.copytree(run.folder, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".lock"))
        moved.append(Run.open(folder))
        Project.open(run.project_path).save_copy(moved[-1].project_path)
        if not keep:
            run.delete()
    return moved


def with_current_data(project: "Project") -> tuple["Project", Table, tuple[str, ...]]:
    """The project on its data as that is now, the data, and a note if it has changed."""
    table, same = project.read_checked_table()
    assert project.data is not None
    if same:
        return project, table, ()
    note = f"{project.data.path} has changed since the project was made; training on it as it is now."
    return project.replace(data=project.data.of(table)), table, (note,)


def with_late_starter(project: "Project", prepared: Prepared) -> "Project":
    """A project that was saved before its pretrained model was downloaded has no network or settings for it yet."""
    return project.fitted_to(prepared) if project.starter_checksum and not len(project.graph) else project


def graph_for(project: "Project", prepared: Prepared) -> Graph:
    task = find_task(project.task)
    graph = task.adapt_graph(project.graph, prepared) if len(project.graph) else task.starter_graph(prepared)
    task.require_fit(graph, prepared)
    return graph


def network_for(project: "Project", prepared: Prepared) -> Network:
    """Compiled, with its first weights."""
    network = Network(graph=graph_for(project, prepared)).compile(**dict(project.compute), seed=project.seed)
    find_task(project.task).start(network, prepared)
    return network


def run_project(
    project: "Project", runs_folder: PathLike | None, hooks: Hooks, resume: bool, on_start: OnStart | None
) -> Run:
    project, table, notes = with_current_data(project)
    task, prepared = find_task(project.task), project.prepare(table)
    project = with_late_starter(project, prepared)
    network = network_for(project, prepared)
    graph = network.graph

    folder = Path(runs_folder or tempfile.mkdtemp(prefix="layerwright-runs-")).resolve()
    fingerprint = project.fingerprint
    if resume:
        run = _run_to_resume(folder, fingerprint)
    else:
        started = datetime.now(UTC).replace(microsecond=0)
        run = Run(
            new_numbered_folder(folder),
            started,
            task.name,
            project.targets,
            project.training,
            graph.parameter_count,
            fingerprint,
        )
    try:
        with exclusive(run.folder):
            project.replace(graph=graph).save_copy(run.project_path)
            run.write()
            if on_start:
                on_start(run, network)
            model = train_model(
                task, prepared, network, project.training, hooks, run.checkpoint_folder, resume, notes=notes
            )
            assert model.history is not None
            model.save(run.model_folder, overwrite=True)
            run = replace(run, history=model.history, evaluation=model.evaluation, storage=network.storage)
            run = replace(run, histograms=weight_histograms(network))
            run.write()
    except BaseException:
        if not resume and not has_checkpoint(run.checkpoint_folder) and not run.model_folder.exists():
            shutil.rmtree(run.folder, ignore_errors=True)
        raise
    return run


def fingerprint_of(project: "Project") -> str:
    content = project.to_json(Path.cwd())
    # Without what is unset, so that runs keep their fingerprints when settings are added.
    content["split"] = {name: value for name, value in content["split"].items() if value is not None}
    data = content["data"] and [content["data"]["sha256"], content["data"]["decided"]]
    parts = [data, *(content[key] for key in ("task", "columns", "split", "graph", "training", "seed"))]
    if content["task_settings"]:
        parts.append(content["task_settings"])
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _run_to_resume(folder: Path, fingerprint: str) -> Run:
    runs = [run for run in list_runs(folder) if run.can_resume]
    if not runs:
        raise FileError(f"{folder} has no stopped or killed run to resume.")
    if same := [run for run in runs if run.fingerprint == fingerprint]:
        return same[-1]
    raise FileError(f"Run {runs[-1].name} can't be resumed: the data, network or settings have changed since.")


def numbered_folders(folder: Path) -> list[Path]:
    return sorted((path for path in folder.glob("*") if path.name.isdecimal()), key=lambda path: int(path.name))


def new_numbered_folder(folder: Path) -> Path:
    """Making the folder claims its number, so two processes never share one."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for number in count(max((int(path.name) for path in numbered_folders(folder)), default=0) + 1):
            with suppress(FileExistsError):
                (path := folder / f"{number:03}").mkdir()
                break
    return path


@contextmanager
def exclusive(folder: Path, what: str = "run") -> Iterator[None]:
    """The system releases the lock when a process dies, so a killed run is free again."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / ".lock", timeout=0)
    with writing(folder):
        try:
            lock.acquire()
        except Timeout:
            raise FileError(f"The {what} {folder} is training in another window or program.") from None
    try:
        yield
    finally:
        lock.release()
