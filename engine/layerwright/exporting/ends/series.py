"""Forecasting from the latest rows of a series, with the windows of `tasks.series.windows` as operations."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, nan, pi

import numpy as np

from layerwright import ops
from layerwright.data import read_table
from layerwright.data.timeline import DAY
from layerwright.exporting.computation import (
    BATCH,
    TRIED_BATCHES,
    Ends,
    ExportError,
    Input,
    Output,
    Run,
    Sizes,
    Trial,
    exact,
)
from layerwright.exporting.ends import calendar, columns
from layerwright.exporting.ends.columns import known, soften
from layerwright.ops import Expr, Tensor
from layerwright.tasks.forecasting import forecast_from
from layerwright.tasks.series.windows import Series

ROWS = "rows"
MAX_LOOK_BACK = 1000

_NEVER = -1e9
"""The slot of a row that has no time or no target. The latest usable row has the slot 0."""


@dataclass(frozen=True)
class _Observed:
    """For each step of a window, the last usable row up to it."""

    slots: Tensor
    cells: Tensor
    """Columns, batch, steps. The time comes first, then the target."""

    def column(self, index: int) -> Tensor:
        return ops.reshape(ops.take_slice(self.cells, 0, index, index + 1), self.cells.shape[1:])


class SeriesEnds(Ends):
    """Rows find their steps by their times, so gaps, repeats and disorder mean what they mean to the engine."""

    tabular = True

    @property
    def lengths(self) -> Sizes:
        """One row more than the look-back is needed; the rest make up for rows with no target."""
        return {ROWS: (self.fitted.look_back + 1) * (1 if self.plain else 2)}

    @property
    def longest(self) -> Sizes:
        return {}

    def describe(self, run: Run, sizes: Sizes) -> tuple[Sequence[Input], Sequence[Output]]:
        fitted, clock, shape = self.fitted, self.fitted.clock, (sizes[BATCH], sizes[ROWS])
        if fitted.look_back > MAX_LOOK_BACK:
            raise ExportError(
                f"Exports look back {MAX_LOOK_BACK:,} steps at most, and this model {fitted.look_back:,}."
            )
        time = Input(clock.name, Tensor(shape, role="input"), "date" if clock.is_dated else "number", style=clock.style)
        inputs = [time, *(columns.column_input(variable, shape) for variable in fitted.variables)]
        cells = [each.tensor for each in inputs]
        cells[:2] = ops.apply_many(lambda *pair: [ops.where(known(x), x, 0.0) for x in pair], *cells[:2])
        table, slots = columns.columns_last(columns.stacked(cells)), self._slots(time.tensor, inputs[1].tensor)
        steps = exact([np.arange(1 - fitted.look_back, 1)])
        now = _observed(table, slots, ops.broadcast(steps, (sizes[BATCH], fitted.look_back)))
        (changes,) = run(self._window(now, _observed(table, slots, now.slots - 1), steps))

        def forecast(change: Expr, scale: Expr, latest: Expr, first_slot: Expr) -> Expr:
            return ops.where(first_slot > _NEVER, latest + change * scale, nan)

        scales, margins = exact(fitted.lead_scales), exact(fitted.margins)
        prediction = ops.apply(forecast, changes, scales, _last(now.column(1)), ops.take_slice(now.slots, 1, 0, 1))
        leads = exact(np.arange(1, fitted.horizon + 1))
        times = ops.apply(lambda time, lead: calendar.after(clock, time, lead), _last(now.column(0)), leads)
        return inputs, [
            Output("prediction", prediction),
            Output("lower", prediction - margins),
            Output("upper", prediction + margins),
            Output("forecast_time", times, scale=clock.step if clock.unit in ("number", "second") else DAY),
        ]

    def _slots(self, time: Tensor, target: Tensor) -> Tensor:
        if self.plain:
            return exact([np.arange(1 - time.shape[1], 1)])
        clock = self.fitted.clock

        def position(time: Expr, target: Expr) -> Expr:
            usable = known(time) & known(target)
            return ops.where(usable, calendar.position(clock, ops.where(usable, time, 0.0)), -inf)

        def slot(position: Expr) -> Expr:
            behind = ops.where(known(position), position - ops.row_max(position), 0.0)
            return ops.where(known(position), ops.nearest(behind / clock.step), _NEVER)

        return ops.apply(slot, ops.apply(position, time, target))

    def _window(self, now: _Observed, before: _Observed, steps: Tensor) -> Tensor:
        fitted, clock, target = self.fitted, self.fitted.clock, now.column(1)

        def change(new: Expr, old: Expr, old_slot: Expr, scale: Expr) -> Expr:
            return ops.where(known(new) & known(old) & (old_slot > _NEVER), (new - old) / scale, 0.0)

        def following(time: Expr, slot: Expr, step: Expr) -> Expr:
            return calendar.after(clock, calendar.after(clock, time, step - slot), ops.formula.constant(1))

        moved = ops.apply(lambda value, latest: (value - latest) / fitted.window_scale, target, _last(target))
        filled = ops.apply(lambda slot, step: columns.flag(slot < step), now.slots, steps)
        numbers = [columns.chosen(each.cells, [1 + index for index in fitted.numbers]) for each in (now, before)]
        changes = ops.apply(change, *numbers, before.slots, columns.for_each(fitted.change_scales, now.cells))
        channels = [
            columns.stacked([ops.apply(soften, moved), filled]),
            columns.features(fitted.variables, ops.take_slice(now.cells, 0, 1, now.cells.shape[0])),
            ops.apply(soften, changes),
        ]
        if fitted.cycles:
            frequencies = [2 * pi * turns / cycle for cycle in fitted.cycles for turns in (1, 2)]
            angles = ops.apply(following, now.column(0), now.slots, steps) * columns.for_each(frequencies, now.cells)
            channels += [ops.sin(angles), ops.cos(angles)]
        return columns.columns_last(ops.concatenate(channels, 0))

    def trials(self, varying: bool) -> list[Trial]:
        fitted, rows = self.fitted, self.lengths[ROWS]
        raw = self._made_up(rows + max(TRIED_BATCHES) + 3)
        kinds = ["date" if fitted.clock.is_dated else "number", *(each.kind for each in fitted.variables)]
        table = read_table({name: columns.as_cells(kind, raw[name]) for name, kind in zip(raw, kinds, strict=True)})
        series = Series.read(fitted.model_copy(update={"tail": ()}), table, [])

        def trial(batch: int, rows: int) -> Trial:
            windows = np.arange(table.row_count - batch, table.row_count)[:, None] + np.arange(1 - rows, 1)
            origins = series.slots[series.latest(series.timeline.slots(series.timeline.times[windows[:, -1]]))]
            forecast = forecast_from(series, self.model.network, origins)
            times = series.times_at(series.leads(origins).ravel()).reshape(forecast.shape)
            margins = np.array(fitted.margins)
            inputs = {name: values[windows] for name, values in raw.items()}
            return Trial(inputs, [forecast, forecast - margins, forecast + margins, times])

        return [trial(batch, rows + varying * index) for index, batch in enumerate(TRIED_BATCHES)]

    def _made_up(self, count: int) -> dict[str, np.ndarray]:
        """A series that goes on from the training data, with a gap and a missing target near its end."""
        fitted, random = self.fitted, np.random.default_rng(0)
        steps, (start, level, *_) = np.arange(count, dtype=np.float64), fitted.tail[-1]
        target = level + np.cumsum(random.normal(0, fitted.change_scales[0], count))
        if not self.plain:
            steps[-5:] += 2
            target[-9] = nan
        return {
            fitted.clock.name: fitted.clock.after(np.full(count, start), steps),
            fitted.target.name: target,
            **{each.name: columns.made_up(each, count, random) for each in fitted.inputs},
        }


def _observed(table: Tensor, slots: Tensor, steps: Tensor) -> _Observed:
    """`table` is batch, rows, columns. Of two rows in one slot, the later one counts."""
    batch, rows, width = table.shape
    slots, numbers = ops.reshape(slots, (batch, 1, rows)), ops.positions(batch, 1, rows)
    reached = ops.apply(lambda slot, step: ops.where(slot <= step, slot, _NEVER), slots, _by_step(steps))
    latest = ops.reduce_max(reached, 2)
    matches = ops.apply(
        lambda slot, wanted, row: ops.where(ops.equal(slot, wanted), ops.to_float(row), 0.0),
        slots,
        _by_step(latest),
        numbers,
    )
    cells = ops.gather(ops.reshape(table, (batch * rows, width)), ops.to_int(ops.reduce_max(matches, 2)))
    return _Observed(latest, ops.permute(cells, (2, 0, 1)))


def _by_step(values: Tensor) -> Tensor:
    return ops.reshape(values, (*values.shape, 1))


def _last(values: Tensor) -> Tensor:
    return ops.take_slice(values, 1, values.shape[1] - 1, values.shape[1])
