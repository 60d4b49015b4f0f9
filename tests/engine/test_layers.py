"""Every layer and loss, through the table, on both back ends."""

import numpy as np
import pytest

import layerwright as lw
from tests.engine import table
from tests.engine.checks import check_gradients, check_prediction, inputs_for, network_for

every_layer = pytest.mark.parametrize("row", table.LAYERS, ids=lambda row: row[0])


@pytest.mark.parametrize(("family", "rows"), [(lw.Layer, table.LAYERS), (lw.losses.Loss, table.LOSSES)])
def test_every_kind_has_a_row(family, rows):
    built_in = {kind for kind in family.registry if family.registry[kind].__module__.startswith("layerwright.")}
    assert built_in == {row[0].split()[0] for row in rows}


@every_layer
def test_prediction(device, row):
    check_prediction(network_for(*row, **device))


@every_layer
def test_gradients(device, row):
    check_gradients(network_for(*row, **device))


@every_layer
def test_saved_and_loaded(row, tmp_path):
    net = network_for(*row)
    net.save(tmp_path / "model")
    loaded, inputs = lw.load(tmp_path / "model").network, inputs_for(net, 5)
    assert loaded.graph == net.graph
    np.testing.assert_array_equal(loaded.predict(inputs), net.predict(inputs))


@every_layer
def test_properties_survive_strings(row):
    layer = lw.Layer.registry.resolve(row[0])
    assert type(layer)(*layer.to_strings()) == layer
    assert type(layer).__doc__
    assert all(field.help for field in layer.properties().values())


@pytest.mark.parametrize(("loss", "shape", "kind"), table.LOSSES)
def test_loss_gradients(device, loss, shape, kind):
    random, rows = np.random.default_rng(3), 13
    targets = {
        "numbers": random.standard_normal((rows, *shape)),
        "flags": (random.random((rows, *shape)) < 0.3).astype(float),
        "labels": random.integers(0, shape[-1], (rows, *shape[:-1])),
        "boxes": np.dstack([random.random((rows, 5, 4)) / 2 + (0, 0, 0.5, 0.5), random.integers(-1, 3, (rows, 5))]),
    }[kind]
    check_gradients(network_for("activation activation=identity", shape, **device), rows, loss, {"tested": targets})
