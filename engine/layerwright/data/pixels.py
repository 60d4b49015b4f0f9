"""The pixels of many images at one size: kept once decoded if they fit in memory, else decoded whenever needed."""

from collections.abc import Sequence
from functools import partial
from math import prod

import numpy as np

from layerwright.core.memory import available_bytes
from layerwright.core.shapes import Shape
from layerwright.data.images import Crop, ImageFile, decode, for_each_file

_MEMORY_SHARE = 0.25


class Pixels:
    """As many images are kept as a share of the free memory holds. The values don't depend on which."""

    def __init__(self, files: Sequence[ImageFile], shape: Shape, keep: bool = True, crop: Crop | None = None) -> None:
        self.files, self.shape, self._crop = files, shape, crop
        self._dtype = np.uint16 if any(file.deep for file in files) else np.uint8
        room = int(_MEMORY_SHARE * available_bytes()) // (prod(shape) * self._dtype().itemsize) if keep else 0
        self._kept = np.empty((min(room, len(files)), *shape), self._dtype)
        self._known = np.zeros(len(files), bool)

    def __len__(self) -> int:
        return len(self.files)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """(rows, height, width, channels), from 0 for black to 1 for white."""
        height, width, channels = self.shape
        pixels, known = np.empty((len(rows), *self.shape), self._dtype), self._known[rows]
        pixels[known] = self._kept[rows[known]]
        if not known.all():
            paths = [self.files[row].path for row in rows[~known]]
            read = partial(decode, size=(width, height), channels=channels, dtype=self._dtype, crop=self._crop)
            pixels[~known] = for_each_file(read, paths)
            keep = ~known & (rows < len(self._kept))
            self._kept[rows[keep]] = pixels[keep]
            self._known[rows[keep]] = True
        return pixels / np.float32(np.iinfo(self._dtype).max)
