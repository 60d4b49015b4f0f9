"""Losses for classes."""

from typing import Self

import numpy as np

from layerwright import ops
from layerwright.core.errors import DataError
from layerwright.core.properties import prop
from layerwright.core.shapes import Shape, format_shape
from layerwright.losses.base import Loss, balancing_weights, require_within
from layerwright.ops import Expr, Tensor


class _ClassLoss(Loss):
    class_weights: tuple[float, ...] = prop((), "How much a sample of each class counts; empty for 1.", ge=0)
    balanced: bool = prop(False, "Without class weights, weigh each class by the inverse of its share.")

    def weighted(self, counts: np.ndarray) -> Self:
        if self.class_weights and len(self.class_weights) != len(counts):
            raise DataError(f"There are {len(self.class_weights)} class weights for {len(counts)} classes.")
        return (
            self.replace(class_weights=balancing_weights(counts)) if self.balanced and not self.class_weights else self
        )


class _BinaryLoss(_ClassLoss):
    def targets(self, values: np.ndarray, output_shape: Shape) -> np.ndarray:
        targets = super().targets(values, output_shape)
        require_within(targets, 0, 1, f"The targets of {self.kind}")
        return targets

    def fitted(self, targets: np.ndarray, output_shape: Shape) -> Self:
        positive = targets.sum(dtype=np.float64)
        return self.weighted(np.array([targets.size - positive, positive]))

    def sides(self, target: Expr, if_negative: Expr, if_positive: Expr) -> Expr:
        negative, positive = self.class_weights or (1.0, 1.0)
        return negative * (1 - target) * if_negative + positive * target * if_positive


@Loss.registry.register
class BinaryCrossEntropy(_BinaryLoss):
    """Cross-entropy of each output as one yes-or-no question. It takes logits, and targets from 0 to 1."""

    kind = "binary_cross_entropy"
    includes = "sigmoid"

    def terms(self, output: Tensor, target: Tensor) -> Tensor:
        return ops.apply(lambda x, target: self.sides(target, ops.softplus(x), ops.softplus(-x)), output, target)


@Loss.registry.register
class WeightedSquaredError(_BinaryLoss):
    """Squared error for targets of 0 and 1, with the two classes weighted: by default so that they count alike."""

    kind = "weighted_squared_error"

    balanced: bool = prop(True, "Without class weights, weigh each class by the inverse of its share.")

    def terms(self, output: Tensor, target: Tensor) -> Tensor:
        return ops.apply(lambda x, target: self.sides(target, (x - target) ** 2, (x - target) ** 2), output, target)


@Loss.registry.register
class CrossEntropy(_ClassLoss):
    """-log softmax(output)[label]. It takes logits along the last axis, and whole-number labels from 0."""

    kind = "cross_entropy"
    includes = "softmax"

    smoothing: float = prop(0.0, "The share of each label that is spread over all classes.", ge=0, lt=1)

    def targets(self, values: np.ndarray, output_shape: Shape) -> np.ndarray:
        classes, shape = output_shape[-1], (*output_shape[:-1], 1)
        if classes < 2:
            raise DataError("cross_entropy needs one output for each class. With one output use binary_cross_entropy.")
        if values.shape[1:] not in (shape, shape[:-1]):
            raise DataError(
                f"cross_entropy takes class numbers, not one-hot rows: each target must have the shape "
                f"{format_shape(shape[:-1]) or 1}, and these have {format_shape(values.shape[1:]) or 1}."
            )
        require_within(values, 0, classes - 1, f"With {classes} outputs, labels")
        labels = np.ascontiguousarray(values, np.int32)
        if values.dtype.kind == "f" and not np.array_equal(labels, values):
            raise DataError("cross_entropy takes whole-number labels, and these have fractions.")
        return labels.reshape(len(values), *shape)

    def fitted(self, targets: np.ndarray, output_shape: Shape) -> Self:
        return self.weighted(np.bincount(targets.ravel(), minlength=output_shape[-1]))

    def terms(self, output: Tensor, target: Tensor) -> Tensor:
        classes = output.shape[-1]

        def term(logit: Expr, label: Expr, column: Expr, weight: Expr) -> Expr:
            shifted = logit - ops.row_max(logit)
            share = ops.where(ops.equal(label, column), 1 - self.smoothing, 0.0) + self.smoothing / classes
            # Only the label's term counts, so the mean over classes is undone.
            return classes * weight * share * (ops.log(ops.row_sum(ops.exp(shifted))) - shifted)

        return ops.apply(term, output, target, ops.positions(classes), ops.constant(self.class_weights or 1.0))
