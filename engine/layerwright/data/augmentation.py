"""Random changes that leave what an image shows as it is. Batches are (images, height, width, channels), 0 to 1."""

from typing import Literal

import numpy as np

Mirror = Literal["never", "left_right", "both_ways"]

# The most that each change does at a strength of 1.
_TURN = np.radians(12)
_ZOOM = 0.12
_STRETCH = 0.06
_SHEAR = 0.1
_SHIFT = 0.07
_CONTRAST = 0.15
_BRIGHTNESS = 0.05
_UNCHANGED_SHARE = 0.25
"""Of the images. From these a network still learns classes that differ only by a little of such a change."""


def augment(images: np.ndarray, strength: float, mirror: Mirror, random: np.random.Generator) -> np.ndarray:
    if not strength and mirror == "never":
        return images
    count, height, width, _ = images.shape
    strengths = strength * (random.random(count) >= _UNCHANGED_SHARE)
    turn, zoom, stretch, shear, down, across = strengths * random.uniform(-1, 1, (6, count))
    cos, sin = np.cos(_TURN * turn), np.sin(_TURN * turn)
    matrices = np.array([[cos, -sin, _SHIFT * height * down], [sin + _SHEAR * shear, cos, _SHIFT * width * across]])
    matrices[:, :2] *= np.exp([_ZOOM * zoom + _STRETCH * stretch, _ZOOM * zoom - _STRETCH * stretch])
    for axis in {"never": (), "left_right": (1,), "both_ways": (0, 1)}[mirror]:
        matrices[:, axis] *= random.choice([-1, 1], count)
    return relit(_warped(images, np.moveaxis(matrices, -1, 0).astype(np.float32)), strengths, random)


def relit(images: np.ndarray, strength: float | np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With other contrast and brightness. Hues stay, since colour often is the class."""
    amounts = strength * random.uniform(-1, 1, (2, len(images)))
    contrast, brightness = amounts.astype(np.float32).reshape(2, -1, 1, 1, 1)
    changed = images * np.exp(_CONTRAST * contrast)
    changed += _BRIGHTNESS * brightness
    return changed.clip(0, 1, out=changed)


def _warped(images: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Each matrix takes a pixel's (y, x, 1), from the centre, to where it is read. The edge continues outwards."""
    count, height, width, channels = images.shape
    last = np.array([[height - 1], [width - 1]], np.float32)
    grid = np.indices((height, width), np.float32).reshape(2, -1) - last / 2
    places = (matrices[..., :2] @ grid + (matrices[..., 2:] + last / 2)).clip(0, last)
    corners = np.floor(places)
    down, across = (places - corners)[:, 0], (places - corners)[:, 1]
    index = corners[:, 0].astype(np.intp) * width + corners[:, 1].astype(np.intp)
    index += np.arange(count)[:, None] * (height * width)
    # A channel at a time keeps NumPy's inner loops long. A neighbour beyond the edge has no weight.
    planes = np.moveaxis(images, -1, 0).reshape(channels, -1)
    upper, right, lower, diagonal = (planes.take(index + step, 1, mode="clip") for step in (0, 1, width, width + 1))
    upper += (right - upper) * across
    lower += (diagonal - lower) * across
    upper += (lower - upper) * down
    return np.ascontiguousarray(np.moveaxis(upper, 0, -1)).reshape(images.shape)
