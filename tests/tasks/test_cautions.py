"""Intervals, rows beyond the training range, giveaways, and splits that follow a column."""

import numpy as np
import pytest

import layerwright as lw
from layerwright.data import SplitSettings, guess_columns, read_table
from layerwright.data.table_splits import split_table


def line(count, seed=0):
    random = np.random.default_rng(seed)
    x, z = random.uniform(0, 1, (2, count))
    return {"x": x, "z": z, "y": 3 * x + random.normal(0, 0.5, count)}


def test_intervals_hold_nine_in_ten_new_rows_after_reloading(tmp_path):
    lw.train(line(3000), "y", epochs=3, out=tmp_path / "model")
    new = line(3000, 1)
    predictions = lw.load(tmp_path / "model").predict(new, uncertainty=True)
    assert 0.86 < np.mean((predictions["lower"] <= new["y"]) & (new["y"] <= predictions["upper"])) < 0.94


def test_rows_beyond_the_training_range_are_flagged():
    model = lw.train(line(100), "y", epochs=1, validation=0)
    predictions = model.predict({"x": [0.5, 2, 2, None], "z": [0.5, 0.5, -9, 0.5]}, uncertainty=True)
    assert predictions["outside_range"].tolist() == ["", "x", "z", ""]
    assert "lower" not in predictions.columns


def test_a_column_that_gives_away_the_target_is_pointed_out():
    data = line(100)
    notes = lw.train(data | {"tax": 0.2 * data["y"]}, "y", epochs=1).evaluation.notes
    assert [note.split()[0] for note in notes if "gives away" in note] == ["'tax'"]


def test_splits_by_group_and_in_order():
    random = np.random.default_rng(0)
    patient, day = random.integers(40, size=200), random.permutation(200)
    table = read_table({"patient": patient, "day": (np.datetime64("2024-01-01") + day).astype(str)})

    def parts(**settings):
        split = split_table(table, guess_columns(table), np.arange(200), SplitSettings(test=0.2, **settings), 0)
        assert sorted(np.concatenate(list(vars(split).values()))) == list(range(200))
        return split.training, split.validation, split.test

    assert sum(len(set(patient[rows])) for rows in parts(group_by="patient")) == len(set(patient))
    assert [(day[rows].min(), day[rows].max()) for rows in parts(order_by="day")] == [(0, 129), (130, 159), (160, 199)]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"group_by": "site"}, "2 groups"), ({"order_by": "site"}, "should hold dates"), ({"group_by": "sight"}, "sight")],
)
def test_splits_that_cannot_be_made(options, message):
    with pytest.raises(lw.LayerwrightError, match=message):
        lw.train(line(100) | {"site": ["a", "b"] * 50}, "y", **options)
