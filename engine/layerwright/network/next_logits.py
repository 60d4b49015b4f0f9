"""The two ways to get the logits that follow some sequences: from a cache of their steps, or by reading them again."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from layerwright.compiler.generation import CACHE, LAST_STEPS, NextToken, cache_bytes
from layerwright.compiler.requests import FedShapes, input_buffer, output_buffer, trace_for
from layerwright.core.errors import GraphError
from layerwright.core.shapes import power_of_two_below, round_up
from layerwright.graph import Graph
from layerwright.layers.continuation import STEP_NUMBERS
from layerwright.network.capacity import require_room
from layerwright.network.network import Network

Sequences = Mapping[int, Sequence[int]]
"""By their row of the batch."""

_FEW_STEPS, _MANY_STEPS = 16, 64
_LEAST_CACHED_STEPS = 1024
"""Of a whole batch. Unused room costs next to nothing, and each capacity takes plans of its own."""
_KEPT_SHARE = 0.75


def padding_id(graph: Graph, label: str) -> int | None:
    """The id that all readers of an input ignore."""
    ids = {getattr(graph[reader].layer, "padding_id", None) for reader in graph.consumers(label)}
    return ids.pop() if len(ids) == 1 else None


def shapes_of(sources: Mapping[str, np.ndarray]) -> FedShapes:
    return tuple((label, array.shape[1:]) for label, array in sources.items())


class CachedReader:
    """Reads each step once. A full context drops its first quarter, and the rest is read again at its new positions."""

    def __init__(self, network: Network, sources: Mapping[str, np.ndarray], batch: int, longest: int) -> None:
        self.runtime = runtime = network.runtime
        self.buffer, self.sources = input_buffer(runtime.graph.inputs[-1]), sources
        (self.context,) = runtime.graph.shape(runtime.graph.inputs[-1])
        steps = min(self.context, power_of_two_below(max(2 * longest - 1, _LEAST_CACHED_STEPS // batch)))
        # The last piece of a prompt is padded, and its padding is written to the cache too.
        self.request = NextToken(batch, 1, round_up(steps + _MANY_STEPS, _MANY_STEPS), shapes_of(sources))

        def need(rows: int) -> int:
            lowered = runtime.plan(replace(self.request, batch=rows)).lowered
            return lowered.nbytes + cache_bytes(lowered.plan)

        require_room(runtime, need, batch, "Generation")
        self.cache = runtime.backend.zeros(cache_bytes(runtime.plan(self.request).lowered.plan))
        self.logits = np.empty((batch, runtime.graph.shape(runtime.graph.outputs[0])[-1]), np.float32)
        self.dropped, self.known = [0] * batch, np.zeros(batch, np.int32)
        self.version = -1

    def __call__(self, sequences: Sequences) -> dict[int, np.ndarray]:
        with self.runtime.lock:
            if self.version != self.runtime.store.version:
                self._start()
            unread = {row: self._unread(row, ids) for row, ids in sequences.items()}
            most, found = max(map(len, unread.values())), dict[int, np.ndarray]()
            steps = 1 if most == 1 else _FEW_STEPS if most <= 2 * _FEW_STEPS else _MANY_STEPS
            for first in range(0, most, steps):
                pieces = {row: ids[first : first + steps] for row, ids in unread.items() if first < len(ids)}
                self._read(pieces, steps)
                found |= {row: self.logits[row].copy() for row in pieces}
        return found

    def _start(self) -> None:
        """Also after the weights have changed, which makes the cache stale."""
        self.version, self.known[:] = self.runtime.store.version, 0
        if self.sources:
            plan = self.runtime.plan(replace(self.request, encodes=True))
            if plan.lowered.plan.calls:
                self.runtime.run(plan, self._lasting)

    @property
    def _lasting(self) -> dict[str, np.ndarray]:
        return {CACHE: self.cache} | {input_buffer(label): array for label, array in self.sources.items()}

    def _unread(self, row: int, ids: Sequence[int]) -> Sequence[int]:
        if len(ids) - self.dropped[row] > self.context:
            kept = max(int(_KEPT_SHARE * self.context), 1) if self.known[row] else self.context
            self.dropped[row], self.known[row] = len(ids) - kept, 0
        return ids[self.dropped[row] + self.known[row] :]

    def _read(self, pieces: Sequences, steps: int) -> None:
        batch = self.request.batch
        ids, last = np.zeros((batch, steps), np.int32), np.zeros(batch, np.int32)
        numbers = self.known[:, None] + np.arange(steps, dtype=np.int32)
        for row, piece in pieces.items():
            ids[row, : len(piece)], last[row] = piece, row * steps + len(piece) - 1
            self.known[row] += len(piece)
        buffers = {self.buffer: ids, STEP_NUMBERS: numbers, LAST_STEPS: last, output_buffer(0): self.logits}
        self.runtime.run(self.runtime.plan(replace(self.request, steps=steps)), self._lasting | buffers)


class WindowReader:
    """Predicts from the last context of ids for every token, which is right for any graph."""

    def __init__(self, network: Network, sources: Mapping[str, np.ndarray]) -> None:
        self.network, self.sources, self.label = network, sources, network.graph.inputs[-1]
        (self.context,) = network.graph.shape(self.label)

    def __call__(self, sequences: Sequences) -> dict[int, np.ndarray]:
        alike, found = defaultdict(list), dict[int, np.ndarray]()
        for row, ids in sequences.items():
            alike[min(len(ids), self.context)].append(row)
        for length, rows in alike.items():
            windows = np.array([sequences[row][-length:] for row in rows], np.int32)
            inputs = {label: array[rows] for label, array in self.sources.items()} | {self.label: self._taken(windows)}
            logits = self.network.predict(inputs, logits=True)
            found |= zip(rows, logits.reshape(len(rows), -1, logits.shape[-1])[:, -1], strict=True)
        return found

    def _taken(self, windows: np.ndarray) -> np.ndarray:
        """For a graph that takes no shorter windows, they are filled up at the start."""
        graph, missing = self.network.graph, self.context - windows.shape[1]
        try:
            if missing:
                fed = (*shapes_of(self.sources), (self.label, windows.shape[1:]))
                trace_for(graph, self.network.runtime.store.layout, fed, 1)
        except GraphError:
            return np.pad(windows, [(0, 0), (missing, 0)], constant_values=padding_id(graph, self.label) or 0)
        return windows
