"""Quantising, comparing and predicting in other formats, from the command line."""

import json
from pathlib import Path

import numpy as np
import pytest

import layerwright as lw
from tests.cli.test_commands import run  # noqa: F401
from tests.data.samples import houses, read_rows, without, write

# ruff: noqa: F811


@pytest.fixture
def trained(run):
    run("train houses.csv --out model --target price --ignore band --epochs 20")


def predicted(run, line):
    run(f"predict {line} --out out.csv")
    return np.array([float(row[-1]) for row in read_rows(Path("out.csv"))[1:]])


def test_a_compact_model_predicts_as_its_original_does_in_that_format(run, trained, tmp_path):
    run("quantize model --to int8 --out small")
    full, small = (json.loads(run(f"info {name} --json").out) for name in ("model", "small"))
    assert (small["storage"], small["precision"], small["formats"]["dense_1.weight"]) == (
        "host_compact",
        "int8",
        "int8",
    )
    assert small["parameter_bytes"] < full["parameter_bytes"] / 2 and full["formats"] == {}
    assert "dense_1.weight int8" in run("info small").out
    exact, rounded = predicted(run, "model houses.csv"), predicted(run, "small houses.csv")
    assert 0 < np.abs(rounded - exact).max() < 0.2 * exact.std()
    assert np.array_equal(predicted(run, "model houses.csv --precision int8"), rounded)

    write(tmp_path / "typical.csv", without(houses(), "price"))
    run("quantize model --to int8 --out small --calibrate typical.csv --overwrite")
    assert 0 < np.abs(predicted(run, "small houses.csv") - rounded).max() < 0.2 * exact.std()


def test_a_master_is_never_lost_and_a_compact_model_says_what_it_cannot_do(run, trained):
    assert "and not q4_k" in run("quantize model --to q4_k --out small").err
    for line, message in {
        "quantize model --to int8 --out model --overwrite --calibrate absent.csv": "has the FP32 master",
        "quantize model --to int8 --out small": "--overwrite",
        "quantize model --to int7 --out other": "int8",
        "quantize model --to fp32 --out other": "nothing to compact",
        "quantize model --to fp16 --out other --calibrate houses.csv": "int8",
        "train absent.csv --from small --out other": "can't be trained",
        "train houses.csv --precision int8 --out other": "quantize",
        "evaluate small houses.csv --precision int8": "only q4_k",
        "compare small houses.csv": "compact",
    }.items():
        assert message in run(line, 2).err
    assert lw.load("model").network.storage.state == "host"
    again = lw.train("houses.csv", from_model=lw.load("small").expand(), epochs=1)
    assert again.history.epochs == 1


def test_training_in_bf16(run, trained):
    run("train houses.csv --out mixed --target price --ignore band --epochs 20 --precision bf16")
    exact, mixed = (predicted(run, f"{name} houses.csv") for name in ("model", "mixed"))
    assert 0 < np.abs(mixed - exact).mean() < 0.2 * exact.std()


def test_the_comparison_agrees_with_quantize_and_evaluate(run, trained):
    comparison = json.loads(run("compare model houses.csv --format int8 --format qint4 --json").out)
    fp32, int8, qint4 = comparison["results"]
    run("quantize model --to qint4 --out small")
    for result, name in ((fp32, "model"), (qint4, "small")):
        assert result["score"] == json.loads(run(f"evaluate {name} houses.csv --json").out)["metrics"]["r2"]
        assert result["parameter_bytes"] == json.loads(run(f"info {name} --json").out)["parameter_bytes"]
    assert 0 == fp32["output_error"] < int8["output_error"] < qint4["output_error"]
    assert "loses most" in run("compare model houses.csv --format int8").out


def test_the_comparison_finds_the_layer_that_loses_most(run, tmp_path):
    network = lw.Network(input_shape=(1,))
    for units in (32, 32, 1):
        network.add("dense", units=units)
    model = lw.train("houses.csv", "price", ignore="band", network=network, epochs=1)
    # Only the second layer's weights lie off the grid of a 4-bit format.
    weights = model.network.parameters
    model.network.set_parameters({name: np.sign(weights[name]) for name in ("dense_1.weight", "dense_3.weight")})
    errors = lw.compare_precisions(model, "houses.csv", ["qint4"]).results[1].layer_errors
    assert next(iter(errors)) == "dense_2" and errors["dense_2"] > 100 * errors["dense_1"]
