"""Weight formats, storage moves and devices in the window."""

import threading
from dataclasses import replace

import numpy as np
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

import layerwright as lw
from layerwright.core import gpus
from layerwright.core.devices import ComputeSettings, resolve
from layerwright.training import Progress
from layerwright_app.worker import jobs
from tests.app.user import CONTROL, LEFT, pick
from tests.engine.standins.install import install


def test_the_storage_panel_makes_the_moves_that_it_offers(opened, table, tmp_path):
    run, panel = opened.train(epochs=3, patience=""), opened.window.train.storage
    assert panel.histograms.histograms == run.histograms and sum(run.histograms["dense_1"].counts) > 0
    assert "no low-precision copy" in panel.readiness.text()
    if not panel.moves["device_master"].isEnabled():
        assert "It needs a GPU" in panel.reasons["device_compact"].text()

    QTest.mouseClick(panel.diagram, LEFT, pos=QPoint(panel.diagram.width() // 2 + 19, 20))
    opened.finish_jobs()
    assert panel.diagram.state == "host_with_mirror" and panel.buffers.sizes["Mirror"] > 0
    assert "is ready" in panel.readiness.text() and opened.project.compute.inference_precision == "bf16"

    opened.answers.give(run.model_folder, tmp_path / "small", tmp_path / "again")
    opened.click("Host: Compact")
    opened.finish_jobs()
    assert "has the FP32 master" in panel.notice.text and panel.diagram.state == "host_with_mirror"
    opened.click("Host: Compact")
    opened.finish_jobs()
    assert panel.diagram.state == lw.load(tmp_path / "small").network.storage.state == "host_compact"
    assert panel.buffers.sizes["Master"] == 0 and not panel.moves["host_with_mirror"].isEnabled()
    assert "Expand it first" in panel.reasons["host_with_mirror"].text()
    opened.click("Host: FP32 master")
    opened.finish_jobs()
    assert panel.diagram.state == "host" and lw.load(tmp_path / "again").network.storage.trains

    opened.press(Qt.Key.Key_Z, CONTROL)
    opened.finish_jobs()
    assert opened.project.compute == ComputeSettings() and not panel.back.isVisible()


def test_precisions_are_compared_and_one_is_saved_and_predicted_in(opened, table, tmp_path):
    run, page = opened.train(epochs=3), opened.go("precision")
    opened.click("Compare precisions")
    opened.finish_jobs()
    comparison = page.comparison
    assert comparison.results[0].score == run.evaluation.metrics["r2"]
    assert page.formats.rows.row_count == len(comparison.results) > 10
    assert page.selected.format == "int8" and page.layers.rows.row_count == len(page.selected.layer_errors) > 1
    opened.answers.give(tmp_path / "small")
    opened.click("Save compact model…")
    opened.finish_jobs()
    small = lw.load(tmp_path / "small")
    assert small.info()["parameter_bytes"] == page.selected.parameter_bytes

    predict = opened.go("predict")
    opened.drop(table)
    opened.finish_jobs()
    exact = predict.predictions["prediction"]
    pick(opened.go("precision").inference, "int8")
    opened.go("predict")
    opened.finish_jobs()
    np.testing.assert_allclose(predict.predictions["prediction"], small.predict(table)["prediction"], rtol=1e-5)
    assert not np.array_equal(exact, predict.predictions["prediction"])


def test_a_layers_precision_is_out_of_the_way_until_it_is_wanted(opened):
    network = opened.go("network")
    network.canvas.select(["dense_1"])
    opened.settle()
    inspector, editors = network.inspector, network.inspector.form.editors
    assert editors["units"].isVisible() and not editors["weight_dtype"].isVisible()
    inspector.more.click()
    pick(editors["weight_dtype"], "qint4")
    inspector.more.click()
    assert opened.project.graph["dense_1"].layer.weight_dtype == "qint4"
    assert editors["weight_dtype"].isVisible() and not editors["engine"].isVisible()


def test_a_slow_search_for_gpus_holds_nothing_up_and_the_device_shown_is_the_one_in_use(new_user, table, monkeypatch):
    install(monkeypatch)
    find, may_answer = gpus.find_gpus, threading.Event()

    def slowly():
        assert may_answer.is_set() or threading.current_thread() is not threading.main_thread()
        may_answer.wait(60)
        return find()

    monkeypatch.setattr(gpus, "find_gpus", slowly)
    user = new_user()
    window, device = user.window, user.window.header.compute["device"]
    window.files.open(table)
    user.wait(lambda: user.document.table)
    user.go("train")
    assert device.currentText() == "Auto"
    may_answer.set()
    user.settle()
    assert device.currentText() == "Auto: CUDA"
    assert find()[0][0].name in window.devices.description and "tf32, bf16" in window.devices.description

    submitted = []
    monkeypatch.setattr(window.worker, "submit", submitted.append)
    user.start_training()
    on_cpu = replace(resolve(ComputeSettings(device="cpu")), device_reason="Auto takes the CPU, and not the GPU.")
    submitted[0].report(jobs.Report(Progress("compiling"), placement=on_cpu))
    submitted[0].done(None)
    assert device.currentText() == "Auto: CPU" and window.header.notice.text == on_cpu.device_reason


def test_without_cuda_the_window_says_how_to_get_it(monkeypatch, new_user):
    monkeypatch.setattr(gpus, "find_spec", lambda name: None)
    monkeypatch.setattr(gpus, "find_gpus", gpus.find_gpus.__wrapped__)
    user = new_user()
    user.settle()
    assert "CuPy isn't installed" in user.window.devices.description
    assert "pip install" in user.window.devices.description
