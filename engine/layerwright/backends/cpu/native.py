"""Turns kernels into machine code, and keeps that on disk so that later processes import no compiler front end."""

import hashlib
import os
import sys
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
from llvmlite import binding
from platformdirs import user_cache_path

from layerwright.backends.cpu.kernels.catalogue import Kernel, NumbaKernel
from layerwright.backends.cpu.processor import Processor, host
from layerwright.core.errors import FileError
from layerwright.core.files import replacing

_lock = threading.Lock()
_addresses: dict[tuple[Kernel, Processor], int] = {}


def cache_folder() -> Path:
    return Path(os.environ.get("LAYERWRIGHT_CACHE") or user_cache_path("layerwright", appauthor=False)) / "kernels"


@cache
def _source_digest() -> bytes:
    """Covers all the code that kernels are generated from; a formula is part of its kernel's own name."""
    here = Path(__file__).parent
    sources = [
        here / "native.py",
        here / "processor.py",
        here.parent / "elementary.py",
        *sorted((here / "kernels").glob("*.py")),
    ]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources) + llvmlite.__version__.encode()).digest()


def _target_machine(processor: Processor) -> binding.TargetMachine:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    # LLVM's loader takes ELF objects on Windows too.
    triple = processor.triple + "-elf" if "windows" in processor.triple else processor.triple
    return binding.Target.from_triple(triple).create_target_machine(processor.name, processor.features, opt=3, jit=True)


@cache
def _engine() -> binding.ExecutionEngine:
    return binding.create_mcjit_compiler(binding.parse_assembly(""), _target_machine(host()))


def optimised(kernel: Kernel, processor: Processor, symbol: str) -> tuple[binding.ModuleRef, binding.TargetMachine]:
    """A module that exports the kernel as `symbol` and nothing else."""
    machine = _target_machine(processor)
    text, entry = kernel.llvm(processor)
    module = binding.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for value in (*module.functions, *module.global_variables):
        if value.name == entry:
            value.name = symbol
        elif not value.is_declaration:
            value.linkage = "internal"
    module.verify()
    options = binding.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    builder = binding.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return module, machine


def _cached(path: Path) -> bytes | None:
    with suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(content[32:]).digest() == content[:32]:
            return content[32:]
    return None


def load(kernels: Collection[Kernel], processor: Processor, report: Callable[[str], None] | None = None) -> list[int]:
    """The kernels' addresses. `report` hears of each one that has to be compiled."""
    with _lock:
        symbols = {
            kernel: "lw" + hashlib.sha256(_source_digest() + f"{kernel!r}{processor}".encode()).hexdigest()[:32]
            for kernel in kernels
            if (kernel, processor) not in _addresses
        }
        folder = cache_folder()
        objects = {kernel: _cached(folder / symbol) for kernel, symbol in symbols.items()}
        missing = [kernel for kernel, code in objects.items() if code is None]
        if report is None and any(isinstance(kernel, NumbaKernel) for kernel in missing):
            print(
                "Layerwright is compiling kernels for this processor, which takes a few seconds, once.", file=sys.stderr
            )
        for number, kernel in enumerate(missing, 1):
            if report:
                report(f"Compiling kernels for this processor ({number} of {len(missing)})")
            module, machine = optimised(kernel, processor, symbols[kernel])
            code = objects[kernel] = machine.emit_object(module)
            with suppress(FileError), replacing(folder / symbols[kernel]) as temporary:
                temporary.write_bytes(hashlib.sha256(code).digest() + code)
        if objects:
            for code in objects.values():
                _engine().add_object_file(binding.ObjectFileRef.from_data(code))
            _engine().finalize_object()
            _addresses.update(
                {(kernel, processor): _engine().get_function_address(symbols[kernel]) for kernel in objects}
            )
        return [_addresses[kernel, processor] for kernel in kernels]
