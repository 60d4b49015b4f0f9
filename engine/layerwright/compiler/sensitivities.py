"""Plans that hand gradients to the host and change nothing, for optimisers that work there.

They run the network as prediction does, with no dropout, and in FP32 from the master whatever the precision.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

from layerwright import ops
from layerwright.compiler.autodiff import gradients
from layerwright.compiler.layout import Layout
from layerwright.compiler.plan import Plan, make_plan
from layerwright.compiler.precision import Scheme
from layerwright.compiler.requests import LOSS, Step
from layerwright.graph import Graph
from layerwright.graph.tracing import Trace
from layerwright.ops import Tensor

ELEMENT = "element"


def gradient_buffer(name: str) -> str:
    return f"gradient:{name}"


def _plan(value: Tensor, traced: Trace, layout: Layout, with_gradients: bool) -> Plan:
    weights = [spec.tensor for spec in traced.recording.specs.values() if spec.trains and with_gradients]
    assignments = [(Tensor((1,), role="output", name=LOSS), value)] + [
        (Tensor(weight.shape, role="output", name=gradient_buffer(weight.name)), gradient)
        for weight, gradient in gradients(value, weights).items()
    ]
    return make_plan(assignments, layout.places)


@dataclass(frozen=True)
class BatchLoss:
    """Each step writes the loss of the next batch, and its gradient for each weight."""

    step: Step

    def plan(self, graph: Graph, layout: Layout, scheme: Scheme) -> Plan:
        traced, _, loss = self.step.forward(graph, layout, differentiated=True)
        return _plan(loss, traced, layout, True)


@dataclass(frozen=True)
class Residual:
    """Each step takes one row and one element of its outputs, and writes that error and perhaps its gradient.

    Errors are scaled, so that each output's squares are multiplied by its factor.
    """

    step: Step
    factors: Sequence[float]
    with_gradients: bool

    def plan(self, graph: Graph, layout: Layout, scheme: Scheme) -> Plan:
        traced, targets, _ = self.step.forward(graph, layout, differentiated=self.with_gradients)
        each = zip((traced.results[label] for label in graph.outputs), targets, self.factors, strict=True)
        errors = ops.concatenate([ops.reshape((y - target) * sqrt(factor), (y.size,)) for y, target, factor in each])
        chosen = ops.apply(
            lambda error, position, element: ops.where(ops.equal(position, element), error, 0),
            errors,
            ops.positions(errors.size),
            Tensor((1,), "int32", "input", ELEMENT),
        )
        return _plan(ops.total(chosen), traced, layout, self.with_gradients)
