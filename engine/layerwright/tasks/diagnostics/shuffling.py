"""What a task provides so that the importance of its inputs can be measured."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from layerwright.data import Table
from layerwright.data.variables import Variable
from layerwright.network import Network
from layerwright.tasks.results import Scores

_MOST_ROWS = 10_000
_FEWEST_ROWS = 200
_MOST_ELEMENTS = 2_000_000


@dataclass(frozen=True)
class Scorer:
    """`score(index, order)` gives the task's scores with that input's values taken in that order of the rows."""

    inputs: Sequence[str]
    rows: int
    metric: str
    """The score that shows an input's effect best."""
    score: Callable[[int, np.ndarray], Scores]


class Shuffles(ABC):
    """A task whose inputs can be shuffled one at a time."""

    @abstractmethod
    def scorer(
        self, preprocessing: Any, network: Network, table: Table, rows: np.ndarray | None, notes: list[str]
    ) -> Scorer:
        """For these rows, or all that can be scored; of many, for a sample."""


def some_of(count: int, most: int) -> np.ndarray:
    """Places from 0 to `count`, in order: all, or always the same `most` at random."""
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False)) if count > most else np.arange(count)


def affordable(count: int, width: int) -> np.ndarray:
    """The places of as many rows of `width` numbers as can be scored hundreds of times."""
    return some_of(count, min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_ELEMENTS // width)))


def feature_places(variables: Sequence[Variable]) -> list[np.ndarray]:
    widths = [variable.width for variable in variables]
    return np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1])


@contextmanager
def shuffled(features: np.ndarray, places: np.ndarray, order: np.ndarray) -> Iterator[None]:
    """Reorders the rows of some features in place, for a while."""
    original = features[..., places]
    features[..., places] = original[order]
    try:
        yield
    finally:
        features[..., places] = original
