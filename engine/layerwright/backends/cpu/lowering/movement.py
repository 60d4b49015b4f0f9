"""Copies that rearrange, and rows by id."""

from math import prod

from layerwright.backends.cpu.kernels.catalogue import NumbaKernel
from layerwright.backends.cpu.lowering.maps import View, copy, fill_words, split_axis, strides_of, view_of
from layerwright.backends.cpu.lowering.panels import Matrix
from layerwright.backends.cpu.lowering.sink import Rows, Sink
from layerwright.backends.cpu.lowering.weights import array_addresses, decode
from layerwright.backends.cpu.program import LINE_WORDS, Index, Part, Program, split
from layerwright.core.shapes import MAX_ELEMENTS, Shape, ceil_div
from layerwright.ops.codecs import Encoding
from layerwright.ops.layout import Concatenate, Pad, Permute, Slice, with_extent
from layerwright.ops.tensor import ITEM_BYTES, Call

GATHER, SCATTER_ADD = NumbaKernel("rows", "gather"), NumbaKernel("rows", "scatter_add")
GATHER_BYTES = NumbaKernel("rows", "gather_bytes")

_DECODED_BLOCK_WORDS = 8192
_WORDS_PER_CYCLE = 4
_SCATTER_BLOCK_WORDS = 32_768


def _copy_job(program: Program, call: Call, shape: Shape, source: View, result: View) -> None:
    axis, parts = split_axis(shape, program.parts(prod(shape) / _WORDS_PER_CYCLE), keep_last=False)
    for _, part in program.tasks(parts, reads=call.inputs, writes=call.outputs):
        copy(
            program,
            with_extent(shape, axis, part.extent),
            source.moved(axis, part.start),
            result.moved(axis, part.start),
        )


def lower_permute(program: Program, call: Call) -> None:
    assert isinstance(call.operation, Permute)
    (source,), (result,) = call.inputs, call.outputs
    strides = tuple(strides_of(source.shape)[axis] for axis in call.operation.order)
    _copy_job(program, call, result.shape, View(program.address(source), strides), view_of(program, result))


def lower_slice(program: Program, call: Call) -> None:
    assert isinstance(call.operation, Slice)
    source = view_of(program, call.inputs[0]).moved(call.operation.axis, call.operation.start)
    _copy_job(program, call, call.outputs[0].shape, source, view_of(program, call.outputs[0]))


def lower_pad(program: Program, call: Call) -> None:
    assert isinstance(call.operation, Pad)
    (source,), (result,) = call.inputs, call.outputs
    parts = split(result.size, program.parts(result.size / _WORDS_PER_CYCLE), LINE_WORDS)
    for _, part in program.tasks(parts, reads=[], writes=[result]):
        fill_words(program, program.address(result) + part.start, part.extent)
    place = view_of(program, result).moved(call.operation.axis, call.operation.start)
    _copy_job(program, call, source.shape, view_of(program, source), place)


def lower_concatenate(program: Program, call: Call) -> None:
    assert isinstance(call.operation, Concatenate)
    axis, start = call.operation.axis, 0
    for piece in call.inputs:
        _copy_job(
            program, call, piece.shape, view_of(program, piece), view_of(program, call.outputs[0]).moved(axis, start)
        )
        start += piece.shape[axis]


def lower_append(program: Program, call: Call) -> None:
    (new, numbers), (cache,) = call.inputs, call.outputs
    (batch, steps), width = numbers.shape, new.size // numbers.size
    parts = split(batch, program.parts(new.size / _WORDS_PER_CYCLE))
    for _, samples in program.tasks(parts, reads=call.inputs, writes=call.outputs):
        for sample in program.loop(samples.extent):
            sample += samples.start
            row = sample * cache.shape[1] + program.read(program.address(numbers) + sample * steps)
            source, result = program.address(new) + sample * steps * width, program.address(cache) + row * width
            copy(program, (steps * width,), View(source, (1,)), View(result, (1,)))


def lower_gather(program: Program, call: Call) -> None:
    (table, ids), (result,) = call.inputs, call.outputs
    if table.encoding is not None:
        _gather_encoded(program, call, table.encoding)
        return
    width = result.size // ids.size
    # A data set's length isn't part of the plan; its rows are chosen by the training loop, never by users.
    last = MAX_ELEMENTS if table.role == "dataset" else table.shape[0] - 1
    parts = split(ids.size, program.parts(result.size / _WORDS_PER_CYCLE + 20 * ids.size))
    for _, part in program.tasks(parts, reads=call.inputs, writes=call.outputs):
        addresses = [
            program.address(table),
            program.address(ids) + part.start,
            program.address(result) + part.start * width,
        ]
        program.call(GATHER, addresses, [part.extent, width, last])


def _gather_encoded(program: Program, call: Call, encoding: Encoding) -> None:
    (table, ids), (result,) = call.inputs, call.outputs
    padded = encoding.blocks * encoding.codec.block_size
    for _, part in program.tasks(split(ids.size, program.parts(result.size)), reads=call.inputs, writes=call.outputs):
        for some in program.blocks(part, _DECODED_BLOCK_WORDS // padded):
            rows = array_addresses(program, table)
            for name in encoding.codec.arrays:
                row_bytes = encoding.arrays[name].nbytes // encoding.channels
                source, rows[name] = rows[name], program.scratch(ceil_div(some.extent * row_bytes, ITEM_BYTES))
                numbers = [some.extent, row_bytes, encoding.channels - 1]
                program.call(GATHER_BYTES, [source, program.address(ids) + some.start, rows[name]], numbers)
            _decode_rows(
                program, encoding, rows, Part(0, some.extent), program.address(result) + some.start * encoding.depth
            )


def _decode_rows(program: Program, encoding: Encoding, arrays: dict[str, Index], channels: Part, result: Index) -> None:
    padded = encoding.blocks * encoding.codec.block_size
    tile = result if padded == encoding.depth else program.scratch(channels.extent * padded)
    decode(program, encoding, arrays, channels, Part(0, encoding.blocks), Matrix(tile, 1, padded))
    if padded != encoding.depth:
        copy(program, (channels.extent, encoding.depth), View(tile, (padded, 1)), View(result, (encoding.depth, 1)))


def lower_decode(program: Program, call: Call) -> None:
    (weights,), (result,), encoding = call.inputs, call.outputs, call.inputs[0].encoding
    assert encoding is not None
    for _, part in program.tasks(
        split(encoding.channels, program.parts(result.size)), reads=[weights], writes=[result]
    ):
        for some in program.blocks(part, program.processor.panel):
            first = program.address(result) + some.start * encoding.depth
            _decode_rows(program, encoding, array_addresses(program, weights), some, first)


def lower_scatter_add(program: Program, call: Call) -> None:
    """Each task owns some rows of the table and scans all the ids, so sums have a fixed order."""
    sink = Sink(program, call)
    rows, ids = sink.core.inputs
    height, width = sink.result.shape[0], sink.result.size // sink.result.shape[0]
    lines = width // sink.width if len(sink.result.shape) > 1 else 0
    parts = split(height, program.parts(sink.cycles + (sink.result.size + rows.size) / _WORDS_PER_CYCLE))
    for task, part in program.tasks(parts, reads=call.inputs, writes=sink.writes(len(parts))):
        sink.start(task)
        for some in program.blocks(part, max(_SCATTER_BLOCK_WORDS, 4 * ids.size) // width):
            if lines:
                block = sink.block(Rows.of(Part(some.start * lines, some.extent * lines)), Part(0, sink.width))
            else:
                block = sink.block(Rows.of(Part(0, 1)), some)
            fill_words(program, block.address, some.extent * width)
            addresses = [program.address(rows), program.address(ids), block.address, some.start]
            program.call(SCATTER_ADD, addresses, [ids.size, width, some.extent])
            sink.deliver(block)
    sink.finish()
