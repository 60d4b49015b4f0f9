"""What predicting and evaluating give."""

import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from layerwright.core.errors import DataError, unknown_name
from layerwright.core.files import PathLike, replacing
from layerwright.core.text_tables import aligned
from layerwright.data import Listed, ReadOptions, Table
from layerwright.data.arrays import ARRAYS_SUFFIX
from layerwright.data.options import MAX_COLUMNS
from layerwright.data.outputs import CSV_SUFFIXES, check_output
from layerwright.tasks.views import View, view_from_json, view_to_json

PREDICTION_SUFFIXES = (*CSV_SUFFIXES, ARRAYS_SUFFIX)

_SHOWN_NUMBERS = 8
_ERRORS = re.compile(r"(log_)?loss|r?mse|mae|bits_per|token_perplexity|false_alarm|flagged")

Scores = dict[str, float | None]
"""Scores by name. One that these rows leave undefined, such as R2 of a constant, is None."""


@dataclass(frozen=True)
class Evaluation:
    """Scores beside those of simple models that were fitted on the same training rows.

    The first metric is the task's main one. `views` holds what there is to draw, and `scored_on` says which rows these
    are, as in '412 validation rows'.
    """

    metrics: Scores
    baselines: dict[str, Scores]
    scored_on: str
    views: tuple[View, ...] = field(default=(), compare=False, repr=False)
    notes: tuple[str, ...] = ()

    def __getitem__(self, key: str) -> Any:
        return self.to_json()[key]

    def __str__(self) -> str:
        return "\n".join([f"Scores on {self.scored_on}", *aligned(self.score_table())])

    def to_json(self) -> dict[str, Any]:
        return {"metrics": self.metrics, "baselines": self.baselines}

    def to_document(self) -> dict[str, Any]:
        """All of it, as JSON."""
        views = list(map(view_to_json, self.views))
        return {**self.to_json(), "scored_on": self.scored_on, "notes": self.notes, "views": views}

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> "Evaluation":
        views = tuple(map(view_from_json, document["views"]))
        scores = TypeAdapter(tuple[Scores, dict[str, Scores]]).validate_python(
            (document["metrics"], document["baselines"])
        )
        return cls(*scores, str(document["scored_on"]), views, tuple(map(str, document["notes"])))

    def score_table(self) -> list[list[str]]:
        """Text for a table: a header, then each metric with the network's and the baselines' scores."""
        columns = [self.metrics, *self.baselines.values()]
        rows = [[name, *(format_score(scores.get(name)) for scores in columns)] for name in self.metrics]
        return [["metric", "network", *self.baselines], *rows]


def defined(scores: Mapping[str, float]) -> Scores:
    return {name: float(score) if np.isfinite(score) else None for name, score in scores.items()}


def is_error(metric: str) -> bool:
    """Whether lower is better."""
    return bool(_ERRORS.match(metric))


def error_scores(errors: np.ndarray, actual: np.ndarray) -> dict[str, np.ndarray]:
    """For each column."""
    squared = np.mean(errors**2, axis=0)
    return {"r2": 1 - squared / actual.var(axis=0), "mae": np.abs(errors).mean(axis=0), "rmse": np.sqrt(squared)}


def format_score(score: float | None) -> str:
    return "-" if score is None else f"{score:,.0f}" if 1e4 <= abs(score) < 1e12 else f"{score:.4g}"


@dataclass(frozen=True, eq=False, repr=False)
class Predictions:
    """One row for each row of `table`: its columns, then those in `columns`.

    A forecast isn't `per_row`: it has just `columns`, with a row for each step ahead.
    `predictions["prediction"]` is an array; so is `np.asarray(predictions)`, with a column for each of several targets.
    An input column, such as `predictions["file"]`, comes as text.
    """

    table: Table
    columns: Mapping[str, np.ndarray]
    notes: tuple[str, ...] = ()
    views: tuple[View, ...] = ()
    per_row: bool = True
    flags: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Columns that are only shown with the uncertainty."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self.columns:
            return self.columns[name]
        if name not in self.names:
            raise DataError(unknown_name("column of predictions", name, self.names))
        return np.array(self.table.texts(self.table.names[self.names.index(name)]), object)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        answers = [values for name, values in self.columns.items() if name.startswith("prediction")]
        return np.array(answers[0] if len(answers) == 1 else np.column_stack(answers), dtype)

    def __repr__(self) -> str:
        return f"Predictions({', '.join(f'{name}={values!r}' for name, values in self.columns.items())})"

    @property
    def names(self) -> tuple[str, ...]:
        """The names of all columns. An input column that is called like one of ours gets `input_` in front."""
        taken, names = {*self.columns, *self.table.names}, []
        for original in self.table.names if self.per_row else ():
            name = original
            while original in self.columns and name in taken:
                name = f"input_{name}"
            names.append(name)
        return (*names, *self.columns)

    def rows(self, start: int = 0, count: int = 100) -> list[tuple[str, ...]]:
        """Some rows as text, in the order of `names`."""
        answers = [[_cell_text(cell) for cell in values[start : start + count]] for values in self.columns.values()]
        if not self.per_row:
            return list(zip(*answers, strict=True))
        return [(*cells, *added) for cells, *added in zip(self.table.rows(start, count), *answers, strict=True)]

    def save(self, path: PathLike) -> None:
        """Writes a CSV or .npz file, whole or not at all, and never over the file that the rows came from."""
        check_output(path, PREDICTION_SUFFIXES, self.table.path)
        with replacing(path) as temporary:
            (self._write_arrays if Path(path).suffix.lower() == ARRAYS_SUFFIX else self._write_csv)(temporary)

    def _write_arrays(self, path: Path) -> None:
        arrays: dict[str, Any] = {
            f"{n}.npy": v.astype(str) if v.dtype == object else v for n, v in self.columns.items()
        }
        with zipfile.ZipFile(path, "w") as archive:
            for name, values in arrays.items():
                with archive.open(name, "w", force_zip64=True) as file:
                    np.save(file, values)

    def _write_csv(self, path: Path) -> None:
        """An array in each row becomes a column for each of its numbers."""
        if sum(prod(values.shape[1:]) for values in self.columns.values()) > MAX_COLUMNS:
            raise DataError(f"The predictions have over {MAX_COLUMNS:,} numbers a row. Save them as an .npz file.")
        names, added = list(self.names[: -len(self.columns)]), []
        for name, values in self.columns.items():
            for index in np.ndindex(values.shape[1:]):
                names.append("_".join([name, *map(str, index)]))
                added.append(values[:, *index])
        table = (
            self.table
            if self.per_row
            else Listed(None, {names[0]: list(map(str, added.pop(0)))}, {}, None, ReadOptions())
        )
        table.write_csv(path, names, added)


def _cell_text(cell: Any) -> str:
    if isinstance(cell, np.ndarray):
        return " ".join(f"{value:.4g}" for value in cell.ravel()[:_SHOWN_NUMBERS]) + " …" * (cell.size > _SHOWN_NUMBERS)
    return cell if isinstance(cell, str) else "" if np.isnan(cell) else f"{cell:.7g}"
