"""Samples that are made a batch at a time: too many for memory, changed in each epoch, or of many lengths."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from layerwright.core.errors import DataError
from layerwright.core.shapes import ceil_div
from layerwright.losses import Loss
from layerwright.network.runtime import Runtime
from layerwright.training.dataset import Dataset, Epoch, Key, Piece

_AHEAD = 4
_TYPICAL_ROWS = 256


def spread_rows(count: int, most: int) -> np.ndarray:
    """Row numbers from all over."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


class Stream(ABC):
    """What `fit` takes in place of x and y. A result may depend only on the arguments, so that runs repeat."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def load(self, rows: np.ndarray, random: np.random.Generator | None) -> tuple[Any, Any]:
        """x and y of these samples, on a thread beside training. Without `random` they are for scoring: unaltered."""

    @abstractmethod
    def checksum(self) -> int:
        """Differs for other samples, so that a checkpoint isn't resumed on them."""

    def batches(self, size: int, random: np.random.Generator | None) -> list[np.ndarray]:
        """The samples of each step of an epoch; in order without `random`. Every epoch must have as many steps."""
        order = np.arange(len(self)) if random is None else random.permutation(len(self))
        return np.array_split(order, ceil_div(len(self), size))

    def typical(self) -> tuple[Any, Any]:
        """x and y of a few samples from all over."""
        return self.load(spread_rows(len(self), _TYPICAL_ROWS), None)


class Streamed:
    """A stream whose batches are checked against a network and its losses."""

    def __init__(self, runtime: Runtime, stream: Stream, losses: Sequence[Loss], name: str = "") -> None:
        self.stream, self.rows = stream, len(stream)
        self._runtime, self._losses, self._name = runtime, losses, name
        self._output_shapes: dict[Any, Any] = {}
        if not self.rows:
            raise DataError(f"The {name}stream has no samples.")

    @cached_property
    def example(self) -> Dataset:
        return self.checked(self.stream.load(np.arange(1), None))

    def checked(self, samples: tuple[Any, Any]) -> Dataset:
        return Dataset(self._runtime, *samples, self._losses, self._name, self._output_shapes)

    def checksum(self) -> list[int]:
        return [self.rows, int(self.stream.checksum())]

    def all_targets(self, output: int) -> np.ndarray:
        with closing(self.epoch(_TYPICAL_ROWS, None)) as epoch:
            parts = [piece.data.targets[output] for piece in epoch.pieces(0, len(epoch.sizes))]
        return np.concatenate([part.reshape(-1, part.shape[-1]) for part in parts])

    def epoch(self, size: int, key: Key | None, shuffle: bool = False, even_out: bool = False) -> Epoch:
        batches = self.stream.batches(size, np.random.default_rng(key) if key and shuffle else None)
        return _StreamEpoch(self, batches, key)


class _StreamEpoch(Epoch):
    def __init__(self, data: Streamed, batches: list[np.ndarray], key: Key | None) -> None:
        self.sizes = np.array(list(map(len, batches)))
        self._data, self._batches, self._key = data, batches, key
        self._loader = ThreadPoolExecutor(1, "layerwright-stream")
        self._loaded: Iterator[Dataset] | None = None

    def pieces(self, first: int, stop: int) -> Iterator[Piece]:
        self._loaded = self._loaded or self._ahead(first)
        for step, data in enumerate(islice(self._loaded, stop - first), first):
            yield Piece(data, data.rows, np.arange(data.rows, dtype=np.int32), step, step + 1)

    def samples(self) -> Iterator[Piece]:
        for step in np.unique(self.sizes, return_index=True)[1][-1:]:
            data = self._load(int(step))
            yield Piece(data, data.rows, np.arange(data.rows, dtype=np.int32), 0, 0)

    def close(self) -> None:
        self._loader.shutdown(cancel_futures=True)

    def _load(self, step: int) -> Dataset:
        # Counted from 1, as a seed with a 0 at its end is the same as without it.
        random = np.random.default_rng([*self._key, step + 1]) if self._key else None
        return self._data.checked(self._data.stream.load(self._batches[step], random))

    def _ahead(self, first: int) -> Iterator[Dataset]:
        jobs = (self._loader.submit(self._load, step) for step in range(first, len(self._batches)))
        waiting = deque(islice(jobs, _AHEAD))
        while waiting:
            waiting.extend(islice(jobs, 1))
            yield waiting.popleft().result()
