"""What can be chosen about training."""

from typing import Self

from layerwright.core.properties import Record, prop
from layerwright.core.seeds import SEED_LIMIT
from layerwright.losses import Loss, MeanSquaredError
from layerwright.optimizers import Adam, Constant, Optimizer, Schedule


class TrainingSettings(Record):
    """Training ends at the first limit that is reached."""

    loss: Loss = prop(MeanSquaredError(), "How the distance between outputs and targets is measured.")
    optimizer: Optimizer = prop(Adam(), "How weights follow their gradients.")
    schedule: Schedule = prop(Constant(), "How the learning rate changes in the course of training.")
    batch_size: int = prop(32, "Samples in each step.", ge=1, le=2**24)
    epochs: int | None = prop(
        None,
        "Passes over the training rows. None means 10 (second order: 100), or all that a time budget allows.",
        ge=1,
        le=10**8,
    )
    max_seconds: float | None = prop(None, "A time budget, which the schedule fits itself to.", gt=0)
    patience: int | None = prop(None, "Stop after this many epochs without a better loss.", ge=1)
    loss_goal: float | None = prop(None, "Stop when the training loss is this low.")
    keep_best: bool = prop(True, "With validation rows, end with the weights of the best epoch and not the last.")
    l1: float = prop(0.0, "Adds l1 × Σ|weight| to what is minimised, which drives weights to zero.", ge=0)
    l2: float = prop(0.0, "Adds l2 × Σweight² to what is minimised, which keeps weights small.", ge=0)
    clip_norm: float | None = prop(None, "Scale down a gradient whose length is above this.", gt=0)
    accumulate: int = prop(1, "Batches whose gradients are averaged into one update.", ge=1, le=2**16)
    recompute: bool = prop(False, "Compute activations again for the gradient: less memory, more time.")
    shuffle: bool = prop(True, "Visit the rows in a new order in each epoch.")
    seed: int | None = prop(None, "Seeds shuffling and dropout; none takes the network's seed.", ge=0, lt=SEED_LIMIT)

    def with_rate(self, rate: float) -> Self:
        return self.replace(optimizer=self.optimizer.replace(rate=rate))
