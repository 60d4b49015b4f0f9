"""From a file to predictions, with real clicks and a real worker process."""

import csv
import threading
from typing import ClassVar

import numpy as np
from PySide6.QtCore import Qt

import layerwright as lw
from layerwright.layers import Layer
from tests.app.user import CONTROL, pick, type_into, write_table


def read_column(path, name):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


def test_dropping_a_file_and_pressing_train_gives_a_good_model_that_predicts(user, table, tmp_path):
    window = user.window
    assert window.page_name == "start"
    user.drop(table)
    user.click("Train")
    user.finish_jobs()
    run = user.document.run
    assert run.evaluation.metrics["r2"] > max(0.95, run.evaluation.baselines["linear"]["r2"])
    assert [list(curve.yData) for curve in window.train.plot.curves] == [run.history.loss, run.history.validation_loss]
    assert window.train.plot.marker.value() == run.history.best_epoch
    assert window.train.storage.diagram.state == "host"
    assert window.train.storage.buffers.sizes["Master"] >= 4 * run.parameters

    new = write_table(tmp_path / "new.csv", rows=40, seed=1)
    evaluate = user.go("evaluate")
    assert "validation rows" in evaluate.scored_on.text()
    user.drop(new)
    user.finish_jobs()
    assert evaluate.scored_on.text() == "Scores on 40 rows of new.csv"

    user.go("predict")
    user.answers.give(new, tmp_path / "out.csv", tmp_path / "model")
    user.click("Predict on a file")
    user.finish_jobs()
    user.click("Save predictions")
    user.click("Save model")
    user.finish_jobs()
    predicted = np.array(read_column(tmp_path / "out.csv", "prediction"), float)
    assert np.corrcoef(predicted, np.array(read_column(new, "mass"), float))[0, 1] > 0.97
    np.testing.assert_allclose(lw.load(tmp_path / "model").predict(new)["prediction"], predicted, rtol=1e-5)

    before = new.read_bytes()
    user.answers.give(new)
    user.click("Save predictions")
    user.settle()
    assert new.read_bytes() == before and "Saved" not in window.predict.notice.text

    user.drop(write_table(tmp_path / "other.csv", names=("a", "width", "material", "grade", "mass")))
    user.finish_jobs()
    assert "'length'" in window.predict.notice.text
    assert not window.commands["save_predictions"].isEnabled()


def test_an_edited_classifier_is_saved_reopened_and_used(opened, new_user, table, tmp_path):
    pick(opened.window.header.target, "grade")
    opened.settle()
    assert opened.window.header.task.currentText() == "Classification"
    network = opened.go("network")
    type_into(network.layers.search, "dropout")
    type_into(network.inspector.form.editors["rate"], "0.05")
    first = opened.train(epochs=40)
    opened.set_training(epochs=30)
    assert opened.go("evaluate").stale.isVisible()
    path = opened.save_as(tmp_path / "parts.lwproj")
    project = opened.project
    opened.leave()

    user = new_user()
    user.click("parts")
    user.settle()
    assert user.project == project == lw.Project.open(path)
    assert [run.history for run in user.document.runs] == [first.history]
    user.go("predict")
    user.drop(table)
    user.finish_jobs()
    assert np.mean(user.window.predict.predictions["prediction"] == read_column(table, "grade")) > 0.9

    second = user.train()
    train = user.window.train
    train.runs.selectAll()
    assert [series.name for series in train.plot.series] == ["Training", "Validation", f"Run {first.name}"]
    train.runs.selectRow(1)
    user.click("Restore run")
    user.settle()
    assert user.project.training.epochs == 40 and user.project.path == path
    assert not user.go("evaluate").stale.isVisible()
    user.go("train")
    user.answers.give("Delete")
    user.click("Delete run")
    assert [run.name for run in user.project.runs()] == [second.name]
    user.press(Qt.Key.Key_Z, CONTROL)
    assert user.project.training.epochs == 30


def test_a_layer_registered_from_python_gets_a_form_and_trains_in_the_worker(new_user, table, monkeypatch):
    monkeypatch.setattr(Layer.registry, "_classes", dict(Layer.registry._classes))

    @lw.register_layer
    class Gain(Layer):
        """Multiplies by a constant."""

        kind = "gain"
        factor: float = lw.prop(1.0, "The constant.", gt=0)

        def forward(self, scope, x):
            return x * self.factor

    @lw.register_layer
    class Unused(Gain):
        kind = "unused"
        cannot_be_sent: ClassVar = threading.Lock()

    user = new_user()
    user.drop(table)
    network = user.go("network")
    assert network.layers.items["gain"].parent().text(0) == "Custom"
    type_into(network.layers.search, "gain")
    type_into(network.inspector.form.editors["factor"], "0.5")
    run = user.train(epochs=20)
    assert run.history.loss[-1] < run.history.loss[0] / 2
    assert run.model().network.graph["gain_1"].layer == Gain(factor=0.5)
