"""Maps, alone or fused to the operation that feeds them, and the reductions among their results."""

from collections.abc import Callable
from math import prod

from layerwright.backends.cuda.program import BUSY_BLOCKS, THREADS, Kernel, Program
from layerwright.backends.cuda.translate import broadcast_offset, evaluate, evaluate_row, neutral, strided_offset
from layerwright.compiler.fusion import Fused
from layerwright.compiler.plan import Place
from layerwright.core.shapes import Shape, ceil_div
from layerwright.ops.elementwise import Map, aligned
from layerwright.ops.formula import Expr, argument, row_max, row_sum
from layerwright.ops.tensor import Call, Tensor


def reduce(program: Program, source: Place, shape: Shape, result: Place, kept: Shape, mode: str) -> None:
    """In a fixed order: each block takes a chunk of the reduced axes, and a second launch combines the chunks."""
    strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
    reduced = tuple(extent if keep == 1 else 1 for extent, keep in zip(shape, kept, strict=True))
    results, terms = prod(kept), prod(reduced)
    side_by_side = kept[-1] > 1
    across = 32 if side_by_side else 8 if results > 1 else 1
    along, groups = THREADS // across, ceil_div(results, across)
    chunks = max(1, min(BUSY_BLOCKS // groups, terms // (32 * along)))
    partial, kernel = program.scratch(chunks * results) if chunks > 1 else result, Kernel(program)
    own, part = (
        (f"threadIdx.x % {across}", f"threadIdx.x / {across}")
        if side_by_side
        else (f"threadIdx.x / {along}", f"threadIdx.x % {along}")
    )
    offset = f"{strided_offset('result', kept, strides)} + {strided_offset('term', reduced, strides)}"
    kernel.launch(
        f"""__shared__ float totals[{along}][{across}];
u32 own = {own}, part = {part}, chunk = blockIdx.x / {groups}u, result = blockIdx.x % {groups}u * {across}u + own;
float total = {neutral(mode)};
if (result < {results}u)
    for (u32 term = chunk * {along}u + part; term < {terms}u; term += {chunks * along}u)
        total = combine_{mode}(total, {kernel.array(source)}[{offset}]);
totals[part][own] = total;
for (u32 half = {along // 2}; half; half /= 2) {{
    __syncthreads();
    if (part < half) totals[part][own] = combine_{mode}(totals[part][own], totals[part + half][own]);
}}
if (part == 0 && result < {results}u) {kernel.array(partial)}[chunk * {results}u + result] = totals[0][own];""",
        chunks * groups,
    )
    if chunks > 1:
        reduce(program, partial, (chunks, results), result, (1, results), mode)


class Sink:
    """What happens to each value of an operation: it is stored, or it passes through the map that is fused to it."""

    def __init__(self, program: Program, call: Call) -> None:
        self.program, self.call, places = program, call, program.plan.places
        fused = call.operation if isinstance(call.operation, Fused) else None
        self.core = fused.core if fused else call
        self.map = fused.epilogue if fused else call if isinstance(call.operation, Map) else None
        self.result = None if self.map is self.core else self.core.outputs[0]
        self.shape = self.core.outputs[0].shape
        self.stores: list[tuple[Expr, Tensor | Place]] = []
        self._row_totals: list[tuple[Expr, Place]] = []
        self._reductions: list[tuple[Place, Shape, Place, Shape, str]] = []
        if self.map is None:
            return
        operation = self.map.operation
        assert isinstance(operation, Map)
        self.shape, results = operation.shape, list(zip(operation.results, call.outputs, strict=True))
        self.stores = [
            (result.formula, tensor) for i, (result, tensor) in enumerate(results) if not operation.reduces(i)
        ]
        # A reduction reads its terms from wherever they already are; otherwise they are stored for it.
        whole = {
            argument(i): each
            for i, each in enumerate(self.map.inputs)
            if each.size == prod(self.shape) and each is not self.result
        }
        terms = {
            formula: places[tensor] for formula, tensor in (*whole.items(), *self.stores) if isinstance(tensor, Tensor)
        }
        for result, tensor in (pair for i, pair in enumerate(results) if operation.reduces(i)):
            shape, kept = self.shape, aligned(tensor.shape, len(self.shape))
            if result.formula in terms:
                source = terms[result.formula]
            elif operation.by_rows and kept[-1] == 1:
                shape, source = (*shape[:-1], 1), program.scratch(prod(shape[:-1]))
                self._row_totals.append(((row_max if result.reduction == "max" else row_sum)(result.formula), source))
            else:
                source = terms[result.formula] = program.scratch(prod(shape))
                self.stores.append((result.formula, source))
            self._reductions.append((source, shape, places[tensor], kept, result.reduction))

    def _arguments(self, kernel: Kernel, index: str) -> list[str]:
        assert self.map is not None
        return [
            "value"
            if tensor is self.result
            else f"{kernel.array(tensor)}[{broadcast_offset(index, self.shape, tensor.shape)}]"
            for tensor in self.map.inputs
        ]

    def _store(self, kernel: Kernel, index: str) -> Callable[[list[str]], str]:
        def store(values: list[str]) -> str:
            arrays = (
                kernel.array(each, "unsigned short" if getattr(each, "encoding", None) else "")
                for _, each in self.stores
            )
            return "\n".join(f"{array}[{index}] = {value};" for array, value in zip(arrays, values, strict=False))

        return store

    def deliver(self, kernel: Kernel) -> str:
        """Code that disposes of `value`, which is element `i` of the result."""
        if self.map is None:
            return f"{kernel.array(self.core.outputs[0])}[i] = value;"
        return evaluate([formula for formula, _ in self.stores], self._arguments(kernel, "i"), self._store(kernel, "i"))

    def for_each(self, kernel: Kernel, code: str) -> None:
        """Launches code that declares `value` for element `i`."""
        kernel.for_each(prod(self.shape), f"{code}\n{self.deliver(kernel)}")
        self.finish()

    def by_rows(self) -> None:
        kernel, columns = Kernel(self.program), self.shape[-1]
        index = f"(row * {columns}u + column)"

        def store(values: list[str]) -> str:
            totals = zip(self._row_totals, values[len(self.stores) :], strict=True)
            once = "".join(f"\nif (column == 0) {kernel.array(place)}[row] = {value};" for (_, place), value in totals)
            return self._store(kernel, index)(values) + once

        formulas = [each[0] for each in (*self.stores, *self._row_totals)]
        kernel.for_each_row(
            prod(self.shape) // columns, evaluate_row(formulas, self._arguments(kernel, index), columns, store)
        )
        self.finish()

    def finish(self) -> None:
        for reduction in self._reductions:
            reduce(self.program, *reduction)


def lower_map(program: Program, call: Call) -> None:
    assert isinstance(call.operation, Map)
    sink = Sink(program, call)
    if call.operation.by_rows:
        sink.by_rows()
    elif sink.stores:
        sink.for_each(Kernel(program), "")
    else:
        sink.finish()
