"""The starter network for arrays: a trunk for each input by its number of axes, and a head for each target."""

from collections.abc import Sequence
from math import prod

from layerwright import layers
from layerwright.graph import Graph
from layerwright.graph.node import MAX_LABEL_LENGTH
from layerwright.tasks.arrays.variables import ArrayTarget, ArrayVariable

_WIDTH, _FILTERS, _MOST_FILTERS = 128, 16, 64
_MOST_POSITIONS = 32
_MOST_CHANNELS = 4
_DILATIONS = (1, 2, 4, 1)


def starter_graph(inputs: Sequence[ArrayVariable], targets: Sequence[ArrayTarget]) -> Graph:
    graph, ends = Graph(), []
    for variable in inputs:
        graph = graph.add(layers.Input(shape=variable.shape or (1,)), label=_label(graph, variable.name))
        graph = _as_features(graph, variable)
        ends.append(graph.nodes[-1].label)
    positions = {graph.shape(end)[:-1] for end in ends if end in graph.info}
    shared = positions.pop() if len(positions) == 1 else ()
    if shared and all(target.output_shape[: len(shared)] == shared for target in targets):
        graph = _keeping_positions(_joined(graph, ends), len(shared))
    else:
        shared = ()
        for index, end in enumerate(ends):
            graph, ends[index] = _summed_up(graph, end)
        hidden = layers.Dense(units=_WIDTH, activation="silu")
        graph = _joined(graph, ends).add(hidden).add(hidden)
    trunk = graph.nodes[-1].label
    for target in targets:
        head: list[layers.Layer] = [layers.Dense(units=prod(target.output_shape[len(shared) :]))]
        head += [layers.Reshape(shape=target.output_shape)] * (len(target.output_shape) != len(shared) + 1)
        head += [layers.Unscaling()] * (target.meaning == "numbers")
        for index, layer in enumerate(head, 1):
            label = _label(graph, target.name) if index == len(head) else None
            graph = graph.add(layer, [trunk] if index == 1 else None, label)
    return graph


def _label(graph: Graph, name: str) -> str | None:
    return name if name.strip() and name.isprintable() and len(name) <= MAX_LABEL_LENGTH and name not in graph else None


def _as_features(graph: Graph, variable: ArrayVariable) -> Graph:
    shape = variable.shape
    if variable.ids:
        return graph.add(layers.Embedding(vocabulary=variable.ids, width=2 * _FILTERS))
    if len(shape) == 2 and shape[0] == shape[1] > _MOST_CHANNELS:  # A square is taken for a grey image.
        graph = graph.add(layers.Reshape(shape=(*shape, 1)))
    elif len(shape) == 3 and shape[0] <= _MOST_CHANNELS < shape[2]:
        graph = graph.add(layers.Permute(order=(1, 2, 0)))
    return graph.add(layers.Scaling())


def _joined(graph: Graph, ends: list[str]) -> Graph:
    return graph.add(layers.Concatenate(), ends) if len(ends) > 1 else graph


def _convolution(axes: int, filters: int, **properties: int) -> layers.Layer:
    layer = layers.Conv1d() if axes == 1 else layers.Conv2d()
    return layer.replace(filters=filters, kernel=7 - 2 * axes, padding="same", activation="silu", **properties)


def _keeping_positions(graph: Graph, axes: int) -> Graph:
    for dilation in _DILATIONS:
        graph = graph.add(_convolution(axes, 2 * _FILTERS, dilation=dilation))
    return graph


def _summed_up(graph: Graph, end: str) -> tuple[Graph, str]:
    """With layers that make a vector of this one's result, and the label of the last."""
    filters = _FILTERS
    while end in graph.info and (positions := graph.shape(end)[:-1]):
        if filters > _FILTERS and prod(positions) <= _MOST_POSITIONS:
            graph = graph.add(layers.Flatten(), [end])
        else:
            stride = 2 if prod(positions) > _MOST_POSITIONS else 1
            filters *= 2
            graph = graph.add(_convolution(len(positions), min(filters, _MOST_FILTERS), stride=stride), [end])
        end = graph.nodes[-1].label
    return graph, end
