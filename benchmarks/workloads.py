"""The networks that are timed. They are plain data, so that a peer's process never imports Layerwright."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Workload:
    shape: tuple[int, ...]
    layers: tuple[str, ...]
    loss: str
    batch: int
    batches: int
    """In one epoch: enough for a timing, and few enough that the data counts little in peak memory."""

    def network(self, **compile_options):
        import layerwright as lw

        net = lw.Network(self.shape)
        for layer in self.layers:
            net.add(lw.Layer.registry.resolve(layer))
        return net.compile(**{"device": "cpu"} | compile_options)

    def data(self, rows=None):
        random, rows = np.random.default_rng(0), rows or self.batch * self.batches
        first, outputs = self.layers[0], int(self.layers[-1].split("units=")[1].split()[0])
        if first.startswith("embedding"):
            x = random.integers(0, int(first.split("vocabulary=")[1].split()[0]), (rows, *self.shape))
        else:
            x = random.standard_normal((rows, *self.shape), np.float32)
        if self.loss == "mse":
            return x, random.standard_normal((rows, outputs), np.float32)
        return x, random.integers(0, outputs, x.shape if "tied_to" in self.layers[-1] else rows)


def mlp(*widths):
    return (*(f"dense units={width} activation=relu" for width in widths[:-1]), f"dense units={widths[-1]}")


def convolution_stages(*filters, kernel=3):
    stages = (
        (f"conv2d filters={n} kernel={kernel} padding=same activation=relu", "max_pool2d size=2") for n in filters
    )
    return (*(layer for stage in stages for layer in stage), "flatten")


def transformer(width=128, heads=4, hidden=512, blocks=2):
    block = f"transformer_block heads={heads} hidden={hidden}"
    return (f"embedding vocabulary=5000 width={width}", *[block] * blocks, "global_average_pool", "dense units=4")


RESNET_18 = (
    "conv2d filters=64 kernel=7 stride=2 margin=3 bias=false",
    "batch_norm activation=relu",
    "max_pool2d size=3 stride=2 margin=1",
    *(
        f"residual_block filters={n} stride={2 if first and n > 64 else 1}"
        for n in (64, 128, 256, 512)
        for first in (1, 0)
    ),
    "global_average_pool",
    "dense units=1000",
)
STRIDED = (
    *(
        layer
        for n in (32, 64, 128)
        for layer in (f"conv2d filters={n} stride=2 margin=1 bias=false", "batch_norm activation=relu")
    ),
    "global_average_pool",
    "dense units=10",
)
SEPARABLE = (
    "conv2d filters=32 padding=same activation=relu",
    *(
        layer
        for n, stride in ((32, 1), (64, 2), (128, 1))
        for layer in (
            f"conv2d filters={n} groups={n} stride={stride} margin=1",
            f"conv2d filters={2 * n} kernel=1 activation=relu",
        )
    ),
    "global_average_pool",
    "dense units=10",
)

MAIN = {
    "mlp-small": Workload((20,), mlp(64, 64, 1), "mse", 32, 1000),
    "mlp-wide": Workload((784,), mlp(512, 512, 10), "cross_entropy", 128, 60),
    "cnn": Workload((28, 28, 1), (*convolution_stages(32, 64), *mlp(128, 10)), "cross_entropy", 64, 24),
    "lstm": Workload((48, 8), ("lstm units=64", "dense units=1"), "mse", 64, 60),
    "transformer": Workload((64,), transformer(), "cross_entropy", 32, 12),
}

OTHER = {
    "mlp-odd": Workload((101,), mlp(300, 177, 7), "cross_entropy", 50, 300),
    "mlp-batch-8": replace(MAIN["mlp-wide"], batch=8, batches=200),
    "mlp-batch-1024": replace(MAIN["mlp-wide"], batch=1024, batches=12),
    "cnn-odd-5x5": Workload((30, 26, 3), (*convolution_stages(21, 50, kernel=5), *mlp(75, 7)), "cross_entropy", 37, 20),
    "cnn-strided-norm": Workload((64, 64, 3), STRIDED, "cross_entropy", 32, 16),
    "cnn-depthwise": Workload((32, 32, 3), SEPARABLE, "cross_entropy", 32, 16),
    "cnn-batch-8": replace(MAIN["cnn"], batch=8, batches=120),
    "cnn-batch-1024": replace(MAIN["cnn"], batch=1024, batches=3),
    "resnet-18": Workload((224, 224, 3), RESNET_18, "cross_entropy", 8, 2),
    "lstm-odd": Workload((37, 5), ("lstm units=50 sequence=true", "lstm units=93", "dense units=3"), "mse", 21, 60),
    "lstm-batch-8": replace(MAIN["lstm"], batch=8, batches=300),
    "lstm-batch-1024": replace(MAIN["lstm"], batch=1024, batches=6),
    "lstm-512": Workload((512, 32), ("lstm units=256", "dense units=1"), "mse", 16, 3),
    "gru": Workload((100, 16), ("gru units=128", "dense units=1"), "mse", 32, 16),
    "transformer-odd": Workload((50,), transformer(90, 3, 250, 3), "cross_entropy", 19, 16),
    "transformer-batch-8": replace(MAIN["transformer"], batch=8, batches=40),
    "transformer-512": Workload((512,), transformer(), "cross_entropy", 8, 4),
}

DEEP_TRANSFORMER = Workload((64,), transformer(blocks=12), "cross_entropy", 32, 3)
GPT_2 = (
    "embedding vocabulary=50257 width=768 positions=learned",
    *["transformer_block heads=12 hidden=3072 causal=true activation=gelu_tanh"] * 12,
    "layer_norm",
    "dense units=50257 tied_to=embedding_1 bias=false",
)
LARGE = {
    "mlp-1024": Workload((1024,), mlp(1024, 1024, 1024, 10), "cross_entropy", 8192, 16),
    "resnet-18-batch-128": replace(OTHER["resnet-18"], batch=128, batches=4),
    "gpt-2": Workload((1024,), GPT_2, "cross_entropy", 8, 4),
}

ALL = {**MAIN, **OTHER, **LARGE, "transformer-12": DEEP_TRANSFORMER}
