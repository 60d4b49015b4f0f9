"""A table model as a function from numbers to numbers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import isfinite, isnan, nan

import numpy as np

from layerwright.core.errors import DataError, PropertyError, unknown_name
from layerwright.data import Table
from layerwright.data.categories import match_levels
from layerwright.data.cells import is_missing, loose_name, tidy
from layerwright.data.options import shown
from layerwright.data.table import Categories
from layerwright.data.timeline import DAY
from layerwright.data.variables import Variable, encode_rows, read_variables
from layerwright.model import Model
from layerwright.tasks.base import Task, blocks
from layerwright.tasks.tabular import TableTask
from layerwright.workflows.analysis.findings import Cell, check_count


def table_task(task: Task) -> TableTask:
    if not isinstance(task, TableTask):
        raise DataError(
            f"Response curves and optimisation are for regression and classification on tables, not {task.name}."
        )
    return task


class Surface:
    """A point has a float64 for each input: a number, a date's days since 1970, or the index of a category."""

    def __init__(self, model: Model) -> None:
        self._task, self._model = table_task(model.require_task()), model
        self.inputs: tuple[Variable, ...] = model.preprocessing.inputs
        self.names = tuple(variable.name for variable in self.inputs)
        self.outputs = self._task.output_ranges(model.preprocessing.targets)
        """The lowest and highest value of each in training."""

    def __call__(self, points: np.ndarray) -> np.ndarray:
        fitted, columns = self._model.preprocessing, zip(self.inputs, points.T, strict=True)
        raw = [values.astype(np.int64) if variable.kind == "category" else values for variable, values in columns]
        forward = self._task.forward(self._model.network)
        outputs = [forward(encode_rows(self.inputs, raw, part)) for part in blocks(len(points), fitted.input_width)]
        return self._task.output_values(fitted.targets, np.concatenate(outputs, dtype=np.float64))

    def index(self, name: str) -> int:
        return find_name("input", name, self.names)

    def points(self, table: Table, rows: np.ndarray, notes: list[str]) -> np.ndarray:
        columns = read_variables(table, self.inputs, notes, rows)
        return np.stack([values[rows] for values in columns], axis=1, dtype=np.float64)

    def point(self, table: Table, row: int) -> np.ndarray:
        """Data rows count from 1."""
        check_count("row", row, 1, table.row_count)
        return self.points(table, np.array([row - 1]), [])[0]

    def typical(self, table: Table | None) -> np.ndarray:
        """Each number's median in training, and each category's commonest value in the table, or else its first."""
        point = np.zeros(len(self.inputs))
        for index, variable in enumerate(self.inputs):
            if variable.kind != "category":
                point[index] = round(variable.centre) if variable.whole else variable.centre
            elif table is not None:
                (codes,) = read_variables(table, [variable], [])
                point[index] = np.bincount(codes[codes >= 0], minlength=1).argmax()
        return point


@dataclass(frozen=True)
class Outline:
    """What a form needs to know of a surface, with a value for each input to start from."""

    inputs: tuple[Variable, ...]
    outputs: tuple[str, ...]
    values: tuple[Cell, ...]

    @classmethod
    def of(cls, model: Model, table: Table | None, row: int | None = None) -> "Outline":
        """With the values of a data row, or else typical ones."""
        surface = Surface(model)
        point = surface.typical(table) if row is None or table is None else surface.point(table, row)
        return cls(surface.inputs, tuple(surface.outputs), tuple(map(cell_of, surface.inputs, point)))


def find_name(what: str, name: str, names: Sequence[str]) -> int:
    """Matches as columns are matched: exactly, or else apart from letter case, spaces and the like."""
    if name in names:
        return names.index(name)
    alike = [index for index, each in enumerate(names) if loose_name(each) == loose_name(str(name))]
    if len(alike) != 1:
        raise PropertyError(unknown_name(what, name, names))
    return alike[0]


def value_of(variable: Variable, cell: object) -> float:
    """What a user wrote for an input, as a point holds it. None and an empty text mean missing."""
    text = "" if cell is None else tidy(str(cell))
    if variable.kind == "category":
        (code,) = match_levels(Categories((text,), np.zeros(1, int)), variable.levels)
        if code < 0 and text:
            raise PropertyError(f"{shown(variable.name)}: {unknown_name('category', text, variable.levels)}")
        return float(code)
    if is_missing(text, among_numbers=True):
        return nan
    if variable.kind == "date":
        with suppress(ValueError):
            if text[4:5] == "-":
                return float(np.datetime64(text, "s").astype(np.int64)) / DAY
        raise PropertyError(f"{shown(variable.name)} takes a date written as 2024-01-31, not {shown(text)}.")
    return number_of(variable.name, text)


def number_of(name: str, cell: object) -> float:
    with suppress(ValueError):
        if isfinite(number := float(str(cell))) and abs(number) <= 1e150:
            return number
    raise PropertyError(f"{shown(name)} takes a number written as 1234.5, not {shown(str(cell))}.")


def cell_of(variable: Variable, value: float) -> Cell:
    """The opposite of `value_of`."""
    if variable.kind == "category":
        return variable.levels[int(value)] if value >= 0 else ""
    if isnan(value):
        return None
    if variable.kind == "date":
        return str(np.datetime64(round(value * DAY), "s")).removesuffix("T00:00:00")
    return int(value) if value % 1 == 0 and abs(value) < 1e15 else float(value)
