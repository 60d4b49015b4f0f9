"""What there is to see of a detector: boxes drawn over images, and scores by class."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from layerwright.data.boxes import Boxes
from layerwright.tasks.detection.scores import RECALLS, Matches, scores_of
from layerwright.tasks.results import defined, format_score
from layerwright.tasks.views import PALETTE, Chart, Listing, Picture, Trace

if TYPE_CHECKING:
    from PIL.Image import Image

PICTURES = 12
SIDE = 400

_CURVES = 8


def drawn(image: "Image", boxes: Boxes, names: Sequence[str], caption: str, true: Boxes | None = None) -> Picture:
    """Boxes are shares of the image. Each class has a colour, and `true` boxes are thin and white."""
    from PIL import ImageDraw, ImageOps

    image = ImageOps.contain(image.convert("RGB"), (SIDE, SIDE))
    pen, last = ImageDraw.Draw(image), np.subtract(image.size, 1)
    for corners in () if true is None else true.scaled(last).corners:
        pen.rectangle(corners.tolist(), outline="white")
    boxes = boxes.scaled(last)[::-1]
    for corners, label, confidence in zip(boxes.corners.tolist(), boxes.labels, boxes.confidences, strict=True):
        colour = PALETTE[label % len(PALETTE)]
        text = names[label][:20] + (f" {confidence:.2f}" if confidence < 1 else "")
        pen.rectangle(corners, outline=colour, width=2)
        place = (corners[0] + 1, max(corners[1] - 12, 0))
        pen.rectangle((corners[0], place[1], place[0] + pen.textlength(text) + 1, place[1] + 12), colour)
        pen.text(place, text, "black")
    return Picture.of(image, caption)


def class_scores(names: Sequence[str], matches: Sequence[Matches], confidence: float) -> Listing:
    rows = [
        (name, f"{each.true_count:,}", *map(format_score, defined(scores_of([each], confidence)).values()))
        for name, each in zip(names, matches, strict=True)
        if each.true_count
    ]
    return Listing("Scores by class", ("class", "boxes", "ap50", "ap50_95", "ap75", "precision", "recall"), tuple(rows))


def precision_curves(names: Sequence[str], matches: Sequence[Matches]) -> Chart:
    """For the commonest classes."""
    commonest = sorted(zip(names, matches, strict=True), key=lambda pair: -pair[1].true_count)[:_CURVES]
    traces = (
        Trace(name, RECALLS.tolist(), each.precisions()[0].tolist(), colour)
        for colour, (name, each) in enumerate(commonest)
        if each.true_count
    )
    return Chart("Precision and recall at an overlap of 0.5", "recall", "precision", tuple(traces))
