"""A folder's images with their boxes: checked, and brought to the pixels of the upright image."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from math import isclose
from pathlib import Path

from layerwright.core.errors import DataError
from layerwright.data.boxes.coco import is_coco, read_coco
from layerwright.data.boxes.labels import MAX_BOXES, MAX_CLASSES, Boxes
from layerwright.data.boxes.pairing import Labelling, Marks, labels_beside
from layerwright.data.boxes.voc import read_voc
from layerwright.data.boxes.yolo import is_data_yaml, read_yolo
from layerwright.data.image_table import PART, ImageTable, part_named
from layerwright.data.images import ImageFile, naming, relative_name
from layerwright.data.options import ReadOptions, counted
from layerwright.data.table import Kind

BOXES = "boxes"

_SLACK_PIXELS = 1.0
_MIRRORED_AXES = {2: (0,), 3: (0, 1), 4: (1,), 6: (0,), 7: (0, 1), 8: (1,)}
"""By EXIF orientation; from 5 on, after x and y have changed places."""

_NO_FILE = "With no label file, and so taken to show no object"
_UNLABELLED = "Left out of training and scores, as they have no labels"
_OTHER_SHAPE = "Left out of training and scores, as their labels were made for images of another shape"
_SCALED = "Labelled at another size, from which the boxes were scaled"
_TURNED = "Labelled before they were turned upright by their EXIF tag, so the boxes were turned too"
_UPRIGHT = "Turned upright by their EXIF tag, and taken to have been labelled upright"
_EMPTY = "With empty boxes, which were dropped"
_OUTSIDE = "With boxes outside the frame, which were dropped"
_PARTLY_OUTSIDE = "With boxes partly outside the frame, which were cut to it"
_REPEATED = "With the same box twice, which counts once"


class BoxTable(ImageTable):
    """`boxes` has None for an image without labels. Its boxes' labels are places in `classes`."""

    def __init__(
        self, path: Path, files: Sequence[ImageFile], labelling: Labelling, options: ReadOptions, notes: Sequence[str]
    ) -> None:
        self.numbered = labelling.numbered
        self.classes = self.numbered or tuple(sorted({n for marks in labelling.marks.values() for n in marks.names}))
        if len(self.classes) > MAX_CLASSES:
            raise DataError(f"The labels of {path} have {len(self.classes):,} classes; the limit is {MAX_CLASSES:,}.")
        self.boxes, findings = _checked(path, files, labelling, self.classes)
        cells = {BOXES: list(map(self._summary, self.boxes))}
        kinds: dict[str, Kind] = {BOXES: "boxes"}
        parts = [next(filter(None, map(part_named, file.path.relative_to(path).parts[:-1])), "") for file in files]
        if "training" in parts and {"validation", "test"} & set(parts):
            cells[PART], kinds[PART] = parts, "category"
        super().__init__(path, files, options, [*notes, *findings], cells, kinds, BOXES)

    def _summary(self, boxes: Boxes | None) -> str:
        if boxes is None:
            return ""
        return (
            ", ".join(f"{n} × {self.classes[label]}" for label, n in Counter(boxes.labels).most_common()) or "nothing"
        )


def read_boxed(
    folder: Path, files: Sequence[ImageFile], others: Sequence[Path], options: ReadOptions, notes: Sequence[str]
) -> BoxTable | None:
    """None if the images have no box labels. Of several formats, the one that labels the most images counts."""
    whole = folder.resolve()
    placed = [replace(file, path=whole / file.path.relative_to(folder)) for file in files]
    candidates = [*(whole / path.relative_to(folder) for path in others if path.is_file()), *labels_beside(whole)]
    found = [
        each for read in (read_coco, read_voc, read_yolo) if (each := read(whole, placed, candidates, options)).marks
    ]
    if not found:
        return None
    labelling = max(found, key=lambda each: len(each.marks))
    notes = [*notes, *labelling.notes]
    if len(found) > 1:
        notes.append(f"There are {' and '.join(each.format for each in found)} labels; {labelling.format} is used.")
    if labelling.unused:
        notes.append(f"Found no image for {counted(len(labelling.unused), 'label')}: {naming(labelling.unused)}.")
    return BoxTable(folder, files, labelling, options, notes)


def refuse_labels(path: Path, options: ReadOptions) -> None:
    """Other tools are given such a file in place of the images. Here it would pass for prose."""
    if is_coco(path) or is_data_yaml(path, options):
        raise DataError(f"{path} only describes images. Choose the folder that holds both them and their labels.")


def _checked(
    folder: Path, files: Sequence[ImageFile], labelling: Labelling, classes: Sequence[str]
) -> tuple[list[Boxes | None], list[str]]:
    places = {name: place for place, name in enumerate(classes)}
    # Only a quarter turn shows in the recorded size; a tool that ignored one ignored the other orientations too.
    as_stored = any(_has_stored_size(marks, files[row]) for row, marks in labelling.marks.items())
    checked: list[Boxes | None] = []
    findings = defaultdict(list)
    # A folder with no labels at all holds something else: a secret test set, masks, or another tool's plots.
    backgrounds_in = {files[row].path.parent for row in labelling.marks} if labelling.format == "YOLO" else set()
    for row, file in enumerate(files):
        name, marks = relative_name(file.path, folder), labelling.marks.get(row)
        boxes, faults = (Boxes.of([], []), [_NO_FILE]) if file.path.parent in backgrounds_in else (None, [_UNLABELLED])
        if marks is not None:
            if len(marks.names) > MAX_BOXES:
                raise DataError(f"{file.path} has {len(marks.names):,} boxes, above the limit of {MAX_BOXES:,}.")
            faults = []
            given = Boxes.of(marks.corners, [places[name] for name in marks.names], crowd=marks.crowd)
            boxes = _upright(given, marks, file, as_stored, faults)
            boxes = None if boxes is None else _in_frame(boxes, file, faults)
        checked.append(boxes)
        for fault in faults:
            findings[fault].append(name)
    return checked, [f"{fault} ({counted(len(names), 'image')}): {naming(names)}." for fault, names in findings.items()]


def _is_shaped(frame: tuple[float, float], width: int, height: int) -> bool:
    return isclose(frame[0] * height, frame[1] * width, rel_tol=0.02)


def _has_stored_size(marks: Marks, file: ImageFile) -> bool:
    if file.orientation < 5 or marks.frame is None:
        return False
    return _is_shaped(marks.frame, file.height, file.width) and not _is_shaped(marks.frame, file.width, file.height)


def _upright(boxes: Boxes, marks: Marks, file: ImageFile, as_stored: bool, faults: list[str]) -> Boxes | None:
    size = (file.width, file.height)
    if file.orientation >= 5 and marks.frame and file.width != file.height:
        as_stored = _has_stored_size(marks, file)
    swapped = as_stored and file.orientation >= 5
    width, height = size[::-1] if swapped else size
    frame = marks.frame or (width, height)
    if frame not in ((1, 1), (width, height)):
        faults.append(_SCALED if _is_shaped(frame, width, height) else _OTHER_SHAPE)
        if _OTHER_SHAPE in faults:
            return None
    boxes = boxes.scaled((width / frame[0], height / frame[1]))
    if file.orientation != 1:
        faults.append(_TURNED if as_stored else _UPRIGHT)
    boxes = boxes.transposed() if swapped else boxes
    for axis in _MIRRORED_AXES.get(file.orientation, ()) if as_stored else ():
        boxes = boxes.mirrored(axis, size[axis])
    return boxes


def _in_frame(boxes: Boxes, file: ImageFile, faults: list[str]) -> Boxes:
    cut = boxes.clipped(0, (file.width, file.height))
    usable = cut.areas > 0
    distinct = {(*boxes.corners[index].tolist(), boxes.labels[index]): index for index in usable.nonzero()[0]}
    found = {
        _EMPTY: (boxes.areas <= 0).any(),
        _OUTSIDE: ((boxes.areas > 0) & ~usable).any(),
        _PARTLY_OUTSIDE: (abs(cut.corners - boxes.corners)[usable] > _SLACK_PIXELS).any(),
        _REPEATED: len(distinct) < usable.sum(),
    }
    faults += [fault for fault, applies in found.items() if applies]
    return cut[list(distinct.values())]
