"""Times one workload in one library, in a process of its own, and prints the result as JSON."""

import json
import os
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.workloads import ALL

SECONDS = 1.5
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    # PyTorch would reuse code that it generated for wider vectors.
    "TORCHINDUCTOR_CACHE_DIR": str(Path(tempfile.gettempdir(), "torchinductor-avx2")),
}


def seconds_per_call(function):
    """The median of several samples, after a warm-up. A sample is as many calls as fill 20 ms."""
    function()
    started = time.perf_counter()
    function()
    calls, samples = max(1, int(0.02 / (time.perf_counter() - started))), []
    while len(samples) < 2 or time.perf_counter() - started < SECONDS:
        began = time.perf_counter()
        for _ in range(calls):
            function()
        samples.append((time.perf_counter() - began) / calls)
    return median(samples)


def peak_bytes():
    """This process's own high-water mark; `getrusage` would count the parent's memory at the time of the fork."""
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024


def gpu_peak_bytes(library):
    if library == "layerwright":
        return import_module("cupy").get_default_memory_pool().total_bytes()
    return import_module(f"benchmarks.peers.in_{library}").gpu_peak_bytes()


def ours(workload, mode, rows):
    import layerwright as lw

    precision = next((each for each in ("bf16", "tf32") if each in mode), "fp32")
    net, (x, y) = workload.network(device="cuda" if "cuda" in mode else "cpu", precision=precision), workload.data(rows)
    if rows:
        net = net if mode == "fp32" else net.compact(mode)
        return lambda: net.predict(x)
    options = {
        "loss": workload.loss,
        "optimizer": "adam",
        "batch_size": workload.batch,
        "recompute": mode == "recompute",
    }
    return lambda: lw.fit(net, x, y, epochs=1, **options)


def theirs(library, workload, mode, rows, folder):
    peer = import_module(f"benchmarks.peers.in_{library}")
    given = json.loads((folder / "graph.json").read_text()), dict(np.load(folder / "tensors.npz"))
    return peer.predictor(*given, workload.data(rows)[0], mode) if rows else peer.trainer(*given, workload, mode)


def measure(name, library, mode="", rows=0, environment=None):
    """Samples a second and peak bytes: of training, or with `rows` of predicting that many at once."""
    with tempfile.TemporaryDirectory() as folder:
        net = ALL[name].network()
        Path(folder, "graph.json").write_text(json.dumps(net.graph.to_json()))
        np.savez(Path(folder, "tensors.npz"), **net.parameters, **net.states)
        command = [sys.executable, "-m", "benchmarks.measure", name, library, mode, str(rows), folder]
        done = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | (environment or {}), check=False
        )
    if done.returncode:
        raise RuntimeError(f"{library} {mode} failed on {name}:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def best_of(name, library, *modes, **options):
    """The highest speed and the lowest peak among a library's modes."""
    results = [measure(name, library, mode, **options) for mode in modes]
    return {"speed": max(each["speed"] for each in results), "peak": min(each["peak"] for each in results)}


def table_row(*cells):
    texts = (
        cell if isinstance(cell, str) else f"{cell:,.{0 if cell >= 100 else 1}f}" if cell else "" for cell in cells
    )
    print("| " + " | ".join(texts) + " |", flush=True)


def table_head(*titles):
    table_row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))


def main(name, library, mode, rows, folder):
    workload, rows = ALL[name], int(rows)
    function = (
        ours(workload, mode, rows) if library == "layerwright" else theirs(library, workload, mode, rows, Path(folder))
    )
    speed = (rows or workload.batch * workload.batches) / seconds_per_call(function)
    print(json.dumps({"speed": speed, "peak": gpu_peak_bytes(library) if "cuda" in mode else peak_bytes()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
