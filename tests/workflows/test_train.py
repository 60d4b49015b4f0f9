"""The options of `lw.train`."""

import numpy as np
import pytest

import layerwright as lw
from layerwright.core.errors import DeviceError, FileError, PropertyError
from tests.data.samples import houses, respell, write


@pytest.fixture
def data(tmp_path):
    return write(tmp_path / "houses.csv", houses())


def test_the_same_seed_gives_the_same_model_from_a_file_or_a_frame(data):
    import pandas

    sources = ((data, 1), (pandas.read_csv(data, keep_default_na=False), 1), (data, 2))
    first, again, other = (
        list(lw.train(source, "price", epochs=2, seed=seed).predict(data)["prediction"]) for source, seed in sources
    )
    assert first == again != other


def test_kinds_can_be_chosen(data):
    model = lw.train(data, "price", category="rooms", ignore=["band", "BUILT"], epochs=1)
    kinds = {column.name: column.kind for column in model.columns if column.role == "input"}
    assert kinds == {"area": "number", "rooms": "category", "région": "category", "garden": "category"}


def test_validation_rows_from_another_file(data, tmp_path):
    other = write(tmp_path / "other.csv", houses(25, seed=1))
    model = lw.train(data, "price", validation=other, epochs=2)
    assert (model.history.samples, model.evaluation.scored_on) == (240, "25 validation rows")
    assert model.evaluation.metrics == model.evaluate(other).metrics
    assert lw.train(data, "price", validation=0, epochs=1).evaluation.scored_on == "120 training rows"


def test_ones_own_network_is_copied_and_fitted_to_the_data(data):
    network = lw.Network(input_shape=(2,))
    network.add("dense", units=9, activation="tanh")
    network.add("dense", units=1, activation="sigmoid")
    model = lw.train(data, "band", network=network, epochs=100)
    assert [getattr(node.layer, "units", None) for node in model.network.graph] == [None, 9, 2]
    assert model.evaluate(data).metrics["accuracy"] > 0.85
    assert network.graph.shape("input") == (2,)


def test_regression_keeps_a_final_activation(data):
    network = lw.Network(input_shape=(1,))
    network.add("dense", units=1, activation="sigmoid")
    model = lw.train(data, "price", network=network, epochs=1)
    assert model.predict(data)["prediction"].min() > model.preprocessing.targets[0].centre


def test_going_on_from_a_model_keeps_its_weights_and_preprocessing(data, tmp_path):
    first = lw.train(data, "price", epochs=30, out=tmp_path / "first")
    more = write(tmp_path / "more.csv", respell(houses(60, seed=1), "area", lambda area: area + 1))
    second = lw.train(more, from_model=tmp_path / "first", epochs=1, optimizer="sgd rate=1e-9")
    assert second.preprocessing.inputs == first.preprocessing.inputs
    np.testing.assert_allclose(second.predict(data), first.predict(data), rtol=1e-4)
    with pytest.raises(PropertyError, match="keeps its own"):
        lw.train(more, "area", from_model=first)


def test_bad_options_are_refused_before_the_data_is_read(tmp_path):
    for options, error, message in (
        ({"epoch": 3}, PropertyError, "Did you mean 'epochs'"),
        ({"epochs": 0}, PropertyError, "at least 1"),
        ({"seed": -1}, PropertyError, "seed"),
        ({"device": "cpu", "precision": "tf32"}, DeviceError, "TF32"),
        ({"resume": True}, PropertyError, "needs out"),
        ({"out": write(tmp_path / "letter.txt", "Dear"), "overwrite": True}, FileError, "letter.txt"),
    ):
        with pytest.raises(error, match=message):
            lw.train(tmp_path / "absent.csv", **options)


def test_training_that_diverges_at_once_replaces_no_model(data, tmp_path):
    kept = lw.train(data, "price", epochs=1, out=tmp_path / "model")
    with pytest.raises(lw.LayerwrightError, match="Lower the learning rate"):
        lw.train(data, "price", optimizer="sgd rate=1e20", out=tmp_path / "model", overwrite=True)
    np.testing.assert_array_equal(lw.load(tmp_path / "model").predict(data), kept.predict(data))


def test_a_loss_of_another_task_is_refused(data):
    with pytest.raises(PropertyError, match="can't use the loss mse"):
        lw.train(data, "band", loss="mse")
