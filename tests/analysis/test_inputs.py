"""Importance and response curves."""

import numpy as np
import pytest
from pytest import approx

import layerwright as lw
from layerwright.workflows.analysis import importance, optimize, response_curve
from tests.analysis.surfaces import known

RANDOM = np.random.default_rng(0)
A, B, IDLE = RANDOM.uniform(-1, 1, (3, 2000))
WOOD = RANDOM.integers(0, 2, 2000)
ROWS = {"a": A, "b": B, "idle": IDLE, "wood": np.array(["ash", "oak"])[WOOD], "y": 3 * A + B + 2 * WOOD}
SPANS = {**dict.fromkeys(["a", "b", "idle"], (-1, 1)), "wood": ["ash", "oak"]}
MODEL = known(lambda a, b, idle, wood: 3 * a + b + 2 * wood, SPANS)


def test_importance_is_twice_the_share_of_variance():
    found = importance(MODEL, ROWS)
    assert list(found.losses) == ["a", "wood", "b", "idle"] and found.score == approx(1)
    shares = np.array([3, 1, 1 / 3, 0]) / (13 / 3)
    assert [found[name] for name in found.losses] == approx(2 * shares, rel=0.08, abs=1e-9)
    assert importance(MODEL, ROWS, metric="mae", repeats=1)["a"] == approx(2, rel=0.05)
    with pytest.raises(lw.LayerwrightError, match="Unknown metric 'accuracy'"):
        importance(MODEL, ROWS, metric="accuracy")
    with pytest.raises(lw.LayerwrightError, match="at least 10 rows"):
        importance(MODEL, ROWS, rows=np.arange(3))


def test_importance_for_anomalies_and_series():
    odd = np.arange(2000) % 25 == 0
    rows = {"a": A + 9 * odd, "b": B, "c": B + IDLE / 10, "odd": odd}
    found = importance(lw.train(rows, "odd", task="anomaly_detection", epochs=3, threads=1), rows, repeats=1)
    assert found.metric == "roc_auc" and found["a"] > 0.3 > abs(found["b"])
    rows = {"step": range(1000), "y": np.roll(A[:1000], 1), "idle": IDLE[:1000], "lead": A[:1000]}
    model = lw.train(rows, "y", task="forecasting", time="step", look_back=3, epochs=6, threads=1)
    found = importance(model, rows, repeats=1)
    assert found.metric == "mae" and found["lead"] > 0.2 > abs(found["idle"])
    with pytest.raises(lw.LayerwrightError, match="not forecasting"):
        response_curve(model, rows, "lead")


def test_response_curves():
    curve = response_curve(MODEL, ROWS, "a", points=5, fixed={"wood": "oak"})
    assert curve.values == [-1, -0.5, 0, 0.5, 1] and curve["y"] == approx(3 * curve.grid + 2, abs=0.1)
    assert curve.bands["y"][1] - curve.bands["y"][0] == approx(1.6, abs=0.15)
    alone = response_curve(MODEL, ROWS, "wood", row=7)
    assert alone.values == ["ash", "oak"] and alone["y"] == approx(3 * A[6] + B[6] + np.array([0, 2]), abs=1e-4)
    for wrong, message in {"row": (2001, "row can't be"), "output": ("z", "Unknown output")}.items():
        with pytest.raises(lw.LayerwrightError, match=message[1]):
            response_curve(MODEL, ROWS, "a", **{wrong: message[0]})


def test_dates_and_counts_keep_their_form():
    days = np.datetime64("2024-01-01") + np.arange(60)
    rows = {"when": days.astype(str), "count": np.arange(60) % 4, "y": np.arange(60) + 0.5}
    model = lw.train(rows, "y", epochs=2, threads=1)
    assert response_curve(model, rows, "count").values == [0, 1, 2, 3]
    assert response_curve(model, rows, "when", points=2).values == ["2024-01-01", "2024-02-29"]
    best = optimize(model, maximize="y", bounds={"when": ("2024-01-10", "2024-01-12")})
    assert best["when"] in ("2024-01-10", "2024-01-11", "2024-01-12")
    assert model.predict(best.points[0])["prediction"][0] == approx(best["y"], rel=1e-5)
