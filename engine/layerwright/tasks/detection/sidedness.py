"""Whether left and right tell classes apart, as with arrows, letters or lungs. Mirroring would mislabel those."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from layerwright.data.boxes import Boxes
from layerwright.data.images import ImageFile, as_picture, decode
from layerwright.training.streams import spread_rows

_IMAGES, _BOXES_PER_IMAGE = 96, 12
_IMAGE_SIDE, _CROP_SIDE = 512, 12
_STANDARD_ERRORS, _LEAST_LOSS = 3, 0.25


def is_sided(files: Sequence[ImageFile], true: Sequence[Boxes]) -> bool:
    """Whether boxes, once mirrored, look or lie more like those of another class. Corners are shares of the image."""
    rows = np.flatnonzero(list(map(len, true)))
    rows = rows[spread_rows(len(rows), _IMAGES)]
    chosen = [true[row][spread_rows(len(true[row]), _BOXES_PER_IMAGE)] for row in rows]
    boxes, images = Boxes.joined(chosen), rows.repeat(list(map(len, chosen)))
    if np.ptp(boxes.labels) == 0:
        return False
    crops = np.concatenate([_crops(files[row], each.corners.tobytes()) for row, each in zip(rows, chosen, strict=True)])
    looks, places = (crops, crops[:, :, ::-1]), (boxes.corners, boxes.mirrored(0, 1).corners)
    return any(_misleads(*features, boxes.labels, images) for features in (looks, places))


@lru_cache(4 * _IMAGES)  # The window prepares the data again after each edit.
def _crops(file: ImageFile, corners: bytes) -> np.ndarray:
    """In grey, and with equal contrast."""
    size = min(file.width, _IMAGE_SIDE), min(file.height, _IMAGE_SIDE)
    picture = as_picture(decode(file.path, size, channels=1))
    boxes = np.frombuffer(corners).reshape(-1, 4).clip(0, 1) * (size * 2)
    crops = np.array([picture.resize((_CROP_SIDE, _CROP_SIDE), box=tuple(box)) for box in boxes], np.float32)
    return (crops - crops.mean((1, 2), keepdims=True)) / (crops.std((1, 2), keepdims=True) + 1)


def _misleads(plain: np.ndarray, mirrored: np.ndarray, labels: np.ndarray, images: np.ndarray) -> bool:
    """Over all classes or in one: is the nearest box of another image of another class much more often?"""
    known = plain.reshape(len(plain), -1)

    def agrees(asked: np.ndarray) -> np.ndarray:
        distances = (known**2).sum(1) - 2 * asked.reshape(known.shape) @ known.T
        distances[images[:, None] == images] = np.inf
        return (labels[distances.argmin(1)] == labels).astype(int)

    lost = agrees(plain) - agrees(mirrored)
    groups = (lost, *(lost[labels == label] for label in np.unique(labels)))
    return any(
        each.mean() > _LEAST_LOSS and each.sum() > _STANDARD_ERRORS * np.sqrt(np.count_nonzero(each)) for each in groups
    )
