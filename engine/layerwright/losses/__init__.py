"""Losses, each a formula."""

from layerwright.losses.base import Loss
from layerwright.losses.classes import BinaryCrossEntropy, CrossEntropy, WeightedSquaredError
from layerwright.losses.detection import DetectionLoss
from layerwright.losses.errors import AbsoluteError, Huber, MeanSquaredError, Minkowski, NormalizedSquaredError

__all__ = [
    "AbsoluteError",
    "BinaryCrossEntropy",
    "CrossEntropy",
    "DetectionLoss",
    "Huber",
    "Loss",
    "MeanSquaredError",
    "Minkowski",
    "NormalizedSquaredError",
    "WeightedSquaredError",
]
