"""What a detector learns from its training images apart from its weights: sizes, classes and a baseline."""

from collections import defaultdict
from collections.abc import Sequence
from math import sqrt
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from layerwright.core.errors import DataError, PropertyError
from layerwright.core.properties import prop
from layerwright.core.shapes import Shape
from layerwright.data.augmentation import Mirror
from layerwright.data.boxes import BOXES, Boxes, BoxTable
from layerwright.data.categories import learn_levels, match_levels
from layerwright.data.cells import loose_value
from layerwright.data.options import option, shown
from layerwright.data.table import Categories
from layerwright.data.variables import Fitted
from layerwright.tasks.base import TaskSettings
from layerwright.tasks.detection.sidedness import is_sided

CELL = 8
"""The side of a cell of the starter's grid, in pixels."""
COARSEST_CELL = 32
MAX_SIDE = 1024
USUAL_CONFIDENCE = 0.25

_SMALL_BOX = 2 * CELL
_LARGE_BOX = 5 * COARSEST_CELL
_SIDES = (64, 224, 512)
"""Of a square with as many pixels as the input: the least; the least for larger photographs; and the most."""
_BASELINE_GRID = 8
_BASELINE_BOXES = 20

Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]


class DetectionSettings(TaskSettings):
    image_size: tuple[int, ...] = prop(
        (),
        "What images are resized to: the longer side, or height and width. Empty follows the boxes' sizes.",
        ge=COARSEST_CELL,
        le=MAX_SIDE,
    )
    augmentation: float = prop(1.0, "How strongly training images are changed at random; 0 for not at all.", ge=0, le=3)
    mirror: Literal["auto", Mirror] = prop(
        "auto", "Which mirror images show the same classes. auto is left_right, unless the boxes speak against it."
    )
    min_confidence: float | None = prop(
        None, "The least confidence of a predicted box; none chooses it on the validation images.", gt=0, le=1
    )

    def check(self) -> None:
        if len(self.image_size) > 2:
            raise PropertyError("image_size takes one or two numbers.")


class DetectionPreprocessing(Fitted):
    classes: tuple[str, ...] = Field(min_length=1)
    numbered: tuple[str, ...]
    """After training on YOLO labels, the names of their numbers."""
    width: Side
    height: Side
    channels: Annotated[int, Field(ge=1, le=3)]
    box_side: float = Field(gt=0)
    """Of the median box, in the input's pixels."""
    has_large_boxes: bool
    augmentation: float = Field(ge=0, le=3)
    mirror: Mirror
    min_confidence: float = Field(gt=0, le=1)
    chooses_confidence: bool
    usual_boxes: tuple[tuple[float, float, float, float, int, float], ...] = ()
    """The baseline: corners as shares of the image, class and confidence."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.channels == 2 or len(set(self.classes)) < len(self.classes):
            raise ValueError("its classes must differ, and its images have 1 or 3 channels")
        return self

    @classmethod
    def fit(cls, table: BoxTable, rows: np.ndarray, settings: DetectionSettings, notes: list[str]) -> Self:
        files = [table.files[row] for row in rows]
        true = [each[~each.crowd] for each in in_shares(table, rows)]
        if not len(boxes := Boxes.joined(true)):
            raise DataError(f"The training images of {table.source} have no boxes to learn from.")
        sides = np.sqrt(boxes.areas)
        small = min(np.quantile(sides, 0.1), *(np.median(sides[boxes.labels == k]) for k in np.unique(boxes.labels)))
        native, aspect = np.median([(sqrt(f.width * f.height), f.width / f.height) for f in files], 0)
        side = np.clip(min(_SMALL_BOX / small, 2 * native), np.clip(native, *_SIDES[:2]), _SIDES[2])
        given = settings.image_size or (min(MAX_SIDE, side * sqrt(max(aspect, 1 / aspect))),)
        size = np.array(given[::-1]) if len(given) == 2 else given[0] * np.minimum([aspect, 1 / aspect], 1)
        large = not settings.image_size and np.quantile(sides, 0.95) * sqrt(size.prod()) > _LARGE_BOX
        step = COARSEST_CELL * (2 if large else 1)
        width, height = (max(1, round(extent / step)) * step for extent in size)
        if (pixels := small * sqrt(width * height)) < CELL:
            notes.append(
                f"At {width} × {height} pixels the small boxes are only {pixels:.1f} wide, and may be missed."
                " Raise image_size, or cut the images into tiles."
            )
        mirror = "left_right" if settings.mirror == "auto" else settings.mirror
        if settings.mirror == "auto" and is_sided(files, true):
            mirror = "never"
            notes.append(f"Left and right tell classes apart, so nothing is mirrored; {option('mirror')} changes that.")
        return cls(
            classes=_learn_classes(Categories(table.classes, boxes.labels), notes),
            numbered=table.numbered,
            width=width,
            height=height,
            channels=1 if all(file.grey for file in files) else 3,
            box_side=np.median(sides) * sqrt(width * height),
            has_large_boxes=bool(large),
            augmentation=settings.augmentation,
            mirror=mirror,
            min_confidence=settings.min_confidence or USUAL_CONFIDENCE,
            chooses_confidence=settings.min_confidence is None,
        )

    @property
    def shape(self) -> Shape:
        return self.height, self.width, self.channels

    def true_boxes(self, table: BoxTable, rows: np.ndarray) -> tuple[list[Boxes], tuple[str, ...]]:
        """As shares of their images, and the names of their labels: the model's classes, then any others."""
        names = table.classes
        if self.numbered and table.numbered and (_are_numbers(self.numbered) or _are_numbers(table.numbered)):
            names = (*self.numbered, *names[len(self.numbered) :])[: len(names)]
        boxes = in_shares(table, rows)
        places = match_levels(Categories(names, np.arange(len(names))), self.classes)
        unknown = [label for label in np.unique(Boxes.joined(boxes).labels) if places[label] < 0]
        places[unknown] = len(self.classes) + np.arange(len(unknown))
        renamed = [Boxes.of(each.corners, places[each.labels], crowd=each.crowd) for each in boxes]
        return renamed, (*self.classes, *(names[label] for label in unknown))

    def with_usual_boxes(self, true: Sequence[Boxes]) -> Self:
        """The mean box of each class in the parts of the image where it most often is."""
        boxes, usual = Boxes.joined(true), []
        cells = ((boxes.corners[:, :2] + boxes.corners[:, 2:]) / 2 * _BASELINE_GRID).astype(int) @ (1, _BASELINE_GRID)
        for label in range(len(self.classes)):
            own = boxes.labels == label
            corners, own_cells = boxes.corners[own], cells[own]
            counts = np.bincount(own_cells)
            for cell in np.argsort(-counts, kind="stable")[: min(_BASELINE_BOXES, np.count_nonzero(counts))]:
                mean, share = corners[own_cells == cell].mean(0), min(1, counts[cell] / len(true))
                usual.append((*mean.round(4).tolist(), label, round(float(share), 6)))
        return self.model_copy(update={"usual_boxes": tuple(usual)})

    @property
    def baseline(self) -> Boxes:
        usual = np.array(self.usual_boxes).reshape(-1, 6)
        return Boxes.of(usual[:, :4], usual[:, 4], usual[:, 5])


def in_shares(table: BoxTable, rows: np.ndarray) -> list[Boxes]:
    pairs = ((table.boxes[row], table.files[row]) for row in rows)
    return [boxes.scaled((1 / file.width, 1 / file.height)) for boxes, file in pairs if boxes is not None]


def _are_numbers(names: Sequence[str]) -> bool:
    return all(name == str(number) for number, name in enumerate(names))


def _learn_classes(labels: Categories, notes: list[str]) -> tuple[str, ...]:
    counts = learn_levels(BOXES, labels, np.arange(len(labels.codes)), notes)
    spellings = defaultdict(list)
    for name in counts:
        spellings[loose_value(name)].append(name)
    notes += [
        f"{' and '.join(map(shown, names))} are separate classes. If they mean the same, spell them alike."
        for names in spellings.values()
        if len(names) > 1
    ]
    return tuple(counts)
