"""A project's data and any pretrained model, as the processes that train its trials get them."""

import io
import os
import threading
import zipfile
import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from layerwright.core.errors import DataError
from layerwright.core.files import reading
from layerwright.core.shapes import format_bytes
from layerwright.data import Split, Table, read_table
from layerwright.data.boxes import labels_outside
from layerwright.data.images import list_folder
from layerwright.pretrained.hub import locate
from layerwright.tasks import Prepared
from layerwright.tasks.base import pretrained_in
from layerwright.workflows.project import DataFile, Project

MAX_PACKED_BYTES = 2**31

_OPENING = threading.Lock()


@dataclass(eq=False)
class Parcel:
    """A file, or all that is in a folder. It unpacks into a temporary folder, which goes when the parcel does."""

    name: str
    archive: bytes

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Parcel, (self.name, self.archive)

    @classmethod
    def of(cls, path: Path) -> "Parcel":
        archive = io.BytesIO()
        with reading(path), zipfile.ZipFile(archive, "w", strict_timestamps=False) as writer:
            files = [file for file in _contents(path) if file.is_file()]
            if (size := sum(file.stat().st_size for file in files)) > MAX_PACKED_BYTES:
                limit = format_bytes(MAX_PACKED_BYTES)
                raise DataError(f"{path} takes {format_bytes(size)}, and at most {limit} can be sent to a cluster.")
            # Labels are found by where they lie, and by the names of the folders around the images.
            root = Path(os.path.commonpath([path.parent, *files]))
            for file in files:
                writer.write(file, file.relative_to(root))
        return cls(path.relative_to(root).as_posix(), archive.getvalue())

    @cached_property
    def path(self) -> Path:
        self._folder = TemporaryDirectory(prefix="layerwright-data-", ignore_cleanup_errors=True)
        with zipfile.ZipFile(io.BytesIO(self.archive)) as archive:
            archive.extractall(self._folder.name)
        return Path(self._folder.name, self.name)


def _contents(path: Path) -> list[Path]:
    """Without what is hidden, and the models, runs and searches that lie among the data."""
    if not path.is_dir():
        return [path]
    listing = list_folder(path)
    return listing.images + listing.others + labels_outside(path)


@dataclass(eq=False)
class Source:
    """Read once in each process: from its parcels if it has any, and else from where the project has it."""

    data: DataFile
    pretrained: str | None
    validation: int
    """The checksum of the validation rows, which every trial must share."""
    data_parcel: Parcel | None = None
    pretrained_parcel: Parcel | None = None

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Source, (self.data, self.pretrained, self.validation, self.data_parcel, self.pretrained_parcel)

    @classmethod
    def of(cls, project: Project, split: Split) -> "Source":
        assert project.data is not None
        return cls(project.data, pretrained_in(project.task_settings), _checksum(split))

    def packed(self) -> "Source":
        model = Parcel.of(locate(self.pretrained).resolve()) if self.pretrained else None
        return replace(self, data_parcel=Parcel.of(self.data.path), pretrained_parcel=model)

    def prepare(self, project: Project) -> Prepared:
        """Without the test rows."""
        with _OPENING:
            table = self._table
            if parcel := self.pretrained_parcel:
                project = project.replace(task_settings=project.task_settings.replace(pretrained=str(parcel.path)))
        prepared = project.prepare(table)
        if _checksum(split := prepared.split) != self.validation:
            raise DataError("Its validation rows aren't those of the other trials.")
        return replace(prepared, split=replace(split, test=split.test[:0]))

    @cached_property
    def _table(self) -> Table:
        data, parcel = self.data, self.data_parcel
        if parcel is None and data.state() != "same":
            raise DataError(f"{data.path} changed during the search.")
        return read_table(parcel.path if parcel else data.path, data.reading, decided=data.decided)


def _checksum(split: Split) -> int:
    return zlib.crc32(split.validation.astype("<i8").tobytes())
