"""What NVIDIA's own compiler and bindings can check with no GPU."""

import inspect
import re
from importlib.resources import files

import pytest

import layerwright as lw
from layerwright.backends.cpu.lowering import LOWERINGS as CPU_LOWERINGS
from layerwright.backends.cuda.lowering import LOWERINGS, lower
from layerwright.compiler.fusion import Fused
from layerwright.compiler.generation import NextToken
from layerwright.compiler.precision import Scheme, choose_scheme
from layerwright.compiler.requests import Prediction, Step, Update
from layerwright.ops.codecs import CODECS
from layerwright.ops.tensor import Operation
from tests.engine import table
from tests.engine.checks import chain, network_for
from tests.engine.standins import cublaslt


def concrete_operations(base=Operation):
    for kind in base.__subclasses__():
        yield from concrete_operations(kind) if kind.__subclasses__() else [kind]


def test_every_operation_runs_on_both_back_ends():
    needs_no_work = {Fused, lw.ops.layout.Reshape}
    # Exports have operations of their own, for preprocessing, which no plan ever holds.
    planned = {kind for kind in concrete_operations() if not kind.__module__.startswith("layerwright.exporting.")}
    assert set(LOWERINGS) == set(CPU_LOWERINGS) == planned - needs_no_work


def plans(row, precision="fp32", loss="mse"):
    net = network_for(*row)
    graph, layout = net.graph, net.runtime.store.layout
    fed, (output,) = tuple((label, graph[label].layer.shape) for label in graph.inputs), graph.outputs
    yield Prediction(20, fed, graph.outputs).plan(graph, layout, choose_scheme(graph, precision))
    if precision in ("fp32", "bf16"):
        loss, shape = lw.losses.Loss.registry.resolve(loss), graph.shape(output)
        targets = {"cross_entropy": ((*shape[:-1], 1), "int32"), "detection": ((3, 5), "float32")}
        target = targets.get(loss.kind, (shape, "float32"))
        step = Step(20, fed, (target,), (loss,), Update(lw.optimizers.AdamW(), 0.1, 0.1))
        yield step.plan(graph, layout, choose_scheme(graph, precision, training=True))


@pytest.fixture(scope="module")
def every_kernel():
    """The kernels of the whole table, in every precision and by both ways of multiplying."""
    everything = [(plan, 1e30) for row in table.LAYERS for plan in plans(row)]
    everything += [(plan, 1e30) for loss, shape, _ in table.LOSSES for plan in plans(("activation", shape), loss=loss)]
    for precision in ("fp32", *CODECS):
        everything += [(plan, flops) for plan in plans(("conv1d", (5, 256)), precision) for flops in (0, 1e30)]
    net = chain((9,), "embedding vocabulary=5 width=8 padding_id=0", "attention causal=true rotary=true")
    everything.append((NextToken(2, 16, 64, ()).plan(net.graph, net.runtime.store.layout, Scheme()), 1e30))
    # Kernels that differ only in their sizes are compiled once.
    bodies = {
        re.sub(r"\d+", "", body): (count, body)
        for plan, flops in everything
        for count, body in lower(plan, False, flops).kernels
    }
    program = lower(everything[0][0], False, 0)
    program.kernels = {key: f"kernel{number}" for number, key in enumerate(bodies.values())}
    return files("layerwright.backends.cuda").joinpath("prelude.cuh").read_text() + program.source


@pytest.mark.parametrize("architecture", [75, 80, 90, 120])
def test_nvrtc_compiles_every_kernel_without_double_precision(every_kernel, architecture):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    _, program = nvrtc.nvrtcCreateProgram(every_kernel.encode(), b"kernels.cu", 0, [], [])
    options = [b"--std=c++17", b"--ftz=true", f"--gpu-architecture=sm_{architecture}".encode()]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    nvrtc.nvrtcGetProgramLog(program, log := bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1]))
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()[-3000:]
    nvrtc.nvrtcGetPTX(program, ptx := bytearray(nvrtc.nvrtcGetPTXSize(program)[1]))
    assert ptx.count(b".entry") == every_kernel.count("__global__")
    assert b".f64" not in ptx


def test_the_stand_in_has_the_signatures_of_the_real_bindings():
    real = pytest.importorskip("nvmath.bindings.cublasLt")
    functions = [each for name, each in vars(cublaslt).items() if inspect.isfunction(each) and not name.startswith("_")]
    assert len(functions) == 7
    for function in functions:
        declared = re.search(r"\((.*?)\)", getattr(real, function.__name__).__doc__)[1]
        assert [each.split()[-1] for each in declared.split(",") if each] == list(
            inspect.signature(function).parameters
        )
    assert all(real.MatmulDescAttribute[each.name] == each for each in cublaslt.MatmulDescAttribute)
