"""A graph as a Python script."""

from layerwright.core.properties import Component
from layerwright.graph.graph import Graph
from layerwright.graph.tracing import in_order


def as_python(graph: Graph) -> str:
    """A script that builds the same network, as `net`. Custom layers must be registered before it runs."""
    lines = ["import layerwright as lw", "", "net = lw.Network(graph=lw.Graph())"]
    previous: tuple[str, ...] = ()
    for node in in_order(graph.nodes):
        arguments = [repr(node.layer.kind)]
        for name, field in node.layer.properties().items():
            if (value := getattr(node.layer, name)) != field.default:
                arguments.append(f"{name}={str(value) if isinstance(value, Component) else value!r}")
        if node.sources != (previous if node.layer.max_sources != 0 else ()):
            arguments.append(f"sources={list(node.sources)!r}")
        lines.append(f"net.add({', '.join(arguments)}, label={node.label!r})")
        previous = (node.label,)
    if graph.chosen_outputs or graph.output_variables:
        lines.append(f"net.update_graph(net.graph.with_outputs({graph.chosen_outputs!r}, {graph.output_variables!r}))")
    return "\n".join(lines) + "\n"
