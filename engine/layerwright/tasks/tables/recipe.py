"""The starter network for a table, and how it is trained. Both follow from the numbers of rows and features alone."""

from dataclasses import dataclass
from math import ceil, log2, sqrt

from layerwright.graph import Graph
from layerwright.layers import Dense, Periodic
from layerwright.losses import Loss
from layerwright.optimizers import AdamW, OneCycle
from layerwright.tasks.base import Prepared
from layerwright.training import TrainingSettings

_RATE = 0.003
_MAX_WAVES = 1024
_MIN_STEPS = 1000
_MIN_EPOCHS = 5
_FLOP_BUDGET = 6e11


@dataclass(frozen=True)
class Recipe:
    """The values for a table of a few thousand rows. Smaller ones get smoother waves, larger ones less restraint."""

    frequency: float
    dropout: float
    weight_decay: float
    epochs: int

    def graph(self, prepared: Prepared) -> Graph:
        rows, numbers = len(prepared.split.training), prepared.preprocessing.number_width
        waves = Periodic(
            waves=min(8, ceil(_MAX_WAVES / max(numbers, 1))),
            features=numbers,
            frequency=round(self.frequency * min(1, sqrt(rows / 1000)), 2),
        )
        hidden = Dense(
            units=64 if rows < 200 else 128 if rows < 30_000 else 256,
            activation="silu",
            dropout=round(self.dropout * min(1, 10_000 / rows), 2),
            initializer="pytorch",
        )
        graph = Graph.with_input(prepared.input_shape).add(waves).add(hidden).add(hidden).add(hidden)
        return graph.add(Dense(units=prepared.output_shape[-1], initializer="pytorch"), label="output")

    def training(self, prepared: Prepared, loss: str) -> TrainingSettings:
        rows, parameters = len(prepared.split.training), self.graph(prepared).parameter_count
        return one_cycle_training(rows, parameters, loss, self.epochs, self.weight_decay)


def one_cycle_training(rows: int, parameters: int, loss: str, epochs: int, weight_decay: float) -> TrainingSettings:
    """Few rows get more than `epochs`, and many rows or parameters get fewer."""
    batch = min(512, max(16, 2 ** int(log2(sqrt(rows)))))
    steps_per_epoch = ceil(rows / batch)
    affordable = _FLOP_BUDGET / (6 * parameters * rows)
    # Decay acts at every step: bounded so that a weight outlasts a few epochs however many steps they have.
    decay = min(weight_decay, 1 / (2 * _RATE * steps_per_epoch))
    return TrainingSettings(
        loss=Loss.registry.create(loss),
        optimizer=AdamW(rate=_RATE, beta2=0.99, weight_decay=float(f"{decay:.2g}")),
        schedule=OneCycle(),
        batch_size=batch,
        epochs=max(_MIN_EPOCHS, int(min(max(epochs, _MIN_STEPS / steps_per_epoch), affordable))),
    )
