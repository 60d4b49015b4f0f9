"""A chain of layers in PyTorch, from their JSON and parameters. It also serves the tests as an oracle.

Images stay channels-last, attention projects with one matrix where it can, and recurrent layers are PyTorch's own.
"""

from functools import partial

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": F.relu,
    "leaky_relu": F.leaky_relu,
    "elu": F.elu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "silu": F.silu,
    "softplus": F.softplus,
    "softmax": lambda x: x.softmax(-1),
}
LOSSES = {"mse": F.mse_loss, "cross_entropy": lambda x, y: F.cross_entropy(x.flatten(0, -2), y.flatten())}


class Builder:
    """Each method gives a layer's forward function, and adds its parameters to the module."""

    def __init__(self, module, tensors, prefix):
        self.module, self.tensors, self.prefix = module, tensors, prefix

    def inner(self, name):
        return Builder(self.module, self.tensors, f"{self.prefix}{name}.")

    def array(self, name):
        return self.tensors.get(self.prefix + name)

    def parameter(self, array):
        if array is None:
            return None
        tensor = torch.tensor(np.ascontiguousarray(array))
        self.module.weights.append(tensor.contiguous(memory_format=torch.channels_last) if array.ndim == 4 else tensor)
        return self.module.weights[-1]

    def linear(self, *names):
        weights, biases = ([self.array(f"{name}{part}") for name in names] for part in ("weight", "bias"))
        weight = self.parameter(np.concatenate(weights, 1).T)
        bias = None if biases[0] is None else self.parameter(np.concatenate(biases))
        return lambda x: F.linear(x, weight, bias)

    def dense(self, activation, tied_to=None, **_):
        linear = partial(F.linear, weight=self.module.tables[f"{tied_to}."]) if tied_to else self.linear("")
        return lambda x: ACTIVATIONS[activation](linear(x))

    def activation(self, activation, **_):
        return ACTIVATIONS[activation]

    def flatten(self, **_):
        return lambda x: x.flatten(1)

    def multiply(self, **_):
        return torch.mul

    def split(self, parts, index, axis, **_):
        return lambda x: x.chunk(parts, axis + (axis >= 0))[index]

    def permute(self, order, **_):
        return lambda x: x.permute(0, *(axis + 1 for axis in order))

    def convolution(
        self, axes, stride=(1,), margin=(0,), padding="valid", dilation=(1,), groups=1, activation="identity", **_
    ):
        array = self.array("weight").transpose(3, 2, 0, 1)
        weight, bias = self.parameter(array if axes == 2 else array[:, :, 0]), self.parameter(self.array("bias"))
        stride, dilation, margin = (np.broadcast_to(each, axes).tolist() for each in (stride, dilation, margin))
        function = F.conv2d if axes == 2 else F.conv1d
        pads = (
            margin
            if padding == "valid"
            else [d * (k - 1) // 2 for d, k in zip(dilation, weight.shape[2:], strict=True)]
        )
        return channels_first(
            lambda x: ACTIVATIONS[activation](function(x, weight, bias, stride, pads, dilation, groups))
        )

    def conv1d(self, **properties):
        return self.convolution(1, **properties)

    def conv2d(self, **properties):
        return self.convolution(2, **properties)

    def max_pool1d(self, size, stride, margin, **_):
        return channels_first(lambda x: F.max_pool1d(x, size, stride or size, margin))

    def max_pool2d(self, size, stride, margin, **_):
        return channels_first(lambda x: F.max_pool2d(x, both(size), both(stride or size), both(margin)))

    def average_pool1d(self, size, stride, margin, **_):
        return channels_first(lambda x: F.avg_pool1d(x, size, stride or size, margin, count_include_pad=False))

    def average_pool2d(self, size, stride, margin, **_):
        return channels_first(lambda x: F.avg_pool2d(x, size, stride or size, margin, count_include_pad=False))

    def global_average_pool(self, **_):
        return lambda x: x.mean(tuple(range(1, x.ndim - 1)))

    def global_max_pool(self, **_):
        return lambda x: x.amax(tuple(range(1, x.ndim - 1)))

    def first_step(self, **_):
        return lambda x: x[:, 0]

    def last_step(self, **_):
        return lambda x: x[:, -1]

    def upsample(self, factor, **_):
        return channels_first(lambda x: F.interpolate(x, scale_factor=factor))

    def batch_norm(self, activation="identity", **_):
        gain, bias = self.parameter(self.array("gain")), self.parameter(self.array("bias"))
        mean, variance = (torch.tensor(self.array(name)) for name in ("mean", "variance"))
        module = self.module
        return channels_first(
            lambda x: ACTIVATIONS[activation](F.batch_norm(x, mean, variance, gain, bias, module.training))
        )

    def layer_norm(self, epsilon, **_):
        gain, bias = self.parameter(self.array("gain")), self.parameter(self.array("bias"))
        return lambda x: F.layer_norm(x, gain.shape, gain, bias, epsilon)

    def rms_norm(self, epsilon, **_):
        gain = self.parameter(self.array("gain"))
        return lambda x: F.rms_norm(x, gain.shape, gain, epsilon)

    def recurrent(self, kind, units, sequence, bidirectional, **_):
        features, width = self.array("input_weight").shape
        cell = getattr(nn, kind.upper())(features, units, batch_first=True, bidirectional=bidirectional)
        for ours, theirs in [("", "l0"), ("reverse_", "l0_reverse")][: 1 + bidirectional]:
            bias = self.array(f"{ours}bias")
            values = {
                "weight_ih": self.array(f"{ours}input_weight").T,
                "weight_hh": self.array(f"{ours}state_weight").T,
                "bias_ih": bias[:width],
                "bias_hh": np.r_[np.zeros(2 * width - len(bias)), bias[width:]],
            }
            for name, value in values.items():
                getattr(cell, f"{name}_{theirs}").data.copy_(torch.tensor(value))
        self.module.cells.append(cell)

        def forward(x):
            outputs, state = cell(x)
            return outputs if sequence else torch.cat(list(state[0] if kind == "lstm" else state), -1)

        return forward

    rnn = lstm = gru = recurrent

    def embedding(self, **_):
        weight, positions = self.parameter(self.array("weight")), self.parameter(self.array("position_weight"))
        self.module.tables[self.prefix] = weight
        return lambda ids: (
            F.embedding(ids, weight) if positions is None else F.embedding(ids, weight) + positions[: ids.shape[1]]
        )

    def attention(self, heads, causal, rotary, rotary_base, cross=False, **_):
        sizes = [self.array(f"{name}.weight").shape[1] for name in ("query", "key", "value")]
        projections = (
            [self.linear("query."), self.linear("key.", "value.")]
            if cross
            else [self.linear("query.", "key.", "value.")]
        )
        output, width = self.linear("output."), sizes[0] // heads

        def forward(x, memory=None):
            parts = (
                (projections[0](x), *projections[1](memory).chunk(2, -1))
                if cross
                else projections[0](x).split(sizes, -1)
            )
            q, k, v = (part.unflatten(-1, (-1, width)).transpose(1, 2) for part in parts)
            if rotary:
                q, k = rotated(q, rotary_base), rotated(k, rotary_base)
            attended = F.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=sizes[0] != sizes[1])
            return output(attended.transpose(1, 2).flatten(2))

        return forward

    def swiglu(self, **_):
        gate, up, down = (self.linear(f"{name}.") for name in ("gate", "up", "down"))
        return lambda x: down(F.silu(gate(x)) * up(x))

    def transformer_block(self, norm, norm_first, activation, **properties):
        if activation == "swiglu":
            feed_forward = self.inner("swiglu").swiglu()
        else:
            up, down = self.inner("up").dense(activation), self.linear("down.")
            feed_forward = lambda x: down(up(x))  # noqa: E731
        parts = {"attention": self.inner("attention").attention(**properties), "feed_forward": feed_forward}
        steps = [
            (part, getattr(self.inner(f"{name}_norm"), f"{norm}_norm")(**properties)) for name, part in parts.items()
        ]

        def forward(x):
            for part, normalise in steps:
                x = x + part(normalise(x)) if norm_first else normalise(x + part(x))
            return x

        return forward

    def residual_block(self, stride, kernel, activation, **_):
        def normalised(name, stride, margin, activation="identity"):
            convolve, normalise = (
                self.inner(name).convolution(2, stride, margin),
                self.inner(f"{name}_norm").batch_norm(activation),
            )
            return lambda x: normalise(convolve(x))

        first, second = normalised("first", stride, kernel // 2, activation), normalised("second", 1, kernel // 2)
        shortcut = (
            ACTIVATIONS["identity"] if self.array("shortcut.weight") is None else normalised("shortcut", stride, 0)
        )
        return lambda x: ACTIVATIONS[activation](second(first(x)) + shortcut(x))


def both(values):
    return [values[0], values[-1]]


def channels_first(function):
    def forward(x):
        y = function(x.permute(0, x.ndim - 1, *range(1, x.ndim - 1)))
        return y.permute(0, *range(2, y.ndim), 1)

    return forward


def rotated(x, base):
    half = x.shape[-1] // 2
    angles = torch.outer(torch.arange(x.shape[-2]), base ** -(torch.arange(half) / half)).repeat(1, 2)
    return x * angles.cos() + torch.cat([-x[..., half:], x[..., :half]], -1) * angles.sin()


class Model(nn.Module):
    """`graph` is a graph's JSON, with its layers in order; the last one is the output."""

    def __init__(self, graph, tensors):
        super().__init__()
        self.weights, self.cells, self.steps, self.tables = nn.ParameterList(), nn.ModuleList(), [], {}
        self.inputs = [row["label"] for row in graph["layers"] if not row["sources"]]
        for row in graph["layers"]:
            if row["sources"]:
                build = getattr(Builder(self, tensors, row["label"] + "."), row["layer"]["kind"])
                self.steps.append((row["label"], build(**row["layer"], cross=len(row["sources"]) > 1), row["sources"]))
        self.last_use = {source: label for label, _, sources in self.steps for source in sources}

    def forward(self, *inputs):
        results = dict(zip(self.inputs, inputs, strict=True))
        for label, function, sources in self.steps:
            results[label] = function(
                *(results.pop(each) if self.last_use[each] == label else results[each] for each in sources)
            )
        return results[label]


def differences(net, inputs, y, loss):
    """How far Layerwright's prediction, loss and gradient are from PyTorch's, relative to their size."""
    from layerwright.training import gradients

    def relative(ours, theirs):
        return float(torch.linalg.norm(torch.as_tensor(ours) - theirs.detach()) / torch.linalg.norm(theirs.detach()))

    graph, tensors = net.graph.to_json(), [torch.tensor(each) for each in inputs.values()]
    model = Model(graph, {**net.parameters, **net.states})
    prediction = relative(net.predict(inputs), model.eval()(*tensors))
    their_loss = LOSSES[loss](model.train()(*tensors), torch.tensor(y))
    their_loss.backward()
    our_loss, found = gradients(net, inputs, y, loss)
    # The same layout, filled with our gradients. PyTorch's second recurrent bias repeats the first.
    twin = Model(graph, {**found, **net.states})
    pairs = [
        (a, b.grad)
        for (name, a), b in zip(twin.named_parameters(), model.parameters(), strict=True)
        if "bias_hh" not in name
    ]
    gradient = relative(*(torch.cat([pair[side].detach().flatten() for pair in pairs]) for side in (0, 1)))
    return {"prediction": prediction, "loss": relative(our_loss, their_loss), "gradient": gradient}


def trainer(graph, tensors, workload, mode):
    """A function that trains one epoch. On a GPU the whole step is a CUDA graph."""
    device = "cuda" if "cuda" in mode else "cpu"
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = "tf32" in mode
    torch.backends.cudnn.benchmark = True
    x, y = (torch.from_numpy(each).to(device) for each in workload.data())
    with torch.device(device):
        model = Model(graph, tensors)
    optimizer = torch.optim.Adam(model.parameters(), fused=True, capturable=device == "cuda")

    def loss_of(x, y):
        with torch.autocast(device, torch.bfloat16, enabled="bf16" in mode, cache_enabled=device == "cpu"):
            return LOSSES[workload.loss](model(x), y)

    loss_of = torch.compile(loss_of) if "compile" in mode else loss_of

    def step(rows):
        optimizer.zero_grad()
        loss_of(x[rows], y[rows]).backward()
        optimizer.step()

    step = captured(step, torch.arange(workload.batch, device=device)) if device == "cuda" else step

    def epoch():
        for rows in torch.randperm(len(x), device=device).view(-1, workload.batch):
            step(rows)
        if device == "cuda":
            torch.cuda.synchronize()

    return epoch


def captured(step, fixed_rows):
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step(fixed_rows)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        step(fixed_rows)

    def replay(rows):
        fixed_rows.copy_(rows)
        graph.replay()

    return replay


def gpu_peak_bytes():
    return torch.cuda.max_memory_allocated()


def predictor(graph, tensors, x, mode):
    model, x = Model(graph, tensors).eval().requires_grad_(False), torch.from_numpy(x)
    torch.set_grad_enabled(False)
    model = torch.compile(model, options={"freezing": True}) if mode == "compile" else model
    return lambda: model(x)
