"""Convolution and its gradients, as products that read their windows in place."""

from layerwright.backends.cpu.lowering import depthwise
from layerwright.backends.cpu.lowering.narrowing import Narrowing
from layerwright.backends.cpu.lowering.panels import Matrix, packed_panels, packed_words
from layerwright.backends.cpu.lowering.patches import Patches, phases
from layerwright.backends.cpu.lowering.products import Listed, Product
from layerwright.backends.cpu.lowering.sharing import Role, SplitAxis, split_axis_for
from layerwright.backends.cpu.lowering.sink import Sink
from layerwright.backends.cpu.lowering.weights import right_side, weight_matrix
from layerwright.backends.cpu.program import Program, split
from layerwright.ops.spatial import Convolution, ConvolutionImageGradient, ConvolutionWeightGradient
from layerwright.ops.tensor import Call, Tensor


def _split_axis(program: Program, role: Role, weights: Tensor, result: Tensor) -> SplitAxis:
    down, across, channels, filters = weights.shape
    return split_axis_for(program, role, result.size // filters, channels, filters, down * across)


def lower_convolution(program: Program, call: Call) -> None:
    sink = Sink(program, call)
    operation, weights = sink.core.operation, sink.core.inputs[1]
    assert isinstance(operation, Convolution)
    if depthwise.applies(operation, weights):
        return depthwise.lower_forward(program, sink)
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
    product.emit([*call.inputs, *images.regions], _split_axis(program, "forward", weights, sink.result))
    sink.finish()


def lower_weight_gradient(program: Program, call: Call) -> None:
    sink = Sink(program, call)
    operation, batch = sink.core.operation, sink.core.inputs[0].shape[0]
    assert isinstance(operation, ConvolutionWeightGradient)
    if depthwise.applies(operation, sink.result):
        return depthwise.lower_weight_gradient(program, sink)
    groups, filters, narrowing = operation.groups, sink.width // operation.groups, Narrowing(program, sink.core, batch)
    images, upstream = (narrowing.along_samples(each, batch) for each in sink.core.inputs)
    patches = Patches.of(images.address, operation.window, images.shape, upstream.shape, groups)
    rows, right = Listed(patches.element_offsets), Matrix(upstream.address, sink.width)
    product = Product(
        program, sink, rows, patches, right, filters, narrowing.dot, groups, filters, sums_over_batch=True
    )
    axis = _split_axis(program, "weight_gradient", sink.result, sink.core.inputs[1])
    product.emit([*call.inputs, *images.regions, *upstream.regions], axis)
    sink.finish()


def lower_image_gradient(program: Program, call: Call) -> None:
    sink = Sink(program, call)
    operation, weights = sink.core.operation, sink.core.inputs[1]
    assert isinstance(operation, ConvolutionImageGradient)
    if depthwise.applies(operation, weights):
        return depthwise.lower_image_gradient(program, sink)
    groups, channels = operation.groups, weights.shape[2]
    narrowing = Narrowing(program, sink.core, weights.shape[3] // groups)
    upstream = narrowing.along_features(sink.core.inputs[0])
    matrix = weight_matrix(program, weights, True, narrowing.arithmetic, narrowing.packing)
    axis = _split_axis(program, "input_gradient", weights, sink.core.inputs[0])
    axis = "columns" if axis == "depth" else axis  # a phase's rows aren't consecutive, as partial results must be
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
        product.emit([*call.inputs, *upstream.regions, turned], axis)
    sink.finish()
