"""What is wrong with a project's network as it is drawn, and the edits that would put it right."""

from collections.abc import Iterator

from layerwright.graph import Graph, Problem
from layerwright.layers import Flatten, Reshape
from layerwright.tasks import Prepared, find_task


def network_problems(graph: Graph, task: str, prepared: Prepared | None) -> tuple[Problem, ...]:
    """Without prepared data, only those that the graph has by itself."""
    return find_task(task).problems(graph, prepared) if prepared else graph.problems


def fixes(graph: Graph, label: str, task: str, prepared: Prepared | None) -> dict[str, Graph]:
    """Edits, by name, that were tried and leave the layer with no problem."""
    return {
        name: fixed
        for name, fixed in _candidates(graph, label, task, prepared)
        if all(problem.label != label for problem in network_problems(fixed, task, prepared))
    }


def _candidates(graph: Graph, label: str, task: str, prepared: Prepared | None) -> Iterator[tuple[str, Graph]]:
    if label not in graph:
        return
    node = graph[label]
    if prepared:
        yield "Fit it to the data", find_task(task).adapt_graph(graph, prepared)
    if not node.sources and not graph.consumers(label) and label not in graph.inputs:
        rest = graph.remove(label)
        if rest.outputs and (last := rest[rest.outputs[0]]).sources:
            yield f"Insert it before {last.label}", rest.insert(node.layer, last.sources[0], last.label, label)
    if len(node.sources) == 1 and (source := graph.info.get(node.sources[0])):
        if len(source.shape) > 1:
            yield "Flatten its source", graph.insert(Flatten(), node.sources[0], label)
        elif label not in graph.info:
            yield (
                "Read its source as a sequence",
                graph.insert(Reshape(shape=(*source.shape, 1)), node.sources[0], label),
            )
    if len(node.sources) == 1 and node.layer.min_sources == 2 and (skipped := graph[node.sources[0]].sources):
        yield f"Add a skip from {skipped[0]}", graph.with_sources(label, (*node.sources, skipped[0]))
    if label not in graph.inputs[:1]:
        yield "Remove it", graph.remove(label)
