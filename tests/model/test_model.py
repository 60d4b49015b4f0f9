"""Predicting from raw tables, and keeping models."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import layerwright as lw
from layerwright.core.errors import DataError, FileError, LayerwrightError
from tests.data.samples import HEADER, as_text, houses, read_rows, respell, without, write
from tests.model.documents import damaged, fuzz
from tests.model.faults import interrupted_saves

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_1"
NEW = houses(12, seed=1)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write(tmp_path_factory.mktemp("data") / "houses.csv", houses())


@pytest.fixture(scope="module")
def model(data):
    return lw.train(data, "price", ignore="band", epochs=5)


@pytest.fixture
def predict(model, tmp_path):
    return lambda content: model.predict(write(tmp_path / "new.csv", content))


@pytest.mark.parametrize(
    "content",
    [
        [row[::-1] for row in NEW],
        [[*row, "remark"] for row in NEW],
        without(NEW, "price", "band"),
        [[name.upper() + " " for name in HEADER], *NEW[1:]],
        "New houses\n\n" + as_text(respell(NEW, "area", lambda area: str(area).replace(".", ",")), ";"),
        respell(NEW, "garden", {"true": 1, "false": 0}.get),
    ],
    ids=["reordered", "added", "no target", "capitals", "continental", "ones and zeros"],
)
def test_columns_are_matched_by_name(predict, content):
    np.testing.assert_array_equal(predict(content), predict(NEW))


def test_one_row_is_predicted_as_among_many(predict):
    assert predict(NEW[:2])["prediction"] == pytest.approx(predict(NEW)["prediction"][:1], rel=1e-5)


def test_a_missing_input_is_named(predict):
    with pytest.raises(DataError, match="lacks 1 column that the model needs: 'rooms'"):
        predict(without(NEW, "rooms"))


def test_an_unseen_category_is_handled_and_counted(predict, caplog):
    assert np.isfinite(predict(respell(NEW, "région", lambda _: "Mars"))).all()
    assert "unseen category in 12 rows" in caplog.text


def test_the_file_has_each_input_row_then_its_prediction(predict, tmp_path):
    predictions = predict([[*row, "prediction"] if row is HEADER else [*row, "-1.5"] for row in NEW])
    predictions.save(tmp_path / "out.csv")
    header, *rows = read_rows(tmp_path / "out.csv")
    assert header == [*HEADER, "input_prediction", "prediction"]
    assert [row[:-1] for row in rows] == [[*map(str, row), "-1.5"] for row in NEW[1:]]
    assert [float(row[-1]) for row in rows] == predictions["prediction"].tolist()
    assert predictions.rows(2, 1)[0][:-1] == tuple(rows[2][:-1])


def test_predictions_never_replace_their_input_or_another_kind_of_file(predict, tmp_path):
    predictions = predict(NEW)
    with pytest.raises(FileError, match="the input itself"):
        predictions.save(tmp_path / "folder" / ".." / "new.csv")
    with pytest.raises(FileError, match=r"ends in \.csv"):
        predictions.save(tmp_path / "model.json")
    assert read_rows(tmp_path / "new.csv")[0] == HEADER


def test_awkward_names_stay_text(tmp_path):
    from layerwright.workflows import write_report

    names = ["<b>x", 'a"b', "=1+1", "T (°C)", "Sample #1'); DROP TABLE cells; --"]
    path = write(
        tmp_path / "odd.csv", [names, *([row % 7, row % 5, names[row % 3], row / 2, row % 4] for row in range(60))]
    )
    lw.train(path, "=1+1", epochs=1).save(tmp_path / "model")
    model = lw.load(tmp_path / "model")
    model.predict(path).save(tmp_path / "out.csv")
    rows = read_rows(tmp_path / "out.csv")
    assert rows[0][:6] == ["<b>x", 'a"b', "'=1+1", *names[3:], "prediction"]
    assert rows[3][2] == "'=1+1"
    assert not any(cell.startswith("=") for row in rows for cell in row)
    assert model.evaluate(tmp_path / "out.csv") == model.evaluate(path)
    write_report(tmp_path / "report.html", model, model.evaluate(path), path)
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;x" in report
    assert "<b>" not in report


def test_a_new_process_predicts_the_same_without_scikit_learn(model, predict, tmp_path):
    expected = predict(NEW)["prediction"].tolist()
    model.save(tmp_path / "model")
    script = (
        "import sys, layerwright as lw; print(lw.load('model').predict('new.csv')['prediction'].tolist());"
        "assert not {'sklearn', 'PySide6', 'rich'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(done.stdout) == expected


def test_threads_share_a_model(model, tmp_path):
    paths = [write(tmp_path / f"{seed}.csv", houses(20 + seed, seed)) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        for path, together in zip(paths, list(pool.map(model.predict, paths)), strict=True):
            np.testing.assert_array_equal(together, model.predict(path))


def test_a_bare_network_loads_as_a_model_of_arrays(tmp_path, data):
    network = lw.Network(input_shape=(3,))
    network.add("dense", units=2)
    network.compile(seed=0)
    network.save(tmp_path / "bare")
    model, x = lw.load(tmp_path / "bare"), np.ones((4, 3), np.float32)
    np.testing.assert_array_equal(model.predict(x), network.predict(x))
    assert model.info()["task"] is None
    with pytest.raises(DataError, match="bare network"):
        model.predict(data)


def test_a_save_replaces_only_a_model_and_only_when_asked(model, tmp_path):
    model.save(tmp_path / "model")
    with pytest.raises(FileError, match="overwrite"):
        model.save(tmp_path / "model")
    letter = write(tmp_path / "letters" / "a.txt", "Dear")
    for place in (letter, letter.parent):
        with pytest.raises(FileError):
            model.save(place, overwrite=True)
    assert list(letter.parent.iterdir()) == [letter]


def test_an_interrupted_save_leaves_the_old_or_the_new_model(model, data, tmp_path):
    newer = lw.train(data, "price", ignore="band", epochs=1, seed=1)
    model.save(tmp_path / "model")
    new = {name: [cell] for name, cell in zip(*NEW[:2], strict=True)}
    saves = interrupted_saves(tmp_path / "model", lambda folder: lambda: newer.save(folder, overwrite=True))
    found = {lw.load(folder).predict(new)["prediction"][0] for folder in saves}
    assert found == {each.predict(new)["prediction"][0] for each in (model, newer)}


def test_a_model_of_format_1_still_predicts_the_same():
    expected = [float(row[-1]) for row in read_rows(FIXTURES / "predicted.csv")[1:]]
    assert lw.load(FIXTURES / "model").predict(FIXTURES / "houses.csv")["prediction"] == pytest.approx(
        expected, rel=1e-4
    )


def test_a_compact_model_of_format_1_still_predicts_the_same():
    model, rows = lw.load(FIXTURES / "compact"), read_rows(FIXTURES / "predicted-compact.csv")[1:]
    assert (model.info()["storage"], model.info()["precision"]) == ("host_compact", "qint4")
    expected = [float(row[-1]) for row in rows]
    assert model.predict(FIXTURES / "houses.csv")["prediction"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("task", ["classification", "forecasting", "anomaly_detection"])
def test_each_task_of_format_1_still_predicts_the_same(task):
    header, *rows = read_rows(FIXTURES / f"predicted-{task}.csv")
    expected = dict(zip(header, zip(*rows, strict=True), strict=True))
    for name, values in lw.load(FIXTURES / task).predict(FIXTURES / "meter.csv").columns.items():
        if values.dtype.kind == "f":
            assert values == pytest.approx(np.array(expected[name], float), rel=1e-3, abs=1e-5)
        else:
            assert tuple(map(str, values)) == expected[name]


@pytest.mark.parametrize(
    ("task", "data"),
    [
        ("image_classification", "shapes.png"),
        ("object_detection", "shapes.png"),
        ("text_classification", "lines.txt"),
        ("language_modeling", "lines.txt"),
        ("translation", "lines.txt"),
        ("generic", "signals.npz"),
    ],
)
def test_images_text_and_arrays_of_format_1_still_predict_the_same(task, data):
    predicted = lw.load(FIXTURES / task).predict(FIXTURES / data)
    with np.load(FIXTURES / f"predicted-{task}.npz") as saved:
        assert list(saved) == list(predicted.columns)
        for name, expected in saved.items():
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(predicted[name], expected, rtol=1e-3, atol=1e-5)
            else:
                assert list(predicted[name]) == list(expected)


@pytest.fixture
def copy(tmp_path):
    return Path(shutil.copytree(FIXTURES / "model", tmp_path / "copy"))


def test_truncated_newer_and_mismatched_models_are_refused(copy):
    text = (copy / "model.json").read_text(encoding="utf-8")
    assert '"West"' in text
    for content, message in (
        (text[:200], "damaged"),
        (text.replace('"version": 1', '"version": 2'), "Upgrade"),
        (text.replace('"West"', '"West", "East"'), "can't be used"),
        (text.replace('"West"', '"East"'), "was changed"),
        (text.replace('"regression"', '"clustering"'), "Unknown task"),
        (text.replace('"seed":', '"history": {"loss": 3}, "seed":'), "can't be used"),
    ):
        write(copy / "model.json", content)
        with pytest.raises(FileError, match=message):
            lw.load(copy)


@fuzz
@given(st.data())
def test_a_damaged_model_works_or_is_refused(copy, chooser):
    document = json.loads((FIXTURES / "model" / "model.json").read_bytes())
    write(copy / "model.json", json.dumps(chooser.draw(damaged(document))))
    try:
        assert len(lw.load(copy).predict(FIXTURES / "houses.csv")) == 40
    except LayerwrightError as error:
        assert str(error)
