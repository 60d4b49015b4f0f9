"""Arrays that have been checked against a network and its losses."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from layerwright.compiler.requests import FedShapes, input_buffer, output_buffer, trace_for
from layerwright.core.errors import DataError
from layerwright.core.shapes import Shape
from layerwright.losses import Loss
from layerwright.network.arrays import Feed, by_label, numbers, require_finite, require_same_length, to_host
from layerwright.network.runtime import Runtime

Key = tuple[int, int]
"""The seed and the epoch's number."""


class Piece(NamedTuple):
    """The steps from `first` to before `stop`, which each take the next `batch` of `rows`."""

    data: "Dataset"
    batch: int
    rows: np.ndarray
    first: int
    stop: int


class Epoch(ABC):
    """One pass over the samples."""

    sizes: np.ndarray
    """The samples in each step."""

    @abstractmethod
    def pieces(self, first: int, stop: int) -> Iterator[Piece]:
        """Each call goes on where the last one stopped."""

    @abstractmethod
    def samples(self) -> Iterator[Piece]:
        """Pieces with no steps, of the shapes worth compiling for beforehand."""

    def close(self) -> None:
        return


class Dataset:
    def __init__(
        self,
        runtime: Runtime,
        x: Any,
        y: Any,
        losses: Sequence[Loss],
        name: str = "",
        known_outputs: dict[FedShapes, list[Shape]] | None = None,
    ) -> None:
        graph = runtime.graph
        feeds = [Feed(graph, label) for label in graph.inputs]
        self.inputs = [
            feed.prepare(to_host(data)) for feed, data in zip(feeds, by_label(x, graph.inputs, "inputs"), strict=True)
        ]
        self.fed: FedShapes = tuple(
            (feed.label, array.shape[1:]) for feed, array in zip(feeds, self.inputs, strict=True)
        )
        known = {} if known_outputs is None else known_outputs
        if self.fed not in known:
            declared = self.fed == tuple((feed.label, feed.shape) for feed in feeds)
            traced = graph.analysis if declared else trace_for(graph, runtime.store.layout, self.fed, 1)
            known[self.fed] = [traced.info[label].shape for label in graph.outputs]
        self.output_shapes = known[self.fed]
        targets = [numbers(to_host(data), f"{name}y") for data in by_label(y, graph.outputs, "outputs")]
        require_same_length([*self.inputs, *targets])
        self.rows = len(self.inputs[0])
        if not self.rows:
            raise DataError(f"{name}x has no rows.")
        for array in self.inputs:
            require_finite(array, f"{name}x")
        with np.errstate(over="ignore"):
            for array in targets:
                require_finite(array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array, f"{name}y")
        self.targets = [loss.targets(targets[i], self.output_shapes[i]) for i, loss in enumerate(losses)]
        self.target_kinds = tuple((array.shape[1:], array.dtype.name) for array in self.targets)
        names = [*map(input_buffer, graph.inputs), *map(output_buffer, range(len(targets)))]
        self.buffers = {
            name: np.require(array, None, ["C", "A"])
            for name, array in zip(names, [*self.inputs, *self.targets], strict=True)
        }
        self._backend = runtime.backend

    @cached_property
    def resident(self) -> Any:
        return self._backend.dataset(self.buffers)

    @property
    def example(self) -> "Dataset":
        return self

    def checksum(self) -> list[int]:
        return [zlib.crc32(array.data) for array in self.buffers.values()]

    def batches(self, size: int, even_out: bool = False) -> list[tuple[int, int]]:
        """(rows, how many such batches). `even_out` shares a small last batch with the one before it."""
        size = min(size, self.rows)
        whole, rest = divmod(self.rows, size)
        if even_out and 0 < rest < size / 2:
            runs = [(size, whole - 1), ((size + rest + 1) // 2, 1), ((size + rest) // 2, 1)]
        else:
            runs = [(size, whole), (rest, 1)]
        return [run for run in runs if min(run)]

    def epoch(self, size: int, key: Key | None, shuffle: bool = False, even_out: bool = False) -> Epoch:
        order = np.arange(self.rows, dtype=np.int32)
        if key and shuffle:
            # Row numbers under random high bits: sorting is vectorised, and so quicker than swapping.
            keys = np.random.PCG64(key).random_raw(self.rows)
            keys.view(np.int32)[::2] = order
            keys.sort()
            order[:] = keys.view(np.int32)[::2]
        return _ArrayEpoch(self, self.batches(size, even_out), order)


class _ArrayEpoch(Epoch):
    def __init__(self, data: Dataset, runs: list[tuple[int, int]], order: np.ndarray) -> None:
        self.sizes = np.repeat(*np.array(runs).T)
        self._data, self._runs, self._order = data, runs, order

    def pieces(self, first: int, stop: int) -> Iterator[Piece]:
        step = row = 0
        for batch, count in self._runs:
            if (start := max(first, step)) < (end := min(stop, step + count)):
                yield Piece(self._data, batch, self._order[row + (start - step) * batch :], start, end)
            step, row = step + count, row + batch * count

    def samples(self) -> Iterator[Piece]:
        return (Piece(self._data, batch, self._order, 0, 0) for batch, _ in self._runs)
