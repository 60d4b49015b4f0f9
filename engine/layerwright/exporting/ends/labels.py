"""The outputs of any classifier."""

from collections.abc import Sequence

import numpy as np

from layerwright import ops
from layerwright.exporting.computation import Arrays, Output, Trial
from layerwright.ops import Tensor


def label_outputs(logits: Tensor, labels: Sequence[str]) -> list[Output]:
    return [
        Output("prediction", logits, "label", tuple(labels)),
        Output("probabilities", ops.activate(logits, "softmax"), names=tuple(labels)),
    ]


def label_trial(inputs: Arrays, predicted: Arrays, labels: Sequence[str]) -> Trial:
    """`predicted` has the columns that the engine's `predict` gives."""
    probabilities = np.column_stack([predicted[f"probability_{label}"] for label in labels])
    return Trial(inputs, [predicted["prediction"], probabilities], lead(probabilities))


def lead(probabilities: np.ndarray) -> np.ndarray:
    """Of the likeliest label over the next."""
    return np.ptp(np.sort(probabilities)[..., -2:], axis=-1)
