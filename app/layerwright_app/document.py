"""The open project, its table and its runs. Every edit is an undo command; views redraw from the signals."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QUndoCommand, QUndoStack

from layerwright.core.errors import LayerwrightError
from layerwright.data import Column, ReadOptions, Table, guess_columns, read_table
from layerwright.graph import Problem
from layerwright.tasks import Prepared
from layerwright.workflows import DataFile, Project, Run, list_runs, move_runs
from layerwright.workflows.fixes import network_problems
from layerwright.workflows.saved_models import SavedModel
from layerwright.workflows.searching.record import move_searches, searches_folder
from layerwright_app.background import Background
from layerwright_app.errors import explain
from layerwright_app.recovery import Autosave

_AUTOSAVE_MILLISECONDS = 1000


@dataclass(frozen=True, eq=False)
class State:
    """What undo swaps. Without a table, `error` says why it can't be read."""

    project: Project
    table: Table | None = None
    error: str = ""
    task_change: tuple[tuple[Column, ...], ...] = ()
    """The columns before and after the latest changes of task."""

    @property
    def data_decisions(self) -> object:
        """All that preparing the data depends on."""
        project = self.project
        return (self.table, project.columns, project.task, project.task_settings, project.split, project.seed)


Change = Callable[[State], State]


def _glance(path: Path, reading: ReadOptions, state: State) -> State:
    """Enough to show a table. A file that can't be read is still taken on, so that its options can be put right."""
    try:
        table = read_table(path, reading)
    except LayerwrightError as error:
        return State(state.project.replace(data=DataFile(path, None, reading, reading)), None, str(error))
    return State(state.project.replace(columns=state.project.columns or guess_columns(table)), table)


def _with_table(change: Callable[[Project, Table], Project], state: State) -> State:
    return replace(state, project=change(state.project, state.table)) if state.table else state


def _with_task(task: str, state: State) -> State:
    """A task may ignore columns or drop the target. Going on to another task starts from before that."""
    project = state.project
    if state.table is None or task == project.task:
        return state
    before = state.task_change[0] if project.columns in state.task_change[1:] else project.columns
    project = project.replace(columns=before).with_task(state.table, task)
    return replace(state, project=project, task_change=(before, project.columns))


def _fit(state: State) -> State:
    """The slow part of taking on a table: it reads every column."""
    return _with_table(Project.with_table, state)


def _reopen(state: State) -> State:
    project = state.project
    try:
        table, unchanged = project.read_checked_table()
    except LayerwrightError as error:
        return State(project, None, str(error))
    return State(project if unchanged and len(project.graph) else project.with_table(table), table)


class _Swap(QUndoCommand):
    def __init__(self, text: str, install: Callable[[State], None], before: State, after: State) -> None:
        super().__init__(text.replace("&", "&&"))
        self._install, self._before, self._after = install, before, after

    def undo(self) -> None:
        self._install(self._before)

    def redo(self) -> None:
        self._install(self._after)


class Document(QObject):
    opened = Signal()
    """Another project has taken the place of the last."""
    changed = Signal()
    runs_changed = Signal()
    failed = Signal(str)
    warned = Signal(str)

    def __init__(self, parent: QObject, home: Path) -> None:
        super().__init__(parent)
        self.home = home
        self.state = State(Project())
        self.history = QUndoStack(self, undoLimit=500)
        self.background = Background(self)
        self.autosave = Autosave.create(home)
        self.runs: list[Run] = []
        self.run: Run | None = None
        """The run whose results are shown, and whose model is used."""
        self.saved_model: SavedModel | None = None
        """A model that was opened by itself, in place of a project."""
        self.is_training = self.is_searching = False
        self._edits: deque[tuple[str, Change]] = deque()
        self._at_work = False
        self._prepared: tuple[object, Prepared | None, str] = (None, None, "")
        self._autosave_timer = QTimer(self, singleShot=True, interval=_AUTOSAVE_MILLISECONDS)
        self._autosave_timer.timeout.connect(self.write_autosave)

    @property
    def project(self) -> Project:
        return self.state.project

    @property
    def table(self) -> Table | None:
        return self.state.table

    @property
    def is_open(self) -> bool:
        return self.project.data is not None or len(self.project.graph) > 0

    @property
    def name(self) -> str:
        if self.saved_model:
            return self.saved_model.name
        path = self.project.path or (self.project.data and self.project.data.path)
        return path.stem if path else "Untitled"

    @property
    def is_modified(self) -> bool:
        """Whether closing would lose edits, runs or trials."""
        return self.saved_model is None and (not self.history.isClean() or self.autosave.holds_results)

    @property
    def is_busy(self) -> bool:
        """Whether the data is being read or checked."""
        return bool(self._edits) or not self._is_prepared

    @property
    def _is_prepared(self) -> bool:
        return self.table is None or self._prepared[0] == self.state.data_decisions

    @property
    def prepared(self) -> Prepared | None:
        return self._prepared[1] if self.table and self._is_prepared else None

    @property
    def data_error(self) -> str:
        """Why the data can't be trained on."""
        return self._prepared[2] if self.table and self._is_prepared else self.state.error

    @property
    def problems(self) -> tuple[Problem, ...]:
        return network_problems(self.project.graph, self.project.task, self.prepared)

    # Opening and saving.

    def open_data(self, path: Path, set_up: Callable[[Project, Table], Project] | None = None) -> None:
        path, reading = path.resolve(), ReadOptions()
        steps: list[Change] = [partial(_glance, path, reading), _fit]
        if set_up:
            steps.append(partial(_with_table, set_up))
        self._begin(Project(data=DataFile(path, None, reading, reading)), steps)

    def open_project(self, project: Project) -> None:
        self._begin(project, [_reopen])

    def recover(self, autosave: Autosave) -> None:
        self._begin(autosave.read(), [_reopen], autosave)
        self.history.resetClean()
        self._announce()

    def open_model(self, model: SavedModel) -> None:
        self._begin(Project(task=model.task), [], model=model)

    def close_project(self) -> None:
        self._begin(Project(), [])

    def _begin(
        self, project: Project, steps: list[Change], autosave: Autosave | None = None, model: SavedModel | None = None
    ) -> None:
        previous, self.autosave = self.autosave, autosave or Autosave.create(self.home)
        previous.discard()
        self.state, self.run, self.saved_model = State(project), None, model
        self._prepared = (None, None, "")
        self.history.clear()
        self._edits = deque(("", step) for step in steps)
        self.opened.emit()
        self.load_runs()
        self._announce()

    def save(self, path: Path | None = None, *, overwrite: bool = False) -> None:
        earlier_runs = self.project.runs_folder
        self.project.save(path, overwrite=overwrite)
        self.history.setClean()
        try:
            if earlier_runs and self.project.runs_folder:
                move_runs(earlier_runs, self.project.runs_folder, keep=True)
        finally:
            self.keep_searches()
            self.load_runs()
            self.write_autosave()
            self._announce()

    def write_autosave(self) -> None:
        try:
            if self.is_modified or self.is_training or self.is_searching:
                self.autosave.write(self.project)
            else:
                self.autosave.forget()
        except (LayerwrightError, OSError) as error:
            self.failed.emit(f"Autosave failed. {explain(error)}")

    def close(self) -> None:
        self._autosave_timer.stop()
        self.background.close()
        self.autosave.discard()

    # Edits.

    def edit(self, text: str, **changes: object) -> None:
        """Replaces fields of the project."""
        self._push(text, replace(self.state, project=self.project.replace(**changes)))

    def edit_with_table(self, text: str, change: Callable[[Project, Table], Project]) -> None:
        """An edit that reads the table, and so is made in the background."""
        self._queue(text, partial(_with_table, change))

    def change_task(self, task: str) -> None:
        self._queue("Change the task", partial(_with_task, task))

    def read_data(self, text: str, path: Path | None = None, reading: ReadOptions | None = None) -> None:
        """Reads the data again: from another place, with other options, or as it is now."""
        data = self.project.data
        if path := path or (data.path if data else None):
            glance = partial(_glance, path.resolve(), reading or (data.reading if data else ReadOptions()))
            self._queue(text, lambda state: _fit(glance(state)))

    def undo(self) -> None:
        self.history.undo()
        self._announce()

    def redo(self) -> None:
        self.history.redo()
        self._announce()

    def _queue(self, text: str, change: Change) -> None:
        self._edits.append((text, change))
        self._announce()

    def _push(self, text: str, state: State) -> None:
        if (state.project, state.table, state.error) != (self.project, self.table, self.state.error):
            self.history.push(_Swap(text, self._install, self.state, state))
        self._announce()

    def _install(self, state: State) -> None:
        self.state = replace(state, project=state.project.replace(file=self.project.file))

    def _announce(self) -> None:
        if not self._autosave_timer.isActive():
            self._autosave_timer.start()
        self._work()
        self.changed.emit()

    def _work(self) -> None:
        """Starts the next edit, or else prepares the data. An edit is made again if the state moved on meanwhile."""
        if self._at_work or not self.is_busy:
            return
        self._at_work, state = True, self.state
        if self._edits:
            edit = self._edits[0]
            finish = partial(self._finish_edit, edit, state)
            self.background.run(partial(edit[1], state), finish, finish)
        elif table := state.table:
            keep = partial(self._keep_prepared, state.data_decisions)
            self.background.run(partial(state.project.prepare, table), keep, partial(keep, None))

    def _finish_edit(self, edit: tuple[str, Change], before: State, result: State | str) -> None:
        self._at_work = False
        if self._edits and self._edits[0] is edit and before is self.state:
            text, _ = self._edits.popleft()
            if isinstance(result, str):
                self.failed.emit(result)
            elif text:
                self._push(text, result)
                return
            else:
                self._loaded(before, result)
        self._announce()

    def _loaded(self, before: State, state: State) -> None:
        self._install(state)
        # Undo must not lead back to the time before the table was there.
        edited = not self.history.isClean()
        self.history.clear()
        old, new = before.project.data, state.project.data
        data_changed = old and new and old.checksum and state.table and old.checksum != new.checksum
        if edited or data_changed:
            self.history.resetClean()
        if new and data_changed:
            self.warned.emit(f"{new.path.name} has changed since the project was saved. It was read as it is now.")

    def _keep_prepared(self, decisions: object, prepared: Prepared | None, error: str = "") -> None:
        self._at_work, self._prepared = False, (decisions, prepared, error)
        self._announce()

    # Runs.

    @property
    def runs_folder(self) -> Path:
        return self.project.runs_folder or self.autosave.runs_folder

    def load_runs(self, show: Path | None = None) -> None:
        """Lists the runs again. Those from before the first save join the project's own, unless one is training."""
        show = show or (self.run.folder if self.run else None)
        unsaved = list_runs(self.autosave.runs_folder)
        if unsaved and self.project.runs_folder and not self.is_training:
            try:
                moved = move_runs(self.autosave.runs_folder, self.project.runs_folder)
                show = next((new.folder for old, new in zip(unsaved, moved, strict=True) if old.folder == show), show)
            except LayerwrightError as error:
                self.failed.emit(str(error))
            unsaved = list_runs(self.autosave.runs_folder)
        self.runs = self.project.runs() + unsaved
        self.show_run(next((run for run in self.runs if run.folder == show), self.runs[-1] if self.runs else None))

    @property
    def searches_folder(self) -> Path:
        return searches_folder(self.project) or self.autosave.searches_folder

    def keep_searches(self) -> None:
        """Those from before the first save join the project's own, unless one is going on."""
        try:
            if self.project.path and not self.is_searching:
                move_searches(self.autosave.searches_folder, self.searches_folder)
        except LayerwrightError as error:
            self.failed.emit(str(error))

    def show_run(self, run: Run | None) -> None:
        self.run = run
        self.runs_changed.emit()

    @property
    def model_run(self) -> Run | None:
        """The run that is shown if it has a model, or else the latest that has."""
        return next((run for run in (self.saved_model, self.run, *reversed(self.runs)) if run and run.has_model), None)

    def restore_run(self) -> None:
        """Brings back the project as it was when the run that is shown was trained."""
        if run := self.run:
            self._queue(f"Restore run {run.name}", lambda _: _reopen(State(Project.open(run.project_path))))
