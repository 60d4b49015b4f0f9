"""Runs one network's plans on a GPU. Sizing a plan needs neither CuPy nor a GPU."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from layerwright.backends.base import Buffer, Report
from layerwright.backends.cuda.lowering import lower
from layerwright.backends.cuda.program import LIBRARY_WORKSPACE_BYTES, SCRATCH, LibraryProduct, Program
from layerwright.compiler.plan import ARENA, Plan
from layerwright.core.shapes import power_of_two_below, round_up

if TYPE_CHECKING:
    from layerwright.backends.cuda.executable import Executable
    from layerwright.backends.cuda.gpu import Queue

LEAST_LIBRARY_FLOPS = 2e7
_DATASET_SHARE = 0.4
"""Of the free memory, that one data set may take."""
_LAUNCH_SECONDS, _KERNEL_SECONDS, _FLOPS = 2e-3, 3e-6, 2e13
_MOST_WINDOW_BYTES = 2**25


class CudaPlan:
    derived_bytes = 0

    def __init__(self, program: Program) -> None:
        self.program, self.plan = program, program.plan
        self.executable: Executable | None = None
        self.scratch_start = round_up(self.plan.arena_bytes, 256)
        self.library_start = self.scratch_start + program.scratch_bytes
        self.workspace_bytes = self.library_start + LIBRARY_WORKSPACE_BYTES * any(
            isinstance(each, LibraryProduct) for each in program.work
        )
        step_seconds, step_bytes = (
            len(program.work) * _KERNEL_SECONDS + self.plan.flops / _FLOPS,
            sum(self.plan.step_bytes.values()),
        )
        fitting = min(int(_LAUNCH_SECONDS / step_seconds), _MOST_WINDOW_BYTES // max(step_bytes, 1), 32)
        self.steps_per_launch = power_of_two_below(fitting)
        self.nbytes = self.workspace_bytes + self.plan.constant_bytes + self.steps_per_launch * step_bytes

    @property
    def is_loaded(self) -> bool:
        return self.executable is not None


class CudaBackend:
    def __init__(self, trains_in_tf32: bool, predicts_in_tf32: bool) -> None:
        self.trains_in_tf32, self.predicts_in_tf32, self.least_library_flops = (
            trains_in_tf32,
            predicts_in_tf32,
            LEAST_LIBRARY_FLOPS,
        )
        self._workspace: Buffer = None

    @cached_property
    def _gpu(self) -> Any:
        from layerwright.backends.cuda import gpu

        return gpu

    @cached_property
    def _queue(self) -> "Queue":
        return self._gpu.Queue()

    @property
    def buffer_bytes(self) -> dict[str, int]:
        return {"derived": 0, "activations": getattr(self._workspace, "nbytes", 0)}

    def available_bytes(self) -> int:
        return self._gpu.available_bytes()

    def zeros(self, nbytes: int) -> Buffer:
        return self._gpu.zeros(nbytes)

    def counterpart(self, host: np.ndarray) -> Buffer:
        return self.zeros(host.nbytes)

    def dataset(self, arrays: Mapping[str, np.ndarray]) -> Mapping[str, Buffer]:
        if sum(array.nbytes for array in arrays.values()) > _DATASET_SHARE * self.available_bytes():
            return arrays
        resident = {name: self.counterpart(array) for name, array in arrays.items()}
        for name, array in arrays.items():
            self.copy(array, resident[name])
        return resident

    def copy(self, source: Buffer, destination: Buffer) -> None:
        self._queue.copy(self._gpu.address(source), self._gpu.address(destination), source.nbytes)
        self._queue.stream.synchronize()

    def lower(self, plan: Plan) -> CudaPlan:
        return CudaPlan(
            lower(plan, self.predicts_in_tf32 if plan.predicts else self.trains_in_tf32, self.least_library_flops)
        )

    def run(
        self,
        plan: CudaPlan,
        lasting: Mapping[str, Buffer],
        version: int,
        buffers: Mapping[str, Any],
        steps: int,
        report: Report,
    ) -> None:
        from layerwright.backends.cuda.executable import LIBRARY_WORKSPACE, Executable

        if plan.executable is None:
            if report:
                report(f"Compiling {len(plan.program.kernels)} kernels for the GPU")
            plan.executable = Executable(plan.program, plan.steps_per_launch, self._queue)
        if self._workspace is None or self._workspace.nbytes < plan.workspace_bytes:
            self._workspace = None
            self._workspace = self.zeros(plan.workspace_bytes)
        start = self._gpu.address(self._workspace)
        fixed = {name: self._gpu.address(buffer) for name, buffer in lasting.items()}
        fixed |= {ARENA: start, SCRATCH: start + plan.scratch_start, LIBRARY_WORKSPACE: start + plan.library_start}
        plan.executable.run(fixed, buffers, steps)

    def release(self) -> None:
        self._workspace = None
