"""A table as one series in time, and the windows of it that a forecasting network reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from layerwright.data import Table
from layerwright.data.options import counted
from layerwright.data.timeline import Clock, Timeline
from layerwright.data.variables import Fitted, NumberVariable, Variable, encode_rows, read_variables, soften
from layerwright.tasks.diagnostics.shuffling import feature_places

_MOVEMENT_CHANNELS = 2
"""The target against its latest value, and whether the step was filled."""


class SeriesPreprocessing(Fitted):
    clock: Clock
    target: NumberVariable
    inputs: tuple[Variable, ...]
    look_back: int = Field(ge=1)
    coverage: float = Field(gt=0, lt=1)
    cycles: tuple[float, ...]
    change_scales: tuple[float, ...]
    """The usual size of one step's change, for the target and each input that is a number."""
    lead_scales: tuple[float, ...] = Field(min_length=1)
    """The usual size of the target's change, for each step of the horizon."""
    window_scale: float = Field(gt=0)
    margins: tuple[float, ...] = ()
    """Half the width of the interval, for each step of the horizon."""
    tail: tuple[tuple[float | None, ...], ...] = ()
    """The last rows of the training data, as history for data that follows on: time, target, then the inputs."""

    @property
    def horizon(self) -> int:
        return len(self.lead_scales)

    @property
    def variables(self) -> tuple[Variable, ...]:
        return (self.target, *self.inputs)

    @property
    def numbers(self) -> list[int]:
        return [index for index, variable in enumerate(self.variables) if variable.kind == "number"]

    @property
    def reach(self) -> int:
        """How many steps back the network or a baseline looks."""
        return max(self.look_back + 1, self.clock.season)

    @property
    def input_shape(self) -> tuple[int, int]:
        features = sum(variable.width for variable in self.variables) + len(self.numbers)
        return self.look_back, _MOVEMENT_CHANNELS + features + 4 * len(self.cycles)

    @property
    def channels(self) -> list[np.ndarray]:
        """For each variable, the channels of a window that come from it."""
        places = [_MOVEMENT_CHANNELS + each for each in feature_places(self.variables)]
        for change, index in enumerate(self.numbers, places[-1][-1] + 1):
            places[index] = np.append(places[index], change)
        return [np.append(places[0], 0), *places[1:]]

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if (
            len(self.change_scales) != len(self.numbers)
            or len(self.margins) not in (0, self.horizon)
            or min((*self.change_scales, *self.lead_scales, *self.cycles)) <= 0
            or any(len(row) != len(self.variables) + 1 or None in row[:2] for row in self.tail)
        ):
            raise ValueError("its scales or history don't fit its columns")
        return self


@dataclass(frozen=True)
class Series:
    """Observations in order of time. An origin is the slot of the last step that a forecast may know of."""

    fitted: SeriesPreprocessing
    timeline: Timeline
    cells: np.ndarray
    """A row for each observation, laid out like the model's tail."""

    @classmethod
    def read(cls, fitted: SeriesPreprocessing, table: Table, notes: list[str]) -> Self:
        """Where the table follows on from the model's training data, the end of that comes first."""
        raw = read_variables(table, fitted.variables, notes)
        timeline = Timeline.of(fitted.clock, table, np.isfinite(raw[0]), notes)
        cells = np.column_stack([values[timeline.rows] for values in (timeline.times, *raw)])
        tail = np.array(fitted.tail, np.float64).reshape(-1, cells.shape[1])
        before = timeline.slots(cells[:1, 0]) - timeline.slots(tail[:, 0])
        if (before > 0).any() and (missing := int(before[before > 0].min()) - 1) < fitted.look_back:
            cells = np.concatenate([tail[before > 0], cells])
            gap = f", after a gap of {counted(missing, 'step')}" * bool(missing)
            notes.append(f"The rows follow on from the training data{gap}, so the end of that serves as history.")
        return cls(fitted, timeline, cells)

    @cached_property
    def slots(self) -> np.ndarray:
        return self.timeline.slots(self.cells[:, 0])

    @property
    def values(self) -> np.ndarray:
        return self.cells[:, 1]

    def slots_of(self, rows: np.ndarray | None) -> np.ndarray:
        """Of those among these rows of the table that count, in order."""
        own = self.timeline.rows
        return self.slots[-len(own) :][slice(None) if rows is None else np.isin(own, rows)]

    def latest(self, slots: np.ndarray) -> np.ndarray:
        """The index of the last observation at or before each slot; the first one where there is none."""
        return (np.searchsorted(self.slots, slots, side="right") - 1).clip(0)

    def times_at(self, slots: np.ndarray) -> np.ndarray:
        known = self.latest(slots)
        return self.fitted.clock.after(self.cells[known, 0], slots - self.slots[known])

    def has_history(self, origins: np.ndarray) -> np.ndarray:
        return origins - self.fitted.look_back + 1 >= self.slots[0]

    def leads(self, origins: np.ndarray) -> np.ndarray:
        """The slots that are forecast from each origin."""
        return origins[:, None] + np.arange(1, self.fitted.horizon + 1)

    def actual(self, origins: np.ndarray, among: np.ndarray) -> np.ndarray:
        """What followed each origin, with NaN where that slot isn't `among` these."""
        leads = self.leads(origins)
        return np.where(np.isin(leads, among), self.values[self.latest(leads)], np.nan)

    def windows(self, origins: np.ndarray) -> np.ndarray:
        """origins:look_back:channels. Nothing in a window comes from after its origin, except the calendar."""
        fitted = self.fitted
        steps = origins[:, None] + np.arange(1 - fitted.look_back, 1)
        known = self.latest(steps)
        values = self.values[known]
        channels = [soften((values - values[:, -1:]) / fitted.window_scale), self.slots[known] != steps]
        distinct, places = np.unique(steps, return_inverse=True)
        # The calendar is that of the next step: the one to be forecast from here.
        following = self.fitted.clock.after(self.times_at(distinct), np.ones(len(distinct)))
        angles = 2 * np.pi * following[:, None] / np.outer(fitted.cycles, [1, 0.5]).ravel()
        calendar = np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)[places.reshape(steps.shape)]
        return np.concatenate([np.stack(channels, axis=-1), self._features[known], calendar], -1, dtype=np.float32)

    @cached_property
    def _features(self) -> np.ndarray:
        fitted, raw = self.fitted, self.cells[:, 1:]
        columns = [
            np.nan_to_num(values, nan=-1).astype(np.int64) if variable.kind == "category" else values
            for variable, values in zip(fitted.variables, raw.T, strict=True)
        ]
        numbers = raw[:, fitted.numbers]
        changes = np.nan_to_num(np.diff(numbers, axis=0, prepend=numbers[:1])) / fitted.change_scales
        return np.hstack([encode_rows(fitted.variables, columns, slice(None)), soften(changes)], dtype=np.float32)
