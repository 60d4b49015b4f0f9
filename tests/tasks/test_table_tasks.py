"""Regression and classification, from rows to scores."""

import numpy as np
import pytest

import layerwright as lw
from layerwright.core.errors import DataError, PropertyError
from layerwright.data import SplitSettings, guess_columns, read_table
from layerwright.tasks import TASKS, find_task, guess_task
from tests.data.samples import houses, respell, without, write


def columns_of(table, *targets):
    return [column.replace(role="target") if column.name in targets else column for column in guess_columns(table)]


def frame(rows):
    return dict(zip(rows[0], zip(*rows[1:], strict=True), strict=True))


@pytest.mark.parametrize(
    ("values", "task"),
    [
        ([0, 1], "classification"),
        ([1, 2, 10], "classification"),
        (["a", "b"], "classification"),
        ([0.5, 1.5], "regression"),
        (list(range(30)), "regression"),
    ],
)
def test_the_task_is_guessed_from_the_target(values, task):
    table = read_table({"y": values * 10})
    assert guess_task(table, guess_columns(table)).name == task


def test_task_names():
    assert find_task("Approximation").name == "regression"
    with pytest.raises(PropertyError, match="Did you mean 'translation'"):
        find_task("translate")


@pytest.mark.parametrize(("task", "target"), [("regression", "price"), ("classification", "band")])
def test_held_out_rows_change_no_preprocessing(task, target):
    def prepare(rows):
        table = read_table(frame(rows))
        return TASKS[task].prepare(table, columns_of(table, target), SplitSettings(test=0.1), seed=3)

    rows = houses()
    before = prepare(rows)
    for index in [*before.split.validation, *before.split.test]:
        rows[index + 1][:6] = [1e6, None, "Elsewhere", "true", "1999-01-01", 5e6]
    assert prepare(rows).preprocessing == before.preprocessing


def test_the_default_recipe_learns_what_a_line_cannot():
    def surface(count, seed):
        a, b = np.random.default_rng(seed).uniform(-1, 1, (2, count))
        return {"a": a, "b": b, "y": 1e6 + np.sin(5 * a) * b}

    scores = lw.train(surface(400, 0), "y").evaluate(surface(200, 1))
    assert scores.metrics["r2"] > 0.9 > 0.2 > scores.baselines["linear"]["r2"]


def test_the_default_recipe_learns_a_chequerboard():
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 3000))
    scores = lw.train({"a": a, "b": b, "y": (a // 0.5 + b // 0.5) % 2}, "y").evaluation
    assert scores.metrics["accuracy"] > 0.8 > 0.6 > scores.baselines["linear"]["accuracy"]


def test_several_targets_and_their_scores():
    from sklearn.metrics import mean_absolute_error, r2_score

    model = lw.train(frame(houses()), ["price", "rooms"], epochs=3)
    new = frame(houses(30, seed=1))
    predictions, scores = model.predict(new), model.evaluate(new).metrics
    assert list(predictions.columns) == ["prediction_price", "prediction_rooms"]
    assert scores["r2"] == pytest.approx(
        r2_score(np.column_stack([new["price"], new["rooms"]]), np.asarray(predictions))
    )
    assert scores["mae_price"] == pytest.approx(mean_absolute_error(new["price"], predictions["prediction_price"]))


def test_labels_keep_their_names():
    x = np.linspace(0, 3, 150, endpoint=False)
    data = {"x": x, "y": np.array(["10", "1", "2"])[x.astype(int)]}
    model = lw.train(data, "y")
    predictions = model.predict({"x": [0.5, 1.5, 2.5]})
    assert list(predictions.columns) == ["prediction", "probability_1", "probability_2", "probability_10"]
    assert predictions["prediction"].tolist() == ["10", "1", "2"]
    evaluation = model.evaluate({"x": [0.5, 0.5, 1.5, 2.5], "y": ["10.0", None, "1", "7"]})
    assert evaluation.metrics["accuracy"] == pytest.approx(2 / 3)
    assert evaluation.views[0].counts.tolist() == [[1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0]]
    assert evaluation.baselines["linear"]["accuracy"] == pytest.approx(2 / 3)


def test_rows_without_a_target_are_left_out_and_counted():
    rows = houses()
    rows[3][5] = rows[9][5] = "n/a"
    assert (
        "Left out 2 rows with no target, from data row 3." in lw.train(frame(rows), "price", epochs=1).evaluation.notes
    )


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (houses(3), {"target": "price"}, "at least 4"),
        (respell(houses(), "price", lambda _: 1.5), {"target": "price"}, "the same in every training row"),
        (respell(houses(), "band", lambda _: "low"), {"target": "band"}, "only one class"),
        (houses(), {"target": "band", "task": "regression"}, "should hold numbers"),
        (houses(), {"target": ["band", "garden"]}, "one target"),
        (houses(), {"target": "prize"}, "Did you mean 'price'"),
        (houses(), {"target": "price", "ignore": "price"}, "both a target and ignored"),
        (houses(1500), {"target": "price", "task": "classification"}, "limit of 1,000 classes"),
        (without(houses(), "area", "rooms", "région", "garden", "built", "band"), {}, "no column to use as an input"),
    ],
)
def test_data_that_cannot_be_trained_on(rows, options, message, tmp_path):
    with pytest.raises(DataError, match=message):
        lw.train(write(tmp_path / "houses.csv", rows), **options)
