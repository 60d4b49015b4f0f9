"""A program with its kernels' addresses filled in, ready to replay."""

from collections.abc import Callable, Hashable, Mapping
from ctypes import addressof, c_char

import numpy as np

from layerwright.backends.cpu import native
from layerwright.backends.cpu.kernels import format as f
from layerwright.backends.cpu.program import LINE_WORDS, SHARED, TABLES, Program
from layerwright.backends.cpu.team import REPLAY, team
from layerwright.compiler.plan import ARENA, CONSTANTS
from layerwright.core.memory import aligned_zeros
from layerwright.core.shapes import round_up
from layerwright.ops.tensor import ITEM_BYTES


def _threads_used(program: Program) -> int:
    return min(program.threads, max(len(job.tasks) for job in program.jobs))


def workspace_bytes(program: Program) -> int:
    """The arena, memory shared within operations, and each thread's scratch."""
    words = program.small_shared_words + program.large_shared_words + _threads_used(program) * program.scratch_words
    return program.copies * (program.plan.arena_bytes + words * ITEM_BYTES)


class Executable:
    def __init__(self, program: Program, report: Callable[[str], None] | None = None) -> None:
        self.program, self.threads = program, program.copies * _threads_used(program)
        code = np.array(program.code, np.int64)
        _, *addresses = native.load([REPLAY, *program.kernels], program.processor, report)
        for places, address in zip(program.kernels.values(), addresses, strict=True):
            code[places] = address
        jobs, first, awaited = [], 0, 0
        for job in program.jobs:
            awaited = first if job.waits else awaited
            jobs.append((first, first + len(job.tasks), awaited))
            first += len(job.tasks)
        variables = np.zeros(f.FIRST_BUFFER_VARIABLE + len(program.buffers), np.int64)
        frame_words = round_up(2 * (f.MOST_ADDRESSES + len(variables)), 2 * LINE_WORDS)
        self._tables = {
            f.CODE: code,
            f.JOBS: np.array(jobs, np.int64),
            f.TASKS: np.array([task for job in program.jobs for task in job.tasks], np.int64),
            f.VARIABLES: variables,
            f.FRAMES: aligned_zeros(self.threads * frame_words * ITEM_BYTES),
        }
        run = np.zeros(f.RUN_WIDTH, np.int64)
        run[list(self._tables)] = [table.ctypes.data >> 2 for table in self._tables.values()]
        run[[f.THREADS, f.JOB_COUNT, f.VARIABLE_COUNT]] = self.threads, len(jobs), len(variables)
        apart = program.copies > 1
        own_words = workspace_bytes(program) // program.copies // ITEM_BYTES if apart else program.scratch_words
        run[[f.FRAME_WORDS, f.SCRATCH_WORDS, f.APART]] = frame_words, own_words, apart
        self._run, self._run_address, self._variables = run.data, run.ctypes.data, variables.data
        self._buffer_variables = program.buffers
        self._fixed = {
            TABLES: np.frombuffer(b"".join(program.tables), np.int32).copy(),
            CONSTANTS: program.plan.constant_memory(),
        }
        self.bind(self._fixed)

    def bind(self, buffers: Mapping[Hashable, np.ndarray] | Mapping[str, np.ndarray]) -> None:
        """The caller keeps the arrays alive for as long as it runs with them."""
        for name, array in buffers.items():
            if (variable := self._buffer_variables.get(name)) is not None:
                # The first way is three times as quick, which shows in the prediction of one sample.
                quick = array.size and array.flags.writeable
                self._variables[variable] = (
                    addressof(c_char.from_buffer(array.data)) if quick else array.ctypes.data
                ) >> 2

    def _point(self, name: Hashable, address: int) -> None:
        if (variable := self.program.buffers.get(name)) is not None:
            self._variables[variable] = address >> 2

    def use_workspace(self, workspace: np.ndarray) -> None:
        program, start = self.program, workspace.ctypes.data
        shared = start + program.plan.arena_bytes + program.small_shared_words * ITEM_BYTES
        self._point(ARENA, start)
        self._point(SHARED, shared)
        self._variables[f.SCRATCH] = (shared >> 2) + program.large_shared_words

    def run(self, steps: int = 1) -> None:
        self._run[f.STEPS] = steps
        team().replay(self._run_address, self.threads)
