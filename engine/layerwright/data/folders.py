"""Reading a folder of images: with a folder for each class, with box labels, or with no labels at all."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from layerwright.core.errors import DataError
from layerwright.data.boxes import read_boxed
from layerwright.data.image_table import PART, ImageTable, part_named
from layerwright.data.images import (
    IMAGE_SUFFIXES,
    ImageFile,
    check_image,
    check_images,
    list_folder,
    naming,
    relative_name,
    skipped_note,
)
from layerwright.data.options import ReadOptions, counted, option
from layerwright.data.table import Categories, Table

LABEL, SUBFOLDER = "label", "subfolder"

Folders = list[str]
"""Those on the way to a file."""


class ClassFolders(ImageTable):
    """Its categories are folders' names, so none of them, not even `null`, means missing."""

    def categories(self, name: str) -> Categories:
        if name not in self._categories:
            levels, codes = np.unique(self.texts(name), return_inverse=True)
            self._categories[name] = Categories(tuple(levels.tolist()), codes.astype(np.int32))
        return self._categories[name]


def read_images(path: Path, options: ReadOptions) -> Table:
    """A row for each image that can be read. The others are named in the table's notes."""
    if not path.is_dir():
        with warnings.catch_warnings(action="ignore"):
            return ImageTable(path, [check_image(path)], options)
    listing = list_folder(path)
    if not listing.images:
        others = f" It holds {naming([relative_name(each, path) for each in listing.others])}." * bool(listing.others)
        raise DataError(
            f"{path} is a folder with no images ({', '.join(sorted(IMAGE_SUFFIXES))}).{others}"
            " Choose a folder of images, or a file."
        )
    files, notes = check_images(listing.images, path)
    boxed = read_boxed(path, files, listing.others, options, notes + skipped_note(listing.hidden, path))
    if listing.empty:
        notes.append(f"There is nothing in {naming([relative_name(each, path) + '/' for each in listing.empty])}.")
    return boxed or _with_classes(path, files, options, notes + skipped_note(listing.others + listing.hidden, path))


def training_notes(table: ClassFolders, grouped: bool) -> list[str]:
    """On images that aren't directly in a class folder."""
    notes, labels = [], table.texts(LABEL)
    if loose := labels.count(""):
        first = table.file_names[labels.index("")]
        notes.append(f"Left out {counted(loose, 'image')} in no class folder, such as {first}.")
    if SUBFOLDER in table.names and not grouped:
        first = next(name for name, inner in zip(table.file_names, table.texts(SUBFOLDER), strict=True) if inner)
        notes.append(
            f"Images such as {first} have the class of their outer folder."
            f" Setting {option('group_by')} to {SUBFOLDER} keeps each inner one on one side of the split."
        )
    return notes


def _with_classes(folder: Path, files: Sequence[ImageFile], options: ReadOptions, notes: list[str]) -> ImageTable:
    found = [relative_name(file.path, folder).split("/")[:-1] for file in files]
    paths = _unwrapped(found)
    if paths[0] != found[0]:
        notes.append(f"The images are all in {'/'.join(found[0][: -len(paths[0])])}, so its folders are used.")
    cells = {}
    if parts := _parts(paths):
        cells[PART] = [parts.get(path[0], "") if path else "" for path in paths]
        inner = {name: iter(_unwrapped([path[1:] for path in paths if path[:1] == [name]])) for name in parts}
        paths = [next(inner[path[0]]) if part else [] for path, part in zip(paths, cells[PART], strict=True)]
        notes.append(f"The folders {', '.join(parts)} are parts of the data, not classes.")
    if any(len(path) > 1 for path in paths):
        cells[SUBFOLDER] = ["/".join(path[1:]) for path in paths]
    labels = [path[0] if path else "" for path in paths]
    if not any(labels):
        return ImageTable(folder, files, options, notes)
    cells = {LABEL: labels, **cells}
    return ClassFolders(folder, files, options, notes, cells, dict.fromkeys(cells, "category"), LABEL)


def _unwrapped(paths: list[Folders]) -> list[Folders]:
    """Without any folders around the class folders, such as unpacking an archive leaves."""
    depth = 0
    while all(len(path) > depth for path in paths):
        if len({path[depth] for path in paths}) > 1:
            return [path[depth:] for path in paths]
        depth += 1
    return paths


def _parts(paths: list[Folders]) -> dict[str, str]:
    """The outer folders that are named as parts of a split. One such name may well be a class: train, bus, car."""
    names = dict.fromkeys(path[0] for path in paths if path)
    parts = {name: part for name in names if (part := part_named(name))}
    has_classes = any(len(path) > 1 and path[0] in parts for path in paths)
    return parts if len(set(parts.values())) > 1 and (has_classes or len(parts) == len(names)) else {}
