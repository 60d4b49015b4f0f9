"""Matrix products and convolutions. Each is described by how one element of either side is read.

Small ones run in our tiled kernel with their map fused. For large ones, a side that isn't already a plain matrix is
written out as one, a piece at a time, for cuBLASLt.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from layerwright.backends.cuda.lowering.maps import Sink
from layerwright.backends.cuda.lowering.weights import weight_reader
from layerwright.backends.cuda.program import BUSY_BLOCKS, Kernel, LibraryOperand, LibraryProduct, Program
from layerwright.backends.cuda.translate import coordinate, evaluate
from layerwright.compiler.plan import Place
from layerwright.core.shapes import Shape, ceil_div, round_up
from layerwright.ops.codecs.base import from_bfloat16
from layerwright.ops.codecs.plain import ACTIVATION_ZERO, activation_level
from layerwright.ops.formula import argument, to_bfloat16
from layerwright.ops.products import MatMul, Product
from layerwright.ops.spatial import Convolution, ConvolutionImageGradient, ConvolutionWeightGradient, Window
from layerwright.ops.tensor import ITEM_BYTES, Call, Tensor

_MOST_PIECE_ELEMENTS = 2**25
_LIBRARY_ALIGNMENT = 16
_STORED_AS = {"bf16": ("unsigned short", 2, "to_bfloat16({})"), "int8": ("signed char", 1, "(int)({})")}


class Side(NamedTuple):
    """`read` gives the body of a function of `at` (the row or column) and `k` (the depth), which may use `group`."""

    read: Callable[[Kernel], str]
    along_depth: bool
    """Whether neighbours along the depth lie together."""
    plain: Tensor | None = None
    """The tensor, if it is this side's matrix just as it lies."""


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


@dataclass
class _Product:
    sink: Sink
    left: Side
    right: Side
    depth: int
    groups: int = 1

    def __post_init__(self) -> None:
        self.program, self.width = self.sink.program, self.sink.shape[-1]
        self.rows, self.columns = self.sink.core.outputs[0].size // self.width, self.width // self.groups
        self.arithmetic: str = getattr(self.sink.core.operation, "arithmetic")  # noqa: B009

    def emit(self) -> None:
        # Few rows hardly ever repay writing the right-hand side out.
        handicap = 1 if self.rows > 16 or self._as_it_lies(self.right) else 1000
        if self.sink.core.flops >= handicap * self.program.least_library_flops and self.groups == 1:
            self._by_library()
        else:
            self._by_tiles()

    def _by_tiles(self) -> None:
        kernel, rows, columns, size = Kernel(self.program), self.rows, self.columns, self.rows * self.width

        def tiles(side: int) -> int:
            return self.groups * ceil_div(rows, 16 * side) * ceil_div(columns, 16 * side)

        side = next((each for each in (4, 2) if tiles(each) >= BUSY_BLOCKS // 2 and min(rows, columns) > 8 * each), 1)
        # A long sum with few results is cut along its depth, and the parts are then added in order.
        parts = max(1, min(BUSY_BLOCKS // tiles(side), self.depth // 256))
        partial, share, across = (
            self.program.scratch(parts * size * (parts > 1)),
            round_up(ceil_div(self.depth, parts), 16),
            ceil_div(columns, 16 * side),
        )
        deliver = f"{kernel.array(partial)}[part * {size}u + i] = value;" if parts > 1 else self.sink.deliver(kernel)
        grid = (parts, self.groups, ceil_div(rows, 16 * side), across)
        part, group, tile_row, tile_column = (coordinate("blockIdx.x", grid, axis) for axis in range(4))
        kernel.launch(
            f"""u32 part = {part}, group = {group};
auto left = [&](u32 at, u32 k) -> float {{\n{self.left.read(kernel)}\n}};
auto right = [&](u32 k, u32 at) -> float {{\n{self.right.read(kernel)}\n}};
auto store = [&](u32 m, u32 n, float value) {{\nu32 i = m * {self.width}u + group * {columns}u + n;\n{deliver}\n}};
product_tile<{side}, {int(self.left.along_depth)}, {int(self.right.along_depth)}>(
    {tile_row} * {16 * side}u, {tile_column} * {16 * side}u, {rows}u, {columns}u,
    part * {share}u, min((part + 1) * {share}u, {self.depth}u), left, right, store);""",
            parts * tiles(side),
        )
        if parts == 1:
            self.sink.finish()
            return
        kernel = Kernel(self.program)
        term = f"{kernel.array(partial)}[part * {size}u + i]"
        total = f"float value = 0.0f;\nfor (u32 part = 0; part < {parts}u; part++) value += {term};"
        self.sink.for_each(kernel, total)

    def _by_library(self) -> None:
        program, sink, integer = self.program, self.sink, self.arithmetic == "int8"
        output = sink.core.outputs[0]
        direct = sink.map is None and not integer and _is_aligned(program.plan.places[output])
        pitch = round_up(self.columns, _LIBRARY_ALIGNMENT) if integer else self.columns
        totals = (
            program.plan.places[output] if direct else program.scratch(round_up(self.rows, _LIBRARY_ALIGNMENT) * pitch)
        )
        rows, depth, start = self.rows, self.depth, program.scratch_used
        if not (self._as_it_lies(self.left) and self._as_it_lies(self.right)):
            longest = round_up(
                max(1, _MOST_PIECE_ELEMENTS // max(min(rows, depth), self.columns if depth > rows else 1)),
                _LIBRARY_ALIGNMENT,
            )
            rows, depth = (min(rows, longest), depth) if rows >= depth or integer else (rows, min(depth, longest))
        for first_k in range(0, self.depth, depth):
            program.scratch_used, terms = start, min(depth, self.depth - first_k)
            right = self._operand(self.right, 0, self.columns, first_k, terms, 0)
            after_right = program.scratch_used
            for first_row in range(0, self.rows, rows):
                program.scratch_used, count = after_right, min(rows, self.rows - first_row)
                left = self._operand(self.left, first_row, count, first_k, terms, ACTIVATION_ZERO * integer)
                result = LibraryOperand(totals._replace(offset=totals.offset + first_row * pitch * ITEM_BYTES), pitch)
                extents = (
                    round_up(each, _LIBRARY_ALIGNMENT if integer else 1) for each in (count, self.columns, terms)
                )
                arithmetic = "tf32" if program.tf32 and self.arithmetic == "fp32" else self.arithmetic
                sides = left, right._replace(transposed=not right.transposed)
                program.work.append(LibraryProduct(arithmetic, *extents, *sides, result, first_k > 0))
        if not direct:
            kernel = Kernel(program)
            total = self._integer_total(kernel, totals, pitch) if integer else f"{kernel.array(totals)}[i]"
            sink.for_each(kernel, f"float value = {total};")

    def _integer_total(self, kernel: Kernel, totals: Place, pitch: int) -> str:
        """The library multiplies signed levels, and the plan expects the sum over unsigned ones."""
        weights = self.sink.core.inputs[1]
        assert weights.encoding is not None
        place = self.program.plan.places[weights]
        sums = kernel.array(place._replace(offset=place.offset + weights.encoding.arrays["sum"].offset))
        column = f"i % {self.columns}u"
        signed = f"{kernel.array(totals, 'int')}[i / {self.columns}u * {pitch}u + {column}]"
        return f"(float){signed} + {ACTIVATION_ZERO}.0f * {sums}[{column}]"

    def _as_it_lies(self, side: Side) -> bool:
        if side.plain is None or not _is_aligned(self.program.plan.places[side.plain]):
            return False
        stored = side.plain.encoding.codec.name if side.plain.encoding else "fp32"
        return stored == self.arithmetic != "int8" and (stored == "fp32" or side.plain.shape[-1] % 8 == 0)

    def _operand(self, side: Side, first: int, count: int, first_k: int, terms: int, zero: int) -> LibraryOperand:
        """As a matrix of (row or column, depth)."""
        element, size, convert = _STORED_AS.get(self.arithmetic, ("float", ITEM_BYTES, "{}"))
        if side.plain is not None and self._as_it_lies(side):
            place, pitch = self.program.plan.places[side.plain], side.plain.shape[-1]
            skipped = first * pitch + first_k if side.along_depth else first_k * pitch + first
            return LibraryOperand(place._replace(offset=place.offset + skipped * size), pitch, not side.along_depth)
        # Integer products need both sides along the depth, and whole multiples of 16 every way.
        along_depth = side.along_depth or self.arithmetic == "int8"
        lines, pitch = (
            round_up(each, _LIBRARY_ALIGNMENT) for each in ((count, terms) if along_depth else (terms, count))
        )
        kernel, place = Kernel(self.program), self.program.scratch(lines * pitch * size // ITEM_BYTES)
        at, k = ("i / {}u", "i % {}u") if along_depth else ("i % {}u", "i / {}u")
        kernel.for_each(
            lines * pitch,
            f"""u32 group = 0, line = {at.format(pitch)}, term = {k.format(pitch)};
auto read = [&](u32 at, u32 k) -> float {{\n{side.read(kernel)}\n}};
float value = line < {count}u && term < {terms}u ? read({first}u + line, {first_k}u + term) - {zero}.0f : 0.0f;
{kernel.array(place, element)}[i] = {convert.format("value")};""",
        )
        return LibraryOperand(place, pitch, not along_depth)


def _is_aligned(place: Place) -> bool:
    return place.offset % _LIBRARY_ALIGNMENT == place.step_bytes % _LIBRARY_ALIGNMENT == 0


def lower_matmul(program: Program, call: Call) -> None:
    sink = Sink(program, call)
    core, operation = sink.core, sink.core.operation
    assert isinstance(operation, MatMul)
    if operation.transpose_left:
        right = _matrix(core, core.inputs[1], along_depth=False)
    else:
        right = _weights(core, "at", "k", True) if operation.transpose_right else _weights(core, "k", "at", False)
    _Product(
        sink, _matrix(core, core.inputs[0], not operation.transpose_left), right, operation.extents(core)[2]
    ).emit()


def lower_convolution(program: Program, call: Call) -> None:
    sink = Sink(program, call)
    operation, (images, weights) = sink.core.operation, sink.core.inputs[:2]
    assert isinstance(operation, Convolution)
    locate = _window_element(operation.window, "at", sink.shape, "k", weights.shape[2], images.shape, inverse=False)
    left = Side(_activations(sink.core, images, locate, f"at / {sink.shape[1] * sink.shape[2]}u"), along_depth=True)
    right = _weights(sink.core, "k", f"group * {weights.shape[3] // operation.groups}u + at", along_depth=False)
    _Product(sink, left, right, weights.size // weights.shape[3], operation.groups).emit()


def lower_image_gradient(program: Program, call: Call) -> None:
    sink = Sink(program, call)
    operation, (upstream, weights) = sink.core.operation, sink.core.inputs
    assert isinstance(operation, ConvolutionImageGradient)
    channels, filters = weights.shape[2], weights.shape[3] // operation.groups
    locate = _window_element(operation.window, "at", sink.shape, "k", filters, upstream.shape, inverse=True)
    right = _weights(
        sink.core, f"k / {filters}u * {channels}u + at", f"group * {filters}u + k % {filters}u", True, plain=False
    )
    _Product(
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
    _Product(
        sink,
        Side(_activations(sink.core, images, locate), False),
        right,
        upstream.size // sink.shape[3],
        operation.groups,
    ).emit()
