"""Predicting the next steps of a series from its past, other columns' past and the calendar."""

from collections.abc import Sequence
from math import ceil, prod
from typing import Any

import numpy as np

from layerwright.core.errors import DataError
from layerwright.core.shapes import ceil_div
from layerwright.data import Column, SplitSettings, Table
from layerwright.data.options import counted, option, shown
from layerwright.data.splits import split_in_order
from layerwright.graph import Graph
from layerwright.layers import Dense, Gru
from layerwright.network import Network
from layerwright.tasks.base import Arrays, Prepared, Rows, Task, blocks, check_features, finite_outputs
from layerwright.tasks.diagnostics.shuffling import Scorer, Shuffles, affordable, shuffled
from layerwright.tasks.graphs import require_ends
from layerwright.tasks.numeric_targets import FEWEST_ERRORS, margin_for
from layerwright.tasks.results import Evaluation, Predictions, Scores, defined
from layerwright.tasks.series.fitting import ForecastSettings, fit_series
from layerwright.tasks.series.windows import Series, SeriesPreprocessing
from layerwright.tasks.tables.recipe import one_cycle_training
from layerwright.tasks.views import MAX_POINTS, Chart, Trace, View
from layerwright.training import TrainingSettings

_SAMPLE_ELEMENTS = 2**27
_KNOWN_SHARE = 0.8


class Forecasting(Shuffles, Task):
    """The network gives each step's change from the latest value, so it can follow a series to new levels."""

    name = "forecasting"
    title = "Forecasting"
    losses = ("mae", "mse", "huber", "minkowski", "normalized_squared_error")
    settings = ForecastSettings()
    chosen_by_user = True
    has_backtest = True
    curve_metric = "mae"

    def curve_score(self, preprocessing: Any, network: Network, held_out: Any) -> float:
        x, y = held_out
        return float(np.abs(network.predict(x) - y)[:, 0].mean() * preprocessing.lead_scales[0])

    def suits(self, table: Table, targets: Sequence[Column]) -> bool:
        return len(targets) == 1 and targets[0].kind == "number"

    def prepare(
        self,
        table: Table,
        columns: Sequence[Column],
        split: SplitSettings,
        seed: int,
        preprocessing: Any = None,
        settings: Any = None,
    ) -> Prepared:
        if split.group_by or split.order_by:
            raise DataError(f"A series is always split by {option('time')}. Leave out group_by and order_by.")
        notes: list[str] = []
        fitted = preprocessing or fit_series(table, columns, split, settings or self.settings, notes)
        check_features(prod(fitted.input_shape))
        series = Series.read(fitted, table, notes)
        tail = series.cells[-fitted.reach :].astype(object)
        tail[np.isnan(series.cells[-fitted.reach :])] = None
        fitted = fitted.model_copy(update={"tail": tuple(map(tuple, tail))})
        parts = split_in_order(series.timeline.rows, split)
        if not _origins_to_learn(series, parts.training).size:
            raise DataError(
                f"{table.source}: too few training rows follow one another for a look-back of {fitted.look_back}"
                f" and a horizon of {fitted.horizon}. Use more rows, or lower {option('horizon')}."
            )
        if len(parts.validation) < fitted.horizon + FEWEST_ERRORS:
            notes.append("Few rows are held out for this horizon, so the intervals are rough, and may be too narrow.")
        return Prepared(table, fitted, parts, fitted.input_shape, (fitted.horizon,), tuple(notes))

    def samples(self, preprocessing: Any, table: Table, rows: np.ndarray | None, notes: list[str]) -> Arrays:
        """Every answer lies within `rows`, so no window for training reaches into the held-out time."""
        series = Series.read(preprocessing, table, notes)
        origins, slots = _origins_to_learn(series, rows), series.slots_of(rows)
        if (step := ceil_div(len(origins) * prod(preprocessing.input_shape), _SAMPLE_ELEMENTS)) > 1:
            # At random, since a fixed stride could always meet the same hour of the day.
            origins = np.sort(np.random.default_rng(0).permutation(origins)[::step])
            notes.append(f"To save memory, one window in {step} is used.")
        answers = np.interp(series.leads(origins), slots, series.values[series.latest(slots)])
        changes = (answers - series.values[series.latest(origins), None]) / preprocessing.lead_scales
        return series.windows(origins), changes.clip(-1e15, 1e15).astype(np.float32)

    def starter_graph(self, prepared: Prepared) -> Graph:
        units = 32 if len(prepared.split.training) < 30_000 else 64
        graph = Graph.with_input(prepared.input_shape).add(Gru(units=units))
        graph = graph.add(Dense(units=2 * units, activation="silu", dropout=0.1))
        return graph.add(Dense(units=prepared.output_shape[-1]), label="output")

    def starter_training(self, prepared: Prepared) -> TrainingSettings:
        # A recurrent layer uses its weights once for each step.
        weights = self.starter_graph(prepared).parameter_count * prepared.input_shape[0]
        return one_cycle_training(len(prepared.split.training), weights, "mae", epochs=40, weight_decay=0.3)

    def calibrated(self, preprocessing: Any, network: Network, training: Rows, held_out: Rows | None) -> Any:
        """Each step's margin is a quantile of its absolute errors on held-out rows, or else on training rows."""
        margins = np.full(preprocessing.horizon, np.nan)
        for (table, rows), fewest in [*([(held_out, FEWEST_ERRORS)] if held_out else []), (training, 1)]:
            if np.isnan(margins).any():
                series = Series.read(preprocessing, table, [])
                origins, actual = _backtest_rows(series, rows, table)
                for lead, errors in enumerate((forecast_from(series, network, origins) - actual).T):
                    if np.isnan(margins[lead]) and len(errors := errors[~np.isnan(errors)]) >= fewest:
                        margins[lead] = margin_for(errors, preprocessing.coverage)
        # Looking further ahead is never surer.
        return preprocessing.model_copy(update={"margins": tuple(np.fmax.accumulate(margins).tolist())})

    def predict(self, preprocessing: Any, network: Network, table: Table) -> Predictions:
        notes, clock = list(table.notes), preprocessing.clock
        series = Series.read(preprocessing, table, notes)
        origin = series.slots[-1:]
        if not series.has_history(origin).all():
            raise _too_short(table, preprocessing.look_back)
        times, forecast = series.times_at(series.leads(origin)[0]), forecast_from(series, network, origin)[0]
        last_cell = table.rows(series.timeline.rows[-1], 1)[0][table.names.index(table.require(clock.name))]
        columns = _with_interval(forecast, np.array(preprocessing.margins))
        name = f"input_{clock.name}" if clock.name in columns else clock.name
        spelt = np.array(clock.spell(times, last_cell.strip(), series.cells[-1, 0]), object)
        recent = series.slots[-3 * max(preprocessing.look_back, preprocessing.horizon) :]
        chart = _chart("Forecast", series, recent, times, columns)
        return Predictions(table, {name: spelt, **columns}, tuple(notes), (chart,), per_row=False)

    def backtest(self, preprocessing: Any, network: Network, table: Table) -> Predictions:
        notes = list(table.notes)
        series = Series.read(preprocessing, table, notes)
        times = series.timeline.times
        rows = np.flatnonzero(~np.isnan(times))
        origins = series.timeline.slots(times[rows]) - 1
        usable = series.has_history(origins)
        rows, origins = rows[usable], origins[usable]
        if not rows.size:
            raise _too_short(table, preprocessing.look_back + 1)
        forecast = np.full(table.row_count, np.nan)
        forecast[rows] = forecast_from(series, network, origins)[:, 0]
        chart = _backtest_chart(series, origins + 1, forecast[rows])
        return Predictions(table, _with_interval(forecast, preprocessing.margins[0]), tuple(notes), (chart,))

    def evaluate(self, preprocessing: Any, network: Network, table: Table, rows: np.ndarray | None) -> Evaluation:
        notes = list(table.notes)
        series = Series.read(preprocessing, table, notes)
        origins, actual = _backtest_rows(series, rows, table)
        if skipped := len(series.slots_of(rows)) - len(origins):
            notes.append(f"Not scored, for lack of history: the first {counted(skipped, 'row')}.")
        forecasts = {"network": forecast_from(series, network, origins)}
        seasons = {"last_value": 1, "last_season": preprocessing.clock.season}
        for name, season in seasons.items():
            if name == "last_value" or season > 1:
                earlier = origins[:, None] + 1 - season + np.arange(preprocessing.horizon) % season
                forecasts[name] = series.values[series.latest(earlier)]
        errors = {name: np.abs(forecast - actual) for name, forecast in forecasts.items()}
        scores = {name: _score(each) for name, each in errors.items()}
        inside = (errors["network"] <= preprocessing.margins)[~np.isnan(actual)]
        views: list[View] = [_backtest_chart(series, origins + 1, forecasts["network"][:, 0])]
        if preprocessing.horizon > 1:
            views.append(_lead_chart(errors))
        metrics = scores.pop("network") | defined({"coverage": inside.mean()})
        return Evaluation(metrics, scores, counted(len(origins), "row"), tuple(views), tuple(notes))

    def scorer(
        self, preprocessing: Any, network: Network, table: Table, rows: np.ndarray | None, notes: list[str]
    ) -> Scorer:
        """A column's whole past goes from one window to another. Each forecast still starts from its latest value."""
        series = Series.read(preprocessing, table, notes)
        origins, actual = _backtest_rows(series, rows, table)
        some = affordable(len(origins), prod(preprocessing.input_shape))
        windows, channels = series.windows(origins[some]), preprocessing.channels

        def score(index: int, order: np.ndarray) -> Scores:
            with shuffled(windows, channels[index], order):
                return _score(np.abs(_levels(series, origins[some], finite_outputs(network, windows)) - actual[some]))

        return Scorer([each.name for each in preprocessing.variables], len(some), "mae", score)

    def columns(self, preprocessing: Any) -> tuple[Column, ...]:
        return (
            Column(name=preprocessing.clock.name, kind="date" if preprocessing.clock.is_dated else "number"),
            *(Column(name=each.name, kind=each.kind) for each in preprocessing.inputs),
            Column(name=preprocessing.target.name, role="target"),
        )

    def facts(self, preprocessing: Any) -> dict[str, Any]:
        sizes = {name: getattr(preprocessing, name) for name in ("horizon", "look_back", "coverage")}
        return {"time": preprocessing.clock.name, "step": str(preprocessing.clock), **sizes}

    def check_validation(self, prepared: Prepared, validation: Table) -> None:
        fitted = prepared.preprocessing
        if (fitted.clock.read(validation, []) <= fitted.tail[-1][0]).any():
            raise DataError(
                f"The validation rows in {validation.source} must all be later than the training rows, by"
                f" {shown(fitted.clock.name)}. Otherwise the network would be scored on a time that it has seen."
            )

    def load_preprocessing(self, saved: Any, graph: Graph) -> SeriesPreprocessing:
        loaded = SeriesPreprocessing.model_validate(saved)
        if not loaded.margins:
            raise ValueError("it has no intervals")
        require_ends(graph, loaded.input_shape, (loaded.horizon,))
        return loaded


def _too_short(table: Table, steps: int) -> DataError:
    return DataError(f"{table.source} is too short: the model needs {counted(steps, 'step')} of the series.")


def _backtest_rows(series: Series, rows: np.ndarray | None, table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The origin just before each row that has enough history, and what followed it among these rows."""
    slots = series.slots_of(rows)
    origins = slots[series.has_history(slots - 1)] - 1
    if not origins.size:
        raise _too_short(table, series.fitted.look_back + 1)
    return origins, series.actual(origins, slots)


def _origins_to_learn(series: Series, rows: np.ndarray | None) -> np.ndarray:
    """Those whose horizon ends within the rows, and has few enough gaps to interpolate."""
    slots, horizon = series.slots_of(rows), series.fitted.horizon
    origins = slots[series.has_history(slots - 1) & (slots - 1 + horizon <= slots[-1:])] - 1
    known = np.searchsorted(slots, origins + horizon, "right") - np.searchsorted(slots, origins, "right")
    # After a gap as long as the look-back, a window would hold nothing but filled steps.
    recent = origins - series.slots[series.latest(origins)] < series.fitted.look_back
    return origins[recent & (known >= ceil(_KNOWN_SHARE * horizon))]


def forecast_from(series: Series, network: Network, origins: np.ndarray) -> np.ndarray:
    parts = blocks(len(origins), prod(series.fitted.input_shape))
    changes = np.concatenate([finite_outputs(network, series.windows(origins[block])) for block in parts])
    return _levels(series, origins, changes)


def _levels(series: Series, origins: np.ndarray, changes: np.ndarray) -> np.ndarray:
    return series.values[series.latest(origins), None] + changes * series.fitted.lead_scales


def _with_interval(forecast: np.ndarray, margins: np.ndarray | float) -> dict[str, np.ndarray]:
    return {"prediction": forecast, "lower": forecast - margins, "upper": forecast + margins}


def _score(errors: np.ndarray) -> Scores:
    scores = {"mae": errors[:, 0].mean(), "rmse": np.sqrt(np.mean(errors[:, 0] ** 2))}
    return defined(scores | ({"mae_horizon": np.nanmean(errors)} if errors.shape[1] > 1 else {}))


def _chart(title: str, series: Series, shown: np.ndarray, times: np.ndarray, columns: dict[str, np.ndarray]) -> Chart:
    """The observations in the slots `shown`, and forecasts with their intervals."""
    fitted, cells = series.fitted, series.cells[np.isin(series.slots, shown)]
    share = f"{fitted.coverage * 100:g}%"
    names = {"prediction": "Forecast", "lower": f"Lower end, {share}", "upper": f"Upper end, {share}"}
    traces = [Trace("Actual", cells[:, 0].tolist(), cells[:, 1].tolist(), 0)] + [
        Trace(names[key], times.tolist(), values.tolist(), 1, "line" if key == "prediction" else "dashed")
        for key, values in columns.items()
    ]
    return Chart(title, fitted.clock.name, fitted.target.name, tuple(traces), dated=fitted.clock.is_dated)


def _backtest_chart(series: Series, slots: np.ndarray, forecast: np.ndarray) -> Chart:
    latest = np.argsort(slots, kind="stable")[-MAX_POINTS:]
    return _chart(
        "One step ahead", series, slots[latest], series.times_at(slots[latest]), {"prediction": forecast[latest]}
    )


def _lead_chart(errors: dict[str, np.ndarray]) -> Chart:
    leads = np.flatnonzero(~np.isnan(errors["network"]).all(axis=0))
    traces = (
        Trace(name, (leads + 1.0).tolist(), np.nanmean(each[:, leads], axis=0).tolist(), colour)
        for colour, (name, each) in enumerate(errors.items())
    )
    return Chart("Error by steps ahead", "Steps ahead", "Mean absolute error", tuple(traces))
