import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import layerwright as lw
from layerwright import ops
from layerwright.core import memory
from layerwright.core.errors import DataError, DeviceError, GraphError
from layerwright.network import WeightsReset
from tests.engine import reference
from tests.engine.checks import assert_close, check_gradients, check_prediction, inputs_for, network_for, randomised

X = np.random.default_rng(0).standard_normal((40, 5), np.float32)


def mlp(**compile_options):
    net = lw.Network(input_shape=(5,))
    for units in (7, 6, 2):
        net.add("dense", units=units, activation="tanh")
    return net.compile(**compile_options)


def test_the_three_ways_to_add_a_layer():
    net = lw.Network(input_shape=(28, 28, 1))
    a = net.add("conv2d", filters=32, kernel=3, padding="same", activation="relu")
    b = net.add("conv2d", "filters=32", "kernel=3,3", "padding=SAME")
    net.add("add", sources=[a, b])
    net.add("flatten")
    net.add(lw.layers.Dense(units=10))
    net.compile(device="cpu", precision="fp32", seed=0)
    assert net.storage.state == "host"
    check_prediction(net)


@pytest.mark.parametrize(
    "change",
    [
        lambda net: net.compile(seed=5, threads=3, device="cpu"),
        lambda net: net.set("dense_1", dropout=0.5),
        lambda net: net.freeze("dense_2"),
        lambda net: net.rename("dense_2", "middle"),
        lambda net: net.insert("dropout", after="dense_1"),
        lambda net: (net.add("add"), net.remove("add_1")),
    ],
)
def test_changes_that_keep_learned_weights(change):
    net = randomised(mlp())
    before = net.predict(X)
    change(net)
    np.testing.assert_array_equal(net.predict(X), before)


def test_a_structural_edit_resets_only_what_it_affects_and_says_so():
    net = randomised(mlp())
    first = net.parameters["dense_1.weight"].copy()
    with pytest.warns(WeightsReset, match="dense_2, dense_3"):
        assert net.set("dense_2", units=9) == ("dense_2", "dense_3")
    np.testing.assert_array_equal(net.parameters["dense_1.weight"], first)
    with pytest.warns(WeightsReset):
        assert net.set_input_shape(4) == ("dense_1",)
    check_prediction(net)


def test_the_seed_decides_the_first_weights():
    assert np.array_equal(mlp(seed=1).parameters.vector(), mlp().compile(seed=1).parameters.vector())
    assert not np.array_equal(mlp(seed=1).parameters.vector(), mlp(seed=2).parameters.vector())


@pytest.mark.parametrize(
    ("name", "bound"),
    [("glorot", (6 / 500) ** 0.5), ("he", (6 / 200) ** 0.5), ("pytorch", 200**-0.5), ("uniform", 0.05)],
)
def test_initialisers(name, bound):
    net = lw.Network(200)
    net.add("dense", units=300, initializer=name)
    assert np.abs(net.parameters["dense_1.weight"]).max() == pytest.approx(bound, rel=0.01)
    assert net.parameters["dense_1.bias"].any() == (name == "pytorch")


def test_views_are_read_only_and_writes_reach_packed_weights():
    net = network_for("dense units=200", (100,))
    check_prediction(net)
    with pytest.raises(ValueError, match="read-only"):
        net.parameters["tested.weight"][0] = 1
    version = net.storage.version
    net.set_parameters(net.parameters.vector() * 2)
    assert net.storage.version > version
    assert net.storage.buffers["derived"] >= 100 * 200 * 4
    check_prediction(net)
    lw.fit(net, np.ones((4, 100)), np.ones((4, 200)), epochs=1)
    check_prediction(net)


def test_a_refused_write_changes_nothing():
    net = mlp()
    before = net.parameters.vector()
    with pytest.raises(DataError, match="shape 6, not 3"):
        net.set_parameters({"dense_1.bias": np.ones(7), "dense_2.bias": np.ones(3)})
    np.testing.assert_array_equal(net.parameters.vector(), before)


def test_a_range_of_layers():
    net = randomised(mlp())
    hidden = net.predict(X, layer="dense_1")
    assert hidden.shape == (40, 7)
    np.testing.assert_array_equal(net.predict(hidden, start="dense_1"), net.predict(X))
    np.testing.assert_array_equal(net.predict(X, layer="input"), X)


@pytest.mark.parametrize("rows", [0, 1, 9, 255, 257, 1000])
def test_any_number_of_rows_and_any_memory_order(rows):
    net, x = randomised(mlp()), np.asfortranarray(np.random.default_rng(1).standard_normal((rows, 5)))
    expected = reference.forward(net.graph, {**net.parameters}, {"input": x})["dense_3"]
    np.testing.assert_allclose(net.predict(x), expected, atol=1e-5)


def test_prediction_into_a_callers_array():
    net, room = mlp(), np.full((41, 2), 7, np.float32)
    assert np.shares_memory(net.predict(X[:37], out=room[:37]), room)
    np.testing.assert_array_equal(room, np.r_[net.predict(X[:37]), np.full((4, 2), 7)])
    with pytest.raises(DataError, match="float32 array of shape"):
        net.predict(X, out=np.zeros((40, 2)))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (X[0], r"x\[None\]"),
        (X[:, :4], "shape 5, and the data's are 4"),
        ([["a"] * 5], "real numbers"),
        ([[1], [1, 2]], "numbers"),
        (3, "row"),
    ],
)
def test_wrong_data_is_explained(x, message):
    with pytest.raises(DataError, match=message):
        mlp().predict(x)


@pytest.mark.parametrize("bad", [-1, 11, 1.5, np.nan, 2**40])
def test_ids_are_checked(bad):
    with pytest.raises(DataError, match=r"Row 1 .* from 0 to 10"):
        network_for("embedding vocabulary=11", (2,)).predict([[0, 1], [bad, 1]])


def test_another_length_is_refused_if_weights_depend_on_it():
    net = lw.Network((4, 3))
    net.add("flatten")
    net.add("dense")
    with pytest.raises(GraphError, match="dense_1 is built for another size"):
        net.predict(np.zeros((1, 5, 3)))


def test_channels_first_inputs():
    nets = [lw.Network((6, 5, 3)), lw.Network((3, 6, 5), layout="NCHW")]
    for net in nets:
        net.add("conv2d", filters=4)
    images = inputs_for(nets[0], 4)["input"]
    np.testing.assert_array_equal(nets[1].predict(images.transpose(0, 3, 1, 2)), nets[0].predict(images))


def test_tied_weights_are_stored_once_and_learn_from_both_uses():
    net = lw.Network(4)
    net.add("embedding", vocabulary=11, width=6, label="tokens")
    net.add("dense", units=6, label="inner")
    net.add("dense", units=6, tied_to="inner", transposed=False)
    net.add("dense", units=11, tied_to="tokens", bias=False)
    assert net.summary().parameters == 66 + 42 + 6
    check_prediction(randomised(net))
    check_gradients(net)


def test_logits_leave_out_a_final_softmax():
    net = network_for("dense units=4 activation=softmax", (5,))
    assert_close(reference.ACTIVATIONS["softmax"](net.predict(X, logits=True)), net.predict(X))


def test_threads_may_predict_at_once():
    nets = [network_for("dense units=300", (300,)) for _ in range(2)]
    batches = [inputs_for(nets[0], 50 + seed, seed) for seed in range(6)]
    expected = [nets[0].predict(batch) for batch in batches]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: nets[i // 6 % 2].predict(batches[i % 6]), range(120)))
    assert all(np.array_equal(result, expected[i % 6]) for i, result in enumerate(results))


@pytest.mark.parametrize(
    ("options", "message"), [({"device": "cuda"}, "CUDA was chosen"), ({"precision": "tf32"}, "only on CUDA")]
)
def test_an_explicit_choice_is_never_substituted(options, message):
    with pytest.raises(DeviceError, match=message):
        mlp(**options)


@pytest.mark.parametrize(
    "row",
    [
        ("transformer_block heads=2 hidden=300", (40, 64)),
        ("residual_block filters=24", (20, 20, 8)),
        ("dense units=700", (900,)),
    ],
)
def test_the_summary_foretells_memory(row):
    net = network_for(*row)
    summary, x = lw.Network(graph=net.graph).summary(batch_size=16), inputs_for(net, 16)
    y = net.predict(x, batch_size=16)
    assert summary.prediction_bytes == pytest.approx(net.storage.total_bytes, rel=0.1)
    net.release()
    lw.fit(net, x, y, validation=(x, y), batch_size=16, epochs=1)
    assert summary.training_bytes == pytest.approx(net.storage.total_bytes, rel=0.1)
    assert f"{net.parameters.vector().size:,} parameters" in str(summary)


def test_the_best_epoch_comes_back_without_a_copy_of_frozen_weights():
    net = lw.Network((8,))
    net.add("dense", units=16)
    frozen = net.add("dense", units=512, frozen=True)
    net.add("dense", units=1)
    x = np.random.default_rng(0).normal(size=(64, 8)).astype(np.float32)
    before = {name: array.copy() for name, array in net.parameters.items() if name.startswith(frozen)}
    # The better it fits, the worse it validates.
    history = lw.fit(net, x, x[:, :1], validation=(x, -x[:, :1]), epochs=5)
    assert history.best_epoch < 5
    assert np.mean((net.predict(x) + x[:, :1]) ** 2) == pytest.approx(min(history.validation_loss), rel=1e-4)
    assert before and all(np.array_equal(net.parameters[name], array) for name, array in before.items())
    assert net.storage.buffers["best_epoch"] < net.storage.buffers["master"] / 10


def test_what_cannot_fit_is_refused_with_a_batch_size_that_would(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 80 * 2**20)
    net = lw.Network((32, 32, 1))
    net.add("conv2d", filters=64, padding="same", activation="relu")
    net.add("global_max_pool")
    x, y = np.zeros((1024, 32, 32, 1), np.float32), np.zeros((1024, 64))
    with pytest.raises(DeviceError, match=r"batches of 1024 needs .* A batch size of (\d+) would fit") as refusal:
        lw.fit(net, x, y, batch_size=1024)
    assert net.storage.buffers["activations"] == 0
    fitting = int(str(refusal.value).split("batch size of ")[1].split()[0])
    assert lw.fit(net, x[:fitting], y[:fitting], batch_size=fitting, epochs=1).epochs == 1


@lw.register_layer
class Snake(lw.Layer):
    """x + sin²(a x) / a."""

    kind = "test_snake"
    start: float = lw.prop(1.0, "The first frequency.", gt=0)

    def forward(self, scope, x):
        frequency = scope.parameter("frequency", x.shape[-1:], self.start)
        return x + ops.sin(frequency * x) ** 2 / frequency


def test_a_users_layer_gets_gradients_and_saving(monkeypatch, tmp_path):
    monkeypatch.setitem(
        reference.FORWARD, "test_snake", lambda layer, c, x: x + np.sin(c["frequency"] * x) ** 2 / c["frequency"]
    )
    net = network_for("test_snake start=2", (5,))
    check_gradients(net)
    net.save(tmp_path / "model")
    np.testing.assert_array_equal(lw.load(tmp_path / "model").network.predict(X), net.predict(X))


def test_training_on_arrays_loads_no_heavy_library():
    script = """
import sys, numpy as np, layerwright as lw
net = lw.Network(3); net.add("dense", units=1); lw.fit(net, np.ones((4, 3)), np.ones(4))
print([name for name in ("PySide6", "duckdb", "sklearn", "cupy", "torch", "numba", "scipy") if name in sys.modules])
"""
    runs = [
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True) for _ in range(2)
    ]
    assert runs[1].stdout == "[]\n"
