"""Loops, vectors and masks on top of llvmlite's builder, in the processor's own vector width."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from layerwright.backends.cpu.processor import Processor

F32, I32, I64, BOOL = ir.FloatType(), ir.IntType(32), ir.IntType(64), ir.IntType(1)
POINTER = ir.PointerType()
CONTRACT = ("contract",)  # fused multiply-adds, and no other liberty: NaN and the order of sums are kept

Value = Any


class _BFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


BF16 = _BFloat()


class Variable:
    """A value that loops change. LLVM keeps it in a register."""

    def __init__(self, builder: "Builder", value: Value) -> None:
        self.builder, self.type = builder, value.type
        with builder.goto_entry_block():
            self.slot = builder.alloca(value.type)
        self.set(value)

    def get(self) -> Value:
        return self.builder.load(self.slot, typ=self.type)

    def set(self, value: Value) -> None:
        self.builder.store(value, self.slot)


class Builder(ir.IRBuilder):
    def __init__(self, processor: Processor) -> None:
        module = ir.Module()
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), [POINTER, POINTER]), "kernel")
        for argument in function.args:
            argument.add_attribute("noalias")
        function.attributes.add("nounwind")
        super().__init__(function.append_basic_block())
        body = function.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        self.processor, self.lanes = processor, processor.lanes
        self.floats, self.ints = ir.VectorType(F32, self.lanes), ir.VectorType(I32, self.lanes)

    def finish(self) -> tuple[str, str]:
        self.ret_void()
        return str(self.module), self.function.name

    def _argument(self, array: int, index: int) -> Value:
        return self.load(self.gep(self.function.args[array], [I64(index)], source_etype=I64), typ=I64)

    def variable_number(self, index: int) -> Value:
        return self._argument(0, index)

    def address(self, index: int, element: ir.Type = F32) -> Value:
        return self.inttoptr(self.mul(self._argument(0, index), I64(getattr(element, "width", 32) // 8)), POINTER)

    def number(self, index: int) -> Value:
        return self._argument(1, index)

    def offset(self, pointer: Value, words: Value | int, stride: Value | None = None, element: ir.Type = F32) -> Value:
        words = I64(words) if isinstance(words, int) else words
        return self.gep(pointer, [words if stride is None else self.mul(words, stride)], source_etype=element)

    def stack(self, words: int) -> Value:
        with self.goto_entry_block():
            memory = self.alloca(ir.ArrayType(F32, words))
        memory.align, memory.type = 64, POINTER
        return memory

    def table_entry(self, table: Value, index: Value) -> Value:
        return self.sext(self.load(self.offset(table, index), typ=I32), I64)

    @contextmanager
    def loop(self, stop: Value, step: int = 1) -> Iterator[Value]:
        before = self.block
        body, end = self.append_basic_block(), self.append_basic_block()
        self.cbranch(self.icmp_signed(">", stop, I64(0)), body, end)
        self.position_at_end(body)
        index = self.phi(I64)
        index.add_incoming(I64(0), before)
        yield index
        following = self.add(index, I64(step), flags=["nsw"])
        index.add_incoming(following, self.block)
        self.cbranch(self.icmp_signed("<", following, stop), body, end)
        self.position_at_end(end)

    def intrinsic(self, name: str, result: ir.Type, *operands: Value) -> Value:
        function = self.module.globals.get(name)
        if function is None:
            function = ir.Function(self.module, ir.FunctionType(result, [each.type for each in operands]), name)
        return self.call(function, operands)

    def shuffle(self, first: Value, second: Value, lanes: list[int]) -> Value:
        return self.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(lanes))

    def splat(self, scalar: Value) -> Value:
        vector = self.insert_element(ir.VectorType(scalar.type, self.lanes)(None), scalar, I32(0))
        return self.shuffle(vector, vector, [0] * self.lanes)

    def first_lanes(self, count: Value) -> Value:
        """A mask; the count may be negative or above the width."""
        return self.icmp_signed("<", self.ints(list(range(self.lanes))), self.splat(self.trunc(count, I32)))

    def _vector_name(self, element: ir.Type) -> str:
        return f"v{self.lanes}{element.intrinsic_name}"

    def load_vector(self, pointer: Value, mask: Value | None = None, element: ir.Type = F32) -> Value:
        vector = ir.VectorType(element, self.lanes)
        if mask is None:
            return self.load(pointer, typ=vector, align=1)
        return self.intrinsic(
            f"llvm.masked.load.{self._vector_name(element)}.p0", vector, pointer, I32(1), mask, vector(None)
        )

    def store_vector(self, value: Value, pointer: Value, mask: Value | None = None) -> None:
        if mask is None:
            self.store(value, pointer, align=1)
        else:
            name = f"llvm.masked.store.{self._vector_name(value.type.element)}.p0"
            self.intrinsic(name, ir.VoidType(), value, pointer, I32(1), mask)

    def _scattered(self, pointer: Value, stride: Value, mask: Value | None, element: ir.Type) -> tuple[Value, ...]:
        size = getattr(element, "width", 32) // 8
        steps = self.mul(
            self.splat(stride), ir.VectorType(I64, self.lanes)([size * lane for lane in range(self.lanes)])
        )
        pointers = self.inttoptr(
            self.add(self.splat(self.ptrtoint(pointer, I64)), steps), ir.VectorType(POINTER, self.lanes)
        )
        return pointers, I32(size), ir.VectorType(BOOL, self.lanes)([True] * self.lanes) if mask is None else mask

    def gather(self, pointer: Value, stride: Value, mask: Value | None, element: ir.Type) -> Value:
        vector, name = (
            ir.VectorType(element, self.lanes),
            f"llvm.masked.gather.{self._vector_name(element)}.v{self.lanes}p0",
        )
        return self.intrinsic(name, vector, *self._scattered(pointer, stride, mask, element), vector(None))

    def scatter(self, value: Value, pointer: Value, stride: Value, mask: Value | None) -> None:
        name = f"llvm.masked.scatter.{self._vector_name(value.type.element)}.v{self.lanes}p0"
        self.intrinsic(name, ir.VoidType(), value, *self._scattered(pointer, stride, mask, value.type.element))

    def multiply_add(self, left: Value, right: Value, total: Value, dot: str) -> Value:
        """All three are vectors of words, whatever the words hold."""
        if dot == "fp32":
            return self.intrinsic(f"llvm.fmuladd.v{self.lanes}f32", self.floats, left, right, total)
        if dot == "bf16":
            pairs = (self.bitcast(each, ir.VectorType(BF16, 2 * self.lanes)) for each in (right, left))
            return self.intrinsic("llvm.x86.avx512bf16.dpbf16ps.512", self.floats, total, *pairs)
        operands = (self.bitcast(each, self.ints) for each in (total, left, right))
        return self.bitcast(
            self.intrinsic(f"llvm.x86.avx512.vpdpbusd.{32 * self.lanes}", self.ints, *operands), self.floats
        )
