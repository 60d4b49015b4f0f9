"""What an evaluation holds: confusion, scores by class, curves and worst rows."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from sklearn import metrics

from layerwright.data import read_table
from layerwright.tasks import Evaluation
from layerwright.tasks.diagnostics.mistakes import confusion, fit_charts, show_cell
from layerwright.tasks.diagnostics.thresholds import counts_at, curves, nearest, rank, scores_at
from layerwright.tasks.views import Bars, Chart, Trace, view_from_json, view_to_json
from layerwright.workflows.charts import svg
from tests.analysis.surfaces import known

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(2, 2000), st.integers(1, 6))
def test_rankings_agree_with_scikit_learn(seed, rows, decimals):
    random = np.random.default_rng(seed)
    scores = random.random(rows).round(decimals)
    positive = np.array([True, False, *(random.random(rows) < scores)[2:]])
    ranking = rank("yes", scores, positive, 0.5, probabilities=True)
    assert ranking.roc_auc == approx(metrics.roc_auc_score(positive, scores))
    assert ranking.average_precision == approx(metrics.average_precision_score(positive, scores))
    place = nearest(ranking, 0.37)
    cleared, false_alarms, missed, hits = metrics.confusion_matrix(positive, scores >= 0.37).ravel()
    assert list(counts_at(ranking, place).values()) == [hits, false_alarms, missed, cleared]
    assert scores_at(ranking, place)["f1"] == approx(metrics.f1_score(positive, scores >= 0.37))
    charts = curves(ranking, place)
    roc, gain, lift = (charts[title].traces[0] for title in ("ROC", "Gain", "Lift"))
    assert np.trapezoid(roc.y, roc.x) == approx(ranking.roc_auc, abs=0.005)
    assert (gain.x[-1], gain.y[-1], lift.y[-1]) == (1, 1, 1)
    for chart in charts.values():
        ElementTree.fromstring(svg(chart))


def test_calibration():
    scores = np.random.default_rng(0).random(100_000)
    ranking = rank("yes", scores, np.random.default_rng(1).random(100_000) < scores**2, 0.5, probabilities=True)
    assert ranking.observed == approx(np.square(ranking.predicted), abs=0.015) and len(ranking.thresholds) < 600


def test_classes_and_their_samples():
    random = np.random.default_rng(0)
    x = random.uniform(0, 3, 300).round(4)
    actual = np.array(list("abc"))[(x + random.normal(0, 0.4, 300)).clip(0, 2).astype(int)]
    actual[:3] = ["", "new", ""]
    model = known(lambda x: [-((x - centre) ** 2) for centre in (0.5, 1.5, 2.5)], {"x": (0, 3)}, {"kind": list("abc")})
    rows = {"x": x, "kind": actual}
    evaluation, predicted, used = model.evaluate(rows), model.predict(rows)["prediction"], actual != ""
    matrix, classes, _, mistakes = Evaluation.from_document(json.loads(json.dumps(evaluation.to_document()))).views
    pair = (actual[used], predicted[used].astype(str))
    assert matrix.counts.tolist() == metrics.confusion_matrix(*pair).tolist()
    assert evaluation.metrics["f1_macro"] == approx(metrics.f1_score(*pair, average="macro"))
    assert evaluation.metrics["balanced_accuracy"] == approx(metrics.balanced_accuracy_score(*pair))
    assert [float(row[2]) for row in classes.rows[:3]] == approx(metrics.precision_score(*pair, average=None)[:3], 1e-3)
    wanted = np.flatnonzero((actual == "a") & (predicted == "b"))
    assert matrix.rows(0, 1).tolist() == sorted(wanted, key=lambda row: abs(x[row] - 1.5))
    assert {float(row[1]) for row in show_cell(read_table(rows), matrix, 0, 1).rows} == set(x[wanted])
    assert all(predicted[int(row[0]) - 1] == row[2] != row[1] for row in mistakes.rows)


def test_worst_rows_and_residuals():
    x = np.arange(100) / 10
    y = 2 * x + 5 * (x == 4) - 3 * (x == 7)
    scatter, worst = known(lambda x: 2 * x, {"x": (0, 10)}).evaluate({"x": x, "y": y}).views
    assert worst.header == ("data row", "actual", "predicted", "residual", "x")
    assert np.array(worst.rows[:2], float) == approx(np.array([[41, 13, 8, 5, 4], [71, 11, 14, -3, 7]]), abs=1e-4)
    charts = fit_charts(scatter)
    assert charts["Residuals"].traces[0].y == approx(y - 2 * x, abs=1e-4)
    assert sum(charts["Spread of residuals"].traces[0].y) == 2 * 100


def test_a_thousand_classes_stay_small():
    random = np.random.default_rng(0)
    actual = random.integers(0, 1000, 200_000)
    predicted = np.where(random.random(200_000) < 0.95, actual, (actual + random.integers(1, 4, 200_000)) % 1000)
    matrix = confusion("y", tuple(map(str, range(1000))), np.arange(200_000), actual, predicted, random.random(200_000))
    assert len(json.dumps(saved := view_to_json(matrix))) < 200_000
    assert (view_from_json(saved).counts == matrix.counts).all()
    assert all(matrix.rows(*cell).size for cell in np.argwhere(matrix.counts)[::50])


def test_a_matrix_saved_in_full_still_opens():
    matrix = view_from_json({"kind": "confusion", "target": "y", "labels": ["a", "b"], "counts": [[3, 0], [1, 2]]})
    assert matrix.counts.tolist() == [[3, 0], [1, 2]] and not matrix.rows(1, 0).size


@pytest.mark.parametrize("y", [[], [0.0], [5.0, 5.0], [1e-300, 1e300], [1e17, 1e17 + 16], [-1.0, 2.0]])
def test_any_chart_is_drawn(y):
    trace = Trace("<b> & \0", [1e9 + step for step in range(len(y))], y, 9)
    for dated, logarithmic in ((False, False), (True, True)):
        drawing = svg(Chart("</svg>", "x", "y", (trace,), dated, logarithmic))
        assert "<b> &" in "".join(ElementTree.fromstring(drawing).itertext()) and "nan" not in drawing
    assert "<i>" in "".join(ElementTree.fromstring(svg(Bars("t", "v", ("<i>",), (0.0,)))).itertext())
