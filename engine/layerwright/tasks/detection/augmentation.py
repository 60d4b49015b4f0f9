"""Random changes to training images, which their boxes follow. Boxes are in pixels here."""

from collections.abc import Sequence

import numpy as np

from layerwright.data.augmentation import Mirror
from layerwright.data.boxes import Boxes

TILES = 4

Labelled = tuple[np.ndarray, Boxes]

# The most that each change does at a strength of 1.
_ZOOM = 1.3
_STRETCH = 1.1
_LEAST_VISIBLE = 0.35


def mirrored(pixels: np.ndarray, boxes: Boxes, mirror: Mirror, random: np.random.Generator) -> Labelled:
    for axis in {"never": (), "left_right": (0,), "both_ways": (0, 1)}[mirror]:
        if random.random() < 0.5:
            pixels, boxes = np.flip(pixels, 1 - axis), boxes.mirrored(axis, pixels.shape[1 - axis])
    return pixels, boxes


def mosaic(tiles: Sequence[Labelled], strength: float, random: np.random.Generator) -> Labelled:
    """Parts of four zoomed images that meet at a random point. The first image gets the largest part."""
    first = tiles[0][0]
    height, width, _ = first.shape
    canvas = np.full(first.shape, first[::8, ::8].mean(), np.float32)
    x, y = random.integers((width + 1, height + 1))
    areas = np.array([[0, 0, x, y], [x, 0, width, y], [0, y, x, height], [x, y, width, height]])
    areas = areas[np.argsort(-(areas[:, 2:] - areas[:, :2]).prod(1))]
    kept = [_paste(canvas, area, *tile, strength, random) for tile, area in zip(tiles, areas, strict=True)]
    return canvas, Boxes.joined(kept)


def _paste(
    canvas: np.ndarray, area: np.ndarray, pixels: np.ndarray, boxes: Boxes, strength: float, random: np.random.Generator
) -> Boxes:
    """Fills the area with a random part of the zoomed image, or puts all of it somewhere in the area."""
    zoom = (_ZOOM ** random.uniform(-1, 1) * _STRETCH ** random.uniform(-1, 1, 2)) ** strength
    room, whole = area[2:] - area[:2], zoom * pixels.shape[1::-1]
    shown = np.minimum(room, whole.astype(int))
    if not shown.all():
        return boxes[:0]
    start, corner = random.uniform(0, whole - shown), area[:2] + random.integers(room - shown + 1)
    across, down = ((start[axis] + np.arange(shown[axis]) + 0.5) / zoom[axis] - 0.5 for axis in (0, 1))
    end = corner + shown
    canvas[corner[1] : end[1], corner[0] : end[0]] = _sampled(pixels, down, across)
    moved = boxes.scaled(zoom, corner - start)
    cut = moved.clipped(corner, end)
    # An object that fills most of the part is no background, however much of it is cut off.
    return cut[cut.areas > _LEAST_VISIBLE * np.minimum(moved.areas, 2 * shown.prod())]


def _sampled(pixels: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Bilinear values at these rising places. Channels are folded into the rows, which keeps NumPy's loops long."""
    channels = pixels.shape[2]
    first, last = max(int(across[0]), 0), int(across[-1]) + 2
    part = pixels[:, first:last]
    (above, below, lower), (left, right, further) = _between(down, len(part)), _between(across - first, part.shape[1])
    rows = part[above].reshape(len(down), -1)
    rows += (part[below].reshape(rows.shape) - rows) * lower[:, None]
    result, others = (rows.take((each[:, None] * channels + np.arange(channels)).ravel(), 1) for each in (left, right))
    result += (others - result) * further.repeat(channels)
    return result.reshape(len(down), len(across), channels)


def _between(places: np.ndarray, extent: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pixel before each place, the one after it, and the latter's share."""
    places = places.clip(0, extent - 1)
    before = places.astype(np.intp)
    return before, np.minimum(before + 1, extent - 1), (places - before).astype(np.float32)
