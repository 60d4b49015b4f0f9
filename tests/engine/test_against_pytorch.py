"""The same prediction, loss and gradient as PyTorch, from the same weights. Skipped without the `bench` extra."""

import numpy as np
import pytest

from benchmarks.workloads import MAIN
from tests.engine.checks import inputs_for, network_for
from tests.engine.table import IDS, IMAGE, SEQUENCE, VECTOR

pytest.importorskip("torch")
from benchmarks.peers.in_torch import ACTIVATIONS, differences

ROWS = [
    *((f"activation activation={name}", VECTOR) for name in ACTIVATIONS),
    ("conv1d filters=18 kernel=4 stride=2 margin=2 dilation=2 groups=2", (11, 6)),
    ("conv2d filters=21 padding=same activation=relu", IMAGE),
    ("conv2d filters=9 kernel=3,2 stride=2,3 dilation=2,1 margin=1,2 groups=3", IMAGE),
    ("conv2d filters=6 groups=6 padding=same", IMAGE),
    *((f"{kind}_pool1d size=3 stride=2 margin=1", SEQUENCE) for kind in ("max", "average")),
    *((f"{kind}_pool2d size=3,2 stride=2 margin=1", IMAGE) for kind in ("max", "average")),
    *(
        (kind, shape)
        for kind in ("global_average_pool", "global_max_pool", "upsample", "batch_norm")
        for shape in (SEQUENCE, IMAGE)
    ),
    *((kind, SEQUENCE) for kind in ("first_step", "last_step", "layer_norm", "rms_norm", "split", "permute", "swiglu")),
    ("multiply", SEQUENCE, SEQUENCE),
    *(
        (f"{kind} units=19 {more}", SEQUENCE)
        for kind in ("rnn", "lstm", "gru")
        for more in ("bidirectional=true", "sequence=true")
    ),
    ("embedding vocabulary=11 positions=learned", IDS),
    ("attention heads=3", SEQUENCE, (19, 5)),
    ("attention heads=4 key_heads=2 causal=true rotary=true", (150, 24)),
    ("transformer_block heads=2", SEQUENCE),
    ("transformer_block heads=2 norm=rms norm_first=false activation=swiglu", SEQUENCE),
    ("residual_block filters=6", IMAGE),
    ("residual_block filters=9 stride=2", IMAGE),
]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_layer(row):
    net = network_for(*row)
    y = np.random.default_rng(0).standard_normal((5, *net.graph.shape("tested")), np.float32)
    assert max(differences(net, inputs_for(net, 5), y, "mse").values()) < 2e-5


@pytest.mark.parametrize("name", MAIN)
def test_workload(name):
    workload = MAIN[name]
    x, y = workload.data(workload.batch)
    assert max(differences(workload.network(), {"input": x}, y, workload.loss).values()) < 1e-3
