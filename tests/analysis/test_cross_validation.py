import numpy as np
import pytest
from pytest import approx

import layerwright as lw
from layerwright.data import SplitSettings, read_table
from layerwright.data.splits import Fold
from layerwright.tasks.regression import Regression
from layerwright.workflows.analysis import cross_validate
from tests.data.samples import write_columns

X = np.random.default_rng(0).uniform(0, 1, 120).round(4)
ROWS = {"x": X, "site": [f"s{row % 12}" for row in range(120)], "kind": ["rare"] * 20 + ["usual"] * 100, "y": 3 * X}


def splits(target, **split):
    table = read_table(ROWS)
    project = lw.Project.from_table(table, [target])
    return [project.replace(split=Fold(index=index, count=4, **split)).prepare(table).split for index in range(4)]


def test_folds_are_stratified_and_leave_the_test_rows_alone():
    table = read_table(ROWS)
    test = lw.Project.from_table(table, ["kind"]).replace(split=SplitSettings(test=0.2)).prepare(table).split.test
    folds = splits("kind", test=0.2)
    assert sorted(np.concatenate([test, *(fold.test for fold in folds)])) == list(range(120))
    for fold in folds:
        assert sorted([*fold.training, *fold.validation, *fold.test, *test]) == list(range(120))
        assert (fold.test < 20).sum() == 4 and len(fold.validation)


def test_folds_by_group_and_by_time():
    for fold in splits("y", group_by="site"):
        assert len(set(fold.test % 12)) == 3 and not set(fold.test % 12) & {*fold.training % 12, *fold.validation % 12}
    folds = splits("y", order_by="x")
    assert [len(fold.training) + len(fold.validation) for fold in folds] == [24, 48, 72, 96]
    assert all(X[fold.training].max() < X[fold.validation].min() < X[fold.test].min() for fold in folds)


def test_each_fold_fits_its_own_preprocessing(monkeypatch, tmp_path):
    fits, prepare = [], Regression.prepare
    project = lw.Project.from_data(write_columns(tmp_path / "rows.csv", ROWS), "y").save(tmp_path / "rows")
    monkeypatch.setattr(Regression, "prepare", lambda *given: fits.append(prepare(*given)) or fits[-1])
    result = cross_validate(project.path, folds=3, epochs=15, threads=1)
    for fit in fits:
        assert fit.preprocessing.inputs[0].centre == approx(np.median(X[fit.split.training]))
    assert len(fits) == 3 and [fold.scored_on for fold in result.folds] == ["40 test rows"] * 3
    scores = [fold.metrics["r2"] for fold in result.folds]
    assert result.metrics["r2"] == approx(np.mean(scores)) and result.deviations["r2"] == approx(np.std(scores, ddof=1))
    assert result.metrics["r2"] > 0.8 > result.baselines["mean"]["r2"] and not project.runs()


def test_stopping_keeps_the_folds_that_ended():
    done = []
    result = cross_validate(ROWS, "kind", epochs=2, threads=1, on_fold=done.append, should_stop=lambda: len(done) > 1)
    assert len(result.folds) == 2 and "2 of 5 folds" in str(result)


def test_series_and_anomalies():
    rows = {"step": range(300), "y": np.sin(np.arange(300) / 3)}
    result = cross_validate(rows, "y", task="forecasting", time="step", look_back=3, folds=2, epochs=1, threads=1)
    assert [fold.scored_on for fold in result.folds] == ["100 test rows"] * 2 and "last_value" in result.baselines
    assert list(cross_validate(ROWS, task="anomaly_detection", folds=2, epochs=1, threads=1).metrics) == ["flagged"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds can't be 1"),
        ({"folds": 13, "group_by": "site"}, "12 groups, too few for 13 folds"),
        ({"folds": 100, "validation": 0.1, "order_by": "x", "task": "forecasting"}, "always split by"),
        ({"out": "model"}, "keeps none"),
        ({"validation": "other.csv"}, "not other data"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(lw.LayerwrightError, match=message):
        cross_validate(ROWS, "y", **options)


def test_more_folds_than_rows_are_refused_before_training():
    with pytest.raises(lw.LayerwrightError, match="8 rows, too few for 9 folds"):
        cross_validate({"x": X[:8], "y": X[8:16]}, "y", folds=9, on_progress=pytest.fail)


def test_repeated_rows_are_noted():
    def notes(rows):
        table = read_table(rows)
        return " ".join(lw.Project.from_table(table, ["y"]).review(table).notes)

    assert "repeat" not in notes(ROWS)
    assert "120 exact repeats" in (twice := notes({"x": [*X, *X], "y": [*X**2, *X**2]})) and "flatter" in twice
