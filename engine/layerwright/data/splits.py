"""Dividing rows between training, validation and testing."""

from dataclasses import dataclass, replace

import numpy as np

from layerwright.core.errors import DataError, PropertyError
from layerwright.core.properties import Record, prop
from layerwright.data.options import counted


class SplitSettings(Record):
    """The shares of the rows that are held out of training."""

    validation: float = prop(0.15, "The share of rows that choose the best epoch and give the scores.", ge=0, le=0.9)
    test: float = prop(0.0, "The share of rows that are used only for the final scores.", ge=0, le=0.9)
    group_by: str | None = prop(None, "A column, such as a patient's number, whose equal rows stay in one part.")
    order_by: str | None = prop(None, "A column of dates or numbers; its latest rows are the ones held out.")

    def check(self) -> None:
        if self.group_by and self.order_by:
            raise PropertyError("Rows can be split by group_by or by order_by, not both.")
        if self.validation + self.test > 0.9:
            raise PropertyError("The validation and test shares must leave at least a tenth of the rows for training.")


class Fold(SplitSettings):
    """One round of a cross-validation. Its own rows take the place of the test rows, which no round uses."""

    index: int = prop(0, "Which round this is, from 0.", ge=0)
    count: int = prop(5, "How many rounds there are.", ge=2)

    @property
    def inner(self) -> SplitSettings:
        """How the round's other rows are divided between training and validation."""
        return SplitSettings(validation=self.validation)

    def require(self, count: int, noun: str, spare: int = 0) -> None:
        if count < self.count + spare:
            raise DataError(f"There are {counted(count, noun)}, too few for {self.count} folds.")


@dataclass(frozen=True)
class Split:
    """Row numbers, from 0 and in order."""

    training: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def split_in_order(rows: np.ndarray, settings: SplitSettings) -> Split:
    """The first of `rows` are for training, the next for validation and the last for testing."""
    ends = [round(len(rows) * (1 - share)) for share in (settings.validation + settings.test, settings.test)]
    if isinstance(settings, Fold):
        settings.require(ends[1], "row", spare=1)
        # Each round is scored on the next stretch of time, and learns from all before it.
        *earlier, own = np.array_split(rows[: ends[1]], settings.count + 1)[: settings.index + 2]
        return replace(split_in_order(np.concatenate(earlier), settings.inner), test=np.sort(own))
    return Split(*map(np.sort, np.split(rows, ends)))


def split_rows(
    rows: np.ndarray, settings: SplitSettings, seed: int, strata: np.ndarray | None = None, unit: str = "row"
) -> Split:
    """A random split. With `strata`, one for each of `rows`, each is shared out alike and keeps a training row."""
    order = np.random.default_rng(seed).permutation(len(rows))
    strata = np.zeros(len(rows), int) if strata is None else strata
    order = order[np.argsort(strata[order], kind="stable")]
    _, starts, sizes = np.unique(strata[order], return_index=True, return_counts=True)
    rank, size = np.arange(len(rows)) - np.repeat(starts, sizes), np.repeat(sizes, sizes)
    place = np.where(rank == size - 1, 1.0, (rank + 0.5) / size)
    part = np.searchsorted([settings.test, settings.test + settings.validation], place, side="right")
    if isinstance(settings, Fold):
        dealt = order[part > 0]
        settings.require(len(dealt), unit)
        own = np.arange(len(dealt)) % settings.count == settings.index
        others = np.sort(dealt[~own])
        return replace(split_rows(rows[others], settings.inner, seed, strata[others]), test=np.sort(rows[dealt[own]]))
    test, validation, training = (np.sort(rows[order[part == index]]) for index in range(3))
    return Split(training, validation, test)
