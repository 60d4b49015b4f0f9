"""Random changes to training images, which their boxes follow. Boxes are in pixels here."""

import numpy as np

from layerwright.data.augmentation import Mirror
from layerwright.data.boxes import Boxes

Labelled = tuple[np.ndarray, Boxes]

# The most that each change does at a strength of 1.
_ZOOM = 1.3
_STRETCH = 1.1
_SHIFT = 0.05

_LEAST_VISIBLE = 0.3


def mirrored(pixels: np.ndarray, boxes: Boxes, mirror: Mirror, random: np.random.Generator) -> Labelled:
    for axis in {"never": (), "left_right": (0,), "both_ways": (0, 1)}[mirror]:
        if random.random() < 0.5:
            pixels, boxes = np.flip(pixels, 1 - axis), boxes.mirrored(axis, pixels.shape[1 - axis])
    return pixels, boxes


def moved(pixels: np.ndarray, boxes: Boxes, strength: float, random: np.random.Generator) -> Labelled:
    """Zoomed, stretched and shifted within the same frame. A box that mostly leaves it is dropped."""
    size = np.array(pixels.shape[1::-1])
    zoom = (_ZOOM ** random.uniform(-1, 1) * _STRETCH ** random.uniform(-1, 1, 2)) ** strength
    shift = size * ((1 - zoom) * random.random(2) + strength * random.uniform(-_SHIFT, _SHIFT, 2))
    start, end = np.rint([shift, shift + zoom * size]).clip(0, size).astype(int)
    across, down = ((np.arange(start[axis], end[axis]) + 0.5 - shift[axis]) / zoom[axis] - 0.5 for axis in (0, 1))
    canvas = np.full(pixels.shape, pixels[::8, ::8].mean(), np.float32)
    canvas[start[1] : end[1], start[0] : end[0]] = _sampled(pixels, down, across)
    whole = boxes.scaled(zoom, shift)
    cut = whole.clipped(0, size)
    return canvas, cut[cut.areas > _LEAST_VISIBLE * whole.areas]


def _sampled(pixels: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Bilinear values at these places. Channels are folded into the rows, which keeps NumPy's loops long."""
    channels = pixels.shape[2]
    (above, below, lower), (left, right, further) = map(_between, (down, across), pixels.shape)
    rows = pixels[above].reshape(len(down), -1)
    rows += (pixels[below].reshape(rows.shape) - rows) * lower[:, None]
    result, others = (rows.take((each[:, None] * channels + np.arange(channels)).ravel(), 1) for each in (left, right))
    result += (others - result) * further.repeat(channels)
    return result.reshape(len(down), len(across), channels)


def _between(places: np.ndarray, extent: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pixel before each place, the one after it, and the latter's share."""
    places = places.clip(0, extent - 1)
    before = places.astype(np.intp)
    return before, np.minimum(before + 1, extent - 1), (places - before).astype(np.float32)
