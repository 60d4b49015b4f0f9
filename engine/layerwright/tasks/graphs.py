"""Keeping the two ends of a network in step with the data."""

from collections.abc import Sequence

from layerwright.core.errors import GraphError
from layerwright.core.shapes import Shape, format_shape
from layerwright.graph import Graph, Problem
from layerwright.layers import Input


def with_ends(graph: Graph, input_shape: Shape, output_shape: Shape) -> Graph:
    """The graph with this input shape, and with as many units in its last weighted layer as the output needs."""
    if len(graph.inputs) == 1 and _input_shape(graph) != input_shape and len(_input_shape(graph)) == len(input_shape):
        graph = graph.with_properties(graph.inputs[0], shape=input_shape, variables=())
    if len(graph.outputs) != 1 or _output_shape(graph) in (None, output_shape):
        return graph
    resized, pending, seen = graph.with_outputs(graph.chosen_outputs), list(graph.outputs), set()
    while pending:
        node = graph[pending.pop()]
        if "units" in node.layer.properties():
            resized = resized.with_properties(node.label, units=output_shape[-1])
        elif node.label not in seen:
            seen.add(node.label)
            pending += node.sources
    return resized if _output_shape(resized) == output_shape else graph


def end_problems(graph: Graph, input_shape: Shape, output_shape: Shape) -> tuple[Problem, ...]:
    return shape_problems(graph, [input_shape], [output_shape])


def shape_problems(graph: Graph, inputs: Sequence[Shape], outputs: Sequence[Shape]) -> tuple[Problem, ...]:
    """The graph's own problems, or else why it doesn't fit data of these shapes."""
    if graph.problems:
        return graph.problems
    for labels, shapes, what in ((graph.inputs, inputs, "input"), (graph.outputs, outputs, "output")):
        if len(labels) != len(shapes):
            needed = f"one {what}" if len(shapes) == 1 else f"{len(shapes)} {what}s"
            return (
                Problem(labels[-1], f"This task needs {needed}, and there are {len(labels)}: {', '.join(labels)}."),
            )
    actual = [*(_input_shape(graph, index) for index in range(len(inputs))), *map(graph.shape, graph.outputs)]
    return tuple(
        Problem(label, f"Its shape is {format_shape(shape)}, and the data needs {format_shape(wanted)}.")
        for label, shape, wanted in zip((*graph.inputs, *graph.outputs), actual, (*inputs, *outputs), strict=True)
        if shape != wanted
    )


def require_ends(graph: Graph, input_shape: Shape, output_shape: Shape) -> None:
    if problems := end_problems(graph, input_shape, output_shape):
        raise GraphError("\n".join(map(str, problems)))


def _input_shape(graph: Graph, index: int = 0) -> Shape:
    layer = graph[graph.inputs[index]].layer
    assert isinstance(layer, Input)
    return layer.shape


def _output_shape(graph: Graph) -> Shape | None:
    info = graph.info.get(graph.outputs[0])
    return info.shape if info else None
