"""A model folder, opened with no project."""

import numpy as np

import layerwright as lw


def test_a_saved_model_predicts_scores_and_is_compacted_with_calibration(user, table, tmp_path):
    model = lw.train(table, target="mass", epochs=2, threads=1)
    model.save(folder := tmp_path / "model")
    saved = {path.name: path.read_bytes() for path in folder.iterdir()}
    user.drop(folder)
    user.finish_jobs()
    window = user.window
    assert window.page_name == "predict"
    assert not any(window.commands[key].isEnabled() for key in ("train", "delete_run", "save", "show_network"))
    for page in ("predict", "evaluate", "precision"):
        user.go(page)
        user.drop(table)
        user.finish_jobs()
    expected = model.predict(table).columns["prediction"]
    np.testing.assert_allclose(window.predict.predictions.columns["prediction"], expected, rtol=1e-4, atol=1e-4)
    assert window.evaluate.evaluation.metrics.keys() == model.evaluation.metrics.keys()

    user.click("Calibrate on typical data")
    user.answers.give(table, tmp_path / "small")
    user.click("Save compact model…")
    user.finish_jobs()
    small, calibrated = lw.load(tmp_path / "small"), model.quantize("int8", table)
    np.testing.assert_allclose(*(each.predict(table).columns["prediction"] for each in (small, calibrated)), atol=1e-4)

    window.commands["close"].trigger()
    assert window.page_name == "start" and not user.answers.questions
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == saved


def test_a_damaged_model_does_not_cost_the_open_project(opened, tmp_path):
    (tmp_path / "model.json").write_text("{")
    before = opened.project
    opened.drop(tmp_path / "model.json")
    opened.finish_jobs()
    assert "model.json" in opened.window.files.notice.text and opened.project == before
