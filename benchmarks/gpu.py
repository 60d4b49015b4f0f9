"""Training speed and GPU memory beside PyTorch (eager and compiled, both as CUDA graphs) and JAX, at equal precision.

python -m benchmarks.gpu [main | large | NAME...] [--precision bf16 | tf32 | fp32]

All the processes first run at once, untimed, so that their compilers fill their caches side by side.
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from benchmarks.measure import best_of, measure, table_head, table_row
from benchmarks.workloads import LARGE, MAIN

MODES = {"layerwright": [""], "torch": ["eager", "compile"], "jax": ["step", "scan"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["main"])
    parser.add_argument("--precision", default="bf16", choices=["bf16", "tf32", "fp32"])
    options = parser.parse_args()
    names = [name for each in options.names for name in {"main": MAIN, "large": LARGE}.get(each, [each])]
    modes = {library: [f"cuda-{options.precision}-{mode}" for mode in own] for library, own in MODES.items()}
    with tempfile.TemporaryDirectory() as cache:
        environment = {"JAX_COMPILATION_CACHE_DIR": cache, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

        def warm_up(run):
            with suppress(RuntimeError):  # they may not all fit in memory at once; a real fault shows again below
                measure(*run, environment=environment)

        with ThreadPoolExecutor(8) as pool:
            pool.map(warm_up, [(name, library, mode) for name in names for library in modes for mode in modes[library]])
        print(f"Samples a second in {options.precision.upper()}.\n")
        table_head("Workload", "Layerwright", "PyTorch", "JAX", "Ratio", "GPU MB", "PyTorch's", "JAX's")
        for name in names:
            results = [best_of(name, library, *own, environment=environment) for library, own in modes.items()]
            ours, *peers = (each["speed"] for each in results)
            table_row(name, ours, *peers, f"{ours / max(peers):.2f}", *(each["peak"] / 1e6 for each in results))


if __name__ == "__main__":
    main()
