"""What a network will cost, known before anything is allocated."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Protocol

from layerwright.backends import backend_for
from layerwright.compiler.layout import Layout
from layerwright.compiler.precision import Scheme
from layerwright.compiler.requests import NothingToTrain, Prediction, Step, Update
from layerwright.core.devices import ComputeSettings
from layerwright.core.shapes import ceil_div, format_bytes, format_shape
from layerwright.core.text_tables import aligned
from layerwright.graph import Graph, LayerInfo
from layerwright.losses import MeanSquaredError
from layerwright.network.arrays import Feed
from layerwright.network.runtime import resolve_numerics
from layerwright.optimizers import Adam, Optimizer, SecondOrder

_USUAL_BATCH, _USUAL_ELEMENTS = 32, 2**26
"""With no batch size given: fewer samples where one layer's results would be more than this."""


class TrainingChoices(Protocol):
    """The training settings that bear on plans."""

    @property
    def optimizer(self) -> Optimizer: ...
    @property
    def l1(self) -> float: ...
    @property
    def l2(self) -> float: ...
    @property
    def clip_norm(self) -> float | None: ...
    @property
    def batch_size(self) -> int: ...
    @property
    def accumulate(self) -> int: ...
    @property
    def recompute(self) -> bool: ...


def update_for(choices: TrainingChoices) -> Update:
    return Update(choices.optimizer, choices.l1, choices.l2, choices.clip_norm)


def lasting_training_bytes(layout: Layout, optimizer: Optimizer, accumulates: bool) -> int:
    """The optimiser's slots, accumulated gradients, and the copy of the best epoch."""
    return (len(optimizer.slots) + accumulates) * layout.trained_bytes + layout.changing_bytes


@dataclass(frozen=True, repr=False)
class Summary:
    """Peak bytes include the parameters, and leave out the data. Training is taken to have validation rows."""

    graph: Graph
    batch_size: int
    trainable_parameters: int
    training_bytes: int
    activation_bytes: int
    """The part of `training_bytes` that grows with the batch."""
    prediction_bytes: int

    @property
    def layers(self) -> Mapping[str, LayerInfo]:
        return self.graph.info

    @property
    def parameters(self) -> int:
        return self.graph.parameter_count

    @property
    def flops(self) -> int:
        """Of the matrix products in one sample's forward pass."""
        return sum(info.flops for info in self.layers.values())

    def __repr__(self) -> str:
        rows = [("Layer", "Kind", "Sources", "Shape", "Parameters", "FLOPs")]
        for label, info in self.layers.items():
            node, counts = self.graph[label], (f"{info.parameters:,}", f"{info.flops:,}")
            rows.append((label, node.layer.kind, ", ".join(node.sources), format_shape(info.shape), *counts))
        lines = aligned(rows, right=2)
        lines.append(
            f"{self.parameters:,} parameters ({self.trainable_parameters:,} trainable), {self.flops:,} FLOPs a sample"
        )
        training = f"{format_bytes(self.training_bytes)} to train, " if self.training_bytes else ""
        lines.append(
            f"Peak memory in batches of {self.batch_size}: {training}{format_bytes(self.prediction_bytes)} to predict"
        )
        return "\n".join(lines)


def summarise(
    graph: Graph,
    compute: ComputeSettings,
    compact: Scheme | None,
    batch_size: int | None,
    choices: TrainingChoices | None,
) -> Summary:
    graph.require_valid()
    widest = max(prod(info.shape) for info in graph.info.values())
    batch = batch_size or (choices.batch_size if choices else min(_USUAL_BATCH, ceil_div(_USUAL_ELEMENTS, widest)))
    numerics = resolve_numerics(graph, compute, compact)
    layout = Layout(graph.analysis.recording.specs, without=compact.by_name if compact else ())
    backend = backend_for(numerics.placement)
    fed = tuple((label, Feed(graph, label).shape) for label in graph.inputs)
    stored = sum(layout.nbytes.values()) + sum(scheme.nbytes for scheme in {numerics.training, numerics.inference})
    prediction = backend.lower(Prediction(batch, fed, graph.outputs).plan(graph, layout, numerics.inference))
    predicting = stored + prediction.nbytes
    if compact:
        return Summary(graph, batch, 0, 0, 0, predicting)

    update, accumulates = update_for(choices) if choices else Update(Adam()), bool(choices and choices.accumulate > 1)
    # Its gradients leave the plan as accumulated ones do.
    accumulates |= isinstance(update.optimizer, SecondOrder)
    targets = tuple((graph.shape(label), "float32") for label in graph.outputs)
    losses, recompute = (MeanSquaredError(),) * len(targets), bool(choices and choices.recompute)
    step = Step(batch, fed, targets, losses, "accumulate" if accumulates else update, recompute)
    try:
        activations = backend.lower(step.plan(graph, layout, numerics.training)).nbytes
    except NothingToTrain:
        return Summary(graph, batch, 0, 0, 0, predicting)
    # Validation reads the weights as prediction does, packed.
    lasting = lasting_training_bytes(layout, update.optimizer, accumulates) + prediction.derived_bytes
    training = stored + lasting + activations
    return Summary(
        graph, batch, sum(layout.specs[name].tensor.size for name in layout.trained), training, activations, predicting
    )
