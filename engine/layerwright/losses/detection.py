"""The loss of a one-stage detector."""

import numpy as np

from layerwright import ops
from layerwright.core.errors import DataError
from layerwright.core.properties import prop
from layerwright.core.shapes import Shape, format_shape
from layerwright.losses.base import Loss, require_within
from layerwright.ops import Expr, Tensor
from layerwright.ops.boxes import CORNERS, FIRST_LOGIT, cell_centres, columns, hull_area, shared_and_joint_area

_CORE_SHARE = 0.3
_CORE_CELLS = (0.9, 2.5)


@Loss.registry.register
class DetectionLoss(Loss):
    """Focal loss on the classes and 1 - generalised IoU on the boxes, for the output of a detection layer.

    A target is a list of boxes: x_min, y_min, x_max, y_max as shares of the image, then the class; -1 marks an unused
    row. Each box is learned by the cells near its centre.
    """

    kind = "detection"

    box_weight: float = prop(2.0, "How much the boxes count beside the classes.", ge=0)

    def targets(self, values: np.ndarray, output_shape: Shape) -> np.ndarray:
        classes = output_shape[-1] - FIRST_LOGIT
        if len(output_shape) != 3 or classes < 1:
            raise DataError(
                f"The loss detection needs a detection layer, and the output is {format_shape(output_shape)}."
            )
        if values.ndim != 3 or values.shape[-1] != CORNERS + 1 or not values.shape[1]:
            raise DataError(
                "Each target of detection must have the shape boxes:5 (x_min, y_min, x_max, y_max, class), and these"
                f" have {format_shape(values.shape[1:]) or 1}."
            )
        require_within(values[..., CORNERS], -1, classes - 1, f"With {classes} classes, labels")
        require_within(np.where(values[..., CORNERS:] < 0, 0, values[..., :CORNERS]), 0, 1, "The corners of boxes")
        return np.ascontiguousarray(values, np.float32)

    def terms(self, output: Tensor, target: Tensor) -> Tensor:
        batch, down, across, channels = output.shape
        each_cell, classes = (batch, down * across, 1), channels - FIRST_LOGIT
        *true_box, label, taught = _assigned(target, down, across)

        def box_term(taught: Expr, *corners: Expr) -> Expr:
            found, true = corners[:CORNERS], corners[CORNERS:]
            shared, joint = shared_and_joint_area(found, true)
            return taught * (2 - shared / joint - joint / hull_area(found, true))

        def class_terms(logit: Expr, column: Expr, label: Expr, taught: Expr) -> list[Expr]:
            error = ops.where(ops.equal(ops.to_float(column), label) & (taught > 0), -logit, logit)
            return [ops.sigmoid(error) ** 2 * ops.softplus(error)]

        misplaced = ops.apply(box_term, taught, *columns(output, CORNERS, each_cell), *true_box)
        logits = ops.reshape(ops.take_slice(output, -1, FIRST_LOGIT, channels), (*each_cell[:2], classes))
        (misnamed,) = ops.apply_many(class_terms, logits, ops.positions(classes), label, taught, shape=each_cell)
        return (misnamed + self.box_weight * misplaced) * (taught.size / ops.maximum(ops.total(taught), 1))


def _assigned(target: Tensor, down: int, across: int) -> list[Tensor]:
    """For each cell: the corners and class of the box to whose core it belongs most, and 1 if there is one, or 0."""
    batch, count, _ = target.shape
    cells, boxes = down * across, columns(target, CORNERS + 1, (batch, 1, count))

    def off_centre(centre: Expr, low: Expr, high: Expr, cells: int) -> Expr:
        core = ops.minimum(ops.maximum((high - low) * _CORE_SHARE, _CORE_CELLS[0] / cells), _CORE_CELLS[1] / cells)
        return ((centre - (low + high) / 2) / core) ** 2

    def nearness(x: Expr, y: Expr, x_min: Expr, y_min: Expr, x_max: Expr, y_max: Expr, label: Expr) -> Expr:
        return ops.where(label < 0, 0.0, 1 - off_centre(x, x_min, x_max, across) - off_centre(y, y_min, y_max, down))

    def first_nearest(near: Expr, nearest: Expr, place: Expr) -> Expr:
        return ops.where((near >= nearest) & (near > 0), count - ops.to_float(place), 0.0)

    def of_owner(rank: Expr, place: Expr, *box: Expr) -> list[Expr]:
        owns = ops.equal(rank, count - ops.to_float(place))
        return [ops.where(owns, value, 0.0) for value in (*box, 1.0)]

    near, places = (
        ops.apply(nearness, *columns(cell_centres(down, across), 2, (cells, 1)), *boxes),
        ops.positions(count),
    )
    ranks = ops.apply(first_nearest, near, ops.reduce_max(near, -1, keep_axes=True), places)
    return ops.apply_many(of_owner, ops.reduce_max(ranks, -1, keep_axes=True), places, *boxes, shape=(batch, cells, 1))
