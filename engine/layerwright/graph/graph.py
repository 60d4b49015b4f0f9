"""Layers wired together. A graph is a value: every edit gives a new one, and an invalid one can still be held."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any

from layerwright.core.errors import GraphError, LayerwrightError, unknown_name
from layerwright.core.shapes import Shape
from layerwright.graph.node import Node, Problem
from layerwright.graph.tracing import LayerInfo, Trace, trace
from layerwright.layers import Input, Layer

MAX_LAYERS = 10_000


@dataclass(frozen=True)
class Graph:
    nodes: tuple[Node, ...] = ()
    chosen_outputs: tuple[str, ...] = ()
    """If empty, the outputs are the layers that nothing reads."""
    output_variables: tuple[str, ...] = ()
    """Names for the features of the first output."""

    def __post_init__(self) -> None:
        if len(self.nodes) > MAX_LAYERS:
            raise GraphError(f"A network can have at most {MAX_LAYERS:,} layers.")
        if len(self._by_label) < len(self.nodes):
            repeated = next(node.label for node in self.nodes if self._by_label[node.label] is not node)
            raise GraphError(f"There is already a layer labelled {repeated!r}.")
        for label in (*self.chosen_outputs, *(source for node in self.nodes for source in node.sources)):
            self[label]

    @classmethod
    def with_input(cls, shape: Any, **properties: Any) -> "Graph":
        return cls((Node("input", Input(shape=shape, **properties)),))

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def __len__(self) -> int:
        return len(self.nodes)

    def __contains__(self, label: object) -> bool:
        return label in self._by_label

    def __getitem__(self, label: str) -> Node:
        if label not in self._by_label:
            raise GraphError(unknown_name("layer", label, self._by_label))
        return self._by_label[label]

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self.nodes, self.chosen_outputs, self.output_variables)

    @cached_property
    def _by_label(self) -> Mapping[str, Node]:
        return {node.label: node for node in self.nodes}

    def find(self, kind: str) -> tuple[str, ...]:
        """The labels of the layers of one kind."""
        return tuple(node.label for node in self.nodes if node.layer.kind == kind.lower())

    def consumers(self, label: str) -> tuple[str, ...]:
        return tuple(node.label for node in self.nodes if self[label].label in node.sources)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return self.find("input")

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        read = {source for node in self.nodes for source in node.sources}
        ends = tuple(node.label for node in self.nodes if node.label not in read)
        return self.chosen_outputs or tuple(label for label in ends if label not in self.inputs) or ends

    # What follows from the layers' forward passes, with nothing allocated.

    @cached_property
    def analysis(self) -> Trace:
        return trace(self.nodes, batch=1)

    @property
    def info(self) -> Mapping[str, LayerInfo]:
        """Shape, parameters and FLOPs of each layer that has no problem at or before it."""
        return self.analysis.info

    def shape(self, label: str) -> Shape:
        """The shape of one sample of a layer's result."""
        if self[label].label not in self.info:
            self.require_valid()
        return self.info[label].shape

    @property
    def parameter_count(self) -> int:
        return sum(info.parameters for info in self.info.values())

    @cached_property
    def problems(self) -> tuple[Problem, ...]:
        problems = list(self.analysis.problems)
        if not self.inputs:
            problems.append(Problem("", "The network has no input."))
        first = self.info.get(self.outputs[0]) if self.outputs else None
        if first and self.output_variables and first.shape[-1] != len(self.output_variables):
            message = f"{len(self.output_variables)} output variables are named, but there are {first.shape[-1]}."
            problems.append(Problem(self.outputs[0], message))
        return tuple(problems)

    def require_valid(self) -> None:
        if self.problems:
            raise GraphError("\n".join(map(str, self.problems)))

    # Edits.

    def free_label(self, kind: str) -> str:
        return next(label for number in count(1) if (label := f"{kind}_{number}") not in self)

    def add(self, layer: Layer, sources: Sequence[str] | None = None, label: str | None = None) -> "Graph":
        """Appends a layer, which by default follows the last one."""
        if sources is None:
            sources = [node.label for node in self.nodes[-1:] if layer.max_sources != 0]
        node = Node(self.free_label(layer.kind) if label is None else label, layer, _labels(sources))
        return replace(self, nodes=(*self.nodes, node))

    def insert(self, layer: Layer, after: str, before: str | None = None, label: str | None = None) -> "Graph":
        """Puts a layer on the wire from `after` to `before`, or on every wire that leaves `after`."""
        node = Node(self.free_label(layer.kind) if label is None else label, layer, (after,))
        nodes = [each.rewired({after: node.label}) if before in (None, each.label) else each for each in self.nodes]
        nodes.insert(self.nodes.index(self[after]) + 1, node)
        outputs = (node.label if each == after and before is None else each for each in self.chosen_outputs)
        return replace(self, nodes=tuple(nodes), chosen_outputs=tuple(outputs))

    def remove(self, label: str) -> "Graph":
        """Takes a layer out; what read it now reads its first source."""
        heir = next((source for source in self[label].sources if source != label), None)
        nodes = tuple(node.rewired({label: heir}) for node in self.nodes if node.label != label)
        outputs = (heir if each == label else each for each in self.chosen_outputs)
        return replace(self, nodes=nodes, chosen_outputs=tuple(dict.fromkeys(each for each in outputs if each)))

    def rename(self, label: str, new_label: str) -> "Graph":
        def renamed(node: Node) -> Node:
            tied = getattr(node.layer, "tied_to", None) == label
            layer = node.layer.replace(tied_to=new_label) if tied else node.layer
            return Node(new_label if node is self[label] else node.label, layer, node.sources).rewired(
                {label: new_label}
            )

        outputs = tuple(new_label if each == label else each for each in self.chosen_outputs)
        return replace(self, nodes=tuple(map(renamed, self.nodes)), chosen_outputs=outputs)

    def with_layer(self, label: str, layer: Layer) -> "Graph":
        return self._with_node(replace(self[label], layer=layer))

    def with_properties(self, label: str, /, *assignments: str, **properties: Any) -> "Graph":
        return self.with_layer(label, self[label].layer.replace(*assignments, **properties))

    def frozen_up_to(self, label: str | None) -> "Graph":
        """With this layer and all that lead to it frozen, and no others."""
        frozen, waiting = set(), [] if label is None else [label]
        while waiting:
            frozen.add((node := self[waiting.pop()]).label)
            waiting += set(node.sources) - frozen

        def changed(node: Node) -> Node:
            weighted = "frozen" in node.layer.properties()
            return replace(node, layer=node.layer.replace(frozen=node.label in frozen)) if weighted else node

        return replace(self, nodes=tuple(map(changed, self.nodes)))

    def with_sources(self, label: str, sources: Sequence[str]) -> "Graph":
        return self._with_node(replace(self[label], sources=_labels(sources)))

    def with_outputs(self, labels: Sequence[str] = (), variables: Sequence[str] = ()) -> "Graph":
        return replace(self, chosen_outputs=_labels(labels), output_variables=_labels(variables))

    def _with_node(self, new: Node) -> "Graph":
        return replace(self, nodes=tuple(new if node.label == new.label else node for node in self.nodes))

    # Files.

    def to_json(self) -> dict[str, Any]:
        return {
            "layers": [
                {"label": node.label, "sources": list(node.sources), "layer": node.layer.to_json()}
                for node in self.nodes
            ],
            "outputs": list(self.chosen_outputs),
            "output_variables": list(self.output_variables),
        }

    @classmethod
    def from_json(cls, document: Any) -> "Graph":
        try:
            rows = document["layers"][: MAX_LAYERS + 1]
            nodes = (Node(row["label"], Layer.registry.resolve(row["layer"]), _labels(row["sources"])) for row in rows)
            return cls(tuple(nodes), _labels(document["outputs"]), _labels(document["output_variables"]))
        except LayerwrightError:
            raise
        except (KeyError, TypeError) as error:
            raise GraphError(f"The description of the network is damaged ({type(error).__name__}: {error}).") from None


def _labels(labels: str | Iterable[str]) -> tuple[str, ...]:
    labels = (labels,) if isinstance(labels, str) else tuple(labels)
    if not all(isinstance(label, str) for label in labels):
        raise GraphError("Layers and variables are named by text.")
    return labels
