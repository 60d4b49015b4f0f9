"""Each of the engine's operations as loops, for a batch of one."""

from dataclasses import replace
from functools import singledispatch
from math import prod

import numpy as np

from layerwright.exporting.computation import BATCH, Computation, Ends, Unsupported, cell_formulas
from layerwright.exporting.to_code.loops import Buffer, Loops, View, pieces
from layerwright.exporting.to_code.notation import require_printable
from layerwright.ops import Window
from layerwright.ops.attention import Attention
from layerwright.ops.elementwise import Map
from layerwright.ops.formula import constant
from layerwright.ops.layout import Concatenate, Permute, Reshape, Slice
from layerwright.ops.lookup import Gather
from layerwright.ops.products import MatMul
from layerwright.ops.recurrence import Recurrence
from layerwright.ops.spatial import Convolution, Pool
from layerwright.ops.tensor import Call, Operation


def as_loops(ends: Ends, format: str) -> Loops:
    computation = Computation(ends, {BATCH: 1, **ends.lengths})
    loops = Loops(computation)
    for call in computation.calls:
        loops.layer, known = computation.layers.get(call), len(loops.repetitions)
        loops.repeat(1)
        try:
            lower(call.operation, call, loops)
            require_printable(nest.formula for each in loops.repetitions[known:] for nest in each.nests)
        except Unsupported as cause:
            raise computation.refusal(call, format, cause) from None
    return loops


@singledispatch
def lower(operation: Operation, call: Call, loops: Loops) -> None:
    raise Unsupported(f"the operation {type(operation).__name__}")


@lower.register
def _map(operation: Map, call: Call, loops: Loops) -> None:
    sources = list(map(loops.view, call.inputs))
    for result, output in zip(operation.results, call.outputs, strict=True):
        loops.evaluate(loops.view(output), result.formula, *sources, shape=operation.shape, reduction=result.reduction)


@lower.register
def _reshape(operation: Reshape, call: Call, loops: Loops) -> None:
    loops.alias(call.outputs[0], call.inputs[0])


@lower.register
def _permute(operation: Permute, call: Call, loops: Loops) -> None:
    loops.copy(loops.view(call.outputs[0]), loops.view(call.inputs[0]).permuted(*operation.order))


@lower.register
def _slice(operation: Slice, call: Call, loops: Loops) -> None:
    target, axis = loops.view(call.outputs[0]), operation.axis
    loops.copy(target, loops.view(call.inputs[0]).cut(axis, operation.start, target.shape[axis]))


@lower.register
def _concatenate(operation: Concatenate, call: Call, loops: Loops) -> None:
    start, axis = 0, operation.axis
    for piece in call.inputs:
        loops.copy(loops.view(call.outputs[0]).cut(axis, start, piece.shape[axis]), loops.view(piece))
        start += piece.shape[axis]


@lower.register
def _gather(operation: Gather, call: Call, loops: Loops) -> None:
    table, ids = map(loops.view, call.inputs)
    count, width = prod(ids.shape), prod(table.shape[1:])
    rows = replace(table.reshaped(1, width), row=ids.reshaped(count, 1), row_size=width * (table.buffer.size > 1))
    loops.copy(loops.view(call.outputs[0]).reshaped(count, width), rows)


@lower.register
def _matmul(operation: MatMul, call: Call, loops: Loops) -> None:
    rows, matrix = map(loops.view, call.inputs)
    loops.rows_times(rows, matrix.permuted(1, 0) if operation.transpose_right else matrix, loops.view(call.outputs[0]))


def _padded(call: Call, loops: Loops, window: Window, fill: float) -> View:
    image = loops.view(call.inputs[0])
    if not any((*window.before, *window.after)):
        return image
    padded = loops.scratch(1, *window.padded(image.shape), image.shape[3])
    loops.evaluate(padded, constant(fill))
    loops.copy(padded.cut(1, window.before[0], image.shape[1]).cut(2, window.before[1], image.shape[2]), image)
    return padded


@lower.register
def _convolution(operation: Convolution, call: Call, loops: Loops) -> None:
    """The axes are down, across, the window's two, channels in a group, groups, filters in a group."""
    window, groups = operation.window, operation.groups
    image, weights = _padded(call, loops, window, 0.0), loops.view(call.inputs[1])
    (_, down, across, filters), channels = call.outputs[0].shape, weights.shape[2]
    strides = [image.strides[1 + axis] * each[axis] for each in (window.stride, window.dilation) for axis in (0, 1)]
    shape = (down, across, *window.size, channels, groups, 1)
    loops.multiply(
        loops.view(call.outputs[0]).reshaped(down, across, 1, 1, 1, groups, filters // groups),
        View(image.buffer, shape, (*strides, image.strides[3], image.strides[3] * channels, 0)),
        weights.reshaped(*window.size, channels, groups, filters // groups),
    )


@lower.register
def _pool(operation: Pool, call: Call, loops: Loops) -> None:
    window, target = operation.window, loops.view(call.outputs[0])
    image = _padded(call, loops, window, operation.fill)
    _, down, across, channel = image.strides
    strides = (0, down * window.stride[0], across * window.stride[1], channel)
    taps = (View(image.buffer, target.shape, strides, row * down + column * across) for row, column in window.taps)
    loops.evaluate(target, operation.formula, *taps)


@lower.register
def _attention(operation: Attention, call: Call, loops: Loops) -> None:
    """The axes are width, key heads, the query heads that share one, queries, keys."""
    width, heads = call.inputs[0].shape[-1] // operation.heads, operation.key_heads

    def by_head(view: View, *order: int) -> View:
        return view.reshaped(view.shape[1], heads, view.shape[2] // heads // width, width, 1).permuted(3, 1, 2, *order)

    def counting(*shape: int) -> View:
        return View.whole(Buffer(prod(shape), np.arange(prod(shape))), shape)

    queries, keys, values = map(loops.view, call.inputs[:3])
    shape = (1, heads, operation.heads // heads, queries.shape[1], keys.shape[1])
    scores, weights = loops.scratch(*shape), loops.scratch(*shape)
    loops.multiply(scores, by_head(queries, 0, 4), by_head(keys, 4, 0))
    steps = counting(shape[3], 1), counting(shape[4])
    loops.evaluate(weights, operation.formulas(width).weight, scores, loops.view(call.inputs[3]), *steps)
    loops.multiply(by_head(loops.view(call.outputs[0]), 0, 4), weights, by_head(values, 4, 0))


@lower.register
def _recurrence(operation: Recurrence, call: Call, loops: Loops) -> None:
    cell, history, reverse = operation.cell, loops.view(call.outputs[0]), operation.reverse
    sequence, input_weights, state_weights, biases, mask = map(loops.view, call.inputs)
    steps, (units, width) = sequence.shape[0], state_weights.shape

    def at_step(view: View, size: int, skipped: int = 0) -> View:
        first = skipped + (steps - 1) * reverse
        return View.whole(view.buffer, (size,), first * size, (-size if reverse else size) * (steps > 1))

    from_input = at_step(loops.rows_times(sequence, input_weights), width)
    states, updated = loops.scratch(cell.states * units), loops.scratch(cell.states * units)
    loops.evaluate(states, constant(0))
    loops.evaluate(history, constant(0))
    loops.repeat(steps)
    output = pieces(states, cell.states)[0]
    gates = [*pieces(from_input, cell.gates), *pieces(loops.rows_times(output, state_weights), cell.gates)]
    sources = [*gates, *pieces(biases, cell.biases), *pieces(states, cell.states), at_step(mask, 1)]
    for target, formula in zip(pieces(updated, cell.states), cell_formulas(operation), strict=True):
        loops.evaluate(target, formula, *sources, shape=(1, units))
    loops.copy(states, updated)
    loops.copy(history if history.shape[0] == 1 else at_step(history, units, int(not reverse)), output)
