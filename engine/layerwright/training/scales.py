"""Measures scaling layers on the training rows, once."""

import numpy as np

from layerwright.graph import Graph, in_order
from layerwright.layers.scaling import FittedScale
from layerwright.network import Network
from layerwright.training.steps import Data
from layerwright.training.streams import Streamed


def _output_fed_by(graph: Graph, label: str) -> int | None:
    reached = {label}
    for node in in_order(graph.nodes):
        if reached.intersection(node.sources):
            reached.add(node.label)
    return next((index for index, output in enumerate(graph.outputs) if output in reached), None)


def measure_scales(network: Network, data: Data) -> None:
    graph = network.graph
    if not any(isinstance(node.layer, FittedScale) for node in graph):
        return
    for node in in_order(graph.nodes):
        layer, label = node.layer, node.label
        if not isinstance(layer, FittedScale) or network.states[f"{label}.measured"][0]:
            continue
        if isinstance(data, Streamed):
            data = data.checked(data.stream.typical())
        if layer.measures == "source":
            values = network.predict(dict(zip(graph.inputs, data.inputs, strict=True)), layer=node.sources[0])
        else:
            output = _output_fed_by(graph, label)
            if output is None or data.targets[output].shape[-1] != graph.shape(label)[-1]:
                continue
            values = data.targets[output]
        centre, spread = layer.measure(values)
        network.set_states({f"{label}.centre": centre, f"{label}.spread": spread, f"{label}.measured": np.ones(1)})
