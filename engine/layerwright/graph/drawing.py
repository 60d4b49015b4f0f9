"""A graph with a place for each layer, and the edits that a canvas makes to both."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from layerwright.core.errors import GraphError
from layerwright.graph.graph import Graph
from layerwright.graph.node import Node
from layerwright.layers import Layer

Point = tuple[float, float]

COLUMN_PITCH = 260.0
ROW_PITCH = 90.0


def arrange(graph: Graph) -> dict[str, Point]:
    """Top to bottom, each layer below its sources. A wire that skips rows keeps a lane free in them."""
    rows = _rows(graph)
    readers: dict[str, list[str]] = {node.label: [] for node in graph}
    for node in graph:
        for source in node.sources:
            readers[source].append(node.label)
    x: dict[str, float] = {}
    passing: list[str] = []
    done: set[str] = set()
    places: dict[str, Point] = {}
    for depth, labels in enumerate(rows):
        done.update(labels)
        passing = [label for label in passing if not done.issuperset(readers[label])]
        wanted = {label: x[label] for label in passing}
        for label in labels:
            above = [x[source] for source in graph[label].sources if source in x]
            merges_a_skip = any(source not in rows[depth - 1] for source in graph[label].sources)
            wanted[label] = 0.0 if not above else min(above) if merges_a_skip else sum(above) / len(above)
        ordered = sorted(wanted, key=lambda label: wanted[label])
        packed = [wanted[ordered[0]]]
        for label in ordered[1:]:
            packed.append(max(wanted[label], packed[-1] + COLUMN_PITCH))
        shift = 0.0 if passing else (sum(packed) - sum(wanted.values())) / len(packed)
        x |= {label: left - shift for label, left in zip(ordered, packed, strict=True)}
        places |= {label: (x[label], depth * ROW_PITCH) for label in labels}
        passing += labels
    return places


def _rows(graph: Graph) -> list[list[str]]:
    rows: list[list[str]] = []
    waiting = {node.label: set(node.sources) for node in graph}
    while waiting:
        # A loop has no first layer, so any of them will do.
        ready = [label for label, sources in waiting.items() if waiting.keys().isdisjoint(sources)]
        rows.append(ready or [next(iter(waiting))])
        for label in rows[-1]:
            del waiting[label]
    return rows


@dataclass(frozen=True)
class Drawing:
    graph: Graph
    positions: Mapping[str, Point] = field(default_factory=dict)
    """Empty until a layer is put somewhere by hand: the layout is then automatic."""

    @cached_property
    def places(self) -> dict[str, Point]:
        if all(node.label in self.positions for node in self.graph):
            return {node.label: self.positions[node.label] for node in self.graph}
        return arrange(self.graph)

    def with_graph(self, graph: Graph) -> "Drawing":
        """New layers go below their first source, and push down what is there."""
        if not self.positions:
            return Drawing(graph)
        places = {label: place for label, place in self.places.items() if label in graph}
        for node in graph:
            if node.label not in places:
                lowest = max(places.values(), key=lambda place: place[1], default=(0.0, 0.0))
                left, top = next((places[source] for source in node.sources if source in places), lowest)
                places = {label: (x, y + ROW_PITCH * (y > top)) for label, (x, y) in places.items()}
                places[node.label] = (left, top + ROW_PITCH)
        return Drawing(graph, places)

    def moved(self, places: Mapping[str, Point]) -> "Drawing":
        return Drawing(self.graph, self.places | dict(places))

    def with_loose(self, layer: Layer, place: Point) -> "Drawing":
        """Adds a layer that isn't wired to anything."""
        graph = self.graph.add(layer, sources=())
        return Drawing(graph, self.places | {graph.nodes[-1].label: place})

    def with_inserted(self, layer: Layer, after: str | None = None, before: str | None = None) -> "Drawing":
        """Puts a layer on a wire or after a layer; by default just before the output layer, which fits the task."""
        graph = self.graph
        if layer.max_sources == 0 or not graph.outputs:
            return self.with_graph(graph.add(layer, sources=()))
        if after is None:
            last = graph[graph.outputs[0]]
            after, before = (last.sources[0], last.label) if last.sources else (last.label, None)
        return self.with_graph(graph.insert(layer, after, before))

    def connected(self, source: str, reader: str) -> "Drawing":
        """If `reader` can take no more sources, the new one replaces its last."""
        node = self.graph[reader]
        room = node.layer.max_sources
        if room == 0:
            raise GraphError(f"{reader} is an input, so it can't read from another layer.")
        if reader in self._upstream(source):
            raise GraphError(f"A wire from {source} to {reader} would make a loop.")
        if source in node.sources:
            return self
        kept = node.sources if room is None else node.sources[: room - 1]
        return self.with_graph(self.graph.with_sources(reader, (*kept, source)))

    def without(self, labels: Collection[str], wires: Collection[tuple[str, str]] = ()) -> "Drawing":
        """Removes layers, closing the gaps, and cuts wires between those that stay."""
        graph = self.graph
        for source, reader in wires:
            if source not in labels and reader not in labels:
                graph = graph.with_sources(reader, [each for each in graph[reader].sources if each != source])
        for label in labels:
            graph = graph.remove(label)
        return self.with_graph(graph)

    def renamed(self, label: str, new_label: str) -> "Drawing":
        positions = {new_label if each == label else each: place for each, place in self.positions.items()}
        return Drawing(self.graph.rename(label, new_label), positions)

    def copy(self, labels: Collection[str]) -> str:
        """Some layers and the wires among them, as text for `pasted`."""
        outside = dict.fromkeys(node.label for node in self.graph if node.label not in labels)
        return json.dumps(Graph(tuple(node.rewired(outside) for node in self.graph if node.label in labels)).to_json())

    def pasted(self, text: str, after: str | None = None) -> "Drawing":
        """Adds copied layers under new labels. With `after`, a part with one way in and out goes into the flow."""
        try:
            part = Graph.from_json(json.loads(text))
        except (json.JSONDecodeError, RecursionError):
            raise GraphError("The clipboard holds no layers.") from None
        for node in part.nodes:
            if node.label in self.graph:
                part = part.rename(node.label, _free_label(node.layer.kind, self.graph, part))
        starts = [node for node in part if not node.sources]
        ends = [node.label for node in part if not part.consumers(node.label)]
        if after is None or len(starts) != 1 or len(ends) != 1 or part.inputs:
            graph = replace(self.graph, nodes=(*self.graph, *part))
            right = max((x for x, _ in self.places.values()), default=0.0) + COLUMN_PITCH
            beside = {label: (x + right, y) for label, (x, y) in arrange(part).items()}
            return Drawing(graph, self.places | beside)
        nodes = [node.rewired({after: ends[0]}) for node in self.graph]
        position = self.graph.nodes.index(self.graph[after]) + 1
        nodes[position:position] = [Node(node.label, node.layer, node.sources or (after,)) for node in part]
        return self.with_graph(replace(self.graph, nodes=tuple(nodes)))

    def _upstream(self, label: str) -> set[str]:
        found, frontier = set(), {label}
        while frontier:
            found |= frontier
            frontier = {source for each in frontier for source in self.graph[each].sources} - found
        return found


def _free_label(kind: str, *graphs: Graph) -> str:
    return Graph(tuple({node.label: node for graph in graphs for node in graph}.values())).free_label(kind)
