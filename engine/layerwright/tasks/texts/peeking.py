"""A network that is to predict the next token must not see it, or training only teaches it to copy."""

from collections.abc import Collection, Iterator

from layerwright.graph import Graph, Node, Problem
from layerwright.graph.tracing import in_order
from layerwright.layers import Attention, Conv1d, ResidualBlock, TransformerBlock


def peeking_problems(graph: Graph, label: str) -> Iterator[Problem]:
    """The built-in layers that show one step of this input the later ones."""
    following = {label}
    for node in in_order(graph.nodes):
        if following.intersection(node.sources):
            following.add(node.label)
            if remedy := _remedy(node, following):
                yield Problem(node.label, f"It sees later steps, and so the token that is to be predicted. {remedy}")


def _remedy(node: Node, following: Collection[str]) -> str | None:
    layer = node.layer
    if isinstance(layer, Attention | TransformerBlock) and node.sources[-1] in following:
        crosses = isinstance(layer, TransformerBlock) and len(node.sources) == 2
        return "Connect its second source elsewhere." if crosses else None if layer.causal else "Set causal=true."
    if isinstance(layer, TransformerBlock) and not layer.causal:
        return "Set causal=true."
    if isinstance(layer, Conv1d) and max(layer.kernel) > 1 and layer.padding != "causal":
        return "Set padding=causal."
    if isinstance(layer, ResidualBlock) and layer.kernel > 1:
        return "Use conv1d layers with padding=causal."
    return "Set bidirectional=false." if getattr(layer, "bidirectional", False) else None
