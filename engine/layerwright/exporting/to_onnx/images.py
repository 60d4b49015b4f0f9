"""The operations that only the ends of image models use."""

import numpy as np

from layerwright.exporting.ends.images import WHITE, Largest, Resized, uncropped
from layerwright.exporting.to_onnx.builder import Builder
from layerwright.exporting.to_onnx.operations import CHANNELS_FIRST, CHANNELS_LAST, lower
from layerwright.ops.tensor import Call

_LIKE_PILLOW = {"antialias": 1, "cubic_coeff_a": -0.5, "exclude_outside": 1}


@lower.register
def _resized(operation: Resized, call: Call, builder: Builder) -> list[str]:
    node, constant, crop, shape = builder.node, builder.constant, operation.crop, call.outputs[0].shape[1:]
    images = node("Transpose", builder.read(call.inputs[0]), perm=CHANNELS_FIRST)
    given, wanted = builder.cast(node("Shape", images, start=2), np.float64), constant(shape[:2])
    size, mode = wanted, "cubic" if crop and crop.interpolation == "bicubic" else "linear"
    if crop:  # as `Crop.box`
        scale = node("ReduceMax", node("Div", constant(uncropped(shape, crop)[:2], np.float64), given))
        size = builder.cast(node("Add", node("Mul", given, scale), constant(1e-9, np.float64)), np.int64)
    sizes = node("Concat", node("Shape", images, end=2), size, axis=0)
    images = node("Resize", images, "", "", sizes, mode=mode, **_LIKE_PILLOW)
    if crop:
        spare = builder.cast(node("Sub", size, wanted), np.float32)
        start = builder.cast(node("Round", node("Mul", spare, constant(0.5, np.float32))), np.int64)
        images = node("Slice", images, start, node("Add", start, wanted), constant([2, 3]))
    levels = node("Clip", node("Round", images), constant(0, np.float32), constant(WHITE, np.float32))
    width_and_height = builder.cast(node("Gather", given, constant([1, 0])), np.float32)
    return [node("Transpose", levels, perm=CHANNELS_LAST), width_and_height]


@lower.register
def _largest(operation: Largest, call: Call, builder: Builder) -> list[str]:
    rows, count = builder.read(call.inputs[0]), builder.constant([call.outputs[0].shape[1]])
    _, places = builder.node_with(2, "TopK", builder.cut(rows, 2, operation.column, 1), count, axis=1)
    return [builder.node("GatherND", rows, places, batch_dims=1)]
