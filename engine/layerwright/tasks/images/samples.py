"""How images become a classifier's samples, and the few pixels that its linear baseline reads."""

import zlib
from collections.abc import Sequence
from math import isqrt, prod
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from layerwright.core.shapes import Shape
from layerwright.data.augmentation import Mirror, augment
from layerwright.data.images import Crop, ImageFile
from layerwright.data.pixels import Pixels
from layerwright.data.variables import CategoryVariable, Fitted
from layerwright.tasks.base import Arrays
from layerwright.tasks.images.recipe import MAX_SIDE
from layerwright.tasks.tabular import LinearMap
from layerwright.training import Stream
from layerwright.training.streams import spread_rows

Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]

_COARSE_SIDE = 16
_BASELINE_WEIGHTS = 50_000
_TYPICAL_ROWS, _TYPICAL_VALUES = 256, 2**24


class ImagePreprocessing(Fitted):
    """A network reads height:width:channels, from 0 for black to 1 for white."""

    height: Side
    width: Side
    channels: Literal[1, 3]
    target: CategoryVariable
    crop: Crop | None = None
    """Without one, the whole image is stretched to the size."""
    augmentation: float = Field(default=1.0, ge=0)
    mirror: Mirror = "never"
    pretrained: str | None = None
    baselines: dict[str, LinearMap] = Field(default_factory=dict)

    @property
    def shape(self) -> Shape:
        return self.height, self.width, self.channels

    @property
    def classes(self) -> int:
        return len(self.target.levels)

    def pixels(self, files: Sequence[ImageFile], keep: bool = False) -> Pixels:
        return Pixels(files, self.shape, keep, self.crop)

    def coarse(self, images: np.ndarray) -> np.ndarray:
        """Each image as one row: its means over a small grid."""
        for axis, cells in enumerate(self._grid, 1):
            edges = np.arange(cells + 1) * images.shape[axis] // cells
            sizes = np.diff(edges).astype(np.float32).reshape(-1, *[1] * (3 - axis))
            images = np.add.reduceat(images, edges[:-1], axis) / sizes
        return images.reshape(len(images), -1)

    @property
    def _grid(self) -> tuple[int, int]:
        side = max(1, min(_COARSE_SIDE, isqrt(_BASELINE_WEIGHTS // (self.classes * self.channels))))
        return min(side, self.height), min(side, self.width)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.classes or (self.crop and not 0.1 <= self.crop.share <= 1):
            raise ValueError("it has no classes, or an impossible crop")
        weights = [prod(self._grid) * self.channels] * self.classes
        for name, baseline in self.baselines.items():
            if len(baseline.bias) != self.classes or list(map(len, baseline.weights)) not in ([], weights):
                raise ValueError(f"the baseline {name!r} doesn't fit the images")
        return self


class LabelledImages(Stream):
    def __init__(self, preprocessing: ImagePreprocessing, files: Sequence[ImageFile], labels: np.ndarray) -> None:
        self.preprocessing, self.labels = preprocessing, labels
        self.pixels = preprocessing.pixels(files, keep=True)

    def __len__(self) -> int:
        return len(self.labels)

    def load(self, rows: np.ndarray, random: np.random.Generator | None) -> Arrays:
        images = self.pixels.take(rows)
        if random is not None:
            images = augment(images, self.preprocessing.augmentation, self.preprocessing.mirror, random)
        return images, self.labels[rows]

    def typical(self) -> Arrays:
        return self.load(typical_rows(len(self), self.pixels.shape), None)

    def checksum(self) -> int:
        described = [self.preprocessing.model_dump_json(), *(file.checksum for file in self.pixels.files)]
        return zlib.crc32("".join(described).encode(), zlib.crc32(self.labels.tobytes()))


def typical_rows(count: int, shape: Shape) -> np.ndarray:
    """Rows from all over, and fewer of large images."""
    return spread_rows(count, min(_TYPICAL_ROWS, _TYPICAL_VALUES // prod(shape)))
