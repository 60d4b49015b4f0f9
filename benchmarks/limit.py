"""The machine's arithmetic limit: FP32 multiply-adds in registers, on every core at once."""

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from layerwright.backends.cpu import native
from layerwright.backends.cpu.kernels.builder import Builder, Variable
from layerwright.backends.cpu.processor import host
from layerwright.compiler.requests import Step, Update
from layerwright.core.devices import default_threads
from layerwright.losses import MeanSquaredError
from layerwright.optimizers import Adam

CHAINS, ROUNDS = 12, 20_000_000


@dataclass(frozen=True)
class MultiplyAdds:
    def llvm(self, processor):
        b = Builder(processor)
        factor = b.load_vector(b.function.args[0])
        totals = [Variable(b, b.floats([float(i)] * b.lanes)) for i in range(CHAINS)]
        with b.loop(b.number(0)):
            for total in totals:
                total.set(b.multiply_add(total.get(), factor, factor, "fp32"))
        for i, total in enumerate(totals):
            b.store_vector(total.get(), b.offset(b.function.args[0], i * b.lanes))
        return b.finish()


def peak_flops():
    kernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(*native.load([MultiplyAdds()], host()))

    def run(_):
        started = time.perf_counter()
        kernel((ctypes.c_float * (16 * CHAINS))(), (ctypes.c_int64 * 1)(ROUNDS))
        return 2 * CHAINS * host().lanes * ROUNDS / (time.perf_counter() - started)

    with ThreadPoolExecutor(default_threads()) as pool:
        return max(sum(pool.map(run, range(default_threads()))) for _ in range(10))


def training_flops(workload):
    """Of the matrix products for one sample, forward and backward."""
    net = workload.network()
    targets = ((net.graph.shape(net.graph.outputs[0]), "float32"),)
    step = Step(1, (("input", workload.shape),), targets, (MeanSquaredError(),), Update(Adam()))
    return net.runtime.plan(step).lowered.plan.flops
