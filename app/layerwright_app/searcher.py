"""The project's searches, and the one in progress, as the window sees them."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from layerwright.workflows.searching import Search, SearchSettings, Trial, list_searches
from layerwright_app.document import Document
from layerwright_app.errors import LOG_NAME
from layerwright_app.worker.client import Job, Worker
from layerwright_app.worker.searching import run_search


class Searcher(QObject):
    """Has a worker of its own, so that a long search holds up neither training nor predictions."""

    changed = Signal()
    loaded = Signal()
    """Another project's searches have been read."""

    def __init__(self, parent: QObject, document: Document) -> None:
        super().__init__(parent)
        self._document, self.worker = document, Worker(self, document.home / LOG_NAME)
        self._path: Path | None = None
        self.searches: dict[Path, Search] = {}
        self.shown: Search | None = None
        self.is_stopping, self.has_begun, self.error = False, False, ""
        self.stopped_in: Path | None = None
        """The folder of the search that was last stopped, which may have been between two trials."""
        document.opened.connect(self._forget)
        # A closed window loses nothing: each trial is on disk, and unfinished ones are trained again.
        parent.destroyed.connect(partial(Worker.close, self.worker))

    @property
    def is_active(self) -> bool:
        return self.worker.busy

    def load(self) -> None:
        """Reads the project's searches, if they are in another folder than before."""
        if (folder := self._document.searches_folder) != self._path and not self.is_active:
            self._path = folder
            self._document.background.run(partial(list_searches, folder), partial(self._keep, folder), self._end)

    def show(self, folder: Path) -> None:
        self.shown = self.searches[folder]
        self.changed.emit()

    def start(self, settings: SearchSettings) -> None:
        self.is_stopping, self.has_begun, self.error = False, False, ""
        self.stopped_in = None
        work = partial(run_search, self._document.project, settings, self._document.searches_folder)
        self._document.is_searching = True
        self._document.write_autosave()
        self.worker.submit(Job(work, lambda _: self._end(), self._end, self._take))
        self.changed.emit()

    def stop(self) -> None:
        """Before the first trial, or when asked twice, it ends at once."""
        if self.is_stopping or not self.has_begun:
            self._end()
        else:
            self.is_stopping, self.stopped_in = True, self._running.folder
            self.worker.tell("stop")
            self.changed.emit()

    def abandon(self) -> None:
        """Ends a search at once. Its finished trials are kept."""
        if self.is_active:
            self._end()

    def _keep(self, path: Path | None, searches: list[Search]) -> None:
        if path == self._path:
            self.searches = {each.folder: each for each in searches}
            if not self.is_active:
                self.shown = searches[-1] if searches else None
                self.loaded.emit()
            self.changed.emit()

    def _take(self, report: Search | Trial) -> None:
        self.has_begun = True
        if isinstance(report, Trial):
            report = self._running.with_trial(report)
        self._running: Search = report
        self.searches[report.folder] = report
        self.show(report.folder)

    def _end(self, error: str = "") -> None:
        self.worker.close()
        self.error, self._document.is_searching = error, False
        self._document.keep_searches()
        self.changed.emit()

    def _forget(self) -> None:
        self._path, self.searches, self.shown = None, {}, None
        self._end()
        self.loaded.emit()
