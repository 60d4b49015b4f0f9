import json
import shutil
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import layerwright as lw
from layerwright.cli import main
from layerwright.core.errors import DataError, FileError, PropertyError
from layerwright.data import pixels, read_table
from layerwright.data.images import decode
from layerwright.tasks import TASKS
from layerwright.tasks.images.recipe import convolutional_graph
from layerwright.workflows.precisions import compare_precisions
from tests.data.pictures import write_classes, write_stripes
from tests.data.samples import read_rows
from tests.pretrained.checkpoints import write_resnet

TASK = TASKS["image_classification"]
QUICK = {"epochs": 12, "batch_size": 8, "threads": 1}


def prepare(folder, split=None, **chosen):
    table = read_table(folder)
    project = lw.Project.from_table(table).with_task(table, TASK.name, **chosen)
    return project.replace(split=project.split.replace(**split or {})).prepare(table)


def names(prepared, part):
    return [prepared.table.file_names[row] for row in getattr(prepared.split, part)]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    write_classes(folder / "train", names=("10", "2"))
    write_classes(folder / "new", 5, names=("10", "2"), size=(31, 20), mode="RGB", suffix="jpg")
    return folder, lw.train(folder / "train", out=folder / "model", **QUICK)


def test_a_saved_model_predicts_raw_files(trained, tmp_path):
    folder, model = trained
    assert model.task is TASK and model.preprocessing.shape == (8, 8, 1)
    assert not main(["predict", str(folder / "model"), str(folder / "new"), "--out", str(tmp_path / "p.csv")])
    header, *rows = read_rows(tmp_path / "p.csv")
    assert header == ["file", "prediction", "probability_2", "probability_10"]
    assert [row[:2] for row in rows] == [[f"{name}/R3-{i}.jpg", name] for name in ("2", "10") for i in range(5)]
    assert model.predict(folder / "new" / "2" / "R3-0.jpg").rows()[0][:2] == ("R3-0.jpg", "2")
    assert list(model.predict(folder / "new" / "10")["prediction"]) == ["10"] * 5


def test_info(trained, capsys):
    assert not main(["info", str(trained[0] / "model")])
    assert "8:8:1" in capsys.readouterr().out


def test_scores_baselines_and_mistakes(trained, tmp_path):
    folder, model = trained
    shutil.copytree(folder / "new", tmp_path / "new")
    (tmp_path / "new" / "10" / "R3-0.jpg").rename(tmp_path / "new" / "2" / "misfiled.jpg")
    scores = lw.load(folder / "model").evaluate(tmp_path / "new")
    assert scores.metrics["accuracy"] == scores.baselines["linear"]["accuracy"] == 0.9
    assert scores.baselines["majority"]["accuracy"] <= 0.6
    (mistake,) = scores.views[-1].pictures
    assert mistake.caption.startswith("2 as 10") and mistake.caption.endswith("2/misfiled.jpg")
    with pytest.raises(DataError, match="no class folders"):
        model.evaluate(tmp_path / "new" / "2")


def test_going_on_and_quantizing(trained, tmp_path):
    folder, model = trained
    again = lw.train(folder / "new", from_model=folder / "model", **QUICK | {"epochs": 1})
    assert again.preprocessing.shape == (8, 8, 1) and again.evaluate(folder / "train").metrics["accuracy"] == 1
    with pytest.raises(DataError, match="label"):
        lw.train(write_classes(tmp_path, 4, ("2", "3")), from_model=model)
    assert model.quantize("bf16").evaluate(folder / "new").metrics["accuracy"] == 1
    assert [each.score for each in compare_precisions(model, folder / "new", ["bf16"]).results] == [1, 1]
    assert TASK.inputs(model.preprocessing, read_table(folder / "new" / "2"), []).shape == (5, 8, 8, 1)


def test_a_set_beyond_memory_streams_to_the_same_model(trained, monkeypatch):
    folder, model = trained
    threads = []
    monkeypatch.setattr(pixels, "available_bytes", lambda: 0)
    monkeypatch.setattr(
        pixels, "decode", lambda path, **how: threads.append(threading.current_thread()) or decode(path, **how)
    )
    assert lw.train(folder / "train", **QUICK).history.loss == model.history.loss
    assert sum(thread is not threading.main_thread() for thread in threads) >= 12 * 34


def test_a_damaged_model_is_refused(trained, tmp_path):
    shutil.copytree(trained[0] / "model", tmp_path / "model")
    saved = json.loads((path := tmp_path / "model" / "model.json").read_text())
    saved["preprocessing"]["height"] = 9
    path.write_text(json.dumps(saved))
    with pytest.raises(FileError, match="doesn't fit"):
        lw.load(tmp_path / "model")


def test_files_of_every_kind_train_together_and_litter_is_named(tmp_path):
    for mode, suffix in (("I;16", "png"), ("L", "bmp"), ("P", "gif"), ("RGBA", "png"), ("CMYK", "jpg")):
        write_classes(tmp_path, 4, ("null", "none"), mode=mode, suffix=suffix)
    for name in ("null/Thumbs.db", ".DS_Store", "none/broken.jpg"):
        (tmp_path / name).write_bytes(b"\xff\xd8\xff")
    model = lw.train(tmp_path, **QUICK)
    assert model.preprocessing.target.levels == ("none", "null")
    assert model.evaluate(tmp_path).metrics["accuracy"] == 1
    assert all(name in " ".join(model.evaluation.notes) for name in ("Thumbs.db", ".DS_Store", "none/broken.jpg"))


def test_parts_are_used_as_their_folders_say(trained, tmp_path):
    for part, count in (("train", 10), ("val", 2), ("test", 3)):
        write_classes(tmp_path / part, count, ("10", "2"))
    prepared = prepare(tmp_path)
    for part, folder, count in (("training", "train", 20), ("validation", "val", 4), ("test", "test", 6)):
        assert [name.split("/")[0] for name in names(prepared, part)] == [folder] * count
    assert trained[1].evaluate(tmp_path).scored_on == "6 rows"
    shutil.copy(tmp_path / "train" / "2" / "L1-0.png", tmp_path / "test" / "2" / "again.png")
    assert "test/2/again.png equals train/2/L1-0.png" in " ".join(prepare(tmp_path).notes)


def test_another_folder_validates(trained, caplog):
    folder = trained[0]
    model = lw.train(folder / "new", validation=folder / "new", **QUICK | {"epochs": 1, "image_size": 8})
    assert model.evaluation.scored_on == "10 validation rows"
    assert "10 held-out images in training too" in caplog.text


def test_duplicates_stay_on_one_side(tmp_path):
    for path in list(write_classes(tmp_path).rglob("*.png")):
        shutil.copy(path, path.with_name(f"copy of {path.name}"))
    prepared = prepare(tmp_path)
    training, held_out = ({n.replace("copy of ", "") for n in names(prepared, p)} for p in ("training", "validation"))
    assert len(held_out) == 6 and not training & held_out
    assert "40 duplicates" in " ".join(prepared.notes)
    shutil.copy(tmp_path / "level" / "L1-0.png", tmp_path / "upright" / "torn.png")
    assert "again in another class" in " ".join(prepare(tmp_path).notes)


def test_inner_folders_can_stay_on_one_side(tmp_path):
    for patient in range(10):
        write_stripes(tmp_path, f"{'ill' if patient % 2 else 'well'}/{patient}", 3)
    assert "group_by" in " ".join(prepare(tmp_path).notes)
    prepared = prepare(tmp_path, {"group_by": "subfolder"})
    training, held_out = ({name.split("/")[1] for name in names(prepared, p)} for p in ("training", "validation"))
    assert held_out and not training & held_out


def test_size_and_previews(tmp_path):
    write_classes(tmp_path, 3, size=(400, 100))
    assert prepare(tmp_path).input_shape == (48, 192, 1)
    assert prepare(tmp_path, image_size=40).input_shape == (10, 40, 1)
    plain, altered = TASK.preview(prepare(tmp_path, image_size=(20, 30)))
    assert "30 by 20" in plain.title and {picture.caption for picture in plain.pictures} == {"level", "upright"}
    assert altered.pictures != plain.pictures
    assert len(TASK.preview(prepare(tmp_path, augmentation=0))) == 1
    with pytest.raises(PropertyError, match="image_size"):
        prepare(tmp_path, image_size=5000)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(1, 1024), st.integers(1, 1024), st.integers(2, 1000))
def test_the_starter_fits_any_size(height, width, classes):
    graph = convolutional_graph((height, width, 3), classes, 30_000)
    assert not graph.problems and graph.shape("output") == (classes,) and graph.parameter_count < 12_000_000


def test_data_without_two_classes_is_refused(tmp_path):
    with pytest.raises(DataError, match="only one class"):
        lw.train(write_stripes(tmp_path / "one", "cat", 5))
    with pytest.raises(DataError, match="no class folders"):
        lw.train(tmp_path / "one" / "cat")
    (tmp_path / "table.csv").write_text("a,b\n1,x\n2,y\n")
    with pytest.raises(DataError, match="folder of images"):
        lw.train(tmp_path / "table.csv", task=TASK.name)


def test_a_network_of_ones_own(trained):
    network = lw.Network(input_shape=(28, 28, 1))
    network.add("flatten")
    network.add("dense", units=10)
    model = lw.train(trained[0] / "train", network=network, **QUICK)
    assert len(model.network.graph) == 3 and model.evaluation.metrics["accuracy"] == 1


def test_pretrained_models_are_imported_and_started_from(trained, tmp_path):
    (source := tmp_path / "resnet").mkdir()
    tensors, folder = write_resnet(source), trained[0]
    assert not main(["import", str(source), "--out", str(tmp_path / "whole")])
    whole = lw.load(tmp_path / "whole", threads=1)
    assert whole.preprocessing.crop.share == 0.95 and whole.preprocessing.target.levels == ("0", "1", "2")
    assert whole.predict(folder / "new" / "2").names[-1] == "probability_2"
    with pytest.raises(DataError, match="--pretrained"):
        lw.train(folder / "train", from_model=whole)
    prepared = prepare(folder / "train", pretrained=str(source))
    network = lw.Network(graph=TASK.starter_graph(prepared))
    TASK.start(network, prepared)
    assert prepared.input_shape == (40, 40, 3) and network.graph.shape("output") == (2,)
    assert np.array_equal(network.parameters["stem.weight"], tensors["conv1.weight"].transpose(2, 3, 1, 0))


def test_models_and_projects_among_the_images_leave_the_data_as_it_is(tmp_path):
    write_classes(tmp_path, 6, names=("home.runs", "model"))
    project = lw.Project.from_data(tmp_path)
    project = project.replace(training=project.training.replace(epochs=1)).save(tmp_path / "mine")
    (model := project.run().model()).save(tmp_path / "trained")
    table = project.read_table()
    assert project.data.state() == "same" and table.row_count == 12 and not table.notes
    assert list(model.predict(tmp_path)["file"]) == table.file_names
    for name, what in {
        "trained": "trained model",
        "trained/model.json": "trained model",
        "mine.lwproj": "project",
    }.items():
        with pytest.raises(DataError, match=f"is a {what}, not data"):
            lw.train(tmp_path / name)


def test_roboflows_variants_of_a_photograph_stay_on_one_side(tmp_path):
    write_classes(tmp_path, 30)
    for number, path in enumerate(sorted(tmp_path.glob("*/*"))):
        path.rename(path.with_name(f"{number // 3}_png.rf.{number:032x}.png"))
    prepared = prepare(tmp_path)
    training, validation = ({n.split(".")[0] for n in names(prepared, part)} for part in ("training", "validation"))
    assert validation and not training & validation and "is a variant of" in " ".join(prepared.notes)
