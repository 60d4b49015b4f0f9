"""Image files as a table."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from layerwright.core.errors import DataError
from layerwright.data.images import ImageFile, as_picture, decode, relative_name
from layerwright.data.listed import Listed
from layerwright.data.options import ReadOptions
from layerwright.data.table import Kind, Table

if TYPE_CHECKING:
    from PIL.Image import Image

FILE, PART = "file", "part"

_PART_WORDS = {
    "training": r"train(ing)?",
    "validation": r"val(id(ation)?)?|dev|eval(uation)?",
    "test": r"test(ing)?|hold_?out",
}


class ImageTable(Listed):
    """A row for each of `files`. The column `file` comes first, and is relative to `path` if that is a folder."""

    def __init__(
        self,
        path: Path,
        files: Sequence[ImageFile],
        options: ReadOptions,
        notes: Iterable[str] = (),
        cells: Mapping[str, Sequence[str]] | None = None,
        kinds: Mapping[str, Kind] | None = None,
        target: str | None = None,
    ) -> None:
        folder = path if path.is_dir() else path.parent
        self.files, self.file_names = files, [relative_name(file.path, folder) for file in files]
        super().__init__(
            path, {FILE: self.file_names, **(cells or {})}, {FILE: "image", **(kinds or {})}, target, options, notes
        )

    def without_labels(self) -> Table:
        return Listed(self.path, {FILE: self.file_names}, {FILE: "image"}, None, self.options)

    def picture(self, row: int, longest: int = 256) -> "Image":
        """A row's image, upright and in its own proportions, with no side above `longest`."""
        file = self.files[row]
        scale = min(1, longest / max(file.width, file.height))
        return as_picture(decode(file.path, (max(1, round(file.width * scale)), max(1, round(file.height * scale)))))


def part_named(folder_name: str) -> str:
    """The part of a split that a folder's name stands for, or ''."""
    for part, words in _PART_WORDS.items():
        if re.fullmatch(rf"(?i)(.*[ _.-])?({words})([ _.-]?(set|data|images|[0-9]+))?", folder_name):
            return part
    return ""


def require_images(table: Table) -> ImageTable:
    if not isinstance(table, ImageTable):
        raise DataError(f"{table.source} isn't an image or a folder of images, which this task reads.")
    return table
