"""Long runs, and everything that can cut one short."""

import psutil
import pytest
from PySide6.QtCore import Qt

import layerwright as lw
from layerwright.training import Progress
from layerwright_app.worker import jobs
from layerwright_app.worker.process import Link
from tests.app.user import CONTROL, pick, type_into


def test_the_window_keeps_answering_during_a_long_run_which_can_be_paused_and_stopped(opened):
    window, trainer = opened.window, opened.window.trainer
    opened.start_long_run()
    version = trainer.storage.version
    opened.wait(lambda: trainer.storage.version > version)
    assert window.train.storage.version.text() == f"version {trainer.storage.version:,}"
    assert window.train.storage.buffers.sizes["Optimizer"] > 0
    histograms = window.train.storage.histograms
    earlier = histograms.histograms["dense_1"]
    opened.wait(lambda: histograms.histograms["dense_1"] != earlier)
    assert len(window.train.plot.curves[0].yData) == trainer.history.epochs

    type_into(opened.go("network").layers.search, "dropout")
    assert opened.project.graph.find("dropout") and trainer.phase == "running"

    opened.click("Pause")
    assert trainer.phase == "paused"
    opened.click("Pause")
    epochs = trainer.history.epochs
    opened.wait(lambda: trainer.history.epochs > epochs)
    opened.click("Pause")
    opened.click("Stop")
    opened.finish_jobs()
    run = opened.document.run
    assert run.has_model and run.history.stop_reason == "stopped"
    assert run.history.loss[: trainer.history.epochs] == trainer.history.loss
    assert "Stopped on request" in opened.go("train").notice.text

    assert not window.commands["resume"].isEnabled()
    opened.press(Qt.Key.Key_Z, CONTROL)
    assert window.commands["resume"].isEnabled()


def test_the_window_outlives_its_worker_and_resumes_the_run(opened):
    trainer = opened.window.trainer
    opened.start_long_run()
    opened.click("Stop")
    opened.finish_jobs()
    stopped = opened.document.run

    for _ in range(2):
        opened.click("Resume")
        opened.wait(lambda: trainer.history.epochs > stopped.history.epochs or not trainer.is_active)
        assert trainer.history.loss[: stopped.history.epochs] == stopped.history.loss
        psutil.Process(opened.window.worker.pid).kill()
        opened.finish_jobs()
        assert "ended unexpectedly" in opened.window.train.notice.text
        assert [run.folder for run in opened.document.runs] == [stopped.folder]


def test_resume_after_the_workers_death_ends_on_the_bits_of_an_unbroken_run(opened):
    trainer = opened.window.trainer
    opened.set_training(epochs=3000, patience="")
    opened.start_training()
    opened.wait(lambda: trainer.phase == "running")
    opened.click("Stop")
    opened.finish_jobs()
    assert opened.document.run.history.stop_reason == "stopped"
    opened.click("Resume")
    opened.wait(lambda: trainer.phase == "running")
    psutil.Process(opened.window.worker.pid).kill()
    opened.finish_jobs()
    opened.click("Resume")
    opened.finish_jobs()
    resumed, unbroken = opened.document.run, opened.train()
    assert resumed.folder != unbroken.folder and resumed.history.loss == unbroken.history.loss
    assert len({run.model().network.parameters.vector().tobytes() for run in (resumed, unbroken)}) == 1


def test_a_diverging_run_ends_with_advice_and_an_earlier_model_is_saved_before_the_window_closes(opened, tmp_path):
    opened.train(epochs=3)
    form = opened.window.train.settings
    pick(form.editors["optimizer"], "sgd")
    type_into(form.subforms["optimizer"].editors["rate"], "1e6")
    opened.start_training()
    opened.finish_jobs()
    assert "learning rate" in opened.window.train.notice.text
    opened.answers.give(tmp_path / "model", "Discard")
    opened.window.commands["save_model"].trigger()
    assert opened.window.close()
    assert lw.load(tmp_path / "model").task.name == "regression"


def test_stop_before_the_first_step_ends_at_once_and_leaves_no_run(opened):
    opened.start_training()
    opened.click("Stop")
    assert not opened.window.trainer.is_active and not opened.document.runs


def test_closing_during_training_asks_and_keeps_the_run(opened, tmp_path):
    opened.start_long_run()
    pid, path = opened.window.worker.pid, tmp_path / "parts.lwproj"
    opened.answers.give(path)
    opened.press(Qt.Key.Key_S, CONTROL)
    opened.answers.give(None)
    assert not opened.window.close() and opened.window.trainer.phase == "running"
    project = opened.project
    opened.answers.give("Stop training")
    assert opened.window.close()
    assert [(run.has_model, run.can_resume) for run in project.runs()] == [(True, True)]
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize(("setting", "value"), [("device", "CUDA"), ("precision", "TF32")])
def test_an_unusable_device_or_precision_says_why_and_nothing_is_substituted(opened, monkeypatch, setting, value):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    header = opened.window.header
    assert header.compute["device"].currentText() == "Auto: CPU"
    pick(header.compute[setting], value)
    assert header.notice.isVisible() and value in header.notice.text
    opened.start_training()
    assert value in opened.window.train.notice.text
    assert not opened.window.trainer.is_active and opened.window.worker.pid is None
    opened.press(Qt.Key.Key_Z, CONTROL)
    assert not header.notice.isVisible() and header.compute["device"].currentText() == "Auto: CPU"


def test_train_leads_to_the_layer_that_stands_in_its_way(opened):
    type_into(opened.go("network").layers.search, "conv2d")
    opened.window.network.canvas.select([])
    opened.go("data")
    opened.start_training()
    assert opened.window.page_name == "network"
    assert opened.window.network.canvas.selection == ["conv2d_1"]


def test_thousands_of_epochs_make_few_messages(monkeypatch):
    reports, clock = [], iter(range(10**6))
    monkeypatch.setattr(jobs, "monotonic", lambda: next(clock) / 10_000)
    link = Link(reports.append)
    link.unpaused.set()
    reporter = jobs._Reporter(link)
    for epoch in range(1, 20_001):
        reporter.progress(Progress("epoch", epoch=epoch, loss=1 / epoch))
    epochs = [row[0] for report in reports for row in report.epochs]
    assert len(reports) < 30
    assert epochs == list(range(1, len(epochs) + 1)) and len(epochs) > 17_000


def test_a_model_predicts_while_another_trains(opened, table):
    opened.train(epochs=1)
    opened.start_long_run()
    page = opened.go("predict")
    opened.drop(table)
    opened.wait(lambda: page.predictions)
    assert opened.window.trainer.phase == "running" and len(page.predictions) == 300


def test_the_score_has_a_curve(opened):
    run = opened.train(epochs=4)
    page = opened.go("train")
    pick(page.quantity, "Score")
    (curve,) = page.plot.series
    assert curve.name == "Validation r2"
    assert curve.y[run.history.best_epoch - 1] == pytest.approx(run.evaluation.metrics["r2"], abs=1e-4)
