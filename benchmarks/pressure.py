"""Training when memory or cores are short: with recomputation, and beside one busy process.

python -m benchmarks.pressure
"""

import subprocess
import sys

import layerwright as lw
from benchmarks.measure import measure, table_head, table_row
from benchmarks.workloads import DEEP_TRANSFORMER, MAIN


def recomputation():
    net, batch = DEEP_TRANSFORMER.network(), DEEP_TRANSFORMER.batch
    table_head("12-block transformer", "Activations MB", "Peak MB", "Samples a second")
    for title, mode in {"Plain": "fp32", "With recomputation": "recompute"}.items():
        summary = net.summary(batch, lw.TrainingSettings(recompute=mode == "recompute"))
        result = measure("transformer-12", "layerwright", mode)
        table_row(title, summary.activation_bytes / 1e6, result["peak"] / 1e6, result["speed"])


def busy_machine():
    print()
    table_head("Workload", "Idle", "Beside a busy process", "Share")
    for name in MAIN:
        idle = measure(name, "layerwright", "fp32")["speed"]
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                speed = measure(name, "layerwright", "fp32")["speed"]
            finally:
                busy.kill()
        table_row(name, idle, speed, f"{speed / idle:.0%}")


if __name__ == "__main__":
    recomputation()
    busy_machine()
