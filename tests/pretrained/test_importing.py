"""From a checkpoint to a model that is used, on the command line and in Python."""

import json
import shutil

import numpy as np
import pytest
from ml_dtypes import bfloat16

import layerwright as lw
from layerwright.cli import main
from layerwright.pretrained import NotDownloaded
from tests.data.samples import read_rows
from tests.pretrained import originals
from tests.pretrained.checkpoints import (
    WORDS,
    changed_layers,
    write_bert,
    write_gpt2,
    write_labelled_texts,
    write_llama,
)
from tests.pretrained.hub import Hub


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Hub(tmp_path, monkeypatch)


@pytest.fixture
def run(hub, capsys):
    def run(line, status=0):
        found, printed = main(line.split()), capsys.readouterr()
        assert found == status, printed.err
        return printed.err if status else printed.out

    return run


def vector_of(tensors, words):
    mean = originals.bert(tensors, [2, *(4 + WORDS.index(word) for word in words), 3]).mean(0)
    return mean / np.linalg.norm(mean)


def test_an_imported_encoder_gives_vectors_for_raw_text(run, hub, tmp_path, caplog):
    tensors = write_bert(hub.models / "owner/bert")
    run("import owner/bert --out model")
    for folder in (hub.models, hub.cache):
        shutil.rmtree(folder)
    hub.requests.clear()
    texts = ["The CAT sat", "", "dog", "a red dog ran " * 9]
    expected = [vector_of(tensors, text.lower().split()[:14]) for text in texts]

    (tmp_path / "texts.txt").write_text("\n".join(texts) + "\n")
    run("predict model texts.txt --out out.csv")
    header, *rows = read_rows(tmp_path / "out.csv")
    assert header[:3] == ["text", "prediction_1", "prediction_2"]
    np.testing.assert_allclose(np.array([row[1:] for row in rows], float), expected, atol=1e-5)

    model = lw.load("model")
    np.testing.assert_allclose(model.predict({"id": [1, 2, 3, 4], "question": texts}), expected, atol=1e-5)
    assert "The texts are taken from 'question'" in caplog.text
    assert "Only the first 16 tokens of 1 text" in caplog.text
    np.testing.assert_allclose(np.array(model.generate("dog").split(), float), expected[2], atol=1e-5)
    np.testing.assert_allclose(model.quantize("int8", "texts.txt").predict({"text": texts}), expected, atol=0.05)
    assert not hub.requests


def test_an_imported_language_model_continues_as_its_original(tmp_path):
    tensors = write_gpt2(tmp_path)
    model = lw.import_model(tmp_path)
    ids = list(model.preprocessing.prompt("the"))
    for _ in range(6):
        ids.append(originals.gpt2(tensors, ids)[-1].argmax())
    assert "the" + model.generate("the", max_tokens=6, temperature=0) == model.preprocessing.tokenizer.decode(ids)


def test_formats_and_what_may_be_replaced(run, tmp_path):
    write_llama(tmp_path / "llama", dtype=bfloat16)
    run("import llama --out small")
    run("import llama --out full --precision fp32")
    small, full = (json.loads(run(f"info {name} --json")) for name in ("small", "full"))
    assert (small["storage"], small["precision"], full["storage"]) == ("host_compact", "bf16", "host")
    assert "--overwrite" in run("import llama --out small", 2)
    assert "can't replace" in run("import llama --out full --overwrite", 2)
    assert "isn't a model" in run("import llama --out llama --overwrite", 2)
    assert "Unknown precision 'tf32'" in run("import llama --out other --precision tf32", 2)
    assert "--pretrained" in run("train any.txt --from small --out other", 2)


def test_an_imported_encoder_says_how_to_fine_tune_it(run, hub, tmp_path):
    write_bert(hub.models / "owner/bert")
    write_labelled_texts(tmp_path / "texts.csv")
    run("import owner/bert --out model")
    for option in ("--from", "--pretrained"):
        assert "use --pretrained owner/bert" in run(f"train texts.csv {option} model --out tuned", 2)
    assert "no target to score" in run("evaluate model texts.csv", 2)
    shutil.rmtree(hub.cache)
    run("train texts.csv --pretrained owner/bert --out tuned --epochs 1 --freeze block_1")
    assert changed_layers(lw.load("model").network, lw.load("tuned").network) == {"block_2"}
    assert json.loads(run("info tuned --json"))["pretrained"] == "owner/bert"


def test_a_new_head_alone_trains_at_a_rate_that_suits_it(tmp_path):
    write_bert(tmp_path / "bert")
    options = {"pretrained": tmp_path / "bert", "freeze": "features", "epochs": 20}
    data = write_labelled_texts(tmp_path / "texts.csv")
    usual, slow = lw.train(data, **options), lw.train(data, learning_rate=1e-4, **options)
    assert usual.history.loss[-1] < slow.history.loss[-1]
    assert ["low for that" in " ".join(model.evaluation.notes) for model in (usual, slow)] == [False, True]


def test_a_project_never_downloads(run, hub, tmp_path):
    write_bert(hub.models / "owner/bert")
    project = lw.Project.from_data(write_labelled_texts(tmp_path / "texts.csv"))
    project = project.with_task(project.read_table(), "text_classification", pretrained="owner/bert")
    project.save("texts.lwproj")
    assert lw.Project.open("texts.lwproj").review(project.read_table()).error == str(NotDownloaded("owner/bert"))
    assert "layerwright download owner/bert" in run("run texts.lwproj", 2)
    assert not hub.requests
    run("download owner/bert")
    run("run texts.lwproj")
    assert "block_2" in lw.Project.open("texts.lwproj").runs()[0].model().network.graph
    assert len(lw.cross_validate("texts.lwproj", folds=2, epochs=1).folds) == 2


def test_a_project_finds_its_folder_from_anywhere(hub, tmp_path, monkeypatch):
    write_bert(tmp_path / "models/bert")
    project = lw.Project.from_data(write_labelled_texts(tmp_path / "texts.csv"))
    project.with_task(project.read_table(), "text_classification", pretrained="models/bert").save("texts.lwproj")
    monkeypatch.chdir(tmp_path / "models")
    assert lw.Project.open("../texts.lwproj").review(project.read_table()).error is None
