"""The CPU back end on any shape, thread count and processor."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import special

import layerwright as lw
from layerwright import ops
from layerwright.backends.cpu import backend, native
from layerwright.backends.cpu.kernels.catalogue import MapKernel, ProductKernel, TransposeKernel
from layerwright.backends.cpu.processor import Processor, host
from layerwright.core.errors import GraphError
from layerwright.ops.formula import argument
from layerwright.training import gradients
from tests.engine import strategies, table
from tests.engine.checks import assert_close, check_gradients, check_prediction, inputs_for, network_for, randomised


@pytest.mark.parametrize("family", strategies.FAMILIES)
@strategies.quick(40)
@given(data=st.data(), threads=strategies.threads, rows=st.integers(1, 14))
def test_any_shape_and_thread_count(any_blocking, family, data, threads, rows):
    try:
        net = network_for(*data.draw(strategies.FAMILIES[family]), threads=threads)
    except GraphError:
        assume(False)
    check_prediction(net, rows)
    check_gradients(net, rows)


@strategies.quick(60)
@given(graph=strategies.graphs(), threads=strategies.threads, recompute=st.booleans())
def test_any_graph(any_blocking, graph, threads, recompute):
    net = randomised(lw.Network(graph=graph).compile(threads=threads))
    check_prediction(net)
    check_gradients(net, rows=200 if recompute else 5, recompute=recompute)


@strategies.quick(40)
@given(
    graph=strategies.graphs(),
    threads=strategies.threads,
    recompute=st.booleans(),
    precision=st.sampled_from(["fp32", "bf16"]),
)
def test_updates_fused_into_any_graph_wait_for_all_readers(any_blocking, graph, threads, recompute, precision):
    assume(not graph.find("dropout"))
    net = randomised(lw.Network(graph=graph).compile(threads=threads, precision=precision))
    x, y = inputs_for(net, 60), {label: np.ones((60, *graph.shape(label))) for label in graph.outputs}
    before, found = {name: value.copy() for name, value in net.parameters.items()}, gradients(net, x, y)[1]
    lw.fit(net, x, y, optimizer="sgd rate=1", batch_size=60, epochs=1, shuffle=False, recompute=recompute)
    changes = [(before[name] - net.parameters[name]).ravel() for name in found]
    expected = np.concatenate([each.ravel() for each in found.values()])
    assert_close(np.concatenate(changes), expected, 1e-3 if precision == "fp32" else 0.03)


@pytest.mark.parametrize("row", table.LAYERS, ids=lambda row: row[0])
def test_every_layer_on_many_threads(any_blocking, row):
    net = network_for(*row, threads=5)
    check_prediction(net, 11)
    check_gradients(net, 11)


@pytest.mark.parametrize(
    "row",
    [
        ("dense units=700", (1300,)),
        ("dense units=37", (300, 530)),
        ("conv2d filters=130 kernel=3 padding=same stride=2", (30, 29, 140)),
        ("conv1d filters=9 kernel=7 padding=same", (3000, 3)),
        ("embedding vocabulary=3000 width=40", (50,)),
    ],
    ids=lambda row: row[0],
)
def test_sizes_beyond_the_caches(guarded_memory, row):
    net = network_for(*row)
    check_prediction(net, 9)
    check_gradients(net, 9)


@pytest.mark.skipif(not host().has("avx2"), reason="needs an x86 processor to narrow")
@pytest.mark.parametrize("features", ["+avx,+avx2,+fma", ""], ids=["AVX2", "four lanes"])
def test_narrower_processors(monkeypatch, guarded_memory, features):
    monkeypatch.setattr(backend, "host", lambda: replace(host(), name="x86-64", features=features))
    kinds = ("dense", "conv2d", "max_pool2d", "permute", "lstm", "transformer_block", "residual_block", "embedding")
    for row in table.LAYERS:
        if row[0].startswith(kinds):
            net = network_for(*row)
            assert net.runtime.backend.processor.lanes == (8 if features else 4)
            check_prediction(net)
            check_gradients(net)


GELU = MapKernel(
    (ops.activations.ACTIVATIONS["gelu"](argument(0)),), ("vector",), (("vector", "store"),), ("word", "word")
)
AVX512 = Processor("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx2,+avx512f")
AVX2 = Processor("x86_64-unknown-linux-gnu", "haswell", "+avx,+avx2,+fma")
NEON = Processor("aarch64-unknown-linux-gnu", "cortex-a72", "+neon")


@pytest.mark.parametrize(("processor", "register"), [(AVX512, "%zmm"), (AVX2, "%ymm"), (NEON, ".4s")])
def test_kernels_are_vectorised(processor, register):
    def vector_lines(kernel):
        module, machine = native.optimised(kernel, processor, "kernel")
        return [line for line in machine.emit_assembly(module).splitlines() if register in line]

    def multiply_adds(kernel):
        return sum("fmadd" in line or "fmla" in line for line in vector_lines(kernel))

    assert multiply_adds(ProductKernel(processor.tile_vectors, False)) >= 21 * processor.tile_vectors
    assert multiply_adds(GELU) >= 10
    assert len(vector_lines(TransposeKernel())) >= 2 * processor.lanes


@lw.register_layer
class Function(lw.Layer):
    kind = "test_function"
    name: str = "exp"

    def forward(self, scope, x):
        return getattr(ops, self.name)(x)


@pytest.mark.parametrize(
    ("name", "exact", "limit", "absolute"),
    [
        ("exp", np.exp, 85, 0),
        ("log", np.log, 1e30, 0),
        ("tanh", np.tanh, 1e30, 0),
        ("erf", special.erf, 1e30, 0),
        ("sigmoid", special.expit, 80, 0),
        ("softplus", lambda x: np.logaddexp(0, x), 80, 1e-7),
        ("sin", np.sin, 1e4, 2e-7),
        ("cos", np.cos, 1e4, 2e-7),
        ("sqrt", np.sqrt, 1e30, 0),
    ],
)
def test_elementary_functions(name, exact, limit, absolute):
    magnitudes = np.r_[np.geomspace(1e-20, limit, 3000), np.linspace(0, 12, 3000)]
    x = np.r_[magnitudes, -magnitudes, np.nan].astype(np.float32)
    net = lw.Network(1)
    net.add(Function(name=name))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(net.predict(x)[:, 0], exact(x.astype(float)), rtol=6e-7, atol=absolute)


def test_steps_allocate_nothing():
    net = network_for("dense units=8", (5,))
    x, y = np.zeros((20_000, 5), np.float32), np.zeros((20_000, 8), np.float32)
    lw.fit(net, x, y, epochs=1, batch_size=1)
    step = next(iter(net.runtime._plans.values()))
    buffers = {name: np.zeros(len(x), np.int32) for name in ("rows", "loss", "scalar:0", "scalar:1")}
    buffers |= {"x:input_1": x, "y:0": y}
    tracemalloc.start()
    net.runtime.run(step, buffers, len(x))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(x) / 4


@pytest.mark.parametrize("damage", ["truncated", "unwritable"])
def test_a_bad_kernel_cache_is_harmless(monkeypatch, tmp_path, damage):
    monkeypatch.setenv("LAYERWRIGHT_CACHE", str(tmp_path))
    kernel = MapKernel((argument(0) * len(damage) + 0.123,), ("vector",), (("vector", "store"),), ("word", "word"))
    if damage == "unwritable":
        (tmp_path / "kernels").write_text("a file, where the folder should be")
    else:
        with monkeypatch.context() as other_process:
            other_process.setattr(native, "_addresses", {})
            other_process.setattr(native, "_engine", native.cache(native._engine.__wrapped__))
            native.load([kernel], host())
        (cached,) = (tmp_path / "kernels").iterdir()
        cached.write_bytes(cached.read_bytes()[:-100])
    reports = []
    assert all(native.load([kernel], host(), reports.append))
    assert reports == ["Compiling kernels for this processor (1 of 1)"]
