"""How a column of answers is learned, decoded and scored, whatever the inputs are."""

import warnings
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from layerwright.core.errors import DataError
from layerwright.data import Column, Split, SplitSettings, Table
from layerwright.data.options import counted, shown
from layerwright.data.table_splits import split_table
from layerwright.data.variables import Variable
from layerwright.tasks.base import Task, with_role
from layerwright.tasks.results import Evaluation, defined
from layerwright.tasks.views import View

MIN_ROWS = 4


class Targets(Task):
    """A task with answers. `targets` are the fitted variables, and `actual` is what `read_targets` gives."""

    target_kind: ClassVar[str]
    constant_baseline: ClassVar[str]
    decodes_logits: ClassVar[bool] = False
    sensitive_metric: ClassVar[str]
    """The score that shows small changes best."""

    @abstractmethod
    def usable_rows(self, table: Table, targets: Sequence[Column]) -> tuple[np.ndarray, np.ndarray | None]:
        """Which rows have their targets, and each row's stratum if the split has any."""

    @abstractmethod
    def fit_target(self, table: Table, column: Column, rows: np.ndarray, notes: list[str]) -> Variable: ...

    @abstractmethod
    def read_targets(self, targets: Sequence[Any], table: Table, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Each row's actual answer, and whether it has one."""

    @abstractmethod
    def encode_targets(self, targets: Sequence[Any], actual: np.ndarray) -> np.ndarray:
        """Actual answers as the loss takes them."""

    @abstractmethod
    def decode(self, targets: Sequence[Any], outputs: np.ndarray) -> dict[str, np.ndarray]:
        """The columns of predictions."""

    @abstractmethod
    def score(self, targets: Sequence[Any], actual: np.ndarray, outputs: np.ndarray) -> dict[str, float]: ...

    @abstractmethod
    def views(
        self, targets: Sequence[Any], table: Table, rows: np.ndarray, actual: np.ndarray, outputs: np.ndarray
    ) -> list[View]: ...

    @abstractmethod
    def output_ranges(self, targets: Sequence[Any]) -> dict[str, tuple[float, float]]:
        """The numbers that a prediction consists of, by name, each with its least and greatest value in training."""

    @abstractmethod
    def output_values(self, targets: Sequence[Any], outputs: np.ndarray) -> np.ndarray:
        """Those numbers, a column for each."""

    @abstractmethod
    def fit_constant(self, y: np.ndarray, outputs: int) -> np.ndarray:
        """The best outputs for a model that can't see the inputs."""

    @abstractmethod
    def fit_linear(self, x: np.ndarray, y: np.ndarray, outputs: int) -> tuple[np.ndarray, np.ndarray]:
        """Weights, a row for each output, and bias."""

    def split_answered(
        self, table: Table, columns: Sequence[Column], split: SplitSettings, seed: int, notes: list[str]
    ) -> Split:
        """Splits the rows that have their targets."""
        targets = with_role(table, columns, "target")
        usable, strata = self.usable_rows(table, targets)
        rows = np.flatnonzero(usable)
        if len(rows) < MIN_ROWS:
            raise DataError(
                f"{table.source} has {counted(len(rows), 'row')} with a value of {shown(targets[0].name)};"
                f" training needs at least {MIN_ROWS}."
            )
        notes += _note_skipped(usable)
        return split_table(table, columns, rows, split, seed, None if strata is None else strata[rows])

    def answered(
        self, targets: Sequence[Any], table: Table, rows: np.ndarray | None, notes: list[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """These rows, or all that have a target, and their actual answers."""
        actual, present = self.read_targets(targets, table, notes)
        if rows is None:
            rows = np.flatnonzero(present)
            notes += _note_skipped(present)
        if not len(rows):
            raise DataError(f"{table.source} has no row with a value of {shown(targets[0].name)}.")
        return rows, actual[rows]

    def evaluation(
        self,
        targets: Sequence[Any],
        table: Table,
        rows: np.ndarray,
        actual: np.ndarray,
        outputs: np.ndarray,
        baselines: Mapping[str, np.ndarray],
        notes: Sequence[str],
        more_views: Sequence[View] = (),
    ) -> Evaluation:
        """From the network's and each baseline's outputs for these rows of the table."""
        with warnings.catch_warnings(action="ignore"):
            metrics, *simple = (defined(self.score(targets, actual, each)) for each in (outputs, *baselines.values()))
        return Evaluation(
            metrics,
            dict(zip(baselines, simple, strict=True)),
            counted(len(rows), "row"),
            (*self.views(targets, table, rows, actual, outputs), *more_views),
            tuple(notes),
        )


def _note_skipped(usable: np.ndarray) -> list[str]:
    skipped = np.flatnonzero(~usable)
    return (
        [f"Left out {counted(skipped.size, 'row')} with no target, from data row {skipped[0] + 1}."]
        if skipped.size
        else []
    )
