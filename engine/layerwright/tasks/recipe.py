"""The starter network for a table, and how it is trained."""

from layerwright.graph import Graph
from layerwright.layers import Dense
from layerwright.tasks.base import Prepared
from layerwright.training import TrainingSettings


def starter_graph(prepared: Prepared) -> Graph:
    width = 64 if len(prepared.split.training) < 500 else 128
    graph = Graph.with_input(prepared.input_shape)
    for _ in range(2):
        graph = graph.add(Dense(units=width, activation="silu"))
    return graph.add(Dense(units=prepared.output_shape[-1]), label="output")


def starter_training(prepared: Prepared, loss: str) -> TrainingSettings:
    rows = len(prepared.split.training)
    return TrainingSettings(
        loss=loss,
        optimizer="adamw rate=0.003",
        schedule="one_cycle",
        batch_size=64,
        epochs=max(5, min(200, 1_000_000 // rows)),
    )
