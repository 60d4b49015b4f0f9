"""Prediction speed in FP32 beside PyTorch (the better of eager and compiled with frozen weights) and ONNX Runtime.

python -m benchmarks.prediction
"""

from benchmarks.limit import peak_flops
from benchmarks.measure import best_of, table_head, table_row
from benchmarks.workloads import MAIN


def main():
    limit = peak_flops()
    print("Microseconds a call.\n")
    table_head(
        "Workload", "Batch", "Layerwright", "PyTorch", "ONNX Runtime", "To PyTorch", "To ONNX Runtime", "Of the limit"
    )
    for name, workload in MAIN.items():
        for rows in (1, 256):
            libraries = [("layerwright", "fp32"), ("torch", "eager", "compile"), ("onnxruntime", "fp32")]
            ours, *peers = (best_of(name, *library, rows=rows)["speed"] for library in libraries)
            share = ours * workload.network().summary().flops / limit
            times = (1e6 * rows / speed for speed in (ours, *peers))
            table_row(name, str(rows), *times, *(f"{ours / peer:.2f}" for peer in peers), f"{share:.0%}")


if __name__ == "__main__":
    main()
