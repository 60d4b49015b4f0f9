"""Training speed and peak memory beside PyTorch and JAX, each at its best, after checking that PyTorch agrees.

python -m benchmarks.training [main | other | NAME...] [--avx2]
"""

import argparse
from statistics import geometric_mean

from benchmarks.limit import peak_flops, training_flops
from benchmarks.measure import AVX2, best_of, table_head, table_row
from benchmarks.peers.in_torch import differences
from benchmarks.workloads import ALL, MAIN, OTHER


def check_against_pytorch(name):
    workload = ALL[name]
    x, y = workload.data(min(workload.batch, 32))
    found = differences(workload.network(), {"input": x}, y, workload.loss)
    # One ReLU or pooling window that falls the other way moves a gradient far more than rounding does.
    if max(found["prediction"], found["loss"]) > 1e-4 or found["gradient"] > 2e-2:
        raise SystemExit(f"{name} differs from PyTorch: {found}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["main"])
    parser.add_argument(
        "--avx2", action="store_true", help="restrict Layerwright and PyTorch to AVX2, and leave JAX out"
    )
    options = parser.parse_args()
    names = [name for each in options.names for name in {"main": MAIN, "other": OTHER}.get(each, [each])]
    environment, limit, ratios = AVX2 if options.avx2 else {}, peak_flops() / (2 if options.avx2 else 1), []
    print(f"Samples a second. The arithmetic limit is {limit / 1e9:.0f} GFLOP/s.\n")
    table_head("Workload", "Layerwright", "PyTorch", "JAX", "Ratio", "Of the limit", "Peak MB", "Of PyTorch's")
    for name in names:
        check_against_pytorch(name)
        torch = best_of(name, "torch", "eager", "compile", environment=environment)
        # Inside scan, JAX convolves some twenty times more slowly; cnn shows that in every run.
        modes = ["step"] if name in OTHER and len(ALL[name].shape) == 3 else ["step", "scan"]
        jax = {"speed": 0} if options.avx2 else best_of(name, "jax", *modes)
        ours = best_of(name, "layerwright", "fp32", environment=environment)
        ratios.append(ours["speed"] / max(torch["speed"], jax["speed"]))
        share, memory = ours["speed"] * training_flops(ALL[name]) / limit, ours["peak"] / torch["peak"]
        speeds = (each["speed"] for each in (ours, torch, jax))
        table_row(name, *speeds, f"{ratios[-1]:.2f}", f"{share:.0%}", ours["peak"] / 1e6, f"{memory:.0%}")
    print(f"\nGeometric mean of the ratios: {geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
