"""Each layer's forward pass in plain float64 NumPy, written apart from the engine: the oracle of the generic tests."""

import zlib
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from layerwright import layers
from layerwright.graph import in_order

ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.where(x > 0, x, 0.01 * x),
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "sigmoid": special.expit,
    "tanh": np.tanh,
    "gelu": lambda x: x * special.ndtr(x),
    "gelu_tanh": lambda x: 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    "silu": lambda x: x * special.expit(x),
    "softplus": lambda x: np.logaddexp(0, x),
    "softmax": lambda x: special.softmax(x, -1),
}

FORWARD = {}


def forward_of(*kinds):
    def register(function):
        FORWARD.update(dict.fromkeys(kinds, function))
        return function

    return register


def _mixed(bits):
    bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
    return bits ^ bits >> 16


class Context:
    """One layer's tensors by their short names."""

    def __init__(self, tensors, prefix, training):
        self.tensors, self.prefix, self.training = tensors, prefix, training

    def __getitem__(self, name):
        return self.tensors[self.prefix + name]

    def get(self, name):
        return self.tensors.get(self.prefix + name, 0.0)

    def run(self, name, layer, *sources):
        return FORWARD[layer.kind](layer, Context(self.tensors, f"{self.prefix}{name}.", self.training), *sources)

    def dropout(self, x, rate, name="dropout"):
        """The pattern of the step whose seed is 0."""
        if not (self.training and rate):
            return x
        seed = np.uint32(zlib.crc32((self.prefix + name).encode()) >> 1)
        rows, columns = np.indices((x.size // x.shape[-1], x.shape[-1]), np.uint32)
        uniform = (_mixed(_mixed(seed ^ _mixed(rows)) + columns) >> 8) / 2**24
        return np.where(uniform.reshape(x.shape) < np.float32(rate), 0, x / (1 - rate))


def forward(graph, tensors, inputs, training=False):
    """The results of all layers, by label."""
    results = {}
    for node in in_order(graph.nodes):
        sources = [results[source] for source in node.sources] or [inputs[node.label]]
        results[node.label] = Context(tensors, "", training).run(node.label, node.layer, *sources)
    return results


def _axis(axis):
    return axis + 1 if axis >= 0 else axis


def _or(given, measured):
    return np.array(given) if given else measured


FORWARD.update(
    input=lambda layer, c, x: np.moveaxis(x, 1, -1) if layer.layout == "nchw" else x,
    activation=lambda layer, c, x: ACTIVATIONS[layer.activation](x),
    dropout=lambda layer, c, x: c.dropout(x, layer.rate),
    add=lambda layer, c, *xs: sum(xs),
    average=lambda layer, c, *xs: sum(xs) / len(xs),
    multiply=lambda layer, c, *xs: reduce(np.multiply, xs),
    concatenate=lambda layer, c, *xs: np.concatenate(xs, _axis(layer.axis)),
    split=lambda layer, c, x: np.split(x, layer.parts, _axis(layer.axis))[layer.index],
    flatten=lambda layer, c, x: x.reshape(len(x), -1),
    reshape=lambda layer, c, x: x.reshape(len(x), *layer.shape),
    permute=lambda layer, c, x: x.transpose(0, *(axis + 1 for axis in layer.order)),
    scaling=lambda layer, c, x: (x - _or(layer.centre, c["centre"])) / _or(layer.spread, c["spread"]),
    unscaling=lambda layer, c, x: x * _or(layer.spread, c["spread"]) + _or(layer.centre, c["centre"]),
    clamp=lambda layer, c, x: np.clip(x, _or(layer.minimum, -np.inf), _or(layer.maximum, np.inf)),
    upsample=lambda layer, c, x: reduce(lambda x, axis: x.repeat(layer.factor, axis), range(1, x.ndim - 1), x),
    global_average_pool=lambda layer, c, x: x.mean(tuple(range(1, x.ndim - 1))),
    global_max_pool=lambda layer, c, x: x.max(tuple(range(1, x.ndim - 1))),
    first_step=lambda layer, c, x: x[:, 0],
    last_step=lambda layer, c, x: x[:, -1],
    masking=lambda layer, c, x: x,
    rms_norm=lambda layer, c, x: x / np.sqrt((x * x).mean(-1, keepdims=True) + layer.epsilon) * c["gain"],
)


@forward_of("dense")
def dense(layer, c, x):
    weight = c.tensors[f"{layer.tied_to}.weight"] if layer.tied_to else c["weight"]
    product = x @ (weight.T if layer.tied_to and layer.transposed else weight)
    return c.dropout(ACTIVATIONS[layer.activation](product + c.get("bias")), layer.dropout)


@forward_of("periodic")
def periodic(layer, c, x):
    gain, count = 1 + 6 * c["gain"], x.shape[1] if layer.features is None else layer.features
    if not count:
        return x * gain
    waves = np.tile(gain[:count], layer.waves) * np.cos(
        c["frequency"] * np.tile(x[:, :count], layer.waves) + c["phase"]
    )
    return np.concatenate([x * gain, waves], 1)


@forward_of("layer_norm")
def layer_norm(layer, c, x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + layer.epsilon) * c["gain"] + c["bias"]


@forward_of("batch_norm")
def batch_norm(layer, c, x):
    axes = tuple(range(x.ndim - 1))
    mean, variance = (x.mean(axes), x.var(axes)) if c.training and not layer.frozen else (c["mean"], c["variance"])
    return ACTIVATIONS[layer.activation]((x - mean) / np.sqrt(variance + layer.epsilon) * c["gain"] + c["bias"])


def padding_of(layer, shape, size, stride, dilation):
    """(before, after) for each spatial axis."""
    pads = []
    for extent, k, s, d, margin in zip(
        shape, size, stride, dilation, np.broadcast_to(layer.margin, len(shape)), strict=True
    ):
        total = (k - 1) * d if len(shape) == 1 else max(0, (-(-extent // s) - 1) * s + (k - 1) * d + 1 - extent)
        before, after = {"valid": (0, 0), "same": (total // 2, total - total // 2), "causal": (total, 0)}[layer.padding]
        pads.append((int(before + margin), int(after + margin)))
    return pads


def windows(layer, x, size, stride, dilation=(1,), fill=0.0):
    """(batch, *positions, channels, elements of the window)."""
    axes = x.ndim - 2
    size, stride, dilation = (np.broadcast_to(each, axes) for each in (size, stride, dilation))
    x = np.pad(x, [(0, 0), *padding_of(layer, x.shape[1:-1], size, stride, dilation), (0, 0)], constant_values=fill)
    views = sliding_window_view(x, (size - 1) * dilation + 1, tuple(range(1, axes + 1)))
    views = views[:, *(slice(None, None, s) for s in stride), :, *(slice(None, None, d) for d in dilation)]
    return views.reshape(*views.shape[: axes + 2], -1)


@forward_of("conv1d", "conv2d")
def convolution(layer, c, x):
    patches = np.split(windows(layer, x, layer.kernel, layer.stride, layer.dilation), layer.groups, -2)
    weights = np.split(c["weight"].reshape(-1, *c["weight"].shape[-2:]), layer.groups, -1)
    y = np.concatenate([np.tensordot(p, w, ((-1, -2), (0, 1))) for p, w in zip(patches, weights, strict=True)], -1)
    return ACTIVATIONS[layer.activation](y + c.get("bias"))


@forward_of("max_pool1d", "max_pool2d", "average_pool1d", "average_pool2d")
def pooling(layer, c, x):
    patches = windows(layer, x, layer.size, layer.stride or layer.size, fill=np.nan)
    return (np.nanmax if layer.kind.startswith("max") else np.nanmean)(patches, -1)


def _cell(kind, from_input, from_state, bias, h, memory):
    if kind == "rnn":
        return np.tanh(from_input + from_state + bias), memory
    if kind == "lstm":
        i, f, g, o = np.split(from_input + from_state + bias, 4, -1)
        memory = special.expit(f) * memory + special.expit(i) * np.tanh(g)
        return special.expit(o) * np.tanh(memory), memory
    (xr, xz, xn), (hr, hz, hn), (br, bz, bx, bh) = (
        np.split(from_input, 3, -1),
        np.split(from_state, 3, -1),
        np.split(bias, 4),
    )
    z = special.expit(xz + hz + bz)
    return (1 - z) * np.tanh(xn + bx + special.expit(xr + hr + br) * (hn + bh)) + z * h, memory


@forward_of("rnn", "lstm", "gru")
def recurrent(layer, c, x):
    directions = []
    for prefix, step in [("", 1), ("reverse_", -1)][: 1 + layer.bidirectional]:
        h = memory = np.zeros((len(x), layer.units))
        outputs = []
        for now in x.swapaxes(0, 1)[::step]:
            products = now @ c[prefix + "input_weight"], h @ c[prefix + "state_weight"]
            h, memory = _cell(layer.kind, *products, c[prefix + "bias"], h, memory)
            outputs.append(h)
        directions.append(np.stack(outputs[::step], 1) if layer.sequence else h)
    return np.concatenate(directions, -1)


@forward_of("embedding")
def embedding(layer, c, ids):
    vectors, (step, feature) = c["weight"][ids], np.indices((ids.shape[1], layer.width))
    if layer.positions == "learned":
        vectors = vectors + c["position_weight"][: ids.shape[1]]
    elif layer.positions == "sinusoidal":
        vectors = vectors + np.sin(step / 10000 ** (feature // 2 * 2 / layer.width) + feature % 2 * np.pi / 2)
    return c.dropout(vectors, layer.dropout)


def _rotated(x, base):
    half = x.shape[-1] // 2
    turned = (x[..., :half] + 1j * x[..., half:]) * np.exp(
        1j * np.outer(range(x.shape[-2]), base ** -(np.arange(half) / half))
    )
    return np.concatenate([turned.real, turned.imag], -1)


@forward_of("attention")
def attention(layer, c, x, memory=None):
    memory, width = x if memory is None else memory, x.shape[-1] // layer.heads

    def heads(name, source):
        projected = c.run(name, layers.Dense(), source).reshape(*source.shape[:2], -1, width).swapaxes(1, 2)
        return projected.repeat(layer.heads // projected.shape[1], 1)

    queries, keys = heads("query", x), heads("key", memory)
    if layer.rotary:
        queries, keys = _rotated(queries, layer.rotary_base), _rotated(keys, layer.rotary_base)
    scores = queries @ keys.swapaxes(2, 3) / np.sqrt(width)
    if layer.causal:
        scores = np.where(np.tri(x.shape[1]) > 0, scores, -np.inf)
    attended = c.dropout(special.softmax(scores, -1), layer.dropout, "scores") @ heads("value", memory)
    return c.run("output", layers.Dense(), attended.swapaxes(1, 2).reshape(x.shape))


@forward_of("swiglu")
def swiglu(layer, c, x):
    return c.run(
        "down", layers.Dense(), c.run("gate", layers.Dense(activation="silu"), x) * c.run("up", layers.Dense(), x)
    )


@forward_of("transformer_block")
def transformer_block(layer, c, x, memory=None):
    def feed_forward(x):
        if layer.activation == "swiglu":
            return c.run("swiglu", layers.SwiGlu(), x)
        return c.run("down", layers.Dense(), c.run("up", layers.Dense(activation=layer.activation), x))

    own = layers.Attention(**{name: getattr(layer, name) for name in layers.Attention.properties()})
    norm = (layers.LayerNorm if layer.norm == "layer" else layers.RmsNorm)(epsilon=layer.epsilon)
    parts = {
        "attention": lambda x: c.run("attention", own, x),
        "cross_attention": lambda x: c.run("cross_attention", own.replace(causal=False, rotary=False), x, memory),
        "feed_forward": feed_forward,
    }
    for name, part in parts.items():
        if name != "cross_attention" or memory is not None:
            x = x + c.dropout(part(c.run(f"{name}_norm", norm, x) if layer.norm_first else x), layer.dropout, name)
            x = x if layer.norm_first else c.run(f"{name}_norm", norm, x)
    return x


@forward_of("residual_block")
def residual_block(layer, c, x):
    def normalised(name, x, kernel, stride):
        convolved = c.run(name, layers.Conv2d(kernel=kernel, stride=stride, margin=kernel // 2), x)
        return c.run(f"{name}_norm", layers.BatchNorm(), convolved)

    activation = ACTIVATIONS[layer.activation]
    if layer.bottleneck:
        narrow = activation(normalised("first", x, 1, 1))
        change = normalised("third", activation(normalised("second", narrow, layer.kernel, layer.stride)), 1, 1)
    else:
        change = normalised("second", activation(normalised("first", x, layer.kernel, layer.stride)), layer.kernel, 1)
    return activation(change + (x if x.shape == change.shape else normalised("shortcut", x, 1, layer.stride)))


@forward_of("detection")
def detection(layer, c, x):
    down, across = x.shape[1:3]
    centres = np.stack(np.indices((down, across))[::-1], -1) + 0.5
    reach = layer.box_size / 2 * np.exp(np.minimum(x @ c["box_weight"] + c["box_bias"], 8))
    corners = np.concatenate([centres - reach[..., :2], centres + reach[..., 2:]], -1) / np.tile([across, down], 2)
    logits = x @ c["class_weight"] + c["class_bias"]
    return np.concatenate([corners, special.expit(logits.max(-1, keepdims=True)), logits], -1)


def _box_areas(a, b):
    """Of the intersection, the union and the hull."""

    def area(low, high):
        return np.prod(np.maximum(high - low, 0), -1)

    lows, highs = (a[..., :2], b[..., :2]), (a[..., 2:4], b[..., 2:4])
    shared = area(np.maximum(*lows), np.minimum(*highs))
    return shared, sum(map(area, lows, highs)) - shared + 1e-12, area(np.minimum(*lows), np.maximum(*highs)) + 1e-12


@forward_of("non_max_suppression")
def non_max_suppression(layer, c, x):
    result = x.reshape(len(x), -1, x.shape[-1]).copy()
    for cells in () if c.training else result:
        order = np.argsort(-cells[:, 4], kind="stable")
        shared, joint, _ = _box_areas(cells[order, None], cells[order])
        labels, kept = cells[order, 5:].argmax(1), np.ones(len(cells), bool)
        loses_to = np.tril((shared / joint > layer.overlap) & (labels[:, None] == labels), -1)
        for _ in range(layer.rounds):
            kept = ~(loses_to & kept).any(1)
        cells[order[~kept], 4] = 0
    return result.reshape(x.shape)


def _detection_loss(loss, x, y):
    total, taught, grid = 0.0, 0, np.array(x.shape[2:0:-1])
    for image, down, across in np.ndindex(x.shape[:3]):
        boxes, cell = y[image][y[image, :, 4] >= 0], x[image, down, across]
        cores = np.clip(0.3 * (boxes[:, 2:4] - boxes[:, :2]) * grid, 0.9, 2.5)
        distances = ((((boxes[:, :2] + boxes[:, 2:4]) / 2 * grid - (across + 0.5, down + 0.5)) / cores) ** 2).sum(1)
        right = special.expit(-cell[5:])
        if distances.min(initial=1) < 1:
            box, taught = boxes[distances.argmin()], taught + 1
            shared, joint, hull = _box_areas(cell, box)
            total += loss.box_weight * (1 - (shared / joint - (hull - joint) / hull))
            right[int(box[4])] = 1 - right[int(box[4])]
        total -= np.sum((1 - right) ** 2 * np.log(right))
    return total / max(taught, 1)


def _class_weighted(loss, y, if_negative, if_positive):
    share = y.mean()
    balanced = (0.5 / (1 - share), 0.5 / share) if loss.balanced else (1, 1)
    negative, positive = loss.class_weights or balanced
    return np.mean(negative * (1 - y) * if_negative + positive * y * if_positive)


def _cross_entropy(loss, logits, labels):
    classes = logits.shape[-1]
    counts = np.bincount(labels.ravel(), minlength=classes)
    balanced = labels.size / np.count_nonzero(counts) / np.maximum(counts, 1) if loss.balanced else np.ones(classes)
    shares = np.eye(classes)[labels] * (1 - loss.smoothing) + loss.smoothing / classes
    return -np.mean((shares * _or(loss.class_weights, balanced) * special.log_softmax(logits, -1)).sum(-1))


LOSSES = {
    "mse": lambda loss, x, y: np.mean((x - y) ** 2),
    "normalized_squared_error": lambda loss, x, y: np.sum((x - y) ** 2) / np.sum((y - y.mean(0)) ** 2),
    "mae": lambda loss, x, y: np.mean(abs(x - y)),
    "huber": lambda loss, x, y: np.mean(special.huber(loss.delta, x - y)),
    "minkowski": lambda loss, x, y: np.mean(abs(x - y) ** loss.power),
    "weighted_squared_error": lambda loss, x, y: _class_weighted(loss, y, (x - y) ** 2, (x - y) ** 2),
    "binary_cross_entropy": lambda loss, x, y: _class_weighted(loss, y, -special.log_expit(-x), -special.log_expit(x)),
    "cross_entropy": _cross_entropy,
    "detection": _detection_loss,
}
