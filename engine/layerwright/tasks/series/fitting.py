"""What forecasting learns from a table before any network is trained."""

from collections.abc import Sequence

import numpy as np

from layerwright.core.errors import DataError
from layerwright.core.properties import prop
from layerwright.data import Column, SplitSettings, Table
from layerwright.data.options import counted, option, shown
from layerwright.data.splits import split_in_order
from layerwright.data.timeline import Clock, Timeline
from layerwright.data.variables import NumberVariable, checked_values, fit_variable
from layerwright.tasks.base import TaskSettings
from layerwright.tasks.numeric_targets import require_varied
from layerwright.tasks.series.windows import SeriesPreprocessing

MIN_WINDOWS = 8

_LOOK_BACKS = (24, 168)


class ForecastSettings(TaskSettings):
    time: str | None = prop(None, "The column of dates or step numbers; none takes the only column of dates.")
    horizon: int = prop(1, "How many steps ahead to forecast.", ge=1, le=1000)
    look_back: int | None = prop(None, "How many steps the network reads; none fits it to the data.", ge=1, le=10_000)
    coverage: float = prop(0.9, "The share of outcomes that the intervals should hold.", gt=0, lt=1)


def fit_series(
    table: Table, columns: Sequence[Column], split: SplitSettings, settings: ForecastSettings, notes: list[str]
) -> SeriesPreprocessing:
    """Scales come from the earliest rows, those for training."""
    columns = [column.replace(name=table.require(column.name)) for column in columns]
    time = _time_column(table, columns, settings.time)
    targets = [column for column in columns if column.role == "target"]
    if len(targets) != 1 or time.role == "target":
        raise DataError(f"Forecasting takes one target, other than the time. Choose it with {option('target')}.")
    clock = Clock.fit(table, time.name, "number" if time.kind == "number" else "date")
    values = checked_values(table, targets[0].name, "number").values
    timeline = Timeline.of(clock, table, np.isfinite(values), [])
    rows = timeline.rows[: len(split_in_order(timeline.rows, split).training)]

    shortest, longest = _LOOK_BACKS
    wanted = min(max(shortest, clock.season, 2 * settings.horizon), longest)
    look_back = settings.look_back or max(1, min(wanted, len(rows) // 4))
    if len(rows) < (needed := look_back + settings.horizon + MIN_WINDOWS):
        raise DataError(
            f"{table.source} leaves {counted(len(rows), 'row')} for training, and a look-back of {look_back} with a"
            f" horizon of {settings.horizon} needs {needed}. Use more rows, or lower {option('horizon')}"
            f" or {option('look_back')}."
        )
    target = require_varied(NumberVariable.fit(table, targets[0].replace(kind="number", role="input"), rows, []))
    inputs = [fit_variable(table, c, rows, notes) for c in columns if c.role == "input" and c.name != time.name]
    numbers = [table.numbers(each.name).values[rows] for each in (target, *inputs) if each.kind == "number"]
    fitted = SeriesPreprocessing(
        clock=clock,
        target=target,
        inputs=tuple(inputs),
        look_back=look_back,
        coverage=settings.coverage,
        cycles=clock.cycles(np.ptp(timeline.times[rows])),
        change_scales=tuple(_usual_change(each, 1) for each in numbers),
        lead_scales=tuple(_usual_change(values[rows], lead + 1) for lead in range(settings.horizon)),
        window_scale=max(_usual_change(values[rows], lag) for lag in range(1, look_back + 1, 1 + look_back // 32)),
    )
    notes.append(
        f"{shown(time.name)} goes in steps of {clock}. The network reads {counted(look_back, 'step')} and forecasts"
        f" {settings.horizon}. The latest rows are the ones held out."
    )
    return fitted


def _time_column(table: Table, columns: Sequence[Column], name: str | None) -> Column:
    found = [c for c in columns if (c.name == table.require(name) if name else c.kind == "date")]
    if len(found) != 1:
        has = "several columns" if found else "no column"
        raise DataError(f"{table.source} has {has} of dates. Name the one to go by with {option('time')}.")
    return found[0]


def _usual_change(values: np.ndarray, steps: int) -> float:
    """The root mean square. A lag at which the series repeats exactly gets its spread instead."""
    changes = values[steps:] - values[:-steps]
    changes = changes[np.isfinite(changes)]
    return (float(np.sqrt(np.mean(changes**2))) or float(np.nanstd(values)) or 1.0) if changes.size else 1.0
