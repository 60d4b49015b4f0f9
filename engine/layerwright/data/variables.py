"""Columns as a model knows them: each turns cells into features, as fitted on the training rows."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from layerwright.core.errors import DataError
from layerwright.core.shapes import ceil_div
from layerwright.data.categories import learn_levels, match_levels
from layerwright.data.columns import Column, read_values
from layerwright.data.options import counted, option, shown
from layerwright.data.table import Table, Values

MAX_LEVELS = 256
MAX_FEATURES = 65_536

SOFT_LIMIT = 3.0
_QUARTILE_ROWS = 100_000
_PERIODS_IN_DAYS = (365.2425, 7.0, 1.0)

Rows = np.ndarray | slice
ALL_ROWS = slice(None)


class Fitted(BaseModel):
    """Something learned from the training rows and saved in model.json."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class NumberVariable(Fitted):
    """A number or a date, centred and scaled in float64.

    As an input it is then bent softly into (-3, 3), so that no outlier can swamp the rest. A missing value is taken
    as the centre, and flagged in a feature of its own if the training rows had any.
    """

    kind: Literal["number", "date"]
    name: str
    centre: float
    scale: float = Field(gt=0)
    minimum: float
    maximum: float
    flags_missing: bool = False
    periods: tuple[Annotated[float, Field(gt=0)], ...] = ()
    style: str | None = None
    unit: str = ""
    whole: bool = False
    """Whether every training value was a whole number, or a whole day."""

    @classmethod
    def fit(cls, table: Table, column: Column, rows: np.ndarray, notes: list[str]) -> Self:
        read = checked_values(table, column.name, column.kind)
        values = read.values[rows]
        present = values[~np.isnan(values)]
        flags_missing = 0 < present.size < values.size
        present = present if present.size else np.zeros(1)
        low, high = float(present.min()), float(present.max())
        some = present[:: ceil_div(present.size, _QUARTILE_ROWS)]
        lower, centre, upper = map(float, np.quantile(some, [0.25, 0.5, 0.75]))
        if max(-low, high) > 1e150:
            raise DataError(f"{table.source}: {shown(column.name)} has numbers beyond 1e150. Remove or rescale them.")
        deviation = float(present.std()) if high > low else 0.0
        if column.role == "target":
            centre, scale = float(present.mean()), deviation
        else:
            scale = upper - lower or 2 * deviation
        if high == low:
            notes.append(f"{shown(column.name)} is constant in the training rows, so its value has no effect.")
        # A cycle is learned only where the dates go round it, and differ within it.
        periods = [p for p in _PERIODS_IN_DAYS if column.kind == "date" and high - low > p and np.ptp(present % p) > 0]
        return cls(
            kind="date" if column.kind == "date" else "number",
            name=column.name,
            centre=centre,
            scale=scale or 1.0,
            minimum=low,
            maximum=high,
            flags_missing=flags_missing,
            periods=tuple(periods),
            style=read.style,
            unit=read.unit,
            whole=bool((present == present.round()).all()),
        )

    @property
    def width(self) -> int:
        return 1 + self.flags_missing + 2 * len(self.periods)

    def read(self, table: Table, name: str, notes: list[str], rows: Rows) -> np.ndarray:
        """The column `name` of a table, as this variable's raw values."""
        read = checked_values(table, name, self.kind, self.style)
        notes += read.notes
        if np.isnan(read.values).all():
            notes.append(f"{shown(name)} has no values in {table.source}.")
        elif read.unit != self.unit and (read.unit == "%" or self.unit == "%" or (read.unit and self.unit)):
            then = f"in {self.unit!r}" if self.unit else "without a unit"
            notes.append(
                f"{shown(name)} was {then} in training, from {self.minimum:.6g} to {self.maximum:.6g}."
                " Numbers are taken as written: check that they are on that scale."
            )
        return read.values

    def standardise(self, values: np.ndarray) -> np.ndarray:
        return (values - self.centre) / self.scale

    def encode(self, values: np.ndarray, features: np.ndarray) -> None:
        """Writes the features of raw values into an array of zeros."""
        missing = np.isnan(values)
        if self.maximum > self.minimum:
            with np.errstate(over="ignore"):
                features[:, 0] = soften(np.where(missing, 0, self.standardise(values)))
        if self.flags_missing:
            features[:, 1] = missing
        for index, period in enumerate(self.periods):
            angle = 2 * np.pi * (values % period) / period
            features[:, -2 * index - 2], features[:, -2 * index - 1] = np.nan_to_num([np.sin(angle), np.cos(angle)])


class CategoryVariable(Fitted):
    """One feature for each level, where '' is missing. Any other category sets none of them."""

    kind: Literal["category"] = "category"
    name: str
    levels: tuple[str, ...] = Field(min_length=1)

    @classmethod
    def fit(cls, table: Table, column: Column, rows: np.ndarray, notes: list[str]) -> Self:
        counts = learn_levels(column.name, table.categories(column.name), rows, notes)
        kept = set(sorted(counts, key=lambda level: -counts[level])[:MAX_LEVELS])
        if len(kept) < len(counts):
            notes.append(f"{shown(column.name)} has {len(counts):,} categories; the commonest {MAX_LEVELS} are used.")
        if len(counts) == 1:
            notes.append(f"{shown(column.name)} is constant in the training rows, so its value has no effect.")
        return cls(name=column.name, levels=tuple(level for level in counts if level in kept))

    @property
    def width(self) -> int:
        return len(self.levels)

    def read(self, table: Table, name: str, notes: list[str], rows: Rows) -> np.ndarray:
        """The column `name` of a table as indices of levels, with -1 for others, which are counted in `rows`."""
        column = table.categories(name)
        codes = match_levels(column, self.levels)
        if (unseen := np.arange(len(codes))[rows][codes[rows] < 0]).size:
            level = column.levels[column.codes[unseen[0]]]
            first = f"{shown(level) if level else 'an empty cell'} in data row {unseen[0] + 1}"
            notes.append(f"{shown(name)} has an unseen category in {counted(unseen.size, 'row')} (first {first}).")
        return codes

    def encode(self, values: np.ndarray, features: np.ndarray) -> None:
        known = np.flatnonzero(values >= 0)
        if len(self.levels) > 1:
            features[known, values[known]] = 1


Variable = Annotated[NumberVariable | CategoryVariable, Field(discriminator="kind")]


def soften(scaled: np.ndarray) -> np.ndarray:
    """Bends values into (-3, 3), leaving small ones nearly as they are."""
    scaled = scaled.clip(-1e9, 1e9)
    return scaled / np.sqrt(1 + (scaled / SOFT_LIMIT) ** 2)


def fit_variable(table: Table, column: Column, rows: np.ndarray, notes: list[str]) -> Variable:
    if column.kind not in ("number", "date", "category"):
        raise DataError(
            f"This task reads numbers, dates and categories, and {shown(column.name)} is of the kind {column.kind}."
            " Ignore it, or choose another task."
        )
    return (CategoryVariable if column.kind == "category" else NumberVariable).fit(table, column, rows, notes)


def checked_values(table: Table, name: str, kind: str, usual_style: str | None = None) -> Values:
    """A column's numbers or dates, unless it is ambiguous or mostly holds something else."""
    read = read_values(table, name, "date" if kind == "date" else "number", usual_style)
    if read.question:
        raise DataError(read.question)
    if read.unreadable and read.unreadable > np.isfinite(read.values).sum():
        raise DataError(
            f"{table.source}: {shown(name)} should hold {kind}s, but has cells such as {_stray(table, name, read)}."
        )
    return read


def _stray(table: Table, name: str, read: Values) -> str:
    column = table.categories(name)
    rows = np.flatnonzero(np.isnan(read.values))
    row = next((row for row in rows if column.levels[column.codes[row]]), rows[0])
    return f"{shown(column.levels[column.codes[row]])} in data row {row + 1}"


def read_variables(
    table: Table, variables: Sequence[Variable], notes: list[str], rows: Rows = ALL_ROWS
) -> list[np.ndarray]:
    """The raw values of each variable, from the columns of the same names. Notes count what `rows` hold."""
    exact = {variable.name for variable in variables}
    found = {variable.name: table.find(variable.name) for variable in variables}
    if missing := [name for name, column in found.items() if column is None or (column != name and column in exact)]:
        raise DataError(
            f"{table.source} lacks {counted(len(missing), 'column')} that the model needs: {_listed(missing)}."
            f" It has {_listed(table.names)}. If those aren't its column names, see {option('header_row')}."
        )
    return [variable.read(table, found[variable.name] or "", notes, rows) for variable in variables]


def encode_rows(variables: Sequence[Variable], raw: Sequence[np.ndarray], rows: Rows) -> np.ndarray:
    """The float32 features of some rows, from what `read_variables` gave."""
    features = np.zeros((len(raw[0][rows]), sum(variable.width for variable in variables)), np.float32, order="F")
    start = 0
    for variable, values in zip(variables, raw, strict=True):
        variable.encode(values[rows], features[:, start : start + variable.width])
        start += variable.width
    return np.ascontiguousarray(features)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(shown, names[:20])) + (f" and {len(names) - 20} more" if len(names) > 20 else "")
