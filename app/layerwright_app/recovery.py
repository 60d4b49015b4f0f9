"""Each window's own folder, for the autosaved project and the runs and searches of a project that has no file yet."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from layerwright.core.files import read_document, write_document
from layerwright.workflows import Project
from layerwright.workflows.project_file import ProjectFile

_FORMAT = "layerwright-autosave"


class Autosave:
    """A window holds the folder's lock while it lives, so a folder with a free lock was left by a crash."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._file = folder / "autosave.json"
        self._lock = FileLock(folder / "lock", timeout=0, thread_local=False)
        self._lock.acquire()

    @classmethod
    def create(cls, home: Path) -> "Autosave":
        (home / "autosave").mkdir(parents=True, exist_ok=True)
        return cls(Path(tempfile.mkdtemp(dir=home / "autosave")).resolve())

    @classmethod
    def abandoned(cls, home: Path) -> "Autosave | None":
        """Claims the latest folder that a crash left work in."""
        with suppress(OSError):
            for lock in sorted(home.glob("autosave/*/lock"), key=lambda lock: -lock.parent.stat().st_mtime):
                with suppress(Timeout):
                    found = cls(lock.parent.resolve())
                    if found._file.exists():
                        return found
                    found.discard()
        return None

    @property
    def runs_folder(self) -> Path:
        return self.folder / "runs"

    @property
    def searches_folder(self) -> Path:
        return self.folder / "searches"

    @property
    def holds_results(self) -> bool:
        return any(self.runs_folder.glob("*/run.json")) or any(self.searches_folder.glob("*/search.json"))

    def write(self, project: Project) -> None:
        origin = project.file and {"path": str(project.file.path), "sha256": project.file.checksum}
        write_document(self._file, _FORMAT, 1, {"origin": origin, "project": project.to_json(self.folder)})

    def read(self) -> Project:
        """Still tied to the version of its own file that it came from, so saving notices later changes there."""
        content = read_document(self._file, _FORMAT, 1)
        origin = content["origin"]
        file = origin and ProjectFile(Path(origin["path"]), origin["sha256"])
        return Project.from_json(content["project"], self.folder).replace(file=file)

    def forget(self) -> None:
        self._file.unlink(missing_ok=True)

    def release(self) -> None:
        self._lock.release()

    def discard(self) -> None:
        self.forget()
        self.release()
        shutil.rmtree(self.folder, ignore_errors=True)
