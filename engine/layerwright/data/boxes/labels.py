"""The boxes of one image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

MAX_CLASSES = 1000
MAX_BOXES = 1000
"""In one image."""


@dataclass(frozen=True, eq=False)
class Boxes:
    """`corners` has x_min, y_min, x_max and y_max for each box, and `labels` the number of its class.

    A `crowd` box marks many objects at once, or a doubtful one: to find something there is neither right nor wrong.
    """

    corners: np.ndarray
    labels: np.ndarray
    confidences: np.ndarray
    crowd: np.ndarray

    @classmethod
    def of(cls, corners: ArrayLike, labels: ArrayLike, confidences: ArrayLike = 1, crowd: ArrayLike = False) -> "Boxes":
        numbers = np.asarray(labels, np.int64)
        return cls(
            np.asarray(corners, np.float64).reshape(-1, 4),
            numbers,
            np.broadcast_to(np.asarray(confidences, np.float64), numbers.shape),
            np.broadcast_to(np.asarray(crowd, bool), numbers.shape),
        )

    @classmethod
    def joined(cls, parts: Sequence["Boxes"]) -> "Boxes":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: Any) -> "Boxes":
        return Boxes(*(values[chosen] for values in vars(self).values()))

    @property
    def sides(self) -> np.ndarray:
        return self.corners[:, 2:] - self.corners[:, :2]

    @property
    def areas(self) -> np.ndarray:
        return self.sides.clip(0).prod(1)

    def scaled(self, factors: ArrayLike, shift: ArrayLike = 0) -> "Boxes":
        """Each is one number, or one for x and one for y."""
        return replace(self, corners=(self.corners.reshape(-1, 2, 2) * factors + shift).reshape(-1, 4))

    def clipped(self, low: ArrayLike, high: ArrayLike) -> "Boxes":
        return replace(self, corners=self.corners.reshape(-1, 2, 2).clip(low, high).reshape(-1, 4))

    def mirrored(self, axis: int, extent: float) -> "Boxes":
        corners = self.corners.copy()
        corners[:, [axis, axis + 2]] = extent - corners[:, [axis + 2, axis]]
        return replace(self, corners=corners)

    def transposed(self) -> "Boxes":
        return replace(self, corners=self.corners[:, [1, 0, 3, 2]])
