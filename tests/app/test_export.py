"""Exporting from the window."""

import runpy

import onnx


def test_exporting_a_run(opened, tmp_path):
    run = opened.train(epochs=1)
    page = opened.go("export")

    def export(name):
        opened.answers.give(tmp_path / name)
        opened.click("Export…")
        opened.finish_jobs()
        return tmp_path / name

    opened.click("INT8 weights and activations (QDQ)")
    assert "DequantizeLinear" in {node.op_type for node in onnx.load(export("parts.onnx")).graph.node}
    assert page.verdict.text.startswith("Checked with ONNX Runtime")
    assert page.inputs.rows.row_count == 4

    opened.click("Python")
    row = {"length": 2.0, "width": 3.0, "material": "oak", "grade": "wide"}
    found = runpy.run_path(str(export("parts.py")))["predict"](row)["prediction"]
    assert abs(found - run.model().predict(row).columns["prediction"][0]) < 1e-3
    assert page.exported.difference < 1e-4

    export("parts.csv")
    assert "Can't write" in page.notice.text and page.exported is None
