"""The even steps that the times of a series fall on."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, Self, get_args

import numpy as np
from pydantic import Field

from layerwright.core.errors import DataError
from layerwright.data.options import counted, shown
from layerwright.data.table import Table
from layerwright.data.variables import Fitted, checked_values

DAY = 86_400
_WEEK, _YEAR = 7 * DAY, 365.2425 * DAY
_MONDAY = np.datetime64("1970-01-05")
_SPOKEN_UNITS = {"week": _WEEK, "day": DAY, "hour": 3600, "minute": 60}
_OFF_STEP = 0.1
_ROWS_TO_JUDGE_STEP = 8

Unit = Literal["number", "second", "weekday", "month"]
# East of Greenwich, the midnights that begin Monday to Friday fall on Sunday to Thursday in UTC.
WorkingWeek = Literal["Mon Tue Wed Thu Fri", "Sun Mon Tue Wed Thu"]


class Clock(Fitted):
    """A time column and its step. Times are numbers, or seconds since 1970; a position is a time in `unit`."""

    name: str
    unit: Unit
    step: float = Field(gt=0)
    style: str | None = None
    week: WorkingWeek = "Mon Tue Wed Thu Fri"

    @classmethod
    def fit(cls, table: Table, name: str, kind: str) -> Self:
        """The step is the commonest distance between neighbouring times."""
        style = checked_values(table, name, kind).style
        clock = cls(name=name, unit="number" if kind == "number" else "second", step=1, style=style)
        times = clock.read(table, [])
        times = np.unique(times[~np.isnan(times)])
        if len(times) < 2:
            raise DataError(f"{table.source}: {shown(name)} needs at least two different times.")
        if clock.is_dated and (usual := _commonest_step(times)) >= DAY:
            if usual >= 28 * DAY and (usual % _WEEK or np.ptp(_day_of_month(times)) == 0):
                clock = clock.model_copy(update={"unit": "month"})
            elif usual == DAY and len(times) >= 10:
                for week in (each for each in get_args(WorkingWeek) if np.is_busday(_dates(times), each).all()):
                    clock = clock.model_copy(update={"unit": "weekday", "week": week})
        return clock.model_copy(update={"step": _commonest_step(clock.positions(times))})

    @property
    def is_dated(self) -> bool:
        return self.unit != "number"

    @property
    def season(self) -> int:
        """The steps in the shortest cycle of the calendar; 1 if there is none."""
        cycles = {"second": (3600 * (self.step < 300), DAY, _WEEK, 52 * _WEEK), "weekday": (5,), "month": (12,)}
        return next((round(cycle / self.step) for cycle in cycles.get(self.unit, ()) if cycle >= 2 * self.step), 1)

    def __str__(self) -> str:
        if self.unit == "second":
            for word, seconds in _SPOKEN_UNITS.items():
                if self.step % seconds == 0:
                    return counted(int(self.step // seconds), word)
        return f"{self.step:g}" + f" {self.unit}{'s' * (self.step != 1)}" * self.is_dated

    def cycles(self, span: float) -> tuple[float, ...]:
        """The lengths in seconds of the day, week and year, where the steps resolve them and `span` repeats them."""
        seconds = self.step * {"number": np.inf, "second": 1, "weekday": DAY, "month": _YEAR / 12}[self.unit]
        return tuple(float(cycle) for cycle in (DAY, _WEEK, _YEAR) if 2 * seconds <= cycle <= span / 2)

    def read(self, table: Table, notes: list[str]) -> np.ndarray:
        """Each row's time, or NaN."""
        read = checked_values(table, table.require(self.name), "date" if self.is_dated else "number", self.style)
        notes += read.notes
        return np.round(read.values * DAY, 3) if self.is_dated else read.values

    def positions(self, times: np.ndarray) -> np.ndarray:
        if self.unit == "month":
            return _dates(times).astype("datetime64[M]").astype(np.float64)
        if self.unit == "weekday":
            return np.busday_count(_MONDAY, _dates(times), self.week).astype(np.float64)
        return times

    def after(self, times: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The times that are so many steps later. The end of a month leads to the ends of months."""
        if self.unit in ("number", "second"):
            return times + steps * self.step
        dates, units = _dates(times), (steps * self.step).astype(np.int64)
        if self.unit == "weekday":
            later = np.busday_offset(dates, units, roll="backward", weekmask=self.week)
        else:
            months = dates.astype("datetime64[M]")
            first, last = (months + units).astype(dates.dtype), (months + units + 1).astype(dates.dtype) - 1
            at_end = (dates + 1).astype(months.dtype) > months
            later = np.where(at_end, last, np.minimum(first + _day_of_month(times), last))
        return later.astype(np.float64) * DAY + times % DAY

    def spell(self, times: np.ndarray, example: str, example_time: float) -> list[str]:
        """ISO 8601, with the time zone of a cell from the data."""
        if not self.is_dated:
            return [f"{time:.15g}" for time in times]
        try:
            start = datetime(1970, 1, 1) + timedelta(seconds=example_time)
            with suppress(ValueError):
                start = datetime.fromisoformat(example) if example[4:5] == "-" else start
            moments = [start + timedelta(seconds=round(time - example_time, 3)) for time in times]
        except OverflowError:
            raise DataError(f"The forecast from {shown(example)} would leave the years 1 to 9999.") from None
        if ":" not in example and not (times % DAY).any():
            return [moment.date().isoformat() for moment in moments]
        texts = [moment.isoformat("T" if "T" in example else " ") for moment in moments]
        return [text.replace("+00:00", "Z") for text in texts] if example.endswith("Z") else texts


@dataclass(frozen=True)
class Timeline:
    """Where the rows of a table fall in time. A slot is a whole number of steps from the position `origin`."""

    clock: Clock
    origin: float
    times: np.ndarray
    """Of every row of the table, or NaN."""
    rows: np.ndarray
    """Those that count: in order of time, and one for each slot."""

    @classmethod
    def of(cls, clock: Clock, table: Table, usable: np.ndarray, notes: list[str]) -> Self:
        """Notes whatever isn't one usable row for each step, in order."""
        times, name = clock.read(table, notes), shown(clock.name)

        def note(rows: np.ndarray, what: str) -> None:
            if rows.size:
                notes.append(f"{counted(rows.size, 'row')} {what} (first data row {rows.min() + 1}).")

        note(np.flatnonzero(np.isnan(times)), "with no time, left out")
        note(np.flatnonzero(~np.isnan(times) & ~usable), "with no target, left out")
        rows = np.flatnonzero(~np.isnan(times) & usable)
        if not rows.size:
            raise DataError(f"{table.source} has no row with both a time in {name} and a target.")
        note(rows[1:][np.diff(times[rows]) < 0], "out of order in time, sorted")
        rows = rows[np.argsort(times[rows], kind="stable")]
        positions = clock.positions(times[rows])
        regular = np.isclose(np.diff(positions), clock.step)
        origin = float(positions[regular.argmax() if regular.any() else 0])
        exact = (positions - origin) / clock.step
        slots = np.round(exact)
        note(rows[np.abs(exact - slots) > _OFF_STEP], f"between the steps of {clock}, moved to the nearest")
        last = np.append(np.diff(slots) > 0, True)
        if len(rows) >= _ROWS_TO_JUDGE_STEP and last.mean() < 2 / 3:
            raise DataError(
                f"{table.source} has {len(rows):,} rows in only {counted(int(last.sum()), 'step')} of {clock} in"
                f" {name}. Forecasting takes one series with a row for each step: keep one, or sum or average rows."
            )
        note(rows[~last], "with the time of a later row, which is used instead")
        rows, missing = rows[last], np.diff(slots[last]) - 1
        if len(rows) >= _ROWS_TO_JUDGE_STEP and (missing == 0).mean() < 1 / 4:
            raise DataError(f"{table.source}: few rows are one step of {clock} apart in {name}. Resample the series.")
        if (gaps := np.flatnonzero(missing)).size:
            notes.append(
                f"{name} has {counted(gaps.size, 'gap')}, of {counted(int(missing.sum()), 'step')} in all (first after"
                f" data row {rows[gaps[0]] + 1}). A missing step repeats the one before it, and is flagged as filled."
            )
        return cls(clock, origin, times, rows)

    def slots(self, times: np.ndarray) -> np.ndarray:
        return np.round((self.clock.positions(times) - self.origin) / self.clock.step).astype(np.int64)


def _dates(times: np.ndarray) -> np.ndarray:
    return (times // DAY).astype(np.int64).astype("datetime64[D]")


def _day_of_month(times: np.ndarray) -> np.ndarray:
    """From 0."""
    return (_dates(times) - _dates(times).astype("datetime64[M]")).astype(np.int64)


def _commonest_step(positions: np.ndarray) -> float:
    """Where times jitter so that no distance is common, the median one."""
    distances = np.diff(np.unique(positions))
    steps, counts = np.unique(distances.round(9 if positions.max() < 1e6 else 3), return_counts=True)
    usual = steps[counts.argmax()] if counts.max() >= len(distances) / 3 else np.median(distances)
    return float(usual or np.median(distances))
