"""Ensembles: copies of a network side by side, which are trained on their own errors and then averaged."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from layerwright.core.errors import GraphError, PropertyError
from layerwright.graph import Graph
from layerwright.layers.shaping import Average, Concatenate, Reshape
from layerwright.network import Network
from layerwright.tasks.base import Arrays, Samples
from layerwright.training import Stream

MAX_MEMBERS = 64


def is_ensemble(graph: Graph) -> bool:
    if graph.problems or len(graph.outputs) != 1:
        return False
    last = graph[graph.outputs[0]]
    shapes = {graph.shape(label) for label in (last.label, *last.sources)}
    return isinstance(last.layer, Average) and [len(shape) for shape in shapes] == [1]


def as_ensemble(graph: Graph, members: int) -> Graph:
    """`members` copies of all but the inputs, joined by an `average` that has the label of the output."""
    if not (isinstance(members, int) and 2 <= members <= MAX_MEMBERS):
        raise PropertyError(f"An ensemble has from 2 to {MAX_MEMBERS} members, and not {members!r}.")
    graph.require_valid()
    output, *others = graph.outputs
    if others or len(graph.shape(output)) > 1 or output in graph.inputs or is_ensemble(graph):
        raise GraphError("An ensemble is made of a network with one output, a vector, that isn't an ensemble yet.")
    if getattr(graph[output].layer, "activation", None) in ("softmax", "sigmoid"):
        raise GraphError(f"Layer {output}: members are averaged as logits. Set its activation to identity first.")
    body = [node for node in graph if node.label not in graph.inputs]
    nodes, ends = [graph[label] for label in graph.inputs], []
    for member in range(1, members + 1):
        labels = {node.label: f"member{member}_{node.label}" for node in body}
        for node in body:
            tied = getattr(node.layer, "tied_to", None)
            layer = node.layer.replace(tied_to=labels[tied]) if tied in labels else node.layer
            nodes.append(replace(node.rewired(labels), label=labels[node.label], layer=layer))
        ends.append(labels[output])
    return replace(graph, nodes=tuple(nodes), chosen_outputs=()).add(Average(), ends, output)


@dataclass(frozen=True)
class Members:
    """How many copies of the targets training needs, and a network that gives the members' mean meanwhile."""

    count: int
    joined: Network

    def samples(self, samples: Samples) -> Samples:
        if self.count == 1:
            return samples
        return _Repeated(samples, self.count) if isinstance(samples, Stream) else _repeated(samples, self.count)


@contextmanager
def members_apart(network: Network) -> Iterator[Members]:
    """While it lasts, an ensemble gives each member's output in place of their mean.

    Members that are trained through their mean make up for each other, and act as one wide network. Apart, their
    errors are independent and partly cancel.
    """
    graph = network.graph
    if not is_ensemble(graph):
        yield Members(1, network)
        return
    last = graph[graph.outputs[0]]
    apart, stacked = graph.with_outputs().with_layer(last.label, Concatenate()), graph.free_label("members")
    shape = (len(last.sources), *graph.shape(last.label))
    network.update_graph(apart.add(Reshape(shape=shape), [last.label], stacked).with_outputs([stacked]))
    try:
        yield Members(len(last.sources), Network(graph=graph).adopt(network.runtime.store, network.compute))
    finally:
        network.update_graph(graph)


def _repeated(samples: Arrays, count: int) -> Arrays:
    return samples[0], np.repeat(samples[1][:, None], count, axis=1)


@dataclass(frozen=True)
class _Repeated(Stream):
    stream: Stream
    count: int

    def __len__(self) -> int:
        return len(self.stream)

    def load(self, rows: np.ndarray, random: np.random.Generator | None) -> Arrays:
        return _repeated(self.stream.load(rows, random), self.count)

    def checksum(self) -> int:
        return self.stream.checksum()

    def batches(self, size: int, random: np.random.Generator | None) -> list[np.ndarray]:
        return self.stream.batches(size, random)
