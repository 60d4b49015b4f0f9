"""The starter detector and how it is trained. Both follow from the numbers and sizes of images and boxes alone."""

from layerwright.graph import Graph
from layerwright.layers import Add, BatchNorm, Conv2d, Detection, NonMaxSuppression, ResidualBlock, Scaling, Upsample
from layerwright.losses import DetectionLoss
from layerwright.optimizers import AdamW, OneCycle
from layerwright.tasks.base import Prepared
from layerwright.tasks.detection.fitted import CELL
from layerwright.training import TrainingSettings

_MANY_IMAGES = 2000
_WANTED_SAMPLES = 30_000
_EPOCHS = (5, 30, 300)
"""The least; the least if they are affordable; and the most."""
_FLOP_BUDGET = 2e14


def starter_graph(prepared: Prepared) -> Graph:
    """Residual stages halve the image. The way back up adds what the coarse ones saw to a grid of fine cells."""
    fitted, width = prepared.preprocessing, 16 if len(prepared.split.training) < _MANY_IMAGES else 24
    graph = Graph.with_input(prepared.input_shape).add(Scaling())
    graph = _convolved(_convolved(graph, width, stride=2), 2 * width, stride=2)
    stages = []
    for factor in (4, 6, 8, 8)[: 3 + fitted.has_large_boxes]:
        graph = graph.add(ResidualBlock(filters=factor * width, stride=2))
        stages.append((graph.nodes[-1].label, factor * width))
    for label, filters in reversed(stages[:-1]):
        graph = _convolved(graph, filters, kernel=1 if label == stages[-2][0] else 3).add(Upsample())
        graph = graph.add(Add(), [graph.nodes[-1].label, label])
    head = Detection(classes=len(fitted.classes), box_size=max(0.1, round(fitted.box_side / CELL, 1)))
    return _convolved(graph, 4 * width).add(head, label="detection").add(NonMaxSuppression(), label="suppression")


def _convolved(graph: Graph, filters: int, kernel: int = 3, stride: int = 1) -> Graph:
    layer = Conv2d(filters=filters, kernel=(kernel,), stride=(stride,), padding="same", bias=False, initializer="he")
    return graph.add(layer).add(BatchNorm(activation="relu"))


def starter_training(prepared: Prepared) -> TrainingSettings:
    images, (least, usual, most) = len(prepared.split.training), _EPOCHS
    affordable = _FLOP_BUDGET / (3 * sum(info.flops for info in starter_graph(prepared).info.values()) * images)
    return TrainingSettings(
        loss=DetectionLoss(),
        optimizer=AdamW(rate=0.004, beta2=0.99, weight_decay=0.05),
        schedule=OneCycle(warmup=0.15),
        batch_size=8 if images < _MANY_IMAGES else 16,
        epochs=max(least, int(min(max(usual, _WANTED_SAMPLES / images), affordable, most))),
    )
