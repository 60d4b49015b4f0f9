"""Runs one network's plans on the CPU, and owns the memory that only running needs."""

from collections.abc import Hashable, Mapping
from functools import cached_property

import numpy as np

from layerwright.backends.base import Report
from layerwright.backends.cpu.executable import Executable, workspace_bytes
from layerwright.backends.cpu.lowering import lower
from layerwright.backends.cpu.processor import Processor, host
from layerwright.backends.cpu.program import Program
from layerwright.compiler.plan import Plan
from layerwright.core import memory
from layerwright.core.memory import aligned_zeros
from layerwright.ops.tensor import ITEM_BYTES


class CpuPlan:
    """A plan lowered for this processor. Its sizes are known at once; kernels are loaded when it first runs."""

    def __init__(self, program: Program) -> None:
        self.program, self.plan = program, program.plan
        self.executable: Executable | None = None
        self.stamp: object = None

    @property
    def is_loaded(self) -> bool:
        return self.executable is not None

    @cached_property
    def workspace_bytes(self) -> int:
        return workspace_bytes(self.program)

    @cached_property
    def derived_bytes(self) -> int:
        return sum(derived.words for derived in self.program.derived.values()) * ITEM_BYTES

    @cached_property
    def nbytes(self) -> int:
        """All that running it needs, beyond parameters and the optimiser's state."""
        tables = self.plan.constant_bytes + self.program.table_words * ITEM_BYTES
        return self.workspace_bytes + self.derived_bytes + tables


class _DerivedBuffer:
    def __init__(self, program: Program, key: Hashable, report: Report) -> None:
        derived, builder = program.derived[key], Program(program.plan, program.processor, program.threads)
        derived.build(builder, builder.buffer(key))
        self.memory = aligned_zeros(derived.words * ITEM_BYTES)
        self.builder = Executable(builder, report)
        self.builder.bind({key: self.memory})
        self.version = -1


class CpuBackend:
    def __init__(self, threads: int, processor: Processor | None = None) -> None:
        self.threads, self.processor = threads, processor or host()
        self.release()

    def release(self) -> None:
        self._workspace = aligned_zeros(0)
        self._derived: dict[Hashable, _DerivedBuffer] = {}
        self._generation = object()

    @property
    def buffer_bytes(self) -> dict[str, int]:
        derived = sum(each.memory.nbytes for each in list(self._derived.values()))
        return {"derived": derived, "activations": self._workspace.nbytes}

    def available_bytes(self) -> int:
        return memory.available_bytes()

    def zeros(self, nbytes: int) -> np.ndarray:
        return memory.aligned_zeros(nbytes)

    def counterpart(self, host: np.ndarray) -> np.ndarray:
        return host

    def dataset(self, arrays: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        return arrays

    def copy(self, source: np.ndarray, destination: np.ndarray) -> None:
        if source is not destination:
            destination[...] = source

    def lower(self, plan: Plan) -> CpuPlan:
        return CpuPlan(lower(plan, self.processor, self.threads))

    def run(
        self,
        plan: CpuPlan,
        lasting: Mapping[str, np.ndarray],
        version: int,
        buffers: Mapping[str, np.ndarray],
        steps: int,
        report: Report,
    ) -> None:
        if plan.executable is None:
            plan.executable = Executable(plan.program, report)
        if plan.workspace_bytes > self._workspace.nbytes:
            self._workspace = aligned_zeros(0)
            self._workspace, self._generation = aligned_zeros(plan.workspace_bytes), object()
        if plan.stamp != (stamp := (self._generation, version)) or plan.plan.trains:
            plan.executable.use_workspace(self._workspace)
            plan.executable.bind(lasting)
            plan.executable.bind(
                {key: self._current(plan.program, key, lasting, version, report) for key in plan.program.derived}
            )
            plan.stamp = stamp
        plan.executable.bind(buffers)
        plan.executable.run(steps)

    def _current(
        self,
        program: Program,
        key: Hashable,
        lasting: Mapping[str, np.ndarray],
        version: int,
        report: Report,
    ) -> np.ndarray:
        if key not in self._derived:
            self._derived[key] = _DerivedBuffer(program, key, report)
        derived = self._derived[key]
        if derived.version != version:
            derived.builder.bind(lasting)
            derived.builder.run()
            derived.version = version
        return derived.memory
