"""Forecasting, from rows in time to dated forecasts."""

import json

import numpy as np
import pytest

import layerwright as lw
from layerwright.cli import main
from layerwright.data import SplitSettings, guess_columns, read_table
from layerwright.tasks import TASKS
from tests.data.samples import read_rows, write_columns


def demand(count=300):
    """A daily cycle on a trend, and a jump in the hour after each order."""
    random, hours = np.random.default_rng(0), np.arange(count)
    order = random.integers(2, size=count)
    load = 100 + 0.05 * hours + 5 * np.sin(hours * np.pi / 12) + 4 * np.roll(order, 1) + random.normal(0, 0.3, count)
    times = np.array([f"{time}Z" for time in np.datetime64("2024-03-01T00:00:00") + 3600 * hours])
    return {"hour": times, "order": order, "site": random.choice(["a", "b"], count), "load": load.round(3)}


def part(data, rows):
    return {name: values[rows] for name, values in data.items()}


@pytest.fixture(scope="module")
def model():
    return lw.train(demand(), "load", time="hour", horizon=3, epochs=2)


def test_later_rows_are_all_scored_and_beat_the_baselines(tmp_path):
    data = demand(1500)
    lw.train(part(data, slice(1200)), "load", horizon=3, out=tmp_path / "model")
    scores = lw.load(tmp_path / "model").evaluate(part(data, slice(1200, None)))
    assert scores.scored_on == "300 rows"
    load = data["load"]
    assert scores.baselines["last_value"]["mae"] == pytest.approx(np.abs(load[1200:] - load[1199:-1]).mean())
    assert scores.baselines["last_season"]["mae"] == pytest.approx(np.abs(load[1200:] - load[1176:-24]).mean())
    assert scores.metrics["mae"] < 0.4 * min(each["mae"] for each in scores.baselines.values())
    assert 0.75 < scores.metrics["coverage"] < 0.98


def test_a_backtest_uses_earlier_rows_only(model):
    data = demand()
    before = model.predict(data, backtest=True)["prediction"]
    assert np.isnan(before).tolist() == [True] * 24 + [False] * 276
    assert before[200] == pytest.approx(model.predict(part(data, slice(200)))["prediction"][0])
    data["load"][200:], data["order"][200:] = 0, 7
    after = model.predict(data, backtest=True)["prediction"]
    np.testing.assert_array_equal(after[:201], before[:201])
    assert after[201] != before[201]


def test_the_split_is_by_time_and_held_out_rows_reach_no_training_sample():
    def training_samples(data):
        table, task = read_table(part(data, slice(None, None, -1))), TASKS["forecasting"]
        columns = [*guess_columns(table)[:-1], guess_columns(table)[-1].replace(role="target")]
        prepared = task.prepare(table, columns, SplitSettings(test=0.1), 0, settings=task.settings.replace(horizon=5))
        assert prepared.split.test.tolist() == list(range(30)) and prepared.split.training.min() == 75
        return task.samples(prepared.preprocessing, table, prepared.split.training, [])

    data = demand()
    before = training_samples(data)
    data["load"][225:], data["order"][225:], data["site"][225:] = 1e6, 9, "z"
    for now, then in zip(training_samples(data), before, strict=True):
        np.testing.assert_array_equal(now, then)


def test_gaps_repeats_and_disorder_are_counted_and_a_gap_is_flagged(model):
    data, tidy = demand(), np.r_[:100, 103:300]
    untidy = np.r_[:50, 51, 50, 52:100, 103:200, 199:300]
    predictions = model.predict(part(data, untidy), backtest=True)
    for found in ("1 row out of order", "1 row with the time of a later row", "1 gap, of 3 steps"):
        assert found in " ".join(predictions.notes)
    expected = model.predict(part(data, tidy), backtest=True)["prediction"]
    np.testing.assert_allclose(predictions["prediction"], expected[np.searchsorted(tidy, untidy)], rtol=1e-6)
    windows, _ = model.task.samples(model.preprocessing, read_table(part(data, tidy)), np.array([101, 102, 103]), [])
    assert windows[0, :, 1].tolist() == [0] * 20 + [1, 1, 1, 0]


_DAYS, _MONTHS = np.datetime64("2024-01-01") + np.arange(40), np.datetime64("2020-10") + np.arange(40)


@pytest.mark.parametrize(
    ("times", "following"),
    [
        ([day.strftime("%d/%m/%Y") for day in _DAYS.tolist()], ["2024-02-10", "2024-02-11"]),
        (_DAYS[np.is_busday(_DAYS)].astype(str), ["2024-02-12", "2024-02-13"]),
        (_MONTHS.astype("M8[D]").astype(str), ["2024-02-01", "2024-03-01"]),
        (((_MONTHS + 1).astype("M8[D]") - 1).astype(str), ["2024-02-29", "2024-03-31"]),
        ([f"{day} 09:30:00+02:00" for day in _DAYS], ["2024-02-10 09:30:00+02:00", "2024-02-11 09:30:00+02:00"]),
        (range(1900, 2000, 2), ["2000", "2002"]),
    ],
)
def test_forecasts_are_dated(times, following):
    data = {"when": list(times), "y": np.sin(np.arange(len(times)))}
    predictions = lw.train(data, "y", time="when", horizon=2, epochs=1).predict(data)
    assert predictions["when"].tolist() == following
    assert not any("gap" in note for note in predictions.notes)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Asia/Kolkata"])
@pytest.mark.parametrize(("step", "count"), [("h", 800), ("D", 90), ("B", 65), ("MS", 40)])
def test_time_zones_and_summer_time_make_no_gaps(zone, step, count):
    import pandas

    times = [str(time) for time in pandas.date_range("2021-03-01", periods=count + 2, freq=step, tz=zone)]
    data = {"time": times[:count], "level": np.sin(np.arange(count) / 3)}
    forecast = lw.train(data, "level", horizon=2, epochs=1).predict(data)
    assert list(forecast["time"]) == times[count:] and not forecast.notes


def test_ambiguous_dates_are_asked_about():
    data = {"when": [f"01/{month:02}/{year}" for year in (2021, 2022, 2023) for month in range(1, 13)], "y": range(36)}
    with pytest.raises(lw.LayerwrightError, match="date_order"):
        lw.train(data, "y", time="when")
    assert lw.train(data, "y", time="when", date_order="day_first", epochs=1).info()["step"] == "1 month"


def test_going_on_from_a_model_moves_its_history_on(model):
    data = demand(500)
    later = lw.train(part(data, slice(300, 450)), from_model=model, validation=part(data, slice(450, None)), epochs=1)
    assert later.evaluation.scored_on == "50 validation rows"
    assert later.predict(part(data, [450]))["hour"].tolist() == data["hour"][451:454].tolist()


def test_a_horizon_longer_than_the_held_out_rows_still_gets_intervals():
    model = lw.train(demand(100), "load", horizon=24, epochs=1)
    forecast = model.predict(demand(100))
    assert len(forecast) == 24 and (forecast["lower"] < forecast["upper"]).all()
    assert "intervals are rough" in " ".join(model.evaluation.notes)


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_columns(tmp_path / "rows.csv", demand())
    assert (
        main(
            [
                "train",
                "rows.csv",
                "--time",
                "hour",
                "--horizon",
                "2",
                "--look-back",
                "6",
                "--epochs",
                "1",
                "--out",
                "model",
            ]
        )
        == 0
    )
    assert main(["predict", "model", "rows.csv", "--out", "next.csv"]) == 0
    header, *rows = read_rows(tmp_path / "next.csv")
    assert header == ["hour", "prediction", "lower", "upper"]
    assert [row[0] for row in rows] == ["2024-03-13T12:00:00Z", "2024-03-13T13:00:00Z"]
    assert main(["predict", "model", "rows.csv", "--out", "rows.csv"]) == 2
    assert main(["predict", "model", "rows.csv", "--out", "back.csv", "--backtest"]) == 0
    assert [row[4] == "" for row in read_rows(tmp_path / "back.csv")[1:]] == [True] * 6 + [False] * 294
    capsys.readouterr()
    assert main(["evaluate", "model", "rows.csv", "--json", "--report", "report.html"]) == 0
    assert list(json.loads(capsys.readouterr().out)["baselines"]) == ["last_value", "last_season"]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (slice(12), {"horizon": 5}, "Use more rows"),
        (np.arange(300) // 2, {}, "one series"),
        (slice(None), {"time": "load"}, "other than the time"),
        (slice(None), {"time": "site"}, "should hold dates"),
        (slice(None), {"validation": demand()}, "must all be later"),
        (slice(None), {"horizon": 0}, "horizon can't be 0"),
    ],
)
def test_data_that_cannot_be_trained_on(rows, options, message):
    with pytest.raises(lw.LayerwrightError, match=message):
        lw.train(part(demand(), rows), "load", task="forecasting", **options)


@pytest.mark.parametrize(("rows", "message"), [(slice(10), "needs 24 steps"), (slice(0, 300, 6), "one step of 1 hour")])
def test_data_that_cannot_be_forecast_from(model, rows, message):
    with pytest.raises(lw.LayerwrightError, match=message):
        model.predict(part(demand(), rows))
