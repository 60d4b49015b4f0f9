"""Matrix products and convolutions, each as a way to read one element of either side."""

from collections.abc import Callable

from layerwright.backends.cuda.lowering.maps import Sink
from layerwright.backends.cuda.lowering.multiplying import Multiplication, Side
from layerwright.backends.cuda.lowering.weights import weight_reader
from layerwright.backends.cuda.program import Kernel, Program
from layerwright.backends.cuda.translate import coordinate, evaluate
from layerwright.core.shapes import Shape
from layerwright.ops.codecs.base import from_bfloat16
from layerwright.ops.codecs.plain import activation_level
from layerwright.ops.formula import argument, to_bfloat16
from layerwright.ops.products import MatMul, Product
from layerwright.ops.spatial import Convolution, ConvolutionImageGradient, ConvolutionWeightGradient, Window
from layerwright.ops.tensor import Call, Tensor


def _activations(call: Call, x: Tensor, locate: str, sample: str = "0") -> Callable[[Kernel], str]:
    """`locate` declares `index`, and `inside`, which is false in padding."""
    assert isinstance(call.operation, Product)
    value, arithmetic = argument(0), call.operation.arithmetic
    rounded = {"bf16": from_bfloat16(to_bfloat16(value)), "int8": activation_level(value, argument(1))}.get(
        arithmetic, value
    )

    def read(kernel: Kernel) -> str:
        steps = [f"{kernel.array(each)}[{sample if each.size > 1 else 0}]" for each in call.inputs[2:]]
        return locate + evaluate(
            [rounded], [f"inside ? {kernel.array(x)}[index] : 0.0f", *steps], lambda v: f"return {v[0]};"
        )

    return read


def _matrix(call: Call, x: Tensor, along_depth: bool, group_width: int = 0) -> Side:
    row, column = ("at", "k") if along_depth else ("k", f"group * {group_width}u + at")
    return Side(
        _activations(call, x, f"bool inside = true; u32 index = {row} * {x.shape[-1]}u + {column};\n", "at"),
        along_depth,
        x,
    )


def _weights(call: Call, row: str, column: str, along_depth: bool, plain: bool = True) -> Side:
    weights, unscaled = call.inputs[1], getattr(call.operation, "arithmetic", "") == "int8"

    def read(kernel: Kernel) -> str:
        return f"auto weight = {weight_reader(kernel, weights, unscaled)};\nreturn weight({row}, {column});"

    return Side(read, along_depth, weights if plain else None)


def _window_element(
    window: Window, pixel: str, grid: Shape, element: str, channels: int, source: Shape, inverse: bool
) -> str:
    """Locates an element of a pixel's window. The `inverse` window is of the results that the pixel contributes to."""
    lines, checks = [], []
    for axis, name in enumerate("yx"):
        own = f"(int){coordinate(pixel, grid[:3], axis + 1)}"
        tap = f"(int){coordinate(element, (*window.size, channels), axis)}"
        tap += f" * {window.dilation[axis]} - {window.before[axis]}"
        stride = window.stride[axis]
        lines.append(f"int {name} = {own} - ({tap});" if inverse else f"int {name} = {own} * {stride} + {tap};")
        checks += [
            f"{name} >= 0",
            *(
                [f"{name} % {stride} == 0", f"({name} /= {stride}) < {source[axis + 1]}"]
                if inverse
                else [f"{name} < {source[axis + 1]}"]
            ),
        ]
    corner = f"(({pixel} / {grid[1] * grid[2]}u * {source[1]}u + y) * {source[2]}u + x) * {source[3]}u"
    return "\n".join(
        [
            *lines,
            f"bool inside = {' && '.join(checks)};",
            f"u32 index = {corner} + group * {channels}u + {element} % {channels}u;\n",
        ]
    )


def lower_matmul(program: Program, call: Call) -> None:
    sink = Sink(program, call)
    core, operation = sink.core, sink.core.operation
    assert isinstance(operation, MatMul)
    if operation.transpose_left:
        right = _matrix(core, core.inputs[1], along_depth=False)
    else:
        right = _weights(core, "at", "k", True) if operation.transpose_right else _weights(core, "k", "at", False)
    Multiplication(
        sink, _matrix(core, core.inputs[0], not operation.transpose_left), right, operation.extents(core)[2]
    ).emit()


def lower_convolution(program: Program, call: Call) -> None:
    sink = Sink(program, call)
    operation, (images, weights) = sink.core.operation, sink.core.inputs[:2]
    assert isinstance(operation, Convolution)
    locate = _window_element(operation.window, "at", sink.shape, "k", weights.shape[2], images.shape, inverse=False)
    left = Side(_activations(sink.core, images, locate, f"at / {sink.shape[1] * sink.shape[2]}u"), along_depth=True)
    right = _weights(sink.core, "k", f"group * {weights.shape[3] // operation.groups}u + at", along_depth=False)
    Multiplication(sink, left, right, weights.size // weights.shape[3], operation.groups).emit()


def lower_image_gradient(program: Program, call: Call) -> None:
    sink = Sink(program, call)
    operation, (upstream, weights) = sink.core.operation, sink.core.inputs
    assert isinstance(operation, ConvolutionImageGradient)
    channels, filters = weights.shape[2], weights.shape[3] // operation.groups
    locate = _window_element(operation.window, "at", sink.shape, "k", filters, upstream.shape, inverse=True)
    right = _weights(
        sink.core, f"k / {filters}u * {channels}u + at", f"group * {filters}u + k % {filters}u", True, plain=False
    )
    Multiplication(
        sink,
        Side(_activations(sink.core, upstream, locate), True),
        right,
        len(operation.window.taps) * filters,
        operation.groups,
    ).emit()


def lower_weight_gradient(program: Program, call: Call) -> None:
    sink = Sink(program, call)
    operation, (images, upstream) = sink.core.operation, sink.core.inputs
    assert isinstance(operation, ConvolutionWeightGradient)
    locate = _window_element(operation.window, "k", upstream.shape, "at", sink.shape[2], images.shape, inverse=False)
    right = _matrix(sink.core, upstream, False, sink.shape[3] // operation.groups)
    Multiplication(
        sink,
        Side(_activations(sink.core, images, locate), False),
        right,
        upstream.size // sink.shape[3],
        operation.groups,
    ).emit()
