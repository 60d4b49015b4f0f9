"""Optimisers and learning-rate schedules."""

from layerwright.optimizers.gradient import Adam, AdamW, Optimizer, Sgd
from layerwright.optimizers.schedules import Constant, Cosine, Exponential, OneCycle, Schedule, Step
from layerwright.optimizers.second_order import Lbfgs, LevenbergMarquardt, SecondOrder

__all__ = [
    "Adam",
    "AdamW",
    "Constant",
    "Cosine",
    "Exponential",
    "Lbfgs",
    "LevenbergMarquardt",
    "OneCycle",
    "Optimizer",
    "Schedule",
    "SecondOrder",
    "Sgd",
    "Step",
]
