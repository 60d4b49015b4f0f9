"""COCO labels: one JSON file for many images."""

import mmap
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from pydantic import BaseModel, ConfigDict, ValidationError

from layerwright.core.errors import DataError
from layerwright.core.files import reading
from layerwright.data.boxes.pairing import IMAGE_FOLDERS, Labelling, Marks, label_folders_in, label_text, pair, words
from layerwright.data.images import ImageFile
from layerwright.data.options import ReadOptions

MAX_COCO_BYTES = 2**29

_SIGNS = ('"annotations"', '"file_name"', '"bbox"')


class _Part(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True)


class _Image(_Part):
    id: str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(_Part):
    id: str
    name: str


class _Annotation(_Part):
    image_id: str
    category_id: str
    bbox: tuple[float, float, float, float]
    iscrowd: bool | None = False


class _Document(_Part):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_coco(folder: Path, files: Sequence[ImageFile], others: Sequence[Path], options: ReadOptions) -> Labelling:
    """Where several files list an image, as those for instances and for key points do, the fullest counts."""
    documents = [
        _entries(path, options) for path in dict.fromkeys((*others, *documents_beside(folder))) if is_coco(path)
    ]
    documents.sort(key=lambda entries: -sum(len(marks.names) for _, marks in entries))
    marks = pair(files, [entry for entries in documents for entry in entries])
    used = set(map(id, marks.values()))
    in_use = [entries for entries in documents if any(id(each) in used for _, each in entries)]
    return Labelling("COCO", marks, [at[0].name for entries in in_use for at, each in entries if id(each) not in used])


def documents_beside(folder: Path) -> list[Path]:
    """As annotations/instances_val.json is for val or images/val, and annotations.json is for images."""
    holds_all = folder.name.lower() in IMAGE_FOLDERS
    root = folder.parent.parent if folder.parent.name.lower() in IMAGE_FOLDERS else folder.parent
    found = (path for place in (root, *label_folders_in(root)) for path in sorted(place.glob("[!.]*.json")))
    return [path for path in found if holds_all or folder.name.lower() in words(path.stem)]


def is_coco(path: Path) -> bool:
    with reading(path):
        if path.suffix.lower() != ".json" or not path.is_file() or not path.stat().st_size:
            return False
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return any(all(content.find(sign.encode(code)) >= 0 for sign in _SIGNS) for code in ("ascii", "utf-16-le"))


def _entries(path: Path, options: ReadOptions) -> list[tuple[list[Path], Marks]]:
    try:
        document = _Document.model_validate_json(label_text(path, options, MAX_COCO_BYTES))
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "its text"
        raise DataError(f"{path} isn't a usable COCO file, because of {place}: {fault['msg']}.") from None
    names = {category.id: category.name.strip() or category.id for category in document.categories}
    marks = {
        each.id: Marks((each.width, each.height) if each.width and each.height else None) for each in document.images
    }
    if len(marks) < len(document.images):
        raise DataError(f"{path} gives the same id to several images, so their boxes can't be told apart.")
    for number, each in enumerate(document.annotations):
        for key, known, listed in (("image_id", marks, "images"), ("category_id", names, "categories")):
            if (value := getattr(each, key)) not in known:
                raise DataError(f"{path}: annotations.{number} has the {key} {value}, which isn't among its {listed}.")
        x, y, width, height = each.bbox
        marks[each.image_id].add(names[each.category_id], (x, y, x + width, y + height), bool(each.iscrowd))
    folders = [path.parent, *(path.parent / word for word in words(path.stem))]
    # Windows' rules accept both kinds of slash.
    relative = [Path(*PureWindowsPath(each.file_name).parts) for each in document.images]
    return [([at / name for at in folders], each) for name, each in zip(relative, marks.values(), strict=True)]
