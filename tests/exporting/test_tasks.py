"""ONNX files of the other tasks, used as their users would: on image files, and on text through the tokenizer."""

import json

import numpy as np
import onnxruntime
import pytest
import tokenizers
from PIL import Image

import layerwright as lw
from layerwright.exporting import ExportError, export, formats_for
from layerwright.tasks import TASKS
from layerwright_resources.examples import boxes, images
from tests.engine.checks import assert_close, randomised
from tests.pretrained.checkpoints import write_bert, write_gpt2, write_llama, write_resnet

QUICKLY = {"epochs": 1, "threads": 1}
TEXTS = ["the cat sat", "  a red dog ran home fast \r\n", "Żółw 🐢", "cat " * 300]


class Onnx:
    def __init__(self, model, folder):
        done = export(model, folder / "out" / "model.onnx")
        assert done.difference < 1e-5, done
        self.session = onnxruntime.InferenceSession(done.files[0])
        self.facts = {name: json.loads(x) for name, x in self.session.get_modelmeta().custom_metadata_map.items()}
        self.tokenizer = tokenizers.Tokenizer.from_file(str(done.files[1])) if done.files[1:] else None

    def __call__(self, **inputs):
        return dict(zip((x.name for x in self.session.get_outputs()), self.session.run(None, inputs), strict=True))

    def ids(self, texts):
        return np.array([each.ids for each in self.tokenizer.encode_batch(texts)])


def network(shape, *layers):
    net = lw.Network(shape)
    for layer in layers:
        net.add(lw.Layer.registry.resolve(layer))
    return net


def probabilities(predictions):
    return np.column_stack([x for name, x in predictions.columns.items() if name.startswith("probability")])


def photograph(path, size):
    colours = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)
    Image.fromarray(colours).resize(size).save(path)
    return np.asarray(Image.open(path))[None]


def test_every_task_can_be_exported():
    assert all(formats_for(task)[0].name == "onnx" for task in TASKS)


@pytest.mark.parametrize("imported", [False, True])
def test_images_of_any_size(imported, tmp_path):
    if imported:
        write_resnet(tmp_path)
        model = lw.import_model(tmp_path)
    else:
        images.write_shapes(tmp_path / "shapes", 4)
        net = network((32, 32, 3), "conv2d filters=4 stride=4", "flatten", "dense")
        model = lw.train(tmp_path / "shapes", network=net, **QUICKLY)
    exported = Onnx(model, tmp_path)
    assert exported.facts["probabilities_names"] == list(model.preprocessing.target.levels)
    for size in ((91, 57), (23, 30)):
        found = exported(image=photograph(tmp_path / "photo.png", size))
        assert_close(found["probabilities"], probabilities(model.predict(tmp_path / "photo.png")), 5e-3)
    with pytest.raises(ExportError, match="choose onnx"):
        export(model, tmp_path / "model.c")


def test_boxes_are_in_the_images_pixels(tmp_path):
    boxes.write_shapes(tmp_path / "shapes", 8)
    net = network((64, 64, 3), "conv2d filters=4 kernel=8 stride=8", "detection", "non_max_suppression")
    model = lw.train(tmp_path / "shapes", network=net, image_size=(64, 96), min_confidence=0.001, **QUICKLY)
    randomised(model.network)
    exported = Onnx(model, tmp_path)
    image = photograph(tmp_path / "photo.png", (96, 64))
    found, expected = exported(image=image), model.predict(tmp_path / "photo.png").columns
    (count,) = found["count"]
    assert 0 < count == len(expected["prediction"]) < found["boxes"].shape[1]
    assert list(found["prediction"][0, :count]) == list(expected["prediction"])
    corners = np.column_stack([expected[name] for name in ("x_min", "y_min", "x_max", "y_max")])
    np.testing.assert_allclose(found["boxes"][0, :count], corners, atol=0.01)
    larger = exported(image=image.repeat(2, 1).repeat(3, 2))
    np.testing.assert_allclose(larger["boxes"][0, 0], corners[0] * [3, 2, 3, 2], atol=1)


def test_text_classification(tmp_path):
    data = {"text": ["the cat sat on the mat", "a dog ran home fast"] * 10, "label": ["*/", "é"] * 10}
    model = lw.train(data, target="label", task="text_classification", **QUICKLY)
    exported, expected = Onnx(model, tmp_path), model.predict({"text": TEXTS})
    found = exported(input_ids=exported.ids(TEXTS))
    assert list(found["prediction"]) == list(expected.columns["prediction"])
    assert_close(found["probabilities"], probabilities(expected))


def test_text_embedding(tmp_path):
    write_bert(tmp_path)
    model = lw.import_model(tmp_path)
    (tmp_path / "mine.tokenizer.json").write_text("{}")
    with pytest.raises(lw.LayerwrightError, match="belongs to no export"):
        export(model, tmp_path / "mine.onnx")
    exported, expected = Onnx(model, tmp_path), model.predict({"text": TEXTS}).columns
    assert_close(exported(input_ids=exported.ids(TEXTS))["prediction"], np.column_stack(list(expected.values())))


@pytest.mark.parametrize("write", [write_gpt2, write_llama, None])
def test_a_language_model_continues_alike(write, tmp_path):
    if write:
        write(tmp_path)
        model = lw.import_model(tmp_path)
    else:
        (tmp_path / "story.txt").write_text("the cat sat on the mat\n" * 30)
        net = network((16,), "embedding width=8 positions=learned", "attention causal=true", "dense")
        model = lw.train(tmp_path / "story.txt", task="language_modeling", network=net, max_length=16, **QUICKLY)
    exported = Onnx(model, tmp_path)
    ids = exported.ids(["the cat"])
    np.testing.assert_array_equal(ids[0], model.preprocessing.prompt("the cat"))
    for _ in range(3):
        logits = exported(input_ids=ids)["logits"]
        assert_close(logits, model.network.predict(ids))
        ids = np.column_stack([ids, logits[:, -1].argmax(-1)])


def test_translation(tmp_path):
    data = {"es": ["el gato", "un perro rojo"] * 10, "en": ["the cat", "a red dog"] * 10}
    model = lw.train(data, target="en", task="translation", **QUICKLY)
    exported = Onnx(model, tmp_path)
    source, so_far = exported.ids(["un gato rojo "]), np.array([[exported.facts["start_id"], 7]])
    np.testing.assert_array_equal(source, model.preprocessing.encode(["un gato rojo"]))
    found = exported(input_ids=source, decoder_input_ids=so_far)["logits"]
    assert_close(found, model.network.predict([source, so_far]))


@pytest.mark.parametrize("meaning", ["numbers", "labels", "flags"])
def test_generic(meaning, tmp_path):
    random = np.random.default_rng(0)
    inputs = {"left": random.normal(size=(24, 5)), "right": random.normal(size=24)}
    np.savez(tmp_path / "data.npz", **inputs, y=random.integers(0, 2, 24), z=random.integers(0, 2, 24))
    model = lw.train(tmp_path / "data.npz", target=["y", "z"], targets_are=meaning, **QUICKLY)
    found = Onnx(model, tmp_path)(**{name: x.reshape(24, -1).astype(np.float32) for name, x in inputs.items()})
    expected = model.predict(tmp_path / "data.npz").columns
    assert list(found) == list(expected)
    for name, values in expected.items():
        assert_close(found[name], values)
