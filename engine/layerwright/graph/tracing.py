"""Runs the layers' forward passes on symbolic tensors, which gives operations, shapes, sizes and problems."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from layerwright.core.errors import GraphError
from layerwright.core.shapes import MAX_SAMPLE_RANK, Shape, checked_size, format_shape
from layerwright.graph.node import Node, Problem
from layerwright.layers import Input, Scope
from layerwright.layers.continuation import Continuation
from layerwright.layers.scope import Recording, Spec
from layerwright.ops import Tensor
from layerwright.ops.tensor import calls_behind


@dataclass(frozen=True)
class LayerInfo:
    shape: Shape
    parameters: int
    flops: int
    """Of the matrix products in one sample's forward pass."""


@dataclass
class Trace:
    recording: Recording
    fed: dict[str, Tensor] = field(default_factory=dict)
    """The tensors that data goes into, by layer."""
    results: dict[str, Tensor] = field(default_factory=dict)
    info: dict[str, LayerInfo] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def in_order(nodes: Sequence[Node]) -> list[Node]:
    """Sources before their consumers, and otherwise as listed. Layers in or after a loop are left out.

    The owner of a tied weight also comes first, where that is possible.
    """
    ties = [[owner] if (owner := getattr(node.layer, "tied_to", None)) else [] for node in nodes]
    order = _after(nodes, [[*node.sources, *tie] for node, tie in zip(nodes, ties, strict=True)])
    return order if len(order) == len(nodes) else _after(nodes, [node.sources for node in nodes])


def _after(nodes: Sequence[Node], earlier: Sequence[Sequence[str]]) -> list[Node]:
    consumers: dict[str, list[int]] = defaultdict(list)
    for index, labels in enumerate(earlier):
        for label in labels:
            consumers[label].append(index)
    waiting = list(map(len, earlier))
    ready, order = [index for index, count in enumerate(waiting) if not count], []
    while ready:
        order.append(nodes[heapq.heappop(ready)])
        for index in consumers[order[-1].label]:
            waiting[index] -= 1
            if not waiting[index]:
                heapq.heappush(ready, index)
    return order


def trace(
    nodes: Sequence[Node],
    batch: int,
    training: bool = False,
    fed_shapes: Mapping[str, Shape] | None = None,
    declared: Mapping[str, Spec] | None = None,
    feed: Callable[[Tensor], Tensor] = lambda tensor: tensor,
    continuation: Continuation | None = None,
    differentiated: bool = False,
) -> Trace:
    """`fed_shapes` gives inputs other lengths, or feeds data in place of the results of other layers.

    `feed` may replace each input tensor by one that is computed, such as a batch drawn from a data set.
    """
    result = Trace(Recording(training, dict(declared or {}), differentiated=differentiated, continuation=continuation))
    fed_shapes = fed_shapes or {}
    id_sources = {source for node in nodes if node.layer.takes_ids for source in node.sources}
    ordered = in_order(nodes)
    for node in ordered:
        try:
            _check_source_count(node)
            if any(source not in result.results for source in node.sources):
                continue
            sources = [result.results[source] for source in node.sources]
            if isinstance(node.layer, Input):
                shape = (batch, *fed_shapes.get(node.label, node.layer.shape))
                checked_size(shape)
                sources = [
                    feed(Tensor(shape, "int32" if node.label in id_sources else "float32", "input", f"x:{node.label}"))
                ]
                result.fed[node.label] = sources[0]
            output = _run(node, sources, batch, result)
            if node.label in fed_shapes and node.label not in result.fed:
                output = result.fed[node.label] = Tensor(
                    (batch, *fed_shapes[node.label]), role="input", name=f"x:{node.label}"
                )
            result.results[node.label] = output
        except GraphError as error:
            result.problems.append(Problem(node.label, str(error)))
    result.problems += [Problem(label, "It is part of a loop.") for label in _looping(nodes, ordered)]
    return result


def _run(node: Node, sources: list[Tensor], batch: int, result: Trace) -> Tensor:
    recording = result.recording
    if node.sources and not node.layer.takes_ids and any(source.dtype != "float32" for source in sources):
        raise GraphError("This needs numbers, and its source gives ids. Put an embedding in between.")
    known = len(recording.specs)
    output = Scope(recording, node.label, f"{node.label}.").run(node.layer, *sources)
    if output.shape[0] != batch or not 1 <= len(output.shape) - 1 <= MAX_SAMPLE_RANK or output.dtype == "bool":
        raise GraphError(
            f"It gives {format_shape(output.shape[1:]) or 'no axes'}, "
            f"and a result must keep the batch and have 1 to {MAX_SAMPLE_RANK} more axes of numbers."
        )
    tensors = [spec.tensor for spec in list(recording.specs.values())[known:]]
    masks = [mask for source in sources if (mask := recording.masks.get(source)) is not None]
    result.info[node.label] = LayerInfo(
        output.shape[1:],
        sum(tensor.size for tensor in tensors if tensor.role == "parameter"),
        sum(call.flops for call in calls_behind([output], [*sources, *masks])) // batch,
    )
    return output


def _check_source_count(node: Node) -> None:
    count, least, most = len(node.sources), node.layer.min_sources, node.layer.max_sources
    if count < least:
        raise GraphError("Nothing is connected to it." if least == 1 else f"It needs at least {least} sources.")
    if most is not None and count > most:
        raise GraphError(f"It takes {most or 'no'} source{'' if most == 1 else 's'}, and has {count}.")


def _looping(nodes: Sequence[Node], ordered: Sequence[Node]) -> list[str]:
    """The unordered layers, less those that merely follow a loop."""
    done = {node.label for node in ordered}
    stuck = {node.label: node for node in nodes if node.label not in done}
    readers = Counter(source for node in stuck.values() for source in node.sources)
    ends = [label for label in stuck if not readers[label]]
    while ends:
        for source in stuck.pop(ends.pop()).sources:
            readers[source] -= 1
            if source in stuck and not readers[source]:
                ends.append(source)
    return list(stuck)
