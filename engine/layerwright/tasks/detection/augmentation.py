"""Random changes to training images, which their boxes follow."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from layerwright.data.boxes.labels import Boxes

if TYPE_CHECKING:
    from PIL.Image import Image

Flips = Literal["none", "horizontal", "both"]
Size = tuple[int, int]
Labelled = tuple["Image", Boxes]

BACKGROUND = (128, 128, 128)

_ZOOM = 1.3
_STRETCH = 1.1
_LEAST_VISIBLE = 0.35
_CONTRAST, _BRIGHTNESS, _TINT = 0.25, 0.1, 0.04


def mosaic(tiles: Sequence[Labelled], size: Size, flips: Flips, random: np.random.Generator) -> Labelled:
    """Four images that meet at a random point, each zoomed and flipped by chance. Boxes are in pixels."""
    from PIL import Image

    canvas, kept = Image.new("RGB", size, BACKGROUND), []
    x, y = (int(random.integers(extent + 1)) for extent in size)
    areas = np.array([[0, 0, x, y], [x, 0, size[0], y], [0, y, x, size[1]], [x, y, *size]])
    for (image, boxes), area in zip(tiles, areas[np.argsort(-(areas[:, 2:] - areas[:, :2]).prod(1))], strict=True):
        image, boxes = _flipped(image, boxes, flips, random)
        kept.append(_paste(canvas, area, image, boxes, random))
    return canvas, Boxes.joined(kept)


def _flipped(image: "Image", boxes: Boxes, flips: Flips, random: np.random.Generator) -> Labelled:
    from PIL.Image import Transpose

    for axis in range(("none", "horizontal", "both").index(flips)):
        if random.random() < 0.5:
            image = image.transpose((Transpose.FLIP_LEFT_RIGHT, Transpose.FLIP_TOP_BOTTOM)[axis])
            boxes = boxes.mirrored(axis, image.size[axis])
    return image, boxes


def _paste(canvas: "Image", area: np.ndarray, image: "Image", boxes: Boxes, random: np.random.Generator) -> Boxes:
    """Fills the area with a random part of the zoomed image, or puts all of it somewhere in the area."""
    from PIL.Image import Resampling

    zoom = _ZOOM ** random.uniform(-1, 1) * _STRETCH ** random.uniform(-1, 1, 2)
    room, whole = area[2:] - area[:2], np.array(image.size) * zoom
    shown = np.minimum(room, whole.astype(int))
    if not shown.all():
        return boxes[:0]
    start, corner = random.uniform(0, whole - shown), area[:2] + random.integers(room - shown + 1)
    source = np.concatenate([start / zoom, np.minimum((start + shown) / zoom, image.size)])
    canvas.paste(image.resize(tuple(shown), Resampling.BILINEAR, tuple(source)), tuple(corner))
    moved = boxes.scaled(zoom, corner - start)
    cut = moved.clipped(corner, corner + shown)
    return cut[cut.areas > _LEAST_VISIBLE * np.minimum(moved.areas, shown.prod() * 2)]


def recoloured(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For one image with values from -1 to 1."""
    gain = 1 + random.uniform(-_CONTRAST, _CONTRAST) + random.uniform(-_TINT, _TINT, 3)
    offset = 2 * (random.uniform(-_BRIGHTNESS, _BRIGHTNESS) + random.uniform(-_TINT, _TINT, 3))
    rows = pixels.reshape(len(pixels), -1)
    gain, offset = (np.tile(each.astype(np.float32), pixels.shape[1]) for each in (gain, offset))
    return (rows * gain + offset).reshape(pixels.shape)
