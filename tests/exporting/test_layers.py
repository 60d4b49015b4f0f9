"""Every layer of the table, exported, against the NumPy reference."""

import math
from operator import mul

import numpy as np
import onnx
import onnxruntime
import pytest

import layerwright as lw
from layerwright import ops
from layerwright.exporting import ExportError, export
from layerwright.exporting.ends.arrays import ArrayEnds
from layerwright.exporting.to_code.listing import Listing
from layerwright.exporting.to_code.operations import as_loops
from layerwright.exporting.to_code.writers import PythonWriter
from tests.engine import reference, table
from tests.engine.checks import assert_close, chain, inputs_for, network_for, tensors_of

every_layer = pytest.mark.parametrize("row", table.LAYERS, ids=lambda row: row[0])


def session_of(net, path):
    export(net, path, check=False)
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def assert_like_reference(session, net, inputs):
    expected = reference.forward(net.graph, tensors_of(net), inputs)
    for label, found in zip(net.graph.outputs, session.run(None, inputs), strict=True):
        assert_close(found, expected[label])


@every_layer
def test_onnx_at_any_batch_size(row, tmp_path):
    net = network_for(*row)
    session = session_of(net, tmp_path / "layer.onnx")
    for rows in (1, 2, 17):
        assert_like_reference(session, net, inputs_for(net, rows))


@every_layer
def test_source_code(row):
    net = network_for(*row)
    inputs, loops = inputs_for(net, 1), as_loops(ArrayEnds(lw.Model(net)), "Python")
    listing = Listing(loops, PythonWriter.language)
    memory = np.full(listing.work_size, np.nan)
    for given in loops.computation.inputs:
        memory[listing.offset_of(given.tensor) :][: given.tensor.size] = inputs[given.name].ravel()
    names, v = {**vars(math), "mul": mul, "nearest": round}, memory.tolist()
    arrays = ", ".join(f"{name}=[{listing.numbers(name)}]" for name in ("weights", "constants"))
    exec(f"def compute(v, {arrays}):\n{listing.statements}\n    pass", names)
    names["compute"](v)
    expected = reference.forward(net.graph, tensors_of(net), inputs)
    for output in loops.computation.outputs:
        found = np.reshape(v[listing.offset_of(output.tensor) :][: output.tensor.size], output.tensor.shape)
        assert_close(found, expected[output.name])


@pytest.mark.parametrize("steps", [16, 17])
@pytest.mark.parametrize(
    "layers",
    [
        ("padding_id=0 positions=learned", "transformer_block heads=2 hidden=9", "global_average_pool"),
        ("padding_id=0 positions=sinusoidal", "conv1d filters=4 padding=same", "global_max_pool"),
        ("positions=learned", "transformer_block heads=2 hidden=9 causal=true"),
        ("padding_id=0", "attention heads=2 key_heads=1 causal=true rotary=true", "last_step"),
        ("padding_id=0", "lstm units=3 bidirectional=true sequence=true", "first_step"),
        ("", "gru units=3 sequence=true", "last_step"),
        ("positions=sinusoidal", "global_average_pool"),
    ],
    ids=" ".join,
)
def test_sequences_of_ids_may_be_shorter(layers, steps, tmp_path):
    learned = f" max_length={steps + steps % 2}" * ("learned" in layers[0])
    net = chain((steps,), f"embedding vocabulary=11 width=8 {layers[0]}{learned}", *layers[1:])
    session, random = session_of(net, tmp_path / "text.onnx"), np.random.default_rng(0)
    for shape in ((1, steps), (2, 1), (17, 5), (3, steps - 1)):
        ids = random.integers(1, 11, shape)
        ids[1:, 3:] = 0
        assert_close(session.run(None, {"input": ids})[0], net.predict(ids))
    with pytest.raises(Exception, match=f"input_steps is {steps} at most"):
        session.run(None, {"input": np.ones((1, steps + 1), np.int64)})


@pytest.mark.parametrize("layer", ["conv1d filters=3 kernel=3 stride=2", "max_pool1d size=3 stride=4", "flatten"])
def test_a_network_that_needs_one_length_says_so(layer, tmp_path):
    net = chain((12,), "embedding vocabulary=11 width=4 padding_id=0", layer, "dense units=2")
    assert "one length" in str(export(net, tmp_path / "text.onnx", check=False))
    ids = inputs_for(net, 17)["input"]
    ids[:, 7:] = 0
    assert_close(session_of(net, tmp_path / "text.onnx").run(None, {"input": ids})[0], net.predict(ids))


@pytest.mark.parametrize("calibrated", [False, True])
def test_int8_is_qdq(calibrated, tmp_path):
    net = chain((6, 5, 8), "conv2d filters=8 activation=relu", "max_pool2d", "flatten", "dense units=24")
    x = inputs_for(net, 17)["input"]
    compact = net.compact("int8", x if calibrated else None)
    done = export(compact, tmp_path / "small.onnx")
    graph = onnx.load(done.files[0]).graph
    makers = {node.output[0]: node.op_type for node in graph.node}
    products = [node for node in graph.node if node.op_type in ("Conv", "MatMul")]
    assert [makers[name] for node in products for name in node.input] == ["DequantizeLinear"] * 4
    assert max(graph.initializer, key=lambda tensor: math.prod(tensor.dims)).data_type == onnx.TensorProto.INT8
    (found,) = session_of(compact, done.files[0]).run(None, {"input": x})
    assert np.median(np.abs(found - compact.predict(x))) < 0.01 * np.median(np.abs(found - net.predict(x)))


@pytest.mark.parametrize("format", ["bf16", "qint4"])
def test_other_formats_give_their_rounded_weights(format, tmp_path):
    net = chain((32,), "dense units=24")
    compact, x = net.compact(format), inputs_for(net, 17)
    done = export(compact, tmp_path / "rounded.onnx")
    assert done.difference < 1e-5 and format in done.notes[0]
    assert_like_reference(session_of(compact, done.files[0]), compact, x)


def test_weights_beyond_one_file_go_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr("layerwright.exporting.to_onnx.file.LARGEST_IN_ONE_FILE", 1000)
    net = chain((32,), "dense units=24")
    assert [path.name for path in export(net, tmp_path / "big.onnx").files] == ["big.onnx", "big.onnx.data"]
    assert_like_reference(onnxruntime.InferenceSession(tmp_path / "big.onnx"), net, inputs_for(net, 2))


class Truncate(lw.Layer):
    """Drops the low bits of each number."""

    kind = "truncate"

    def forward(self, scope, x):
        return ops.apply(lambda x: ops.formula.from_bits(ops.formula.to_bits(x) & -65536), x)


def test_what_cannot_be_exported_is_refused_by_layer(tmp_path):
    net = lw.Network((3,))
    net.add(Truncate(), label="coarse")
    with pytest.raises(ExportError, match="Layer coarse can't be exported as ONNX"):
        export(net, tmp_path / "no.onnx")
    with pytest.raises(ExportError, match="Layer coarse can't be exported as C"):
        as_loops(ArrayEnds(lw.Model(net)), "C")
    assert not list(tmp_path.iterdir())
