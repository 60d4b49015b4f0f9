"""Optimisers and learning-rate schedules."""

from layerwright.optimizers.gradient import Adam, AdamW, Optimizer, Sgd
from layerwright.optimizers.schedules import Constant, Cosine, Exponential, OneCycle, Schedule, Step

__all__ = ["Adam", "AdamW", "Constant", "Cosine", "Exponential", "OneCycle", "Optimizer", "Schedule", "Sgd", "Step"]
