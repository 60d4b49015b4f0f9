"""The plans that a network needs. A request is a small hashable value, under which its plan is cached."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Literal, Protocol

from layerwright import ops
from layerwright.compiler.autodiff import gradients
from layerwright.compiler.layout import GRADIENTS, OPTIMIZER, Layout
from layerwright.compiler.plan import Place, Plan, make_plan
from layerwright.compiler.precision import Scheme, input_peak
from layerwright.compiler.shortcuts import take_shortcuts
from layerwright.core.errors import GraphError
from layerwright.core.shapes import Shape, format_shape
from layerwright.graph import Graph
from layerwright.graph.tracing import Trace, trace
from layerwright.losses import Loss
from layerwright.ops import Expr, Tensor
from layerwright.ops.activations import without_final
from layerwright.ops.lookup import Decode
from layerwright.ops.products import Product
from layerwright.ops.tensor import calls_behind
from layerwright.optimizers import Optimizer

Assignments = Iterator[tuple[Tensor, Tensor]]
FedShapes = tuple[tuple[str, Shape], ...]

ROWS, SEED, LOSS, GRADIENT_SCALE = "rows", "seed", "loss", "gradient_scale"


def input_buffer(label: str) -> str:
    return f"x:{label}"


def output_buffer(index: int) -> str:
    """Results in a prediction, and targets in training."""
    return f"y:{index}"


def scalar_buffer(index: int) -> str:
    return f"scalar:{index}"


class NothingToTrain(GraphError):
    pass


class Request(Protocol):
    def plan(self, graph: Graph, layout: Layout, scheme: Scheme) -> Plan: ...


def trace_for(graph: Graph, layout: Layout, fed: FedShapes, batch: int, **options: object) -> Trace:
    """The graph on data of these shapes, which may have other lengths as long as the parameters stay the same."""
    traced = trace(graph.nodes, batch, fed_shapes=dict(fed), declared=layout.specs, **options)  # type: ignore[arg-type]
    shapes = " and ".join(format_shape(shape) for _, shape in fed)
    if traced.problems:
        raise GraphError(f"The network can't take batches of {batch} samples of {shapes}. {traced.problems[0]}")
    for name, spec in traced.recording.specs.items():
        if name not in layout.specs or spec.tensor.shape != layout.specs[name].tensor.shape:
            raise GraphError(
                f"The network can't take samples of {shapes}: layer {spec.label} is built for another size."
            )
    return traced


@dataclass(frozen=True)
class Prediction:
    """Each step reads the next batch of every input, and writes the next batch of every output."""

    batch: int
    fed: FedShapes
    outputs: tuple[str, ...]
    logits: bool = False
    steps_apart: bool = False

    def plan(self, graph: Graph, layout: Layout, scheme: Scheme) -> Plan:
        traced = trace_for(graph, layout, self.fed, self.batch)
        results = [traced.results[label] for label in self.outputs]
        if self.logits:
            results = [without_final(result, "softmax", "sigmoid") for result in results]
        return replace(inference_plan(results, layout, scheme), steps_apart=self.steps_apart)


def inference_plan(
    outputs: Sequence[Tensor],
    layout: Layout,
    scheme: Scheme,
    cached: Mapping[Tensor, Tensor] = {},
    cache_places: Mapping[str, Place] = {},
) -> Plan:
    """`cached` gives further results their homes in a cache."""
    results = [*outputs, *cached]
    take_shortcuts(results, scheme.by_name)
    scheme.mark_products(results)
    destinations = (Tensor(each.shape, each.dtype, "output", output_buffer(i)) for i, each in enumerate(outputs))
    return make_plan(
        zip([*destinations, *cached.values()], results, strict=True),
        {**layout.places, **scheme.places, **cache_places},
        rewrite=partial(scheme.for_inference, results),
    )


@dataclass(frozen=True)
class InputPeaks:
    """For calibration: each step writes, for each of these weights, the largest magnitude that it multiplies."""

    batch: int
    fed: FedShapes
    weights: tuple[str, ...]

    def plan(self, graph: Graph, layout: Layout, scheme: Scheme) -> Plan:
        calls = calls_behind(trace_for(graph, layout, self.fed, self.batch).results.values())
        products = [call for call in calls if isinstance(call.operation, Product)]
        peaks = ([input_peak(call) for call in products if call.inputs[1].name == name] for name in self.weights)
        largest = (ops.concatenate([ops.reshape(peak, (peak.size,)) for peak in each]) for each in peaks)
        return inference_plan([ops.concatenate([ops.reduce_max(each, 0) for each in largest])], layout, scheme)


@dataclass(frozen=True)
class Decoding:
    """Writes an encoded tensor as FP32, with a row for each channel."""

    name: str

    def plan(self, graph: Graph, layout: Layout, scheme: Scheme) -> Plan:
        encoding = scheme.by_name[self.name]
        (matrix,) = Decode()([scheme.tensors[self.name]], (encoding.channels, encoding.depth))
        return inference_plan([matrix], layout, scheme)


@dataclass(frozen=True)
class Update:
    """Changes the weights by gradients. As a request of its own it takes, and then clears, the accumulated ones."""

    optimizer: Optimizer
    l1: float = 0.0
    l2: float = 0.0
    clip_norm: float | None = None

    def plan(self, graph: Graph, layout: Layout, scheme: Scheme) -> Plan:
        scale = Tensor((1,), role="input", name=GRADIENT_SCALE)
        sums = {layout.specs[name].tensor: _slot(GRADIENTS, layout.specs[name].tensor) for name in layout.trained}
        updates = list(self.assignments({weight: total * scale for weight, total in sums.items()}, layout, scheme))
        return make_plan(
            [*updates, *((total, ops.zeros(total.shape)) for total in sums.values())], _lasting(layout, scheme, self)
        )

    def assignments(self, found: Mapping[Tensor, Tensor], layout: Layout, scheme: Scheme) -> Assignments:
        found = {weight: self._penalised(weight, gradient, layout) for weight, gradient in found.items()}
        if self.clip_norm is not None:
            squares = reduce(operator.add, (ops.total(gradient * gradient) for gradient in found.values()))
            factor = ops.apply(lambda squares: ops.minimum(self.clip_norm / (ops.sqrt(squares) + 1e-6), 1), squares)
            found = {weight: gradient * factor for weight, gradient in found.items()}
        scalars = [
            Tensor((1,), role="input", name=scalar_buffer(index)) for index in range(self.optimizer.scalar_count)
        ]
        for weight, gradient in found.items():
            slots = [_slot(name, weight) for name in self.optimizer.slots]
            rule = partial(self._rule, layout.specs[weight.name].penalised)
            updated = ops.apply_many(rule, weight, gradient, *slots, *scalars)
            yield from zip([weight, *slots], updated, strict=True)
            if weight.name in scheme.tensors:
                yield scheme.tensors[weight.name], updated[0]

    def _rule(self, decays: bool, weight: Expr, gradient: Expr, *rest: Expr) -> list[Expr]:
        count = len(self.optimizer.slots)
        return list(self.optimizer.update(weight, gradient, rest[:count], rest[count:], decays))

    def _penalised(self, weight: Tensor, gradient: Tensor, layout: Layout) -> Tensor:
        if self.l1 and layout.specs[weight.name].penalised:
            gradient = ops.apply(lambda weight, gradient: gradient + self.l1 * ops.sign(weight), weight, gradient)
        if self.l2 and layout.specs[weight.name].penalised:
            gradient = ops.apply(lambda weight, gradient: gradient + 2 * self.l2 * weight, weight, gradient)
        return gradient


@dataclass(frozen=True)
class Step:
    """Each step gathers the next rows of a data set and writes their loss.

    To `evaluate` is only that. To `accumulate` also adds the gradient, summed over the rows, to the gradients' buffer.
    With an update it changes the weights.
    """

    batch: int
    fed: FedShapes
    targets: tuple[tuple[Shape, str], ...]
    losses: tuple[Loss, ...]
    action: Literal["evaluate", "accumulate"] | Update
    recompute: bool = False

    def forward(self, graph: Graph, layout: Layout, **options: object) -> tuple[Trace, list[Tensor], Tensor]:
        """The network on the next rows, their targets and their loss."""
        rows = Tensor((self.batch,), "int32", "input", ROWS)

        def batch_of(tensor: Tensor) -> Tensor:
            return ops.gather(Tensor((1, *tensor.shape[1:]), tensor.dtype, "dataset", tensor.name), rows)

        targets = [
            batch_of(Tensor((self.batch, *shape), dtype, name=output_buffer(index)))  # type: ignore[arg-type]
            for index, (shape, dtype) in enumerate(self.targets)
        ]
        options |= {"training": self.action != "evaluate", "feed": batch_of}
        traced = trace_for(graph, layout, self.fed, self.batch, **options)
        loss = reduce(operator.add, map(partial(_mean_loss, traced), graph.outputs, self.losses, targets))
        return traced, targets, loss

    def plan(self, graph: Graph, layout: Layout, scheme: Scheme) -> Plan:
        traced, _, loss = self.forward(graph, layout)
        assignments = [(Tensor((1,), role="output", name=LOSS), loss)]
        take_shortcuts([loss], scheme.by_name)
        scheme.mark_products([loss])
        if self.action == "evaluate":
            return make_plan(assignments, _lasting(layout, scheme, None), rewrite=scheme.for_training)

        weights = [spec.tensor for spec in traced.recording.specs.values() if spec.trains]
        update = self.action if isinstance(self.action, Update) else None
        found = gradients(loss, weights, 1 if update else self.batch)
        if not found:
            raise NothingToTrain("There is nothing to train: the output depends on no weights that aren't frozen.")
        if update:
            assignments += update.assignments(found, layout, scheme)
        else:
            assignments += [(total := _slot(GRADIENTS, weight), total + each) for weight, each in found.items()]
        assignments += traced.recording.updates.items()
        recompute = (loss, list(traced.results.values())) if self.recompute else None
        return make_plan(assignments, _lasting(layout, scheme, update), recompute, scheme.for_training)


def _mean_loss(traced: Trace, label: str, loss: Loss, target: Tensor) -> Tensor:
    output = traced.results[label]
    mask = traced.recording.masks.get(output)
    terms = loss.terms(without_final(output, loss.includes) if loss.includes else output, target)
    if mask is None:
        return ops.total(terms / terms.size)
    share = ops.reshape(mask, (*mask.shape, 1)) / (ops.maximum(ops.total(mask), 1) * terms.shape[-1])
    return ops.total(terms * share)


def _slot(slot: str, weight: Tensor) -> Tensor:
    return Tensor(weight.shape, role="slot", name=f"{slot}\n{weight.name}")  # no label holds a line break


def _lasting(layout: Layout, scheme: Scheme, update: Update | None) -> dict[str, Place]:
    slots = update.optimizer.slots if update else ()
    starts = {GRADIENTS: (GRADIENTS, 0)} | {slot: (OPTIMIZER, i * layout.trained_bytes) for i, slot in enumerate(slots)}
    return {**layout.places, **scheme.places} | {
        _slot(slot, layout.specs[name].tensor).name: Place(buffer, start + offset)
        for slot, (buffer, start) in starts.items()
        for name, offset in layout.trained.items()
    }
