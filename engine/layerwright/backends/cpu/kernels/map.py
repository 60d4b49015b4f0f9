"""Generates the loop nest of a map. Row reductions take one pass along the row for each depth of them."""

from collections.abc import Callable, Iterator, Sequence
from math import inf

from llvmlite import ir

from layerwright.backends.cpu.kernels.builder import BF16, CONTRACT, F32, I32, I64, Builder, Value, Variable
from layerwright.backends.cpu.kernels.catalogue import SHORT_ROW, MapKernel
from layerwright.backends.cpu.processor import Processor
from layerwright.backends.elementary import expand_functions
from layerwright.ops.formula import ROW_REDUCTIONS, Expr, row_depths, walk


def _compare(relation: str) -> Callable[..., Value]:
    return lambda b, x, y: (b.icmp_signed if x.type == b.ints else b.fcmp_ordered)(relation, x, y)


def _arithmetic(name: str) -> Callable[..., Value]:
    return lambda b, x, y: getattr(b, name)(x, y) if x.type == b.ints else getattr(b, f"f{name}")(x, y, flags=CONTRACT)


def _llvm(name: str) -> Callable[..., Value]:
    return lambda b, x: b.intrinsic(f"llvm.{name}.v{b.lanes}f32", b.floats, x)


def _to_bfloat16(b: Builder, x: Value) -> Value:
    if b.processor.packing("bf16") > 1:
        rounded = b.fptrunc(x, ir.VectorType(BF16, b.lanes))
        return b.zext(b.bitcast(rounded, ir.VectorType(ir.IntType(16), b.lanes)), b.ints)
    bits, (one, sixteen, half, quiet_nan) = (
        b.bitcast(x, b.ints),
        (b.splat(I32(each)) for each in (1, 16, 0x7FFF, 0x7FC0)),
    )
    rounded = b.lshr(b.add(bits, b.add(half, b.and_(b.lshr(bits, sixteen), one))), sixteen)
    return b.select(b.fcmp_ordered("==", x, x), rounded, quiet_nan)


def _quick_divide(b: Builder, x: Value, y: Value) -> Value:
    """An estimate and one Newton step leave the divider free for square roots."""
    if b.lanes != 16:
        return b.fdiv(x, y)
    estimate = b.intrinsic("llvm.x86.avx512.rcp14.ps.512", b.floats, y, b.floats(None), ir.IntType(16)(-1))
    rough = b.fmul(x, estimate)
    return b.multiply_add(b.multiply_add(b.fneg(rough), y, x, "fp32"), estimate, rough, "fp32")


_PRIMITIVES: dict[str, Callable[..., Value]] = {
    "add": _arithmetic("add"),
    "subtract": _arithmetic("sub"),
    "multiply": _arithmetic("mul"),
    "divide": lambda b, x, y: b.fdiv(x, y),
    "quick_divide": _quick_divide,
    "negate": lambda b, x: b.fneg(x),
    "abs": _llvm("fabs"),
    "sqrt": _llvm("sqrt"),
    "nearest": _llvm("rint"),
    "less": _compare("<"),
    "less_equal": _compare("<="),
    "equal": _compare("=="),
    "maximum": lambda b, x, y: b.select(_compare("<")(b, x, y), y, x),
    "minimum": lambda b, x, y: b.select(_compare(">")(b, x, y), y, x),
    "where": lambda b, test, x, y: b.select(test, x, y),
    "and": lambda b, x, y: b.and_(x, y),
    "xor": lambda b, x, y: b.xor(x, y),
    "shift_left": lambda b, x, y: b.shl(x, y),
    "shift_right": lambda b, x, y: b.lshr(x, y),
    "to_float": lambda b, x: (b.sitofp if x.type == b.ints else b.uitofp)(x, b.floats),
    "to_int": lambda b, x: b.fptosi(x, b.ints),
    "to_bfloat16": _to_bfloat16,
    "to_bits": lambda b, x: b.bitcast(x, b.ints),
    "from_bits": lambda b, x: b.bitcast(x, b.floats),
}


class _Reduction:
    """A sum or maximum along a row, kept lane by lane until the row ends."""

    def __init__(self, b: Builder, mode: str) -> None:
        self.b, self.combine = b, _combiner(mode)
        self.lanes = Variable(b, b.floats([0.0 if mode == "sum" else -inf] * b.lanes))

    def include(self, value: Value, mask: Value | None) -> None:
        before = self.lanes.get()
        after = self.combine(self.b, before, value)
        self.lanes.set(after if mask is None else self.b.select(mask, after, before))

    def result(self) -> Value:
        """In every lane."""
        value, distance = self.lanes.get(), self.b.lanes // 2
        while distance:
            value = self.combine(
                self.b, value, self.b.shuffle(value, value, [i ^ distance for i in range(self.b.lanes)])
            )
            distance //= 2
        return value


def _combiner(mode: str) -> Callable[..., Value]:
    return _PRIMITIVES["add" if mode == "sum" else "maximum"]


class _MapGenerator:
    def __init__(self, kernel: MapKernel, processor: Processor) -> None:
        self.b = b = Builder(processor)
        self.kernel, self.formulas = kernel, expand_functions(kernel.formulas)
        self.access = [*kernel.inputs, *(access for access, _ in kernel.outputs)]
        self.strides = [[b.number(3 + 3 * operand + axis) for axis in range(3)] for operand in range(len(self.access))]
        self.elements = [F32 if name == "word" else ir.IntType(16 if "16" in name else 8) for name in kernel.storage]
        self.columns = b.number(2)
        self.whole_columns = b.and_(self.columns, I64(-b.lanes))
        self.tail_mask = b.first_lanes(b.sub(self.columns, self.whole_columns))
        self.rows: list[Value] = []
        self.row_values: dict[Expr, Value] = {}
        self.depth = row_depths(self.formulas)
        self.per_row: set[Expr] = set()
        for node in self.depth:
            moves = node.name == "argument" and kernel.inputs[node.value :][:1] not in ((), ("scalar",))
            if node.name in ROW_REDUCTIONS or not (moves or any(each not in self.per_row for each in node.operands)):
                self.per_row.add(node)
        # An exponential that one pass has computed waits on the stack for the later ones.
        costly = expand_functions(node for node in walk(kernel.formulas) if node.name == "exp" and kernel.short_rows)
        self.worth_keeping = [node for node in costly if node not in self.per_row]
        self.kept: dict[Expr, Value] = {}

    def generate(self) -> tuple[str, str]:
        b = self.b
        starts = [b.address(operand, element) for operand, element in enumerate(self.elements)]
        with b.loop(b.number(0)) as plane, b.loop(b.number(1)) as row:
            self.rows = [
                b.offset(b.offset(start, plane, strides[0], element), row, strides[1], element)
                for start, strides, element in zip(starts, self.strides, self.elements, strict=True)
            ]
            for depth in range(max(self.depth.values()) + 1):
                nodes = [node for node in self.depth if node in self.per_row and self.depth[node] == depth]
                if depth:
                    self._reduce([node for node in nodes if node.name in ROW_REDUCTIONS])
                self._evaluate(nodes, self.row_values, I64(0), None)
            self._write_outputs()
        return b.finish()

    def _along_row(self, formulas: Sequence[Expr]) -> Iterator[tuple[list[Value], Value, Value | None]]:
        """The formulas' values, the column and the mask: once in the loop over whole vectors, once for the rest."""
        b, needed = self.b, walk(formulas, stop=[*self.row_values, *self.kept])
        new = {node: b.stack(SHORT_ROW) for node in self.worth_keeping if node in needed}

        def values(column: Value, mask: Value | None) -> tuple[list[Value], Value, Value | None]:
            known = self.row_values | {node: b.load_vector(b.offset(at, column)) for node, at in self.kept.items()}
            results = self._evaluate(formulas, known, column, mask)
            for node, at in new.items():
                b.store_vector(known[node], b.offset(at, column))
            return results, column, mask

        with b.loop(self.whole_columns, b.lanes) as column:
            yield values(column, None)
        with b.if_then(b.icmp_signed("<", self.whole_columns, self.columns)):
            yield values(self.whole_columns, self.tail_mask)
        self.kept |= new

    def _reduce(self, nodes: Sequence[Expr]) -> None:
        reductions = [_Reduction(self.b, node.name.removeprefix("row_")) for node in nodes]
        for values, _, mask in self._along_row([node.operands[0] for node in nodes]):
            for reduction, value in zip(reductions, values, strict=True):
                reduction.include(value, mask)
        self.row_values.update((node, reduction.result()) for node, reduction in zip(nodes, reductions, strict=True))

    def _write_outputs(self) -> None:
        b = self.b
        outputs = list(enumerate(self.kernel.outputs, len(self.kernel.inputs)))
        reductions = {operand: _Reduction(b, mode) for operand, (access, mode) in outputs if access == "scalar"}
        # All inputs are loaded before anything is stored, so an output may overwrite an input.
        for values, column, mask in self._along_row(self.formulas):
            for (operand, (_, mode)), value in zip(outputs, values, strict=True):
                if operand in reductions:
                    reductions[operand].include(value, mask)
                    continue
                if mode != "store":
                    value = _combiner(mode)(b, self._load(operand, column, mask), value)
                self._store(operand, value, column, mask)
        for operand, reduction in reductions.items():
            total = reduction.combine(b, self._load(operand, I64(0), None), reduction.result())
            b.store(b.extract_element(total, I32(0)), self.rows[operand])

    def _evaluate(
        self, formulas: Sequence[Expr], known: dict[Expr, Value], column: Value, mask: Value | None
    ) -> list[Value]:
        b = self.b
        for node in walk(formulas, stop=known):
            vector = b.floats if node.dtype == "float32" else b.ints
            if node.name == "constant":
                known[node] = vector([node.value] * b.lanes)
            elif node.name != "argument":
                known[node] = _PRIMITIVES[node.name](b, *(known[operand] for operand in node.operands))
            elif node.value < len(self.kernel.inputs):
                known[node] = b.bitcast(self._load(node.value, column, mask), vector)
            else:
                bits = b.number(3 + 3 * len(self.access) + node.value - len(self.kernel.inputs))
                known[node] = b.bitcast(b.splat(b.trunc(bits, I32)), vector)
        return [known[formula] for formula in formulas]

    def _load(self, operand: int, column: Value, mask: Value | None) -> Value:
        """Words come as floats, and narrower integers as 32-bit ones."""
        b, row, element, stride = self.b, self.rows[operand], self.elements[operand], self.strides[operand][2]
        if self.access[operand] == "scalar":
            value = b.splat(b.load(row, typ=element))
        elif self.access[operand] == "vector":
            value = b.load_vector(b.offset(row, column, element=element), mask, element)
        else:
            value = b.gather(b.offset(row, column, stride, element), stride, mask, element)
        return (
            value if element == F32 else (b.zext if self.kernel.storage[operand][0] == "u" else b.sext)(value, b.ints)
        )

    def _store(self, operand: int, value: Value, column: Value, mask: Value | None) -> None:
        b, row, element, stride = self.b, self.rows[operand], self.elements[operand], self.strides[operand][2]
        value = (b.bitcast if element == F32 else b.trunc)(value, ir.VectorType(element, b.lanes))
        if self.access[operand] == "vector":
            b.store_vector(value, b.offset(row, column, element=element), mask)
        else:
            b.scatter(value, b.offset(row, column, stride, element), stride, mask)


def generate(kernel: MapKernel, processor: Processor) -> tuple[str, str]:
    return _MapGenerator(kernel, processor).generate()
