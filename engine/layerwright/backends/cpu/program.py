"""Builds the tables that the replay loop reads. A `for` over `tasks`, `loop` or `blocks` records a run-time loop."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from layerwright.backends.cpu.kernels import format as f
from layerwright.backends.cpu.kernels.catalogue import Kernel
from layerwright.backends.cpu.processor import Processor
from layerwright.compiler.plan import ARENA, Plan
from layerwright.core.shapes import ceil_div, round_up
from layerwright.ops.tensor import ITEM_BYTES, Tensor

SHARED, TABLES = "shared", "tables"
LINE_WORDS = 16

_LEAST_TASK_CYCLES = 6_000
_AMPLE_TASK_CYCLES = 400_000
_SMALL_SHARED_WORDS = 8192


class Affine:
    """A number that is known at run time: a constant plus variables times strides."""

    __slots__ = ("constant", "terms")

    def __init__(self, constant: int, terms: dict[int, int]) -> None:
        self.constant, self.terms = constant, terms

    def __add__(self, other: "Index") -> "Affine":
        if not isinstance(other, Affine):
            return Affine(self.constant + other, self.terms)
        terms = dict(self.terms)
        for variable, stride in other.terms.items():
            terms[variable] = terms.get(variable, 0) + stride
        return Affine(self.constant + other.constant, terms)

    def __mul__(self, factor: int) -> "Affine":
        return Affine(self.constant * factor, {variable: stride * factor for variable, stride in self.terms.items()})

    def __sub__(self, other: "Index") -> "Affine":
        return self + other * -1

    def __rsub__(self, other: int) -> "Affine":
        return self * -1 + other

    __radd__, __rmul__ = __add__, __mul__


Index = Affine | int


class Region(NamedTuple):
    """Words of a buffer that a job reads or writes."""

    buffer: Hashable
    start: int
    stop: int
    address: Index

    def overlaps(self, other: "Region") -> bool:
        return self.buffer == other.buffer and self.start < other.stop and other.start < self.stop


class Part(NamedTuple):
    """One task's share of an axis. Tasks whose extents are equal share their code."""

    start: Any
    extent: Any
    number: Any = 0
    """Its position in its split. A task knows this of its first split only."""


@dataclass
class Job:
    tasks: list[list[int]]
    waits: bool
    """Whether all earlier jobs must be done first."""


@dataclass(frozen=True)
class Derived:
    """A buffer computed from parameters, such as packed weights, which is shared by the plans of one network."""

    words: int
    build: Callable[["Program", Index], None]


def split(count: int, parts: int, multiple: int = 1) -> list[Part]:
    """Nearly equal shares, which start at multiples."""
    units = ceil_div(count, multiple)
    parts = max(1, min(parts, units))
    edges = [min(count, ceil_div(units * index, parts) * multiple) for index in range(parts + 1)]
    return [Part(edges[index], edges[index + 1] - edges[index]) for index in range(parts)]


@dataclass
class Program:
    plan: Plan
    processor: Processor
    threads: int
    """That share each step."""
    copies: int = 1
    """Threads that each take whole steps."""
    code: list[int] = field(default_factory=list)
    kernels: dict[Kernel, list[int]] = field(default_factory=dict)
    """Where each kernel's address belongs in the code."""
    jobs: list[Job] = field(default_factory=list)
    buffers: dict[Hashable, int] = field(default_factory=lambda: {ARENA: f.ARENA, SHARED: f.SHARED})
    derived: dict[Hashable, Derived] = field(default_factory=dict)
    tables: dict[bytes, int] = field(default_factory=dict)
    table_words: int = 0
    scratch_words: int = 0
    small_shared_words: int = 0
    large_shared_words: int = 0
    _scratch_used: int = 0
    _large_shared_used: int = 0
    _loop_depth: int = 0
    _reads: list[Region] = field(default_factory=list)
    _writes: list[Region] = field(default_factory=list)

    # Memory.

    def buffer(self, name: Hashable) -> Affine:
        return Affine(0, {self.buffers.setdefault(name, f.FIRST_BUFFER_VARIABLE + len(self.buffers)): 1})

    def region(self, tensor: Tensor) -> Region:
        place = self.plan.places[tensor]
        start, steps = place.offset // ITEM_BYTES, Affine(0, {f.STEP: place.step_bytes // ITEM_BYTES})
        return Region(
            place.buffer, start, start + tensor.nbytes // ITEM_BYTES, self.buffer(place.buffer) + steps + start
        )

    def address(self, tensor: Tensor) -> Index:
        return self.region(tensor).address

    def scratch(self, words: int) -> Affine:
        """Memory of the current task alone."""
        start = self._scratch_used
        self._scratch_used += round_up(words, LINE_WORDS)
        self.scratch_words = max(self.scratch_words, self._scratch_used)
        return Affine(start, {f.SCRATCH: 1})

    def shared(self, words: int) -> Region:
        """Memory that the jobs of the current operation share. Small blocks aren't reused, so they order no jobs."""
        words = round_up(words, LINE_WORDS)
        if words <= _SMALL_SHARED_WORDS:
            self.small_shared_words += words
            start = -self.small_shared_words
        else:
            start, self._large_shared_used = self._large_shared_used, self._large_shared_used + words
            self.large_shared_words = max(self.large_shared_words, self._large_shared_used)
        return Region(SHARED, start, start + words, self.buffer(SHARED) + start)

    def next_operation(self) -> None:
        self._large_shared_used = 0

    def table(self, values: np.ndarray) -> Affine:
        content = np.ascontiguousarray(values, np.int32).tobytes()
        if content not in self.tables:
            self.tables[content] = self.table_words
            self.table_words += values.size
        return self.buffer(TABLES) + self.tables[content]

    def derive(self, key: Hashable, words: int, build: Callable[["Program", Index], None]) -> Affine:
        self.derived.setdefault(key, Derived(words, build))
        return self.buffer(key)

    # Work.

    def parts(self, cycles: float) -> int:
        """How many tasks work of this size deserves: more than the threads if each is long, to even out delays."""
        if cycles < self.threads * _LEAST_TASK_CYCLES:
            return max(1, int(cycles // _LEAST_TASK_CYCLES))
        spare = int(cycles // (self.threads * _AMPLE_TASK_CYCLES)) if self.threads > 1 else 1
        return self.threads * (4 if spare >= 8 else 2 if spare >= 2 else 1)

    def tasks(
        self, *splits: Sequence[Part], reads: Iterable[Tensor | Region], writes: Iterable[Tensor | Region]
    ) -> Iterator[tuple[Any, ...]]:
        """A job with a task for each combination of parts. Gives the task's number, then its part of each split."""
        combinations = list(product(*splits))
        waits = self._conflicts(self._regions(reads), self._regions(writes), serial=len(combinations) == 1)
        variables = [Affine(0, {f.FIRST_TASK_VARIABLE + index: 1}) for index in range(len(splits) + 2)]
        bodies: dict[tuple[Any, ...], tuple[int, int]] = {}
        tasks = []
        for number, parts in enumerate(combinations):
            extents = tuple(part.extent for part in parts)
            if extents not in bodies:
                first, self._scratch_used = len(self.code), 0
                starts = zip(splits, parts, variables[2:], strict=True)
                shares = (
                    Part(start, part.extent, variables[1]) if len(each) > 1 else part for each, part, start in starts
                )
                yield (variables[0] if len(combinations) > 1 else 0, *shares)
                bodies[extents] = (first, len(self.code))
            row = [
                *bodies[extents],
                number,
                number * len(splits[0]) // len(combinations),
                *(part.start for part in parts),
            ]
            tasks.append(row + [0] * (f.TASK_WIDTH - len(row)))
        if len(tasks) == 1 and not waits and self.jobs and len(self.jobs[-1].tasks) == 1:
            self.jobs[-1].tasks[0][1] = len(self.code)
        else:
            self.jobs.append(Job(tasks, waits))

    def _regions(self, items: Iterable[Tensor | Region]) -> list[Region]:
        return [item if isinstance(item, Region) else self.region(item) for item in items]

    def _conflicts(self, reads: list[Region], writes: list[Region], serial: bool) -> bool:
        """Whether a job must wait for those since the last wait. A lone task after a lone task extends it."""
        extends = serial and bool(self.jobs) and self.jobs[-1].waits and len(self.jobs[-1].tasks) == 1
        waits = not self.jobs or (
            not extends
            and (
                any(new.overlaps(old) for new in (*reads, *writes) for old in self._writes)
                or any(new.overlaps(old) for new in writes for old in self._reads)
            )
        )
        if waits:
            self._reads, self._writes = [], []
        self._reads += reads
        self._writes += writes
        return waits

    def loop(self, count: int) -> Iterator[Index]:
        if count == 1:
            yield 0
        elif count > 1:
            yield from self._loop(count, f.ZERO)

    def _loop(self, count: int, further: int) -> Iterator[Affine]:
        variable, first = f.FIRST_LOOP_VARIABLE + self._loop_depth, len(self.code)
        self._loop_depth += 1
        yield Affine(0, {variable: 1})
        self._loop_depth -= 1
        self.code += [f.LOOP, variable, count, len(self.code) - first, further]

    def read(self, address: Index, divisor: int = 1) -> Affine:
        """The integer that is at an address when the program runs, divided. It holds until the next is read."""
        self._instruction(f.READ, [address], [divisor])
        return Affine(0, {f.FOUND: 1})

    def blocks_through(self, address: Index, size: int) -> Iterator[Affine]:
        """The starts of whole blocks, from 0 through the index that is at an address when the program runs."""
        self.read(address, size)
        for index in self._loop(1, f.FOUND):
            yield index * size

    def blocks(self, part: Part, size: int, multiple: int = 1) -> Iterator[Part]:
        """Cuts a part into even blocks of at most about `size`. Each block's scratch is free again after it."""
        size = round_up(ceil_div(part.extent, ceil_div(part.extent, max(size, 1)) or 1), multiple) or 1
        whole, rest = divmod(part.extent, size)
        used = self._scratch_used
        for index in self.loop(whole):
            yield Part(part.start + index * size, size)
            self._scratch_used = used
        if rest:
            yield Part(part.start + whole * size, rest)
            self._scratch_used = used

    def call(self, kernel: Kernel, addresses: Sequence[Index], numbers: Sequence[int]) -> None:
        self.kernels.setdefault(kernel, []).append(len(self.code))
        self._instruction(-1, addresses, numbers)

    def _instruction(self, first: int, addresses: Sequence[Index], numbers: Sequence[int]) -> None:
        assert len(addresses) <= f.MOST_ADDRESSES
        bases: list[int] = []
        further: list[int] = []
        for index, address in enumerate(addresses):
            constant, terms = (address.constant, address.terms) if isinstance(address, Affine) else (address, {})
            base = next((variable for variable, stride in terms.items() if stride == 1), f.ZERO)
            bases += [constant, base]
            further += [each for term in terms.items() if term[1] and term[0] != base for each in (index, *term)]
        encoded = bases + further
        self.code += [first, 4 + len(encoded) + len(numbers), len(addresses), 4 + len(encoded), *encoded, *numbers]
