"""Pascal VOC labels: an XML file for each image."""

from collections.abc import Sequence
from math import isfinite
from pathlib import Path
from xml.etree import ElementTree

from layerwright.core.errors import DataError
from layerwright.data.boxes.pairing import Labelling, Marks, label_text, pair_files
from layerwright.data.images import ImageFile
from layerwright.data.options import ReadOptions


def read_voc(folder: Path, files: Sequence[ImageFile], others: Sequence[Path], options: ReadOptions) -> Labelling:
    candidates = [path for path in others if path.suffix.lower() == ".xml"]
    paired = pair_files(files, candidates)
    if not any("<annotation" in label_text(path, options) for path in paired.values()):
        paired = {}
    used = set(paired.values())
    marks = {index: _read(path, options) for index, path in paired.items()}
    return Labelling("Pascal VOC", marks, [path.name for path in candidates if path not in used])


def _read(path: Path, options: ReadOptions) -> Marks:
    try:
        root = ElementTree.fromstring(label_text(path, options).strip())
    except ElementTree.ParseError as error:
        raise DataError(f"{path} isn't well-formed XML: {error}.") from None
    width, height = (_number(root, f"size/{{*}}{side}") or 0 for side in ("width", "height"))
    marks = Marks((width, height) if min(width, height) > 0 else None)
    for number, item in enumerate(root.iterfind("{*}object"), 1):
        name = item.findtext("{*}name", "").strip()
        left, top, right, bottom = (_number(item, f"bndbox/{{*}}{tag}") for tag in ("xmin", "ymin", "xmax", "ymax"))
        if not name or left is None or top is None or right is None or bottom is None:
            raise DataError(f"{path}: object {number} needs a name, and a bndbox with xmin, ymin, xmax and ymax.")
        marks.add(name, (left, top, right, bottom), item.findtext("{*}difficult", "").strip().lower() in ("1", "true"))
    return marks


def _number(parent: ElementTree.Element, place: str) -> float | None:
    try:
        number = float(parent.findtext(f"{{*}}{place}", "").replace(",", "."))
    except ValueError:
        return None
    return number if isfinite(number) else None
