import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from pytest import approx

import layerwright as lw
from layerwright.cli import main
from tests.data.samples import read_rows, write_columns


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("analysis"), np.random.default_rng(0)
    heat, idle = random.uniform(0, 10, (2, 300)).round(3)
    result = np.where(heat + random.normal(0, 1, 300) > 6, "=<b>good", "bad")
    path = write_columns(folder / "rows.csv", {"T (°C)": heat, "idle": idle, "result": result})
    lw.train(path, "result", epochs=10, threads=1, out=folder / "model")
    return folder


@pytest.fixture
def run(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)

    def run(line, *more, status=0):
        assert main([*line.split(), *more]) == status
        return capsys.readouterr()

    return run


def test_analyze(run):
    assert all(title in run("analyze model rows.csv").out for title in ("Classes", "by threshold", "Surest mistakes"))
    (listing,) = json.loads(run("analyze model rows.csv --class bad --threshold 0.35 --json").out)
    flagged = lw.load("model").predict("rows.csv")["probability_bad"] >= 0.35
    threshold, hits, false_alarms, *_ = listing["rows"][0]
    assert threshold == "0.35" and int(hits) + int(false_alarms) == flagged.sum()
    (cell,) = json.loads(run("analyze model rows.csv --cell =<b>good bad --json").out)
    assert {read_rows(Path("rows.csv"))[int(row[0])][2] for row in cell["rows"]} == {"=<b>good"}
    assert "Unknown label 'odd'" in run("analyze model rows.csv --cell odd bad", status=2).err


def test_importance_and_response(run):
    rows = json.loads(run("importance model rows.csv --json --out bars.svg").out)["rows"]
    assert rows[0]["input"] == "T (°C)" and rows[0]["importance"] > 10 * abs(rows[1]["importance"])
    assert "T (°C)" in "".join(ElementTree.parse("bars.svg").getroot().itertext())
    run("response model rows.csv --output probability_bad --fix idle=3 --out curve.csv", "--input", "T (°C)")
    _, first, *_, last = read_rows(Path("curve.csv"))
    assert float(first[1]) > 0.9 > 0.1 > float(last[1])
    assert "is the input itself" in run("importance model rows.csv --out rows.csv", status=2).err


def test_optimize(run):
    line = "optimize model --reach probability_bad=0.3 --bound idle=2..4 --json --out best.csv"
    (point,) = json.loads(run(line, "--where", "T (°C) >= idle").out)["rows"]
    assert lw.load("model").predict("best.csv")["probability_bad"][0] == approx(0.3, abs=1e-3)
    assert 2 <= point["idle"] <= 4
    assert (
        "Pareto front" in run("optimize model --maximize probability_=<b>good --points 4", "--minimize", "T (°C)").out
    )
    assert "No inputs satisfy" in run("optimize model --minimize probability_bad --where idle>=11", status=2).err
    assert "NAME=VALUE" in run("optimize model --minimize probability_bad --fix idle", status=2).err


def test_cross_validate(run):
    result = json.loads(run("cross-validate rows.csv --folds 2 --epochs 10 --threads 1 --json --out folds.csv").out)
    assert result["metrics"]["accuracy"] > 0.8 > result["baselines"]["majority"]["accuracy"]
    assert read_rows(Path("folds.csv"))[0][-1] == "fold 2"


def test_the_report_stands_alone(run, folder):
    run("evaluate model rows.csv --report report.html")
    report = (folder / "report.html").read_text("utf-8")
    parts = ("majority", "Classes", "ROC", "Calibration", 'href="#cell-', "when shuffled", "median", "periodic")
    assert [part for part in parts if part not in report] == []
    assert not any(part in report for part in ("<b>", "<script", "<link", 'src="http'))
