"""YOLO labels: a text file for each image, with a line for each box."""

import re
from collections.abc import Sequence
from math import isfinite
from pathlib import Path

from layerwright.core.errors import DataError
from layerwright.data.boxes.labels import MAX_CLASSES
from layerwright.data.boxes.pairing import (
    LABEL_FOLDERS,
    MAX_LABEL_BYTES,
    Corners,
    Labelling,
    Marks,
    label_text,
    pair_files,
)
from layerwright.data.images import ImageFile
from layerwright.data.options import ReadOptions, counted, shown

_NAME_FILES = ("data.y*ml", "classes.txt", "*.yaml", "*.yml", "*.names", "_darknet.labels", "labels.txt")
_YAML = (".yaml", ".yml")
_LEVELS_ABOVE = 2
_STARTS_WITH_BOX = re.compile(r"^\s*\d[\d.]*([\s,;]+[-+]?\.?\d[\d.eE+-]*){4}", re.MULTILINE)
_KEY_POINTS = re.compile(r"^kpt_shape\b", re.MULTILINE)
_SURELY_PIXELS = 2.0

Line = tuple[int, Corners]


def read_yolo(folder: Path, files: Sequence[ImageFile], others: Sequence[Path], options: ReadOptions) -> Labelling:
    candidates = [path for path in others if path.suffix.lower() == ".txt" and not _holds_names(path)]
    paired = pair_files(files, candidates)
    # Beside an image, a text file may as well be its caption.
    if not any(
        path.parent.name.lower() in LABEL_FOLDERS or _STARTS_WITH_BOX.search(label_text(path, options))
        for path in paired.values()
    ):
        return Labelling("YOLO", {}, [])
    names, source = _find_names(next(iter(paired.values())).parent, folder, options)
    has_key_points = source is not None and bool(_KEY_POINTS.search(label_text(source, options)))
    lines = {index: _read_lines(path, options, has_key_points) for index, path in paired.items()}
    highest, where = max(((n, paired[i]) for i, each in lines.items() for n, _ in each), default=(-1, folder))
    if source and highest >= len(names):
        raise DataError(
            f"{where} has the class {highest}, but {source} names only {counted(len(names), 'label')}, counted from 0."
        )
    names = names or [str(number) for number in range(highest + 1)]
    marks = {index: Marks((1, 1)) for index in lines}
    for index, each in lines.items():
        for number, corners in each:
            marks[index].add(names[number], corners)
    used = set(paired.values())
    folders = {path.parent for path in used}
    unused = [path.name for path in candidates if path not in used and path.parent in folders]
    notes = () if source else ("No classes.txt or data.yaml names the classes, so they go by their numbers.",)
    return Labelling("YOLO", marks, unused, tuple(names), notes)


def is_data_yaml(path: Path, options: ReadOptions) -> bool:
    small = path.suffix in _YAML and path.is_file() and path.stat().st_size <= MAX_LABEL_BYTES
    return small and all(re.search(rf"(?m)^{key} *:", label_text(path, options)) for key in ("names", "train"))


def _holds_names(path: Path) -> bool:
    return any(map(path.match, _NAME_FILES))


def _read_lines(path: Path, options: ReadOptions, has_key_points: bool) -> list[Line]:
    lines = []
    for number, line in enumerate(label_text(path, options).splitlines(), 1):
        if line := line.partition("#")[0].strip():
            try:
                lines.append(_parsed(" ".join(line.split()[:5]) if has_key_points else line))
            except ValueError as error:
                raise DataError(f"{path}, line {number}: {shown(line)} {error}") from None
    return lines


def _parsed(line: str) -> Line:
    """A box, perhaps with a confidence after it; or a polygon, which gives the box around it."""
    cells = [cell.strip(",").replace(",", ".") for cell in line.replace(";", " ").split()]
    try:
        label, *values = map(float, cells if len(cells) >= 5 else line.strip(",").split(","))
    except ValueError:
        label, values = 0, []
    if not (len(values) in (4, 5) or (len(values) >= 6 and len(values) % 2 == 0)) or not all(map(isfinite, values)):
        raise ValueError("isn't a YOLO box, which is five numbers: the class, the centre's x and y, width and height.")
    if not (label.is_integer() and 0 <= label < MAX_CLASSES):
        raise ValueError(f"must start with the number of a class, from 0 to {MAX_CLASSES - 1}.")
    if min(values[2:4]) > _SURELY_PIXELS:
        raise ValueError("seems to be in pixels. YOLO gives shares of the image's width and height, from 0 to 1.")
    if len(values) >= 6:
        return int(label), (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
    x, y, width, height = values[:4]
    return int(label), (x - width / 2, y - height / 2, x + width / 2, y + height / 2)


def _find_names(labels: Path, folder: Path, options: ReadOptions) -> tuple[list[str], Path | None]:
    """From the nearest file that has them. The folders that a data.yaml lists are not followed."""
    inside = [each for each in (labels, *labels.parents) if not folder.is_relative_to(each)]
    for place in (*inside, folder, *folder.parents[:_LEVELS_ABOVE]):
        for path in (path for pattern in _NAME_FILES for path in sorted(place.glob(pattern)) if path.is_file()):
            if not path.name.startswith(".") and (names := _names_in(path, options)):
                if len(names) > MAX_CLASSES:
                    raise DataError(f"{path} names {len(names):,} classes, above the limit of {MAX_CLASSES:,}.")
                return [" ".join(name.split()) or str(number) for number, name in enumerate(names)], path
    return [], None


def _names_in(path: Path, options: ReadOptions) -> list[str]:
    import yaml

    text = label_text(path, options)
    if path.suffix not in _YAML:
        return text.strip().splitlines()
    if not re.search(r"^\W*names\b", text, re.MULTILINE):
        return []
    try:
        # The base loader keeps everything as text, so that classes may be called `no` or `007`.
        content = yaml.load(text, yaml.BaseLoader)
        names = content.get("names", []) if isinstance(content, dict) else []
        if isinstance(names, dict):
            by_number = {int(number): name for number, name in names.items()}
            names = [by_number.get(n, "") for n in range(min(max(by_number, default=-1), MAX_CLASSES) + 1)]
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise ValueError("names must be a list of the classes")
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise DataError(f"Can't read the names of the classes in {path}: {' '.join(str(error).split())}.") from None
    return names
