"""The two ways to compute a product that is described by how one element of either side is read.

Small ones run in our tiled kernel with their map fused. For large ones, a side that isn't already a plain matrix is
written out as one, a piece at a time, for cuBLASLt.
"""

from collections.abc import Callable
from typing import NamedTuple

from layerwright.backends.cuda.lowering.maps import Sink
from layerwright.backends.cuda.program import BUSY_BLOCKS, Kernel, LibraryOperand, LibraryProduct
from layerwright.backends.cuda.translate import coordinate
from layerwright.compiler.plan import Place
from layerwright.core.shapes import ceil_div, round_up
from layerwright.ops.codecs.plain import ACTIVATION_ZERO
from layerwright.ops.products import Product
from layerwright.ops.tensor import ITEM_BYTES, Tensor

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


class Multiplication:
    def __init__(self, sink: Sink, left: Side, right: Side, depth: int, groups: int = 1) -> None:
        assert isinstance(sink.core.operation, Product)
        self.sink, self.left, self.right, self.depth, self.groups = sink, left, right, depth, groups
        self.program, self.width, self.arithmetic = sink.program, sink.shape[-1], sink.core.operation.arithmetic
        self.rows, self.columns = sink.core.outputs[0].size // self.width, self.width // groups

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
        partial = self.program.scratch(parts * size if parts > 1 else 0)
        share, across = round_up(ceil_div(self.depth, parts), 16), ceil_div(columns, 16 * side)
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
        (rows, depth), start = self._piece(), program.scratch_used
        arithmetic = "tf32" if program.tf32 and self.arithmetic == "fp32" else self.arithmetic
        for first_k in range(0, self.depth, depth):
            program.scratch_used, terms = start, min(depth, self.depth - first_k)
            right = self._operand(self.right, 0, self.columns, first_k, terms, 0)
            right, after_right = right._replace(transposed=not right.transposed), program.scratch_used
            for first_row in range(0, self.rows, rows):
                program.scratch_used, count = after_right, min(rows, self.rows - first_row)
                left = self._operand(self.left, first_row, count, first_k, terms, ACTIVATION_ZERO * integer)
                result = LibraryOperand(totals._replace(offset=totals.offset + first_row * pitch * ITEM_BYTES), pitch)
                m, n, k = (
                    round_up(each, _LIBRARY_ALIGNMENT if integer else 1) for each in (count, self.columns, terms)
                )
                program.work.append(LibraryProduct(arithmetic, m, n, k, left, right, result, first_k > 0))
        if not direct:
            kernel = Kernel(program)
            total = self._integer_total(kernel, totals, pitch) if integer else f"{kernel.array(totals)}[i]"
            sink.for_each(kernel, f"float value = {total};")

    def _piece(self) -> tuple[int, int]:
        """The rows and depth of one library call. Whichever is longer is cut, to bound what is written out."""
        if self._as_it_lies(self.left) and self._as_it_lies(self.right):
            return self.rows, self.depth
        cuts_rows = self.rows >= self.depth or self.arithmetic == "int8"
        other_side = self.depth if cuts_rows else max(self.rows, self.columns)
        longest = round_up(ceil_div(_MOST_PIECE_ELEMENTS, other_side), _LIBRARY_ALIGNMENT)
        return (min(self.rows, longest), self.depth) if cuts_rows else (self.rows, min(self.depth, longest))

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
