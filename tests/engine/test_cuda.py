"""The CUDA back end beyond single layers, which test_layers.py covers. `pytest -m gpu` runs these on hardware."""

import sys

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import layerwright as lw
from layerwright.backends import describe_devices
from layerwright.backends.cuda import backend, translate
from layerwright.core import gpus
from layerwright.core.errors import DataError, DeviceError, GraphError
from layerwright.ops.codecs import CODECS
from layerwright.training import gradients
from tests.engine import strategies
from tests.engine.checks import (
    assert_close,
    chain,
    check_gradients,
    check_prediction,
    inputs_for,
    network_for,
    randomised,
)
from tests.engine.standins import cublaslt
from tests.engine.standins.install import install

X = np.random.default_rng(0).standard_normal((150, 5), np.float32)
Y = X[:, :2] * X[:, 2:4]


def mlp(**options):
    return chain(5, "dense units=7", "batch_norm activation=tanh", "dropout", "dense units=2", **options)


def numbers(net):
    return np.r_[net.parameters.vector(), net.states.vector()]


def on_cpu(net):
    return net.copy().compile(device="cpu")


@pytest.mark.parametrize("family", ["dense", "convolution"])
@strategies.quick(6)
@given(data=st.data())
def test_products_of_any_shape(gpu_products, family, data):
    try:
        net = network_for(*data.draw(strategies.FAMILIES[family]), **gpu_products)
    except GraphError:
        assume(False)
    check_gradients(net, 3)


@pytest.mark.parametrize(
    "row",
    [
        ("dense units=5", (3, 7)),
        ("conv2d filters=5 kernel=3,2 stride=2,1 margin=1", (15, 13, 7)),
        ("conv1d filters=3 kernel=5", (9, 301)),
        ("dense units=71", (70, 3)),
    ],
    ids=lambda row: row[0],
)
def test_products_that_are_cut_into_pieces(gpu_products, monkeypatch, row):
    monkeypatch.setattr("layerwright.backends.cuda.lowering.multiplying.BUSY_BLOCKS", 16)
    net = network_for(*row, **gpu_products)
    check_prediction(net, 20)
    check_gradients(net, 20)


def test_padding_and_recomputation(gpu):
    layers = (
        "transformer_block heads=2 rotary=true",
        "conv1d filters=3 stride=2",
        "gru units=3 sequence=true",
        "last_step",
    )
    net = chain(40, "embedding vocabulary=3 width=8 padding_id=0 positions=learned", *layers, **gpu)
    x, y = inputs_for(net, 14), np.ones((14, 3))
    found, expected = gradients(net, x, y, recompute=True)[1], gradients(on_cpu(net), x, y)[1]
    assert_close(*(np.concatenate([each.ravel() for each in side.values()]) for side in (found, expected)), 1e-3)


@strategies.quick(10)
@given(graph=strategies.graphs())
def test_any_graph(gpu, graph):
    check_gradients(randomised(lw.Network(graph=graph).compile(**gpu)))


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "adamw rate=0.01 epsilon=0.001", "schedule": "one_cycle"},
        {"optimizer": "sgd momentum=0.9 nesterov=true", "l1": 0.01, "l2": 0.01, "clip_norm": 0.5, "accumulate": 3},
    ],
)
def test_training_follows_the_cpu(gpu, options):
    net = mlp(**gpu)
    twin = on_cpu(net)
    found, expected = (
        lw.fit(each, X, Y, validation=(X[:9], Y[:9]), epochs=2, batch_size=4, **options) for each in (net, twin)
    )
    np.testing.assert_allclose(
        [found.loss, found.validation_loss], [expected.loss, expected.validation_loss], rtol=1e-3
    )
    assert_close(numbers(net), numbers(twin), 1e-3)
    assert net.storage.state == "device_master"


def test_data_that_does_not_fit_is_streamed_to_the_same_bits(gpu, monkeypatch):
    resident, streamed = mlp(**gpu), mlp(**gpu)
    lw.fit(resident, X, Y, epochs=1, batch_size=2)
    monkeypatch.setattr(backend, "_DATASET_SHARE", 0)
    lw.fit(streamed, X, Y, epochs=1, batch_size=2)
    np.testing.assert_array_equal(numbers(streamed), numbers(resident))


def test_a_stopped_run_resumes_to_the_same_bits(gpu, tmp_path):
    unbroken, resumed, epochs = mlp(**gpu), mlp(**gpu), []
    lw.fit(unbroken, X, Y, epochs=2, batch_size=50)
    options = {"epochs": 2, "batch_size": 50, "checkpoint": tmp_path}
    lw.fit(
        mlp(**gpu),
        X,
        Y,
        on_progress=epochs.append,
        should_stop=lambda: any(each.stage == "epoch" for each in epochs),
        **options,
    )
    lw.fit(resumed, X, Y, resume=True, **options)
    np.testing.assert_array_equal(numbers(resumed), numbers(unbroken))


def test_bf16_training(gpu_products):
    layers = ("conv1d filters=24 kernel=2", "dense units=32", "dense units=24 tied_to=dense_1")
    net = chain((9, 16), *layers, **gpu_products | {"precision": "bf16"})
    x, y = inputs_for(net, 6), np.ones((6, 8, 24))
    found, expected = (gradients(each, x, y)[1] for each in (net, on_cpu(net)))
    for name in expected:
        assert_close(found[name], expected[name], 0.01)
    lw.fit(net, x, y, epochs=2)
    assert (net.storage.state, net.storage.low_precision_ready) == ("device_master_with_mirror", True)
    assert_close(net.predict(x), on_cpu(net).predict(x), 0.01)


def test_tf32_is_close_to_fp32(gpu_products):
    net = chain(40, "dense units=33", **gpu_products | {"precision": "tf32"})
    x = inputs_for(net, 20)
    assert_close(net.predict(x), net.copy().compile(device="cpu", precision="fp32").predict(x), 5e-3)


@pytest.mark.parametrize("calibrated", [False, True])
def test_int8_prediction(gpu_products, calibrated):
    net = chain(
        (6, 5, 3),
        "conv2d filters=7 padding=same activation=relu",
        "max_pool2d",
        "flatten",
        "dense units=5",
        **gpu_products,
    )
    x = inputs_for(net, 20)
    compact = net.compact("int8", calibration=x if calibrated else None)
    assert compact.storage.state == "device_compact"
    assert_close(compact.predict(x), on_cpu(compact).predict(x), 5e-3)


@pytest.mark.parametrize("name", [name for name in CODECS if name != "int8"])
def test_every_weight_format_is_decoded_in_the_kernel(gpu, name):
    width = 256 if name.endswith("_k") else 32 if name == "q4_0" else 11
    layers = (
        f"embedding vocabulary=9 width={width}",
        "rnn units=32 sequence=true",
        f"dense units={width}",
        "dense units=9 tied_to=embedding_1",
    )
    compact = chain(3, *layers, device="cpu").compact(name)
    x = inputs_for(compact, 2)
    expected, weights = compact.predict(x), compact.parameters["embedding_1.weight"]
    assert_close(compact.compile(**gpu).predict(x), expected, 5e-3 if name == "bf16" else 2e-5)
    assert_close(compact.parameters["embedding_1.weight"], weights, 1e-6)


def test_cupy_arrays_go_in_and_come_out(gpu):
    import cupy

    net = mlp(**gpu)
    predicted = net.predict(cupy.asarray(X.astype(float)))
    assert isinstance(predicted, cupy.ndarray)
    np.testing.assert_array_equal(cupy.asnumpy(predicted), net.predict(X))
    with pytest.raises(DataError, match="on the GPU and the network on the CPU"):
        on_cpu(net).predict(cupy.asarray(X))


def test_models_and_written_weights_move_between_devices(gpu, tmp_path):
    net = mlp(**gpu)
    lw.fit(net, X, Y, epochs=1, batch_size=50)
    net.save(tmp_path / "model")
    assert_close(lw.load(tmp_path / "model", device="cpu").network.predict(X), net.predict(X))
    net.set_parameters(-net.parameters.vector())
    predicted = net.predict(X)
    assert_close(net.compile(device="cpu").predict(X), predicted)


# What only the stand-ins can observe or bring about.


def test_short_steps_share_a_launch_and_only_losses_come_back(monkeypatch, stand_ins):
    monkeypatch.setattr("layerwright.training.loop._CHUNK_SECONDS", 1e9)
    net = mlp(device="cuda", precision="fp32")
    stand_ins.state.graph_launches = stand_ins.state.bytes_to_host = 0
    lw.fit(net, X[:128], Y[:128], epochs=1, batch_size=2)
    assert stand_ins.state.graph_launches == 4
    assert stand_ins.state.bytes_to_host == 64 * 4 + net.storage.parameter_bytes + net.storage.buffers["states"]
    x, stand_ins.state.bytes_to_host, stand_ins.state.bytes_to_gpu = stand_ins.asarray(X[:4]), 0, 0
    net.predict(x)
    assert stand_ins.state.bytes_to_host == stand_ins.state.bytes_to_gpu == 0


def test_a_compact_model_has_no_master_on_the_gpu(stand_ins):
    compact = chain(300, "dense units=200", device="cpu").compact("qint4").compile(device="cuda")
    compact.predict(np.ones((1, 300)))
    assert sum(block.nbytes for block in stand_ins.state.allocations.values()) < 300 * 200 * 4 / 2


@pytest.mark.parametrize(("capability", "precision"), [((9, 0), "bf16"), ((7, 5), "fp32")])
def test_auto_takes_a_gpu_that_passes_its_check(monkeypatch, stand_ins, capability, precision):
    install(monkeypatch, capability=capability)
    placement = mlp().placement
    assert (placement.device, placement.precision, placement.device_reason) == (
        "cuda",
        precision,
        "Auto takes Stand-in.",
    )
    assert cublaslt.calls
    assert [(each.name, each.usable) for each in describe_devices()] == [("cpu", True), ("cuda", True)]


@pytest.mark.parametrize("fault", ["a wrong kernel", "a failing library"])
def test_a_gpu_that_fails_its_check_is_not_used(monkeypatch, stand_ins, fault):
    if fault == "a wrong kernel":
        monkeypatch.setitem(translate._PRIMITIVES, "sqrt", "{0} * 9")
    else:
        monkeypatch.setattr(cublaslt, "SUPPORTED", set())
    net = mlp()
    assert (net.storage.state, net.placement.precision) == ("host", "fp32")
    assert "Auto takes the CPU, and not the GPU" in net.placement.device_reason
    with pytest.raises(DeviceError, match="can't be trusted"):
        mlp(device="cuda")


def test_running_out_of_gpu_memory_gives_advice_and_loses_nothing(stand_ins):
    net = chain(5, "dense units=2000", "dense units=2", device="cuda", precision="fp32")
    lw.fit(net, X[:2], Y[:2], epochs=1)
    before, stand_ins.state.memory = numbers(net), 2**20
    with pytest.raises(DeviceError, match="smaller batch"):
        lw.fit(net, X, Y, batch_size=150)
    np.testing.assert_array_equal(numbers(net), before)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("no CuPy", r'CuPy isn\'t installed.*pip install ".\[cuda13\]"'),
        ("no driver", "driver is missing"),
        ("old", "older than"),
    ],
)
def test_an_unusable_gpu_is_explained(monkeypatch, stand_ins, fault, message):
    def no_driver():
        raise RuntimeError("cudaErrorInsufficientDriver: CUDA driver version is insufficient for CUDA runtime version")

    install(monkeypatch, capability=(6, 1))
    if fault == "no CuPy":
        monkeypatch.setitem(sys.modules, "cupy", None)
    elif fault == "no driver":
        monkeypatch.setattr(stand_ins.cuda.runtime, "getDeviceCount", no_driver)
    with pytest.raises(DeviceError, match=message):
        mlp(device="cuda")
    assert gpus.find_gpus()[1] in mlp().placement.device_reason
    assert not describe_devices()[1].usable
