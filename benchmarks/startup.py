"""Seconds from the start of a process to its first trained step of mlp-small, beside PyTorch.

python -m benchmarks.startup
"""

import os
import subprocess
import sys
import tempfile
import time
from statistics import median

from benchmarks.measure import table_head, table_row

OURS = """
import numpy as np, layerwright as lw
net = lw.Network(input_shape=(20,))
for units, activation in ((64, "relu"), (64, "relu"), (1, "identity")):
    net.add("dense", units=units, activation=activation)
lw.fit(net, np.ones((32, 20), "float32"), np.ones((32, 1), "float32"), epochs=1)
"""
PYTORCH = """
import torch
from torch import nn
net = nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1))
optimizer = torch.optim.Adam(net.parameters(), fused=True)
nn.functional.mse_loss(net(torch.ones(32, 20)), torch.ones(32, 1)).backward()
optimizer.step()
"""


def seconds(script, **environment):
    started, command = time.time(), [sys.executable, "-c", script + "import time; print(time.time())"]
    return (
        float(subprocess.run(command, capture_output=True, check=True, env=os.environ | environment).stdout) - started
    )


def main():
    with tempfile.TemporaryDirectory() as cache:
        cold, *warm = (seconds(OURS, LAYERWRIGHT_CACHE=cache) for _ in range(8))
    pytorch = median(seconds(PYTORCH) for _ in range(5))
    table_head("Start", "Seconds", "Of PyTorch's")
    for name, value in {"PyTorch": pytorch, "Warm kernel cache": median(warm), "Cold kernel cache": cold}.items():
        table_row(name, f"{value:.2f}", f"{value / pytorch:.2f}")


if __name__ == "__main__":
    main()
