"""Geometry of boxes, each given as (x_min, y_min, x_max, y_max), for the layers and the loss that detect objects."""

from collections.abc import Sequence

import numpy as np

from layerwright.ops.formula import Expr, maximum, minimum
from layerwright.ops.layout import reshape, take_slice
from layerwright.ops.tensor import Tensor, generated

CORNERS = 4
CONFIDENCE, FIRST_LOGIT = CORNERS, CORNERS + 1
"""The channels of a detected box that follow its corners."""
_TINY_AREA = 1e-12

Box = Sequence[Expr]


def cell_centres(down: int, across: int) -> Tensor:
    """down:across:2, with the x and y of each cell's centre as shares of the image."""

    def centres() -> np.ndarray:
        return np.stack(np.meshgrid(*((np.arange(cells) + 0.5) / cells for cells in (across, down))), -1)

    return generated((down, across, 2), centres)


def columns(x: Tensor, count: int, shape: Sequence[int]) -> list[Tensor]:
    """The first `count` values along the last axis, each as a tensor of this shape."""
    return [reshape(take_slice(x, -1, index, index + 1), shape) for index in range(count)]


def area(box: Box) -> Expr:
    return maximum(box[2] - box[0], 0) * maximum(box[3] - box[1], 0)


def shared_and_joint_area(a: Box, b: Box) -> tuple[Expr, Expr]:
    """Of the intersection and of the union, which is never zero."""
    shared = area([maximum(a[0], b[0]), maximum(a[1], b[1]), minimum(a[2], b[2]), minimum(a[3], b[3])])
    return shared, area(a) + area(b) - shared + _TINY_AREA


def hull_area(a: Box, b: Box) -> Expr:
    """Of the smallest box around both."""
    return area([minimum(a[0], b[0]), minimum(a[1], b[1]), maximum(a[2], b[2]), maximum(a[3], b[3])]) + _TINY_AREA
