"""Plans that continue a sequence from a cache of its earlier steps, and the test of whether a graph allows that.

Both follow from a graph's operations and not from its kinds of layer, so they hold for a user's own layers too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from layerwright import ops
from layerwright.compiler.layout import Layout
from layerwright.compiler.plan import Place, Plan
from layerwright.compiler.precision import Scheme
from layerwright.compiler.requests import FedShapes, inference_plan, input_buffer, trace_for
from layerwright.core.errors import GraphError
from layerwright.core.shapes import ALIGNMENT, round_up
from layerwright.graph import Graph
from layerwright.graph.tracing import Trace
from layerwright.layers import Scope
from layerwright.layers.continuation import Continuation
from layerwright.ops import Tensor
from layerwright.ops.activations import without_final
from layerwright.ops.attention import Attention
from layerwright.ops.elementwise import Map, aligned
from layerwright.ops.layout import Concatenate, Permute, Reshape, Slice
from layerwright.ops.lookup import Gather
from layerwright.ops.products import MatMul
from layerwright.ops.tensor import Call, calls_behind

CACHE, LAST_STEPS = "cache", "last_steps"

_PROBE_STEPS = 13
"""Several, so that mixing them shows, and a number that no other axis is likely to have."""


@dataclass(frozen=True)
class NextToken:
    """Reads `steps` more ids of each sequence into the cache, and writes the logits that follow one of them.

    The ids go into the graph's last input. With `encodes`, it instead fills the cache with all that depends on the
    other inputs alone, such as the keys and values of an encoder's result.
    """

    batch: int
    steps: int
    capacity: int
    sources: FedShapes
    encodes: bool = False

    def traced(self, graph: Graph, layout: Layout) -> tuple[Trace, Continuation]:
        label = graph.inputs[-1]
        continuation = Continuation(input_buffer(label), self.batch, self.steps, self.capacity)
        fed = (*self.sources, (label, (self.steps,)))
        return trace_for(graph, layout, fed, self.batch, continuation=continuation), continuation

    def plan(self, graph: Graph, layout: Layout, scheme: Scheme) -> Plan:
        traced, continuation = self.traced(graph, layout)
        logits = without_final(self._last_step(graph, traced, continuation), "softmax")
        calls = calls_behind([logits])
        growing = [call for call in calls if continuation.grows(call.outputs[0])]
        encoded = _encoded(calls, growing)
        histories = [each for each in continuation.histories.values() if each.call in growing]
        homes, places, offset = {}, {}, 0
        for index, tensor in enumerate([*encoded, *histories]):
            homes[tensor] = Tensor(tensor.shape, tensor.dtype, "cache", f"\n{CACHE}{index}")
            places[homes[tensor].name], offset = Place(CACHE, offset), offset + round_up(tensor.nbytes, ALIGNMENT)
        if self.encodes:
            return inference_plan([], layout, scheme, {each: homes[each] for each in encoded}, places)
        for call in growing:
            call.inputs = tuple(homes[each] if each in encoded else each for each in call.inputs)
        return inference_plan([logits], layout, scheme, {each: homes[each] for each in histories}, places)

    def _last_step(self, graph: Graph, traced: Trace, continuation: Continuation) -> Tensor:
        """The output at one step of each sequence. Final layers that look at no other step run on that one alone."""
        node, head = graph[graph.outputs[0]], []
        while self.steps > 1 and len(node.sources) == 1:
            calls = calls_behind([traced.results[node.label]], [traced.results[node.sources[0]]])
            if any(each.role == "input" for call in calls for each in call.inputs):
                break
            head.append(node)
            node = graph[node.sources[0]]
        result, recording = traced.results[node.label], traced.recording
        if self.steps > 1:
            rows = ops.reshape(result, (self.batch * self.steps, *result.shape[2:]))
            result = ops.gather(rows, Tensor((self.batch, 1), "int32", "input", LAST_STEPS))
        again = {node.label for node in head}
        recording.specs = {name: spec for name, spec in recording.specs.items() if spec.label not in again}
        for node in reversed(head):
            result = Scope(recording, node.label, f"{node.label}.").run(node.layer, result)
        return result


def cache_bytes(plan: Plan) -> int:
    return max((at.offset + tensor.nbytes for tensor, at in plan.places.items() if at.buffer == CACHE), default=0)


def _encoded(calls: Sequence[Call], growing: Sequence[Call]) -> list[Tensor]:
    """What the growing calls read of the other inputs."""
    fixed, continuing = set[Tensor](), set(growing)
    for call in calls:
        if call not in continuing and any(each.role == "input" or each in fixed for each in call.inputs):
            fixed.update(call.outputs)
    return list(dict.fromkeys(each for call in growing for each in call.inputs if each in fixed))


def can_be_cached(graph: Graph, layout: Layout, sources: FedShapes) -> bool:
    """Whether causal attention and positions are the only ways in which one step bears on another."""
    try:
        traced, continuation = NextToken(2, _PROBE_STEPS, _PROBE_STEPS, sources).traced(graph, layout)
    except GraphError:
        return False
    output, grows = traced.results[graph.outputs[0]], continuation.grows
    calls = (call for call in calls_behind([output]) if grows(call.outputs[0]))
    return grows(output) and all(call in continuation.looking_back or _is_stepwise(call, grows) for call in calls)


def _is_stepwise(call: Call, grows: Callable[[Tensor], bool]) -> bool:
    """Whether each step of the result comes from that step alone, in the same way for all."""
    operation, growing = call.operation, [grows(each) for each in call.inputs]
    if any(each.shape[:2] != (2, _PROBE_STEPS) for each in (*filter(grows, call.inputs), *call.outputs)):
        return False
    match operation:
        case Map(shape=shape):
            fits = (
                len(each.shape) == len(shape) if grows(each) else aligned(each.shape, len(shape))[1] == 1
                for each in (*call.inputs, *call.outputs)
            )
            return all(fits) and (len(shape) > 2 or not operation.by_rows)
        case MatMul() | Attention(causal=False):
            return not any(growing[1:]) and len(call.inputs[0].shape) > 2
        case Gather():
            return not growing[0]
        case Permute(order=order):
            return order[:2] == (0, 1)
    return isinstance(operation, Reshape | Slice | Concatenate) and all(growing)
