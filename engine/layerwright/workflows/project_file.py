"""A project's file: saved atomically, and never over changes that this process hasn't seen."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from layerwright.core.errors import FileError
from layerwright.core.files import PathLike, read_document, sha256_of, write_document, writing
from layerwright.data.boxes import labels_outside
from layerwright.data.images import list_folder
from layerwright.data.own_files import PROJECT_SUFFIX as PROJECT_SUFFIX

_FORMAT = "layerwright-project"
_VERSION = 1
_LOCK_SECONDS = 10
_LABEL_SUFFIXES = (".txt", ".json", ".xml", ".yaml", ".yml", ".names")


class ProjectConflict(FileError):
    """Saving would replace a project that someone else wrote. Save elsewhere, or with overwrite=True."""


@dataclass(eq=False)
class ProjectFile:
    """Where a project is kept, and what was last read or written there. All edits of one project share it."""

    path: Path
    checksum: str | None = None

    def read(self) -> dict[str, Any]:
        # Taken first, so that a write in between shows as a conflict and isn't lost.
        self.checksum = file_checksum(self.path)
        return read_document(self.path, _FORMAT, _VERSION)

    def write(self, content: dict[str, Any], overwrite: bool) -> None:
        from filelock import FileLock

        with writing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path.with_name(f".{self.path.name}.lock"), timeout=_LOCK_SECONDS):
                if not overwrite and file_checksum(self.path) not in (None, self.checksum):
                    what = "was changed by another window or program" if self.checksum else "already exists"
                    raise ProjectConflict(f"{self.path} {what}. Save under another name, or choose to overwrite it.")
                write_document(self.path, _FORMAT, _VERSION, content)
                self.checksum = file_checksum(self.path)


def file_checksum(path: PathLike) -> str | None:
    """SHA-256, or None where there is no file to read."""
    try:
        if Path(path).is_dir():
            return _folder_checksum(Path(path))
        return sha256_of(path) if Path(path).is_file() else None
    except (OSError, ValueError):
        return None


def _folder_checksum(folder: Path) -> str:
    """Of the files' names and sizes, and of the content of labels. Reading every image would take too long."""
    digest, listing = hashlib.sha256(), list_folder(folder)
    labels = [path for path in (*listing.others, *labels_outside(folder)) if path.suffix.lower() in _LABEL_SUFFIXES]
    for paths, content in ((listing.images, os.path.getsize), (labels, sha256_of)):
        for path in filter(Path.is_file, paths):
            digest.update(ascii((relative_path(path, folder), content(path))).encode())
    return digest.hexdigest()


def relative_path(path: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # On another Windows drive.
        return path.as_posix()
