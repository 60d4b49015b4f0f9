"""Which label file, or which entry of one, belongs to which image."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar
from unicodedata import normalize

from layerwright.core.errors import DataError
from layerwright.core.files import reading
from layerwright.data.delimited import decode, is_utf8
from layerwright.data.images import ImageFile, list_folder
from layerwright.data.options import ReadOptions

IMAGE_FOLDERS = frozenset({"images", "image", "img", "imgs", "jpegimages"})
LABEL_FOLDERS = frozenset({"labels", "label", "annotations", "annotation"})
MAX_LABEL_BYTES = 2**23

Corners = tuple[float, float, float, float]
T = TypeVar("T")


@dataclass
class Marks:
    """The boxes of one image as its labels give them."""

    frame: tuple[float, float] | None
    """The width and height that the corners refer to, if the labels say. (1, 1) is for shares of the image."""
    names: list[str] = field(default_factory=list)
    corners: list[Corners] = field(default_factory=list)
    crowd: list[bool] = field(default_factory=list)

    def add(self, name: str, corners: Corners, crowd: bool = False) -> None:
        self.names.append(" ".join(name.split()))
        self.corners.append(corners)
        self.crowd.append(crowd)


@dataclass(frozen=True)
class Labelling:
    """What one format says about a folder's images. `marks` is by each image's place in the list."""

    format: str
    marks: dict[int, Marks]
    unused: list[str]
    """The labels for which there is no image."""
    numbered: tuple[str, ...] = ()
    """For a format that knows classes by number, their names in that order."""
    notes: tuple[str, ...] = ()


def labels_beside(folder: Path) -> list[Path]:
    """The files outside a folder that are laid out as its labels: for images/train, those in labels/train."""
    found: list[Path] = []
    if top := next((each for each in (folder, *folder.parents[:2]) if each.name.lower() in IMAGE_FOLDERS), None):
        for mirror in (each / folder.relative_to(top) for each in label_folders_in(top.parent)):
            found += list_folder(mirror).others if mirror.is_dir() else []
    return found


def label_folders_in(folder: Path) -> list[Path]:
    return sorted(each for each in folder.glob("*") if each.name.lower() in LABEL_FOLDERS and each.is_dir())


def pair(files: Sequence[ImageFile], entries: Sequence[tuple[Sequence[Path], T]]) -> dict[int, T]:
    """Each entry comes with the places where its image may be. A name that both sides have just once is enough."""
    if not entries:
        return {}
    by_place = {_key(place): entry for places, entry in reversed(entries) for place in places}
    names = [_key(places[0])[-1] for places, _ in entries]
    counts, stems = Counter(names), Counter(_folded(file.path.stem) for file in files)
    by_name = {name: entry for name, (_, entry) in zip(names, entries, strict=True) if counts[name] == 1}
    paired = {}
    for index, file in enumerate(files):
        keys = [_key(file.path), _key(file.path.with_suffix(""))]
        found = [by_place[key] for key in keys if key in by_place]
        if stems[keys[1][-1]] == 1:
            found += [by_name[key[-1]] for key in keys if key[-1] in by_name]
        if found:
            paired[index] = found[0]
    return paired


def pair_files(files: Sequence[ImageFile], labels: Iterable[Path]) -> dict[int, Path]:
    """For formats with a label file for each image, named like it."""
    return pair(files, [([path.with_suffix("")], path) for path in labels])


def words(name: str) -> list[str]:
    return re.split(r"[_\-. ]", name.lower())


def _folded(name: str) -> str:
    return normalize("NFC", name).casefold()


def _key(path: Path) -> tuple[str, ...]:
    *folders, name = map(_folded, path.absolute().parts)
    return (*(each for each in folders if each not in IMAGE_FOLDERS and each not in LABEL_FOLDERS), name)


def label_text(path: Path, options: ReadOptions, most_bytes: int = MAX_LABEL_BYTES) -> str:
    with reading(path):
        if path.stat().st_size > most_bytes:
            raise DataError(f"{path} is above the limit of {most_bytes // 2**20:,} MB for such a file of labels.")
        text, _ = decode(path, options.encoding or ("utf-8" if is_utf8(path) else None))
    return re.sub("\r\n?", "\n", text)
