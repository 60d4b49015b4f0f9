"""What Numba kernels need beyond Python: pointers, atomics, calls through addresses, and the floating-point mode."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from llvmlite import ir
from numba import cfunc, njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from layerwright.backends.cpu.kernels.catalogue import NumbaKernel
from layerwright.backends.cpu.processor import Processor, host

Pointer = Any
_I32, _I64 = ir.IntType(32), ir.IntType(64)
_INT64S = types.CPointer(types.int64)
_OPTIONS = {"error_model": "numpy", "_nrt": False}

helper = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


def generate(kernel: NumbaKernel, processor: Processor) -> tuple[str, str]:
    function = getattr(import_module(f"layerwright.backends.cpu.kernels.{kernel.module}"), kernel.function)
    compiled = cfunc(types.void(_INT64S, _INT64S), **_OPTIONS)(function)
    return compiled.inspect_llvm(), compiled.native_name


def _typed(signature: Any, emit: Callable[..., Any]) -> tuple[Any, Callable[..., Any]]:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        result = emit(builder, *arguments)
        return context.get_dummy_value() if signature.return_type == types.void else result

    return signature, build


def _llvm(builder: Any, name: str, *operands: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _pointer_to(element: Any, llvm_element: ir.Type) -> Any:
    @intrinsic
    def pointer(_: Any, words: Any) -> Any:
        return _typed(
            types.CPointer(element)(types.int64),
            lambda b, words: b.inttoptr(b.shl(words, _I64(2)), llvm_element.as_pointer()),
        )

    return pointer


int64s = _pointer_to(types.int64, _I64)
int32s = _pointer_to(types.int32, _I32)
int8s = _pointer_to(types.int8, ir.IntType(8))
floats = _pointer_to(types.float32, ir.FloatType())


@intrinsic
def shifted(_: Any, pointer: Any, count: Any) -> Any:
    return _typed(pointer(pointer, types.int64), lambda b, pointer, count: b.gep(pointer, [count]))


@intrinsic
def atomic_load(_: Any, pointer: Any, index: Any) -> Any:
    return _typed(types.int64(_INT64S, types.int64), lambda b, at, i: b.load_atomic(b.gep(at, [i]), "seq_cst", 8))


@intrinsic
def atomic_add(_: Any, pointer: Any, index: Any, amount: Any) -> Any:
    signature = types.int64(_INT64S, types.int64, types.int64)
    return _typed(signature, lambda b, at, i, amount: b.atomic_rmw("add", b.gep(at, [i]), amount, "seq_cst"))


@intrinsic
def compare_and_swap(_: Any, pointer: Any, index: Any, expected: Any, new: Any) -> Any:
    signature = types.boolean(_INT64S, types.int64, types.int64, types.int64)
    return _typed(
        signature, lambda b, at, i, old, new: b.extract_value(b.cmpxchg(b.gep(at, [i]), old, new, "seq_cst"), 1)
    )


def _call(builder: Any, function: Any, *operands: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    builder.call(builder.inttoptr(function, kind.as_pointer()), operands)


@intrinsic
def call_kernel(_: Any, function: Any, addresses: Any, numbers: Any) -> Any:
    return _typed(types.void(types.int64, _INT64S, _INT64S), _call)


@intrinsic
def call_system(_: Any, function: Any, argument: Any) -> Any:
    return _typed(types.void(types.int64, types.int32), _call)


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    def emit(builder: Any, at: Any) -> None:
        _llvm(builder, "llvm.prefetch.p0", builder.bitcast(at, cgutils.voidptr_t), _I32(0), _I32(3), _I32(1))

    return _typed(types.void(pointer), emit)


@intrinsic
def pause(_: Any) -> Any:
    instruction = ("llvm.x86.sse2.pause",) if host().is_x86 else ("llvm.aarch64.isb", _I32(15))
    return _typed(types.void(), lambda b: _llvm(b, *instruction))


@intrinsic
def swap_float_mode(_: Any, mode: Any) -> Any:
    """Sets x86's floating-point control word and gives the old one. Arm needs no change: its denormals are fast."""

    def emit(builder: Any, mode: Any) -> Any:
        slot = cgutils.alloca_once_value(builder, mode)
        old = cgutils.alloca_once_value(builder, mode)
        if host().is_x86:
            _llvm(builder, "llvm.x86.sse.stmxcsr", builder.bitcast(old, cgutils.voidptr_t))
            _llvm(builder, "llvm.x86.sse.ldmxcsr", builder.bitcast(slot, cgutils.voidptr_t))
        return builder.load(old)

    return _typed(types.int32(types.int32), emit)
