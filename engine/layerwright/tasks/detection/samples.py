"""Batches of images and their boxes for a detector, and the boxes that it finds."""

import zlib
from collections.abc import Sequence

import numpy as np

from layerwright.data.augmentation import relit
from layerwright.data.boxes import Boxes
from layerwright.data.images import ImageFile
from layerwright.data.pixels import Pixels
from layerwright.network import Network
from layerwright.ops.boxes import CONFIDENCE, CORNERS, FIRST_LOGIT
from layerwright.tasks.base import Arrays, finite_outputs
from layerwright.tasks.detection.augmentation import mirrored, moved
from layerwright.tasks.detection.fitted import DetectionPreprocessing
from layerwright.training import Stream
from layerwright.training.streams import spread_rows

SCORED_CONFIDENCE = 0.01
"""Average precision counts the boxes from this confidence on."""

_BATCH = 16


class BoxStream(Stream):
    """`true` holds each image's boxes as shares of it. Those of crowds and of unknown classes aren't learned."""

    def __init__(self, fitted: DetectionPreprocessing, files: Sequence[ImageFile], true: Sequence[Boxes]) -> None:
        self.fitted, self.pixels, self.true = fitted, Pixels(files, fitted.shape), true
        self._size = np.array([fitted.width, fitted.height])
        self._taught = [each[~each.crowd & (each.labels < len(fitted.classes))].scaled(self._size) for each in true]
        # One length of targets for all batches, as each would need a plan of its own.
        self._most_boxes = max(1, *map(len, self._taught))

    def __len__(self) -> int:
        return len(self.true)

    def checksum(self) -> int:
        boxes = Boxes.joined(self.true)
        files = [file.checksum for file in self.pixels.files]
        described = ascii([files, self.fitted.model_dump(), list(map(len, self.true))]).encode()
        return zlib.crc32(described + boxes.corners.tobytes() + boxes.labels.tobytes())

    def typical(self) -> Arrays:
        return self.load(spread_rows(len(self), 4 * _BATCH), None)

    def load(self, rows: np.ndarray, random: np.random.Generator | None) -> Arrays:
        images, boxes = self.pixels.take(rows), [self._taught[row] for row in rows]
        if random is not None:
            images, boxes = self._augmented(images, boxes, random)
        targets = np.full((len(rows), self._most_boxes, CORNERS + 1), -1, np.float32)
        for target, each in zip(targets, boxes, strict=True):
            target[: len(each)] = np.column_stack([each.scaled(1 / self._size).corners.clip(0, 1), each.labels])
        return images, targets

    def _augmented(
        self, images: np.ndarray, boxes: list[Boxes], random: np.random.Generator
    ) -> tuple[np.ndarray, list[Boxes]]:
        strength = self.fitted.augmentation
        samples = [mirrored(*each, self.fitted.mirror, random) for each in zip(images, boxes, strict=True)]
        samples = [moved(*each, strength, random) for each in samples] if strength else samples
        return relit(np.stack([pixels for pixels, _ in samples]), strength, random), [each for _, each in samples]


def detect(network: Network, pixels: Pixels, least: float, rows: np.ndarray | None = None) -> list[Boxes]:
    """Each image's boxes that are at least this confident, as shares of it, the most confident first."""
    rows, found = np.arange(len(pixels)) if rows is None else rows, []
    for start in range(0, len(rows), _BATCH):
        for cells in finite_outputs(network, pixels.take(rows[start : start + _BATCH])):
            cells = cells[cells[..., CONFIDENCE] >= least]
            cells = cells[np.argsort(-cells[:, CONFIDENCE], kind="stable")]
            boxes = Boxes.of(cells[:, :CORNERS], cells[:, FIRST_LOGIT:].argmax(1), cells[:, CONFIDENCE])
            found.append(boxes.clipped(0, 1))
    return found
