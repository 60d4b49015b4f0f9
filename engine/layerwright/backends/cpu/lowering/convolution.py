"""Convolution and its gradients, as products that read their windows in place."""

from collections.abc import Iterator, Sequence
from itertools import product

from layerwright.backends.cpu.lowering.panels import (
    Matrix,
    pack,
    packed_panels,
    packed_words,
    right_side,
    weight_matrix,
)
from layerwright.backends.cpu.lowering.patches import Patches, upright
from layerwright.backends.cpu.lowering.products import Listed, Product
from layerwright.backends.cpu.lowering.sink import Sink
from layerwright.backends.cpu.program import Index, Program, split
from layerwright.core.shapes import Shape, ceil_div
from layerwright.ops.spatial import Convolution, ConvolutionImageGradient, ConvolutionWeightGradient, Window
from layerwright.ops.tensor import Call, Tensor


def lower_convolution(program: Program, call: Call) -> None:
    sink = Sink(program, call)
    operation, (images, weights) = sink.core.operation, sink.core.inputs
    assert isinstance(operation, Convolution)
    groups, filters = operation.groups, sink.width // operation.groups
    patches = Patches.of(program.address(images), operation.window, images.shape, sink.result.shape, groups)
    right = right_side(program, weights) if groups == 1 else weight_matrix(program, weights)
    Product(program, sink, patches, Listed(patches.element_offsets), right, filters, groups, filters).emit(call.inputs)
    sink.finish()


def lower_weight_gradient(program: Program, call: Call) -> None:
    sink = Sink(program, call)
    operation, (images, upstream) = sink.core.operation, sink.core.inputs
    assert isinstance(operation, ConvolutionWeightGradient)
    groups, filters = operation.groups, sink.width // operation.groups
    patches = Patches.of(program.address(images), operation.window, images.shape, upstream.shape, groups)
    right = Matrix(program.address(upstream), sink.width)
    rows = Listed(patches.element_offsets)
    Product(program, sink, rows, patches, right, filters, groups, filters, sums_over_batch=True).emit(call.inputs)
    sink.finish()


def phases(
    address: Index, window: Window, image: Shape, upstream: Shape, groups: int
) -> Iterator[tuple[Patches, list[int]]]:
    """Pixels at the same position within a stride are reached by the same taps: each such phase is a plain convolution.

    Gives the upstream gradient's windows for each phase, and the numbers of the taps that they meet.
    """
    window, (image, upstream) = upright(window, image, upstream)
    (_, height, width, _), (down, across) = image, window.stride
    for y, x in product(range(min(down, height)), range(min(across, width))):
        reaches = ((y + window.before[0] - tap[0], x + window.before[1] - tap[1]) for tap in window.taps)
        taps = {
            i: (dy // down, dx // across) for i, (dy, dx) in enumerate(reaches) if not dy % down and not dx % across
        }
        top, left = (min((tap[axis] for tap in taps.values()), default=0) for axis in (0, 1))
        patches = Patches(
            address,
            upstream,
            upstream[3] // groups,
            grid=(ceil_div(height - y, down), ceil_div(width - x, across)),
            stride=(1, 1),
            before=(-top, -left),
            taps=[(dy - top, dx - left) for dy, dx in taps.values()],
            result_rows=(y * width + x, height * width, down * width, across),
        )
        yield patches, list(taps)


def lower_image_gradient(program: Program, call: Call) -> None:
    sink = Sink(program, call)
    operation, (upstream, weights) = sink.core.operation, sink.core.inputs
    assert isinstance(operation, ConvolutionImageGradient)
    groups, channels = operation.groups, weights.shape[2]
    for patches, taps in phases(program.address(upstream), operation.window, sink.result.shape, upstream.shape, groups):
        depth = len(taps) * patches.channels
        words = packed_words(program, depth, channels)
        turned = program.shared(groups * words)
        shares = split(channels, program.parts(groups * words / 4), program.processor.panel)
        for _, share in program.tasks(shares, reads=[weights], writes=[turned]):
            for group in program.loop(groups):
                _turn_taps(
                    program, weights, taps, group, groups, share.start, share.extent, turned.address + group * words
                )
        right = packed_panels(program, turned.address, depth, channels)
        Product(program, sink, patches, Listed(patches.element_offsets), right, channels, groups, words).emit(
            [*call.inputs, turned]
        )
    sink.finish()


def _turn_taps(
    program: Program,
    weights: Tensor,
    taps: Sequence[int],
    group: Index,
    groups: int,
    first: Index,
    count: int,
    result: Index,
) -> None:
    """Packs some channels of the taps' weights, with a row for each tap and filter."""
    channels, filters = weights.shape[2], weights.shape[3] // groups
    matrix = weight_matrix(program, weights, transposed=True)
    panels = packed_panels(program, result, len(taps) * filters, channels)
    for row, tap in enumerate(taps):
        pack(
            program, matrix.at(group * filters, tap * channels + first), filters, count, panels.at(row * filters, first)
        )
