"""Any graph on the arrays of an .npz file."""

import numpy as np
import pytest

import layerwright as lw
from layerwright.cli import main
from layerwright.core.errors import DataError, GraphError, PropertyError
from layerwright.data import read_table, summarise
from layerwright.tasks import find_task
from tests.data.samples import read_rows

RANDOM = np.random.default_rng(0)
VECTORS = RANDOM.normal(50, 10, (400, 5))
CLASSES = (VECTORS[:, 0] > 50).astype(int) + (VECTORS[:, 1] > 50)
IMAGES = RANDOM.random((120, 9, 7, 2), np.float32)


@pytest.fixture
def saved(tmp_path):
    def save(name="data", **arrays):
        np.savez(path := tmp_path / f"{name}.npz", **arrays)
        return path

    return save


@pytest.mark.parametrize(
    ("x", "y", "metric", "shape"),
    [
        (VECTORS, 1000 + VECTORS[:, :2] @ [[3.0, 1], [1, -2]], "r2", (2,)),
        (VECTORS[:, 0], VECTORS[:, 0] ** 2, "r2", ()),
        (VECTORS, CLASSES, "accuracy", ()),
        (VECTORS, np.eye(3)[CLASSES], "accuracy", ()),
        (VECTORS, VECTORS[:, :3] > 50, "accuracy", (3,)),
        (IMAGES, IMAGES[..., :1] - IMAGES[..., 1:], "r2", (9, 7, 1)),
        (IMAGES, (IMAGES[..., 0] * 3).astype(np.uint8), "accuracy", (9, 7)),
        (IMAGES[:, :, 0], IMAGES[:, :, 0, 0].mean(axis=1), "r2", ()),
    ],
)
def test_the_starter_learns_each_kind_of_target(saved, tmp_path, x, y, metric, shape):
    model = lw.train(data := saved(x=x, y=y), out=tmp_path / "model", epochs=30)
    assert model.task.name == "generic" and model.evaluation.metrics[metric] > 0.75
    assert model.evaluation.metrics[metric] > next(iter(model.evaluation.baselines.values()))[metric]
    best = model.history.validation_score[model.history.best_epoch - 1]
    assert model.history.score_name == metric and best == pytest.approx(model.evaluation.metrics[metric], abs=1e-4)
    predicted = lw.load(tmp_path / "model").predict(saved("new", x=x[:17]))["prediction"]
    assert predicted.shape == (17, *shape)
    np.testing.assert_allclose(predicted, model.predict(data)["prediction"][:17], rtol=1e-4, atol=1e-4)


def test_an_own_graph_takes_arrays_by_their_labels(saved):
    net = lw.Network()
    right = net.add("input", shape=2, label="right")
    left = net.add("input", shape=2, label="left")
    net.add("dense", units=1, sources=right, label="second")
    net.add("dense", units=1, sources=left, label="first")
    left, right = RANDOM.normal(size=(2, 300, 2))
    data = saved(left=left, right=right, first=left[:, 0], second=-right[:, 1])
    model = lw.train(data, ["first", "second"], network=net, loss="huber", epochs=150)
    assert min(model.evaluation.metrics["r2_first"], model.evaluation.metrics["r2_second"]) > 0.95
    with pytest.raises(GraphError, match="needs one input"):
        lw.train(data, ["first", "second"], ignore="left", network=net)


def test_the_loss_says_what_whole_numbers_mean(saved):
    data = saved(x=VECTORS, y=CLASSES)
    assert "r2" in lw.train(data, loss="mae", epochs=1).evaluation.metrics
    with pytest.raises(PropertyError, match="can't use the loss"):
        lw.train(data, loss="mae", targets_are="labels")
    with pytest.raises(DataError, match="whole numbers"):
        lw.train(saved(x=VECTORS, y=VECTORS[:, 0]), loss="cross_entropy")


def test_ids_are_embedded_on_request(saved):
    ids = RANDOM.integers(0, 9, (300, 6))
    model = lw.train(saved(x=ids, y=ids[:, 2] % 2), ids=True, epochs=20)
    assert model.network.graph.find("embedding") and model.evaluation.metrics["accuracy"] > 0.9


def test_test_arrays_beside_the_training_ones_are_left_out(saved):
    table = read_table(saved(x_train=VECTORS, y_train=CLASSES, x_test=VECTORS + 1, y_test=CLASSES, names=["a"]))
    assert (table.names, table.target) == (("x", "y"), "y") and (table.arrays["x"] == VECTORS).all()
    assert "'x_test'" in table.notes[0] and "'names'" in table.notes[1]


def test_the_test_arrays_are_the_ones_scored(saved):
    data = saved(x_train=VECTORS[50:], y_train=CLASSES[50:], x_test=VECTORS[:50], y_test=CLASSES[:50])
    model = lw.train(data, epochs=1)
    assert model.evaluate(data).metrics == model.evaluate(saved("test", x=VECTORS[:50], y=CLASSES[:50])).metrics
    assert len(model.predict(data)) == 50


def test_bad_arrays_are_named(saved, tmp_path):
    holed = VECTORS.copy()
    holed[7, 2] = np.nan
    (tmp_path / "cut.npz").write_bytes(saved(x=VECTORS, y=CLASSES).read_bytes()[:999])
    for path, message in (
        (saved("a", x=holed, y=CLASSES), "Row 7 of 'x'"),
        (saved("b", x=VECTORS, y=CLASSES[:-1]), "needs an input and a target.*Left out 'y'"),
        (saved("e", x=IMAGES[..., None], y=CLASSES[:120]), "'x' has 4 axes"),
        (saved("c", x=np.array([{}, {}])), "pickle"),
        (tmp_path / "cut.npz", "Can't read"),
    ):
        with pytest.raises(DataError, match=message):
            lw.train(path)
    with pytest.raises(DataError, match="has the shape 4, and the model needs 5"):
        lw.train(saved(x=VECTORS, y=CLASSES), epochs=1).predict(saved("d", x=VECTORS[:, :4]))


def test_the_command_line(saved, tmp_path):
    data, model = str(saved(x=VECTORS, y=VECTORS[:, :2])), str(tmp_path / "model")
    assert main(["train", data, "--out", model, "--loss", "mae", "--epochs", "1", "--set", "batch_size=50"]) == 0
    for name in ("out.csv", "out.npz"):
        assert main(["predict", model, data, "--out", str(tmp_path / name)]) == 0
    header, *rows = read_rows(tmp_path / "out.csv")
    assert header[-2:] == ["prediction_0", "prediction_1"]
    np.testing.assert_allclose(np.array(rows)[:, -2:].astype(float), np.load(tmp_path / "out.npz")["prediction"], 1e-6)
    assert main(["predict", model, data, "--out", data]) == 2


def test_arrays_are_summarised_and_previewed(saved):
    project = lw.Project.from_data(saved(x=np.arange(60.0).reshape(10, 3, 2), y=np.arange(10)))
    table = project.read_table()
    assert summarise(table, project.columns[0]).text == "3:2 a sample; 0 to 59, median 29.5"
    (chart,) = find_task("generic").preview(project.prepare(table))
    assert chart.traces[1].y == [6, 7, 8, 9, 10, 11]
