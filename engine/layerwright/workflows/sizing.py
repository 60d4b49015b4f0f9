"""Making any network wider or deeper, with its outputs left as they are."""

from math import lcm

from layerwright.graph import Graph, Node, in_order
from layerwright.optimizers import LevenbergMarquardt
from layerwright.training import TrainingSettings
from layerwright.training.objective import SQUARES

_WIDTHS = ("units", "filters", "hidden", "width")
_DIVISORS = ("heads", "groups")
_PARAMETERS_TO_SOLVE_FOR = 1200
_NARROWINGS = [0.8**step for step in range(13)]


def _widths(node: Node) -> dict[str, int]:
    return {name: value for name, value in node.layer if name in _WIDTHS and isinstance(value, int)}


def hidden_layers(graph: Graph) -> list[Node]:
    """All but the inputs, the layers that give the outputs their size, and what follows those."""
    ends, pending = set(graph.inputs), list(graph.outputs)
    while pending:
        if (node := graph[pending.pop()]).label not in ends:
            ends.add(node.label)
            pending += () if _widths(node) else node.sources
    return [node for node in in_order(graph.nodes) if node.label not in ends]


def _resizable(graph: Graph) -> list[Node]:
    return [node for node in hidden_layers(graph) if _widths(node) and not getattr(node.layer, "frozen", False)]


def with_width(graph: Graph, factor: float) -> Graph:
    """Layers that were equally wide stay so, and heads and groups still divide them."""
    divisors = (value * (2 if name == "heads" else 1) for n in graph for name, value in n.layer if name in _DIVISORS)
    divisor = lcm(*divisors)

    def scaled(width: int) -> int:
        step = lcm(divisor, 8 if width * factor >= 32 else 1)
        return width if factor == 1 else max(1, round(width * factor / step)) * step

    for node in _resizable(graph):
        graph = graph.with_properties(node.label, **{name: scaled(width) for name, width in _widths(node).items()})
    return graph


def narrowed_for(starter: Graph, training: TrainingSettings) -> Graph:
    """A starter that suits the optimiser: the work of Levenberg-Marquardt grows with the cube of the parameters."""
    if isinstance(training.optimizer, LevenbergMarquardt) and type(training.loss) in SQUARES:
        for factor in _NARROWINGS:
            if (graph := with_width(starter, factor)).parameter_count <= _PARAMETERS_TO_SOLVE_FOR:
                break
        return graph
    return starter


def repeated_layers(graph: Graph) -> list[list[str]]:
    """The last of the longest chains of hidden layers of one kind, and those like it, as in an ensemble.

    Their length is the network's depth.
    """
    chains: dict[str, list[str]] = {}
    for node in _resizable(graph):
        source = graph[node.sources[0]]
        follows = source.layer.kind == node.layer.kind and graph.consumers(source.label) == (node.label,)
        chains[node.label] = [*(chains.get(source.label, []) if follows else []), node.label]
    longest = [chain for chain in chains.values() if len(chain) == max(map(len, chains.values()))]
    return [chain for chain in longest if graph[chain[0]].layer.kind == graph[longest[-1][0]].layer.kind]


def with_depth(graph: Graph, depth: int) -> Graph:
    """Cuts those chains short, or repeats their last layers."""
    for chain in repeated_layers(graph):
        for label in chain[depth:]:
            graph = graph.remove(label)
        last = graph[chain[:depth][-1]]
        layer = last.layer.replace(stride=1) if "stride" in last.layer.properties() else last.layer
        previous = last.label
        for _ in range(depth - len(chain)):
            label = graph.free_label(layer.kind)
            graph = graph.insert(layer, previous, label=label).with_sources(label, (previous, *last.sources[1:]))
            previous = label
    return graph
