"""BF16 training, INT8 prediction and the weight formats."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from ml_dtypes import bfloat16

import layerwright as lw
from layerwright.backends.cpu import backend
from layerwright.backends.cpu.processor import host
from layerwright.core.devices import WeightFormat
from layerwright.core.errors import DeviceError, GraphError
from layerwright.ops.codecs import CODECS
from layerwright.training import gradients
from tests.engine import strategies
from tests.engine.checks import assert_close, chain, inputs_for, network_for

WEIGHTS_ONLY = [name for name in CODECS if name not in ("bf16", "int8")]


@pytest.fixture(params=["this processor", "no instructions"])
def any_processor(request, monkeypatch):
    if request.param == "no instructions":
        features = "+avx,+avx2,+fma" if host().has("avx2") else host().features
        monkeypatch.setattr(backend, "host", lambda: replace(host(), name="generic", features=features))


def normal(shape, dtype=np.float64):
    return np.random.default_rng(7).standard_normal(shape, dtype)


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def rounded(x):
    return np.asarray(x, np.float32).astype(bfloat16).astype(np.float32)


def test_every_format_has_a_codec():
    assert {"fp32", *CODECS} == set(get_args(WeightFormat))


@pytest.mark.parametrize(
    ("name", "bits", "error"),
    [
        *(("bf16", 16, 2e-3), ("fp16", 16, 3e-4), ("qint16", 16.1, 5e-5), ("uint16", 16.2, 5e-5)),
        *(("int8", 8.2, 0.01), ("qint8", 8.1, 0.01), ("uint8", 8.2, 0.01), ("q6_k", 6.57, 0.022)),
        *(("qint4", 4.1, 0.12), ("uint4", 4.2, 0.115), ("q4_0", 4.5, 0.095), ("q4_k", 4.5, 0.085), ("bcq", 3.2, 0.2)),
    ],
)
def test_size_and_error_of_each_format(name, bits, error):
    net, weights = (
        chain(512, "dense units=96 bias=false"),
        normal((512, 96)) * np.geomspace(1e-3, 10, 96),
    )
    weights[:, 5] = 0
    net.set_parameters({"dense_1.weight": weights})
    compact = net.compact(name)
    decoded, spread = compact.parameters["dense_1.weight"], np.geomspace(1e-3, 10, 96)
    assert compact.storage.parameter_bytes <= weights.size * bits / 8
    assert distance(decoded / spread, weights / spread) < error
    assert not decoded[:, 5].any()


@pytest.mark.parametrize("name", ["q4_0", "q4_k", "q6_k"])
def test_gguf_decodes_our_bytes_to_the_same_values(name):
    gguf = pytest.importorskip("gguf")
    net = chain(512, "dense units=37")
    net.set_parameters({"dense_1.weight": normal((512, 37)) * np.geomspace(1e-4, 100, 37)})
    compact = net.compact(name)
    blocks = compact.runtime.store.compact.arrays("dense_1.weight")["blocks"]
    theirs = gguf.dequantize(blocks, gguf.GGMLQuantizationType[name.upper()])
    np.testing.assert_array_equal(compact.parameters["dense_1.weight"].T, theirs)


@pytest.mark.parametrize("name", WEIGHTS_ONLY)
def test_compact_weights_give_what_their_decoded_values_give(any_blocking, name):
    width = 256 if name.endswith("_k") else 32 if name == "q4_0" else 21
    net = chain(
        5,
        f"embedding vocabulary=70 width={width}",
        f"conv1d filters={2 * width} kernel=2",
        f"conv1d filters={2 * width} kernel=1 groups=2",
        f"gru units={width} sequence=true",
        "dense units=70 tied_to=embedding_1",
        threads=3,
    )
    compact, x = net.compact(name), inputs_for(net, 14)
    assert list(compact.storage.formats.values()) == [name] * 5
    assert_close(compact.predict(x), compact.expand().predict(x))
    assert compact.storage.buffers["derived"] == 0
    np.testing.assert_array_equal(net.compile(inference_precision=name).predict(x), compact.predict(x))


@pytest.mark.parametrize("features", [64, 33])
def test_bf16_rounds_both_operands_to_even_and_sums_in_fp32(any_processor, features):
    net = chain(features, "dense units=50", precision="bf16")
    x, (weight, bias) = normal((9, features), np.float32), net.parameters.values()
    x[0, :4] = np.uint32([0x3F808000, 0x3F818000, 0x3F808001, 0xBF807FFF]).view(np.float32)
    x[1, 0] = np.uint32(0x7F800001).view(np.float32)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(net.predict(x), rounded(x).astype(float) @ rounded(weight) + bias, atol=2e-6)


@pytest.mark.parametrize("features", [64, 33])
def test_int8_is_exact_integer_arithmetic(any_processor, features):
    net = chain(features, "dense units=50", inference_precision="int8")
    x, (weight, bias) = normal((9, features), np.float32) * 1000, net.parameters.values()
    x[1], x[2, 0] = 0, np.nan
    steps, weight_steps = np.abs(x).max(1, keepdims=True) / 127, np.abs(weight).max(0) / 127
    totals = np.rint(x / np.maximum(steps, 1e-30)).astype(float) @ np.rint(weight / weight_steps)
    predicted = net.predict(x)
    np.testing.assert_allclose(
        np.delete(predicted, 2, 0), np.delete(totals * steps * weight_steps + bias, 2, 0), rtol=1e-5, atol=1e-4
    )
    assert not np.isfinite(predicted[2]).any()
    np.testing.assert_array_equal(net.predict(x[3:4]), predicted[3:4])


@pytest.mark.parametrize("family", ["dense", "convolution"])
@strategies.quick(25)
@given(data=st.data(), threads=strategies.threads, rows=st.sampled_from([1, 4, 6]))
def test_low_precision_on_any_shape(any_blocking, any_processor, family, data, threads, rows):
    layer, shape = data.draw(strategies.FAMILIES[family])
    try:
        net = network_for(layer.replace(activation="identity"), shape, threads=threads)
    except GraphError:
        assume(False)
    x, y = inputs_for(net, rows), normal((rows, *net.graph.shape("tested"))) + 5
    exact, (_, exact_gradients) = net.predict(x), gradients(net, x, y)
    assert_close(net.compile(inference_precision="int8").predict(x), exact, 0.05)
    assert_close(net.compile(precision="bf16", inference_precision="auto").predict(x), exact, 0.03)
    found = gradients(net, x, y)[1]
    assert (
        distance(*(np.concatenate([each.ravel() for each in side.values()]) for side in (found, exact_gradients)))
        < 0.03
    )


@pytest.mark.parametrize("options", [{}, {"accumulate": 2, "clip_norm": 1.0}])
def test_the_optimisers_pass_refreshes_the_mirror(any_blocking, options):
    net = chain(
        6, "embedding vocabulary=9 width=8", "transformer_block heads=2 hidden=12", "conv1d filters=6", precision="bf16"
    )
    lw.fit(net, inputs_for(net, 20), np.zeros((20, 4, 6)), epochs=2, batch_size=8, **options)
    assert (net.storage.state, net.storage.low_precision_ready) == ("host_with_mirror", True)
    for name in net.storage.formats:
        np.testing.assert_array_equal(net.runtime.decoded(name), rounded(net.parameters[name]))
        assert not np.array_equal(net.runtime.decoded(name), net.parameters[name])


def test_low_precision_keeps_the_accuracy():
    x = normal((30_000, 8), np.float32)
    y = (x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) > 0).astype(int)

    def trained(precision):
        net = chain(8, *["dense units=64 activation=relu"] * 2, "dense units=2", precision=precision)
        lw.fit(net, x[:10_000], y[:10_000], loss="cross_entropy", epochs=30, learning_rate=0.01, schedule="cosine")
        return net

    def accuracy(net):
        return np.mean(net.predict(x[10_000:]).argmax(1) == y[10_000:])

    net = trained("fp32")
    assert accuracy(net) > 0.95
    assert accuracy(trained("bf16")) > accuracy(net) - 0.005
    assert min(accuracy(net.compact("int8")), accuracy(net.compact("int8", calibration=x[:500]))) > accuracy(net) - 0.01


def test_calibration_records_the_largest_input_of_each_product():
    net = chain((6, 6, 4), "conv2d filters=8 activation=relu", "flatten", "dense units=3")
    x = inputs_for(net, 30)
    compact = net.compact("int8", calibration=x).runtime.store.compact
    peaks = [compact.arrays(f"{label}.weight")["input_peak"][0] for label in ("conv2d_1", "dense_1")]
    np.testing.assert_allclose(peaks, [np.abs(x["input"]).max(), net.predict(x, layer="flatten_1").max()], rtol=1e-6)


def test_raw_inputs_scaling_and_outputs_stay_fp32():
    pressures = np.arange(995, 1033, 0.1, dtype=np.float32)[:, None].repeat(2, 1)
    net = chain(
        2, "scaling centre=1014 spread=10", "dense units=2", "unscaling centre=1014 spread=10", precision="bf16"
    )
    assert len(np.unique(rounded(pressures))) < 12
    assert len(np.unique(net.predict(pressures)[:, 0])) > 350


def test_layers_override_the_networks_precision():
    layers = [
        "dense",
        "dense weight_dtype=fp32",
        "dense weight_dtype=q4_0",
        "dense tensor_dtype=bf16",
        "dense tensor_dtype=fp32",
    ]
    net = chain(64, *layers, inference_precision="int8")
    schemes = {
        name.split(".")[0]: (each.codec.name, each.arithmetic)
        for name, each in net.runtime.numerics.inference.encodings
    }
    assert schemes == {
        "dense_1": ("int8", "int8"),
        "dense_3": ("q4_0", "fp32"),
        "dense_4": ("bf16", "bf16"),
        "dense_5": ("int8", "fp32"),
    }
    assert list(net.runtime.numerics.training.by_name) == ["dense_4.weight"]
    assert_close(net.predict(inputs_for(net, 5)), net.expand().predict(inputs_for(net, 5)), 0.05)
    assert "INT8 was chosen" in net.placement.inference_precision_reason


@pytest.mark.parametrize(
    ("layer", "options", "message"),
    [
        ("dense tensor_dtype=int8 weight_dtype=bf16", {}, "Layer dense_1: int8 tensors .* only with int8 weights"),
        ("dense engine=gpu", {}, "engine is gpu, and the network's device is cpu"),
        ("flatten engine=QNN", {}, "ONNX export"),
        ("dense", {"precision": "int8"}, "inference_precision='int8'"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(layer, options, message):
    with pytest.raises(DeviceError, match=message):
        chain(4, layer, **options)


def test_a_tensor_that_does_not_suit_a_format_keeps_a_wider_one_and_says_so():
    net = chain(100, "dense units=256", "dense units=1", "dense units=3")
    storage = net.compact("q4_k").storage
    assert storage.formats == {"dense_1.weight": "qint8", "dense_2.weight": "q4_k"}
    assert "dense_1.weight is qint8 and not q4_k: its 100 inputs aren't a multiple of 256." in storage.notes
    net.set_parameters({"dense_2.weight": np.full((256, 1), 1e5)})
    assert net.compact("fp16").storage.notes == ("dense_2.weight is fp32 and not fp16: it has weights above 65504.",)
