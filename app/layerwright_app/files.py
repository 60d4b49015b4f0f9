"""Opening, saving and leaving projects, with the questions that go with that."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic, sleep

from PySide6.QtCore import QCoreApplication, QEventLoop, QFileSystemWatcher, QObject, QSettings, Signal
from PySide6.QtWidgets import QWidget

from layerwright.core.errors import LayerwrightError
from layerwright.core.files import writing
from layerwright.workflows import PROJECT_SUFFIX, Project, ProjectConflict
from layerwright.workflows.saved_models import SavedModel, model_folder_at
from layerwright_app import dialogs
from layerwright_app.document import Document
from layerwright_app.errors import explain
from layerwright_app.recovery import Autosave
from layerwright_app.trainer import Trainer
from layerwright_app.widgets.basics import Notice
from layerwright_app.worker import jobs
from layerwright_app.worker.client import Job, Worker
from layerwright_resources.examples import Example

_RECENT_PROJECTS = 6
_WAIT_SECONDS = 30


def _wait_until(condition: Callable[[], bool]) -> bool:
    """The window goes on painting meanwhile, but takes no input. Gives up after a while."""
    deadline = monotonic() + _WAIT_SECONDS
    while not condition() and monotonic() < deadline:
        QCoreApplication.processEvents(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
        sleep(0.01)
    return condition()


class Files(QObject):
    recent_changed = Signal()
    leaving = Signal()
    """The project is about to be saved for the last time."""

    def __init__(
        self, window: QWidget, document: Document, trainer: Trainer, worker: Worker, settings: QSettings
    ) -> None:
        super().__init__(window)
        self._window, self._document, self._trainer, self._settings = window, document, trainer, settings
        self.notice, self.recovery_notice = Notice(closable=True), Notice(closable=True)
        self._worker = worker
        self._saving: Job | None = None
        self._abandoned: Autosave | None = None
        self._watcher = QFileSystemWatcher(self)
        self._watcher.fileChanged.connect(self._check_data)
        document.failed.connect(self.notice.say)
        document.warned.connect(self._warn)
        document.opened.connect(self.notice.dismiss)
        document.changed.connect(self._watch_data)

    @property
    def recent(self) -> list[Path]:
        return [Path(name) for name in str(self._settings.value("recent", "")).splitlines()]

    @property
    def folder(self) -> Path:
        """Where file dialogs start."""
        project = self._document.project
        model = self._document.saved_model
        path = model.folder if model else project.path or (project.data and project.data.path)
        if path and not path.is_relative_to(self._document.home):
            return path.parent
        return self.recent[0].parent if self.recent else Path.home()

    def attempt(self, work: Callable[[], object]) -> bool:
        """Shows what goes wrong, if anything does."""
        try:
            work()
        except (LayerwrightError, OSError) as error:
            self.notice.say(explain(error))
            return False
        return True

    def choose_and_open(self) -> None:
        if path := dialogs.file_to_open(self._window, "Open", self.folder, dialogs.DATA_AND_PROJECTS):
            self.open(path)

    def choose_and_open_folder(self) -> None:
        if path := dialogs.folder_to_open(self._window, "Open a folder of images, or a model", self.folder):
            self.open(path)

    def choose_data(self, title: str) -> Path | None:
        """A folder if the project's data is one, and else a file."""
        model = self._document.saved_model
        if any(column.kind == "image" for column in (model or self._document.project).columns):
            return dialogs.folder_to_open(self._window, title, self.folder)
        return dialogs.file_to_open(self._window, title, self.folder, dialogs.DATA)

    def open(self, path: Path) -> None:
        if folder := model_folder_at(path):
            self.notice.say(f"Opening the model {folder.name}…", "info")
            self._worker.submit(Job(partial(jobs.open_model, folder), self._take_model, self.notice.say))
        elif path.suffix.lower() != PROJECT_SUFFIX:
            if self.confirm_leaving():
                self._document.open_data(path)
        # Opened twice: a damaged file must not cost the open project, and leaving may save this very file.
        elif self.attempt(lambda: Project.open(path)) and self.confirm_leaving():
            self.attempt(lambda: self._document.open_project(Project.open(path)))
            self._remember()

    def _take_model(self, model: SavedModel) -> None:
        self.notice.dismiss()
        if self.confirm_leaving():
            self._document.open_model(model)

    def open_example(self, example: Example) -> None:
        path = self._document.home / "examples" / f"{example.title}{example.suffix}"

        def write() -> Path:
            if not path.exists():
                with writing(path):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with TemporaryDirectory(dir=path.parent) as scratch:
                        example.write(made := Path(scratch, path.name))
                        made.rename(path)
            return path

        def start(path: Path) -> None:
            if self.confirm_leaving():
                self._document.open_data(path, partial(Project.with_task, task=example.task, **example.settings))

        self._document.background.run(write, start, self.notice.say)

    def close_project(self) -> None:
        if self.confirm_leaving():
            self._document.close_project()

    def locate_data(self) -> None:
        if path := self.choose_data("Choose the project's data"):
            self._document.read_data("Change the data file", path)

    def save(self) -> bool:
        return self._save(None) if self._document.project.path else self.save_as()

    def save_as(self) -> bool:
        suggestion = self.folder / f"{self._document.name}{PROJECT_SUFFIX}"
        path = dialogs.file_to_save(self._window, "Save the project", suggestion, dialogs.PROJECTS)
        return path is not None and self._save(path, overwrite=True)

    def _save(self, path: Path | None, *, overwrite: bool = False) -> bool:
        # An edit that is still being worked out belongs in the file.
        _wait_until(lambda: not self._document.is_busy)
        try:
            self._document.save(path, overwrite=overwrite)
        except ProjectConflict as conflict:
            answer = dialogs.ask(self._window, "The file isn't as you left it.", str(conflict), "Save as…", "Overwrite")
            return self.save_as() if answer == "Save as…" else answer is not None and self._save(path, overwrite=True)
        except LayerwrightError as error:
            self.notice.say(str(error))
            return False
        self._remember()
        return True

    def confirm_leaving(self) -> bool:
        """Whether the open project may go. Ends its training first, and offers to save it."""
        if self._trainer.is_active:
            detail = "The run keeps its best epoch, and can be resumed later."
            if not dialogs.ask(self._window, "Stop training?", detail, "Stop training"):
                return False
            self._stop_training()
        if not _wait_until(lambda: not self._worker.holds(self._saving)):
            return False
        if not self._document.is_modified:
            return True
        lost = "changes" if self._document.project.path else "changes and trained models"
        question, detail = f"Save the project “{self._document.name}”?", f"Your {lost} will be lost if you don't."
        answer = dialogs.ask(self._window, question, detail, "Save", "Discard")
        if answer == "Save":
            self.leaving.emit()
        return answer == "Discard" or (answer == "Save" and self.save() and not self._document.is_modified)

    def _stop_training(self) -> None:
        if self._trainer.phase != "stopping":
            self._trainer.stop()
        _wait_until(lambda: not self._trainer.is_active)
        self._trainer.stop()

    def save_model(self) -> None:
        run, suggestion = self._document.model_run, self.folder / f"{self._document.name}-model"
        if run and (folder := dialogs.file_to_save(self._window, "Save the model", suggestion, dialogs.MODELS)):
            self.notice.say("Saving the model…", "info")
            saved = partial(self.notice.say, f"Saved the model of run {run.name} in {folder}.", "info")
            self.submit_save(Job(partial(jobs.save_model, run, folder), lambda _: saved(), self.notice.say))

    def submit_save(self, job: Job) -> None:
        """For a job that writes a model: the project isn't left until it has ended."""
        self._saving = job
        self._worker.submit(job)

    def _remember(self) -> None:
        if path := self._document.project.path:
            paths = list(dict.fromkeys([path, *self.recent]))[:_RECENT_PROJECTS]
            self._settings.setValue("recent", "\n".join(map(str, paths)))
            self.recent_changed.emit()

    # Recovery.

    def offer_recovery(self) -> None:
        """Work that is neither recovered nor discarded is offered again at the next start."""
        self.close()
        self._abandoned = found = Autosave.abandoned(self._document.home)
        if found is None:
            return
        offers = {"Recover": self._recover, "Discard": self._discard}
        try:
            project = found.read()
            path = project.path or (project.data and project.data.path)
            text = f"Layerwright didn't close properly. There is unsaved work on {path.name if path else 'a project'}."
        except (ValueError, KeyError, TypeError) as error:
            text = f"The unsaved work in {found.folder} can't be recovered: {error}"
            del offers["Recover"]
        self.recovery_notice.say(text, "info", offers)

    def _recover(self) -> None:
        if self._abandoned and self.confirm_leaving():
            self._document.recover(self._abandoned)
            self._abandoned = None
        self.offer_recovery()

    def _discard(self) -> None:
        if self._abandoned and dialogs.ask(
            self._window, "Discard the unsaved work?", "This can't be undone.", "Discard"
        ):
            self._abandoned.discard()
        self.offer_recovery()

    def close(self) -> None:
        if self._abandoned:
            self._abandoned.release()

    # Data that changes while it is open.

    def _warn(self, text: str) -> None:
        self.notice.say(text, "warning")

    def _watch_data(self) -> None:
        data = self._document.project.data
        wanted = [str(data.path)] if data and self._document.table else []
        if (watched := self._watcher.files() + self._watcher.directories()) != wanted:
            for name in watched:
                self._watcher.removePath(name)
            for name in wanted:
                self._watcher.addPath(name)

    def _check_data(self) -> None:
        if data := self._document.project.data:
            self._document.background.run(data.state, self._report_data, self.notice.say)

    def _report_data(self, state: str) -> None:
        # A program that saves by replacing the file ends the watch on it.
        self._watch_data()
        if state == "changed":
            reload = partial(self._document.read_data, "Reload the data")
            self.notice.say("The data file has changed since it was read.", "warning", {"Reload": reload})
        elif state == "missing":
            self.notice.say("The data file was moved or deleted.", "warning", {"Locate…": self.locate_data})
