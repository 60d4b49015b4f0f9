"""The size of images, the starter network for them, and how it is trained. All follow from sizes and counts alone."""

from collections.abc import Sequence
from math import log2, sqrt

import numpy as np

from layerwright.core.shapes import Shape, ceil_div
from layerwright.data.images import ImageFile
from layerwright.graph import Graph
from layerwright.layers import BatchNorm, Conv2d, Dense, Dropout, Flatten, MaxPool2d, Scaling
from layerwright.losses import CrossEntropy
from layerwright.optimizers import AdamW, OneCycle
from layerwright.training import TrainingSettings

MAX_SIDE = 1024

_FEW_IMAGES = 3000
_SIDE_FOR_FEW, _SIDE_FOR_MANY = 96, 64
_SMALLEST_PRETRAINED_SIDE = 64
_LARGEST_POOLED_SIDE = 48
_LAST_SIDE = 4
_MAX_FILTERS = 256


def image_size(files: Sequence[ImageFile], chosen: tuple[int, ...], pretrained_side: int | None) -> tuple[int, int]:
    """Height and width, in the proportions of the typical image unless both are chosen."""
    if len(chosen) == 2:
        return chosen[0], chosen[1]
    typical = np.median([(file.height, file.width) for file in files], axis=0)
    side = sqrt(typical.prod())
    if chosen:
        scale = chosen[0] / typical.max()
    elif pretrained_side:
        # Such a network halves its input five times, so small images are enlarged.
        scale = min(pretrained_side, max(_SMALLEST_PRETRAINED_SIDE, 2 * side)) / side
    else:
        scale = min(1, (_SIDE_FOR_FEW if len(files) <= _FEW_IMAGES else _SIDE_FOR_MANY) / side)
    height, width = np.rint(typical * scale).clip(1, MAX_SIDE).astype(int).tolist()
    return height, width


def convolutional_graph(shape: Shape, classes: int, rows: int) -> Graph:
    """Stages that halve the image and double the channels, until a few pixels are left."""
    graph, (height, width, _) = Graph.with_input(shape).add(Scaling()), shape
    convolution, norm = Conv2d(padding="same", bias=False), BatchNorm(activation="relu")
    filters = 64 if classes > 50 and rows > 20_000 else 32
    while sqrt(height * width) > _LARGEST_POOLED_SIDE:
        graph = graph.add(convolution.replace(filters=filters, stride=2)).add(norm)
        height, width = ceil_div(height, 2), ceil_div(width, 2)
    while True:
        window = (min(2, height), min(2, width))
        height, width = height // window[0], width // window[1]
        # Pooling first leaves a quarter as much to normalise.
        graph = graph.add(convolution.replace(filters=filters)).add(MaxPool2d(size=window)).add(norm)
        if height * width <= _LAST_SIDE**2 and filters > 32:
            return with_head(graph.add(Flatten()), classes)
        graph = graph.add(convolution.replace(filters=filters)).add(norm)
        filters = min(2 * filters, _MAX_FILTERS)


def with_head(features: Graph, classes: int) -> Graph:
    return features.add(Dropout(rate=0.2)).add(Dense(units=classes), label="output")


def image_training(rows: int, fine_tuning: bool) -> TrainingSettings:
    """The images that are shown in all grow with the square root of how many there are."""
    effort, fewest, most = (200, 3, 15) if fine_tuning else (1650, 10, 100)
    return TrainingSettings(
        loss=CrossEntropy(),
        optimizer=AdamW(rate=0.0005 if fine_tuning else 0.004, beta2=0.99, weight_decay=0.05),
        schedule=OneCycle(warmup=0.2),
        batch_size=min(32 if fine_tuning else 128, max(16, 2 ** int(log2(sqrt(rows))))),
        epochs=min(most, max(fewest, round(effort / sqrt(rows)))),
    )
