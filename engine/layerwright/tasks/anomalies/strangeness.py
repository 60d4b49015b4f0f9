"""What an anomaly model keeps of its training data, and how strange that makes a row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from layerwright.core.errors import DataError
from layerwright.data import Table
from layerwright.data.categories import learn_levels, match_levels
from layerwright.data.cells import is_missing
from layerwright.data.options import counted, option, shown
from layerwright.data.variables import SOFT_LIMIT, Fitted, Variable, encode_rows
from layerwright.network import Network
from layerwright.tasks.base import (
    blocks,
    finite_outputs,
)

MAX_LABELS = 20
# Where a few columns are copied almost perfectly, the error alone would be noise and miss extreme values.
DISTANCE_WEIGHT = 0.02

_NAMED_COLUMNS = 3
_NAMED_SHARE = 0.1


class Label(Fitted):
    """A column that says which rows are anomalies. It is read only for scoring."""

    name: str
    levels: tuple[str, ...] = Field(min_length=1)
    """The first means normal, and any other value an anomaly."""

    @classmethod
    def fit(cls, table: Table, name: str, rows: np.ndarray, notes: list[str]) -> "Label":
        counts = learn_levels(name, table.categories(name), rows, notes)
        levels = sorted((each for each in counts if not _is_blank(each)), key=lambda level: -counts[level])
        if not 0 < len(levels) <= MAX_LABELS:
            raise DataError(
                f"{shown(name)} has {counted(len(levels), 'different value')}, so it can't be a label of anomalies."
                f" Anomaly detection needs no target: leave out {option('target')}."
            )
        notes.append(f"{shown(name)} is used only for scoring. Its commonest value, {shown(levels[0])}, means normal.")
        return cls(name=name, levels=tuple(levels))

    def read(self, table: Table) -> np.ndarray:
        """1 for an anomaly, 0 for a normal row and -1 where the label is missing."""
        column = table.categories(table.require(self.name))
        blank = np.array(list(map(_is_blank, column.levels)))[column.codes]
        return np.where(blank, -1, match_levels(column, self.levels) != 0)


class AnomalyPreprocessing(Fitted):
    inputs: tuple[Variable, ...] = Field(min_length=1)
    label: Label | None
    false_alarm_rate: float = Field(gt=0, lt=1)
    contamination: float = Field(ge=0, lt=1)
    threshold: float = 0.0
    distance_threshold: float = 0.0
    """The baseline's."""

    @property
    def width(self) -> int:
        return sum(variable.width for variable in self.inputs)


@dataclass(frozen=True)
class Strangeness:
    """Of some rows. `errors` has a column for each input, and each of its rows adds up to that row's score."""

    errors: np.ndarray
    of_numbers: np.ndarray
    """The squared errors of numbers alone, which a rare category or a missing value adds nothing to."""
    distances: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        return self.errors.sum(axis=1, dtype=np.float64)

    def reason(self, row: int, inputs: Sequence[Variable]) -> str:
        shares = self.errors[row] / (self.errors[row].sum() or 1)
        first, *others = np.argsort(-shares)[:_NAMED_COLUMNS]
        named = [first, *(index for index in others if shares[index] >= _NAMED_SHARE)]
        return ", ".join(f"{inputs[index].name} ({shares[index]:.0%})" for index in named)


def strangeness(fitted: AnomalyPreprocessing, network: Network, raw: Sequence[np.ndarray]) -> Strangeness:
    count, widths = len(raw[0]), [variable.width for variable in fitted.inputs]
    starts, numbers = np.cumsum([0, *widths[:-1]]), np.zeros(fitted.width, bool)
    numbers[starts] = [variable.kind != "category" for variable in fitted.inputs]
    errors, (of_numbers, distances) = np.empty((count, len(widths)), np.float32), np.empty((2, count))
    for block in blocks(count, fitted.width):
        features = encode_rows(fitted.inputs, raw, block)
        from_median = (features * numbers) ** 2
        squares = (finite_outputs(network, features) - features) ** 2 + DISTANCE_WEIGHT * from_median
        errors[block], distances[block] = np.add.reduceat(squares, starts, axis=1), from_median.sum(axis=1)
        of_numbers[block] = squares[:, numbers].sum(axis=1)
    # Features can't show a new category or a change in a constant, so those count as the largest error of a number.
    for index, (variable, values) in enumerate(zip(fitted.inputs, raw, strict=True)):
        if variable.kind == "category":
            errors[values < 0, index] += SOFT_LIMIT**2
        elif variable.minimum == variable.maximum:
            errors[np.abs(values - variable.minimum) > 0, index] += SOFT_LIMIT**2
    return Strangeness(errors / fitted.width, of_numbers, distances)


def _is_blank(level: str) -> bool:
    return level == "NA" or is_missing(level, among_numbers=False)
