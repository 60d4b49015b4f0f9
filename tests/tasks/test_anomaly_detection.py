"""Anomaly detection, from rows to flags."""

import json

import numpy as np
import pytest

import layerwright as lw
from layerwright.cli import main
from layerwright.tasks.anomalies.outliers import alarm_threshold
from layerwright.workflows import Run
from tests.data.samples import read_rows, write_columns


def sensors(count, seed=0, faulty=0.0):
    """Five readings that follow two hidden causes. In a faulty row, all are off in the same way."""
    random = np.random.default_rng(seed)
    readings = random.normal(size=(count, 2)) @ [[1, 1, 0.5, -1, 0], [0, 1, -1, 0.5, 1]]
    fault = random.random(count) < faulty
    readings += random.normal(0, 0.15, readings.shape) + fault[:, None] * [5, -5, 5, 5, -5]
    return {
        **dict(zip("abcde", readings.T.round(3), strict=True)),
        "site": random.choice(["north", "south", "rare"], count, p=[0.6, 0.36, 0.04]),
        "volts": np.full(count, 12.0),
        "state": np.where(fault, "broken", "ok"),
    }


@pytest.mark.parametrize("faulty", [0, 0.06])
def test_one_per_cent_of_unseen_normal_rows_is_flagged_after_reloading(faulty, tmp_path):
    lw.train(sensors(8000, faulty=faulty), "state", task="anomaly_detection", out=tmp_path / "model")
    scores = lw.load(tmp_path / "model").evaluate(sensors(8000, 1, faulty=0.05)).metrics
    assert 0.004 < scores["false_alarm_rate"] < 0.02
    assert scores["recall"] > 0.98 and scores["roc_auc"] > 0.99


@pytest.mark.parametrize("rate", [0.01, 0.1])
def test_anomalies_do_not_use_up_the_false_alarms(rate):
    normal = np.random.default_rng(0).chisquare(5, 20_000)
    scores = np.concatenate([normal, np.full(1500, 500.0)])
    threshold = alarm_threshold(scores, scores, rate, 0.1)
    assert (normal > threshold).mean() == pytest.approx(rate, rel=0.1)


def test_a_group_of_anomalies_beyond_a_gap_does_not_raise_the_threshold():
    random = np.random.default_rng(0)
    normal = random.chisquare(2, 5000)
    scores = np.concatenate([normal, random.uniform(25, 35, 200)])
    assert (normal > alarm_threshold(scores, scores, 0.01, 0.1)).mean() == pytest.approx(0.01, rel=0.2)


def test_the_ends_of_a_curved_pattern_are_not_taken_for_anomalies():
    def curve(seed):
        random = np.random.default_rng(seed)
        place = random.uniform(-2, 2, 5000)
        return {f"x{turns}": np.sin(place * turns / 2) + random.normal(0, 0.05, 5000) for turns in range(1, 11)}

    assert 0.003 < lw.train(curve(0), task="anomaly_detection").predict(curve(1))["prediction"].mean() < 0.02


def test_the_strange_column_is_named():
    model = lw.train(sensors(2000), ignore="state", task="anomaly_detection")
    rows = {name: [0.0] * 4 for name in "abcde"} | {"site": ["north"] * 4, "volts": [12.0] * 4}
    rows["c"][1], rows["site"][2], rows["volts"][3] = 4.0, "moon", 11.0
    predictions = model.predict(rows)
    assert predictions["prediction"].tolist() == [0, 1, 1, 1]
    assert [text.partition(" ")[0] for text in predictions["strange_columns"]] == ["", "c", "site", "volts"]


def test_labels_are_only_for_scoring():
    data = sensors(400, faulty=0.05)
    labelled = lw.train(data, "state", task="anomaly_detection", epochs=2)
    blind = lw.train(data, ignore="state", task="anomaly_detection", epochs=2)
    np.testing.assert_array_equal(labelled.predict(data)["anomaly_score"], blind.predict(data)["anomaly_score"])
    assert labelled.info()["threshold"] == blind.info()["threshold"]
    del data["state"]
    assert list(labelled.evaluate(data).metrics) == ["flagged"]


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_columns(tmp_path / "rows.csv", sensors(400, faulty=0.05))
    assert (
        main(
            ["train", "rows.csv", "--target", "state", "--false-alarm-rate", "0.05", "--epochs", "2", "--out", "model"]
        )
        == 0
    )
    assert main(["predict", "model", "rows.csv", "--out", "flags.csv"]) == 0
    header, *rows = read_rows(tmp_path / "flags.csv")
    assert header[-3:] == ["anomaly_score", "prediction", "strange_columns"]
    assert {row[-2] for row in rows} == {"0", "1"}
    capsys.readouterr()
    assert main(["evaluate", "model", "rows.csv", "--json", "--report", "report.html"]) == 0
    assert "roc_auc" in json.loads(capsys.readouterr().out)["baselines"]["distance"]
    assert "Strangest rows" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_project_keeps_its_task_and_settings(tmp_path):
    project = lw.Project.from_data(write_columns(tmp_path / "rows.csv", sensors(200)), target="a")
    table = project.read_table()
    project = project.with_task(table, "anomaly_detection", false_alarm_rate=0.2)
    assert project.targets == () == project.with_table(table).targets
    assert project.with_task(table, "regression").targets
    project = project.with_targets(table, ["state"])
    assert project.fingerprint != project.with_task(table, project.task, contamination=0).fingerprint
    project.replace(training=project.training.replace(epochs=1)).save(tmp_path / "watch")
    run = lw.Project.open(tmp_path / "watch.lwproj").run()
    assert run.model().info()["false_alarm_rate"] == 0.2
    assert Run.open(run.folder).evaluation.views[:2] == run.evaluation.views[:2]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (10, {}, "needs 20"),
        (100, {"target": "a"}, "can't be a label"),
        (100, {"target": ["state", "site"]}, "one label"),
        (100, {"false_alarm_rate": 5}, "false_alarm_rate can't be 5"),
        (100, {"task": "regression", "contamination": 0}, "Regression doesn't take"),
    ],
)
def test_bad_input(rows, options, message):
    with pytest.raises(lw.LayerwrightError, match=message):
        lw.train(sensors(rows), **{"task": "anomaly_detection", **options})
