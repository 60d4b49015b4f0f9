"""What the rest of the engine asks of a back end."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from layerwright.compiler.plan import Plan

Buffer = Any
"""Bytes where the back end computes: a NumPy array on the CPU, and a CuPy array on a GPU."""
Report = Callable[[str], None] | None


class Lowered(Protocol):
    """A plan in a back end's own terms. Its sizes are known at once; its kernels are loaded when it first runs."""

    @property
    def plan(self) -> Plan: ...
    @property
    def is_loaded(self) -> bool: ...
    @property
    def workspace_bytes(self) -> int: ...
    @property
    def derived_bytes(self) -> int:
        """Of the weights that it keeps packed."""

    @property
    def nbytes(self) -> int:
        """All that running it needs, beyond parameters and the optimiser's state."""


class Backend(Protocol):
    @property
    def buffer_bytes(self) -> dict[str, int]:
        """Of `derived` weights and `activations`."""

    def available_bytes(self) -> int: ...

    def zeros(self, nbytes: int) -> Buffer: ...

    def counterpart(self, host: np.ndarray) -> Buffer:
        """Where a host buffer's content is to be when plans run. On the CPU that is the buffer itself."""

    def dataset(self, arrays: Mapping[str, np.ndarray]) -> Mapping[str, Buffer]:
        """Rows to train on, where they are best kept."""

    def copy(self, source: Buffer, destination: Buffer) -> None:
        """Between a host array and a buffer of the back end, either way."""

    def lower(self, plan: Plan) -> Lowered: ...

    def run(
        self,
        plan: Any,
        lasting: Mapping[str, Buffer],
        version: int,
        buffers: Mapping[str, Any],
        steps: int,
        report: Report,
    ) -> None:
        """`lasting` are the same buffers at every call, with parameters of this version. Returns when all is done."""

    def release(self) -> None: ...
