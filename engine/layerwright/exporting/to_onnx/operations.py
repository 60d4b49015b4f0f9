"""Each of the engine's operations as ONNX nodes. A lowering gives a value for each output that it computes."""

from functools import singledispatch
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from layerwright.exporting.computation import Unsupported, cell_formulas
from layerwright.exporting.to_onnx.builder import Builder
from layerwright.exporting.to_onnx.formulas import Formulas
from layerwright.exporting.to_onnx.sizes import Varying
from layerwright.ops.attention import Attention
from layerwright.ops.codecs.plain import ACTIVATION_ZERO
from layerwright.ops.elementwise import Map, aligned
from layerwright.ops.formula import arguments_of, walk
from layerwright.ops.layout import Concatenate, Permute, Reshape, Slice
from layerwright.ops.lookup import Gather
from layerwright.ops.products import MatMul
from layerwright.ops.recurrence import Recurrence
from layerwright.ops.spatial import Convolution, Pool
from layerwright.ops.tensor import Call, Operation

CHANNELS_FIRST, CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)
_LEVELS = 127
_SMALLEST_PEAK = 1e-30


@singledispatch
def lower(operation: Operation, call: Call, builder: Builder) -> list[str]:
    raise Unsupported(f"the operation {type(operation).__name__}")


@lower.register
def _map(operation: Map, call: Call, builder: Builder) -> list[str]:
    domain = builder.traces.shape_from(call, lambda each: each.operation.shape)
    short = [index for index, tensor in enumerate(call.inputs) if tensor.shape[-1] < operation.shape[-1]]
    row = builder.extent(domain[-1]) if operation.by_rows else ""
    formulas, values = Formulas(builder, list(map(builder.read, call.inputs)), short, row), []
    for index, result in enumerate(operation.results):
        twins = {size: twin.operation.results[index].formula for size, twin in builder.traces.twins(call).items()}
        value = formulas.value(result.formula, twins)
        reached = np.broadcast_shapes(*(call.inputs[node.value].shape for node in arguments_of([result.formula])))
        if reached != operation.shape or not formulas.spans_row(result.formula):
            value = builder.node("Expand", value, builder.extents(domain))
        kept = aligned(result.shape, len(domain))
        if axes := [axis for axis, extent in enumerate(operation.shape) if kept[axis] < extent]:
            value = builder.node(f"Reduce{result.reduction.capitalize()}", value, builder.constant(axes))
        if kept != result.shape:
            value = builder.reshape(value, builder.traces.shape(call.outputs[index]))
        values.append(value)
    return values


@lower.register
def _reshape(operation: Reshape, call: Call, builder: Builder) -> list[str]:
    return [builder.reshape(builder.read(call.inputs[0]), builder.traces.shape(call.outputs[0]))]


@lower.register
def _permute(operation: Permute, call: Call, builder: Builder) -> list[str]:
    return [builder.node("Transpose", builder.read(call.inputs[0]), perm=operation.order)]


@lower.register
def _slice(operation: Slice, call: Call, builder: Builder) -> list[str]:
    start = builder.traces.follow(call, lambda each: each.operation.start)
    length = builder.traces.shape(call.outputs[0])[operation.axis]
    return [builder.cut(builder.read(call.inputs[0]), operation.axis, start, length)]


@lower.register
def _concatenate(operation: Concatenate, call: Call, builder: Builder) -> list[str]:
    joined = builder.node("Concat", *map(builder.read, call.inputs), axis=operation.axis)
    lengths = (builder.traces.shape(piece)[operation.axis] for piece in call.inputs)
    # In a shift by more steps than a short sequence has, one piece is empty and the other too long.
    if any(isinstance(length, Varying) and length.offset < 0 for length in lengths):
        joined = builder.cut(joined, operation.axis, 0, builder.traces.shape(call.outputs[0])[operation.axis])
    return [joined]


@lower.register
def _gather(operation: Gather, call: Call, builder: Builder) -> list[str]:
    return [builder.node("Gather", *map(builder.read, call.inputs))]


def _product(call: Call, builder: Builder, kind: str, x: str, weights: str, **attributes: Any) -> str:
    """In INT8, x passes through QuantizeLinear and DequantizeLinear, on the engine's own levels."""
    encoding = builder.computation.network.runtime.numerics.inference.by_name.get(call.inputs[1].name)
    if encoding is None or encoding.arithmetic != "int8":
        return builder.node(kind, x, weights, **attributes)

    def number(value: float) -> str:
        return builder.constant(value, np.float32)

    def on_levels(x: str, step: float) -> str:
        scale = number(step), builder.constant(ACTIVATION_ZERO, np.uint8)
        rounded = builder.node("DequantizeLinear", builder.node("QuantizeLinear", x, *scale), *scale)
        return builder.node(kind, rounded, weights, **attributes)

    if encoding.calibrated:
        peak = max(float(builder.encoded(call.inputs[1])["input_peak"][0]), _SMALLEST_PEAK)
        return on_levels(builder.node("Clip", x, number(-peak), number(peak)), peak / _LEVELS)
    peaks = builder.node("ReduceMax", builder.node("Abs", x), builder.constant([1, 2, 3] if kind == "Conv" else [-1]))
    peaks = builder.node("Max", peaks, number(_SMALLEST_PEAK))
    return builder.node("Mul", on_levels(builder.node("Div", x, peaks), 1 / _LEVELS), peaks)


@lower.register
def _matmul(operation: MatMul, call: Call, builder: Builder) -> list[str]:
    x, matrix = map(builder.read, call.inputs)
    if operation.transpose_right:
        matrix = builder.node("Transpose", matrix)
    return [_product(call, builder, "MatMul", x, matrix)]


def _window(operation: Convolution | Pool) -> dict[str, Any]:
    window = operation.window
    return {"kernel_shape": window.size, "strides": window.stride, "pads": (*window.before, *window.after)}


@lower.register
def _convolution(operation: Convolution, call: Call, builder: Builder) -> list[str]:
    images = builder.node("Transpose", builder.read(call.inputs[0]), perm=CHANNELS_FIRST)
    weights = builder.transposed(call.inputs[1], (3, 2, 0, 1))
    settings = {**_window(operation), "dilations": operation.window.dilation, "group": operation.groups}
    return [builder.node("Transpose", _product(call, builder, "Conv", images, weights, **settings), perm=CHANNELS_LAST)]


@lower.register
def _pool(operation: Pool, call: Call, builder: Builder) -> list[str]:
    window, images = operation.window, builder.read(call.inputs[0])
    steps = {node.name for node in walk([operation.formula])} - {"argument"}
    whole = window.dilation == (1, 1) and len(arguments_of([operation.formula])) == len(window.taps)
    largest, summed = operation.takes_largest and steps == {"maximum"}, operation.fill == 0 and steps == {"add"}
    if whole and (largest or summed):
        images = builder.node("Transpose", images, perm=CHANNELS_FIRST)
        if largest:
            pooled = builder.node("MaxPool", images, **_window(operation))
        else:
            mean = builder.node("AveragePool", images, count_include_pad=1, **_window(operation))
            pooled = builder.node("Mul", mean, builder.constant(len(window.taps), np.float32))
        return [builder.node("Transpose", pooled, perm=CHANNELS_LAST)]
    margins = builder.constant([0, *window.before, 0, 0, *window.after, 0])
    padded = builder.node("Pad", images, margins, builder.constant(operation.fill, np.float32))

    def at(tap: tuple[int, int]) -> str:
        ends = [tap[axis] + 1 - window.span(axis) or np.iinfo(np.int32).max for axis in (0, 1)]
        return builder.node("Slice", padded, *map(builder.constant, (tap, ends, (1, 2), window.stride)))

    return [Formulas(builder, list(map(at, window.taps))).value(operation.formula)]


@lower.register
def _attention(operation: Attention, call: Call, builder: Builder) -> list[str]:
    """Scores are batch, key heads, the query heads that share one, queries, keys."""
    queries, keys, values, mask = call.inputs[:4]
    width = queries.shape[-1] // operation.heads

    def by_head(value: str, order: tuple[int, ...]) -> str:
        heads = builder.node("Reshape", value, builder.constant([0, 0, operation.key_heads, -1, width]))
        return builder.node("Transpose", heads, perm=order)

    steps_last, width_last = (0, 2, 3, 4, 1), (0, 2, 3, 1, 4)
    scores = builder.node("MatMul", by_head(builder.read(queries), width_last), by_head(builder.read(keys), steps_last))
    arguments = [scores, "", "", ""]
    if operation.masked:
        arguments[1] = builder.node("Unsqueeze", builder.read(mask), builder.constant([1, 2, 3]))
    if operation.causal:
        steps = builder.traces.shape(queries)[1]
        arguments[2:] = builder.counting([steps, 1]), builder.counting([steps])
    weights = Formulas(builder, arguments).value(operation.formulas(width).weight)
    attended = builder.node("MatMul", weights, by_head(builder.read(values), width_last))
    joined = builder.node("Transpose", attended, perm=(0, 3, 1, 2, 4))
    return [builder.node("Reshape", joined, builder.constant([0, 0, queries.shape[-1]]))]


@lower.register
def _recurrence(operation: Recurrence, call: Call, builder: Builder) -> list[str]:
    """A Scan over the cell's own formulas, which serves any cell and any mask."""
    cell, history = operation.cell, call.outputs[0]
    sequence, input_weights, state_weights, biases = map(builder.read, call.inputs[:4])
    scanned = [builder.node("MatMul", sequence, input_weights)]
    if operation.masked:
        scanned.append(builder.node("Unsqueeze", builder.read(call.inputs[4]), builder.constant([2])))
    zeros = builder.node("ConstantOfShape", builder.extents(builder.traces.shape(history)[1:]))

    def split(value: str, parts: int) -> list[str]:
        return builder.node_with(parts, "Split", value, axis=-1, num_outputs=parts) if parts > 1 else [value]

    bias_parts = split(biases, cell.biases)
    with builder.subgraph() as body:
        given = [builder.fresh("step") for _ in range(cell.states + len(scanned))]
        states, (from_input, *mask) = given[: cell.states], given[cell.states :]
        from_state = builder.node("MatMul", states[0], state_weights)
        gates = [*split(from_input, cell.gates), *split(from_state, cell.gates)]
        updated = list(map(Formulas(builder, [*gates, *bias_parts, *states, *mask]).value, cell_formulas(operation)))
        results = [builder.node("Identity", value) for value in (*updated, updated[0])]
        for names, ends in ((given, body.input), (results, body.output)):
            ends.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None]) for name in names)
    last, *_, every = builder.node_with(
        cell.states + 1,
        "Scan",
        *[zeros] * cell.states,
        *scanned,
        body=body,
        num_scan_inputs=len(scanned),
        scan_input_directions=[int(operation.reverse)] * len(scanned),
        scan_output_directions=[int(operation.reverse)],
    )
    if history.shape[0] == 1:
        return [builder.node("Unsqueeze", last, builder.constant([0]))]
    pieces = [builder.node("Unsqueeze", zeros, builder.constant([0])), every]
    return [builder.node("Concat", *pieces[:: -1 if operation.reverse else 1], axis=0)]
