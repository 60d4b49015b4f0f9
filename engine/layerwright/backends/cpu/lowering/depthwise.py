"""Convolution in which each channel has one filter of its own. As a product it would use one lane of each vector."""

from collections.abc import Sequence

from layerwright.backends.cpu.lowering.maps import View, evaluate, fill_words
from layerwright.backends.cpu.lowering.patches import Patches, phases
from layerwright.backends.cpu.lowering.sink import BLOCK_WORDS, Block, Sink, add_up
from layerwright.backends.cpu.program import LINE_WORDS, Part, Program
from layerwright.core.shapes import round_up
from layerwright.ops.formula import argument
from layerwright.ops.spatial import Convolution, ConvolutionImageGradient, ConvolutionWeightGradient
from layerwright.ops.tensor import Tensor

_TAPS_AT_ONCE = 5


def applies(operation: Convolution | ConvolutionImageGradient | ConvolutionWeightGradient, weights: Tensor) -> bool:
    return (
        operation.groups == weights.shape[3] > 1 == weights.shape[2]
        and operation.arithmetic == "fp32"
        and not weights.encoding
    )


def _parts(program: Program, sink: Sink, patches: Patches) -> Sequence[Part]:
    return patches.split(program.parts(sink.cycles + sink.core.flops / program.processor.lanes))


def _convolve(program: Program, sink: Sink, patches: Patches, taps: Sequence[int]) -> None:
    parts, weights = _parts(program, sink, patches), program.address(sink.core.inputs[1])
    factors = [View(weights + tap * sink.width, (0, 0, 0, 1)) for tap in taps]
    for task, part in program.tasks(parts, reads=sink.call.inputs, writes=sink.writes(len(parts))):
        sink.start(task)
        for staged in patches.staged(program, part, max(BLOCK_WORDS // sink.width, 1)):
            block = sink.block(staged.rows, Part(0, sink.width))
            add_up(program, block, list(zip(patches.tap_views(staged), factors, strict=True)))
            sink.deliver(block)


def lower_forward(program: Program, sink: Sink) -> None:
    operation, images = sink.core.operation, sink.core.inputs[0]
    assert isinstance(operation, Convolution)
    patches = Patches.of(program.address(images), operation.window, images.shape, sink.result.shape)
    _convolve(program, sink, patches, range(len(patches.taps)))
    sink.finish()


def lower_image_gradient(program: Program, sink: Sink) -> None:
    operation, upstream = sink.core.operation, sink.core.inputs[0]
    assert isinstance(operation, ConvolutionImageGradient)
    for patches, taps in phases(program.address(upstream), operation.window, sink.result.shape, upstream.shape, 1):
        _convolve(program, sink, patches, taps)
    sink.finish()


def lower_weight_gradient(program: Program, sink: Sink) -> None:
    operation, (images, upstream), width = sink.core.operation, sink.core.inputs, sink.width
    assert isinstance(operation, ConvolutionWeightGradient)
    patches = Patches.of(program.address(images), operation.window, images.shape, upstream.shape)
    parts, size = _parts(program, sink, patches), round_up(sink.result.size, LINE_WORDS)
    partial = program.shared(len(parts) * size)
    for task, part in program.tasks(parts, reads=sink.core.inputs, writes=[partial]):
        fill_words(program, partial.address + task * size, size)
        sums = [
            View(partial.address + task * size + tap * width, (0, 0, 0, 1), "sum") for tap in range(len(patches.taps))
        ]
        for staged in patches.staged(program, part, max(BLOCK_WORDS // width, 1)):
            block = Block(program.address(upstream) + staged.first * width, width, staged.rows, Part(0, width))
            for first in range(0, len(sums), _TAPS_AT_ONCE):
                some = slice(first, first + _TAPS_AT_ONCE)
                formulas = [argument(0) * argument(1 + tap) for tap in range(len(sums[some]))]
                evaluate(program, block.shape, formulas, [block.view, *patches.tap_views(staged)[some]], sums[some])
    sink.deliver_sum(partial, len(parts), size)
    sink.finish()
