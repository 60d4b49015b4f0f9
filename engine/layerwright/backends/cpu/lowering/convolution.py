"""Convolution and its gradients, as products that read their windows in place."""

from collections.abc import Iterator
from itertools import product

from layerwright.backends.cpu.lowering.narrowing import Narrowing
from layerwright.backends.cpu.lowering.panels import Matrix, packed_panels, packed_words
from layerwright.backends.cpu.lowering.patches import Patches, upright
from layerwright.backends.cpu.lowering.products import Listed, Product
from layerwright.backends.cpu.lowering.sink import Sink
from layerwright.backends.cpu.lowering.weights import right_side, weight_matrix
from layerwright.backends.cpu.program import Index, Program, split
from layerwright.core.shapes import Shape, ceil_div
from layerwright.ops.spatial import Convolution, ConvolutionImageGradient, ConvolutionWeightGradient, Window
from layerwright.ops.tensor import Call


def lower_convolution(program: Program, call: Call) -> None:
    sink = Sink(program, call)
    operation, weights = sink.core.operation, sink.core.inputs[1]
    assert isinstance(operation, Convolution)
    groups, filters = operation.groups, sink.width // operation.groups
    narrowing = Narrowing(program, sink.core, weights.shape[2])
    images = narrowing.along_features(sink.core.inputs[0])
    patches = Patches.of(images.address, operation.window, images.shape, sink.result.shape, groups).filled(
        narrowing.zero
    )
    right = (right_side if groups == 1 else weight_matrix)(
        program, weights, False, narrowing.arithmetic, narrowing.packing
    )
    product = Product(
        program, sink, patches, Listed(patches.element_offsets), right, filters, narrowing.dot, groups, filters
    )
    product.emit([*call.inputs, *images.regions])
    sink.finish()


def lower_weight_gradient(program: Program, call: Call) -> None:
    sink = Sink(program, call)
    operation, batch = sink.core.operation, sink.core.inputs[0].shape[0]
    assert isinstance(operation, ConvolutionWeightGradient)
    groups, filters, narrowing = operation.groups, sink.width // operation.groups, Narrowing(program, sink.core, batch)
    images, upstream = (narrowing.along_samples(each, batch) for each in sink.core.inputs)
    patches = Patches.of(images.address, operation.window, images.shape, upstream.shape, groups)
    rows, right = Listed(patches.element_offsets), Matrix(upstream.address, sink.width)
    product = Product(
        program, sink, rows, patches, right, filters, narrowing.dot, groups, filters, sums_over_batch=True
    )
    product.emit([*call.inputs, *images.regions, *upstream.regions])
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
    operation, weights = sink.core.operation, sink.core.inputs[1]
    assert isinstance(operation, ConvolutionImageGradient)
    groups, channels = operation.groups, weights.shape[2]
    narrowing = Narrowing(program, sink.core, weights.shape[3] // groups)
    upstream = narrowing.along_features(sink.core.inputs[0])
    matrix = weight_matrix(program, weights, True, narrowing.arithmetic, narrowing.packing)
    for patches, taps in phases(upstream.address, operation.window, sink.result.shape, upstream.shape, groups):
        # The weights are packed with a row for each tap and filter, and each group's channels in panels of their own.
        filters, group_columns = patches.channels, packed_words(program, 1, channels)
        depth = len(taps) * filters
        turned = program.shared(groups * group_columns * depth)
        right = packed_panels(program, turned.address, depth, channels)
        shares = split(channels, program.parts(groups * channels * depth / 4), program.processor.panel)
        for _, share in program.tasks(shares, reads=[weights], writes=[turned]):
            for group in program.loop(groups):
                for row, tap in enumerate(taps):
                    panels = right.at(row * filters, group * group_columns + share.start)
                    matrix.at(group * filters, tap * channels + share.start).pack(
                        program, filters, share.extent, panels
                    )
        product = Product(
            program,
            sink,
            patches,
            Listed(patches.element_offsets),
            right,
            channels,
            narrowing.dot,
            groups,
            group_columns,
        )
        product.emit([*call.inputs, *upstream.regions, turned])
    sink.finish()
