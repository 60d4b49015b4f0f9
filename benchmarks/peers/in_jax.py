"""The benchmark networks in JAX, with the whole step under `jit`, and the epoch inside `scan` if asked."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": jax.nn.relu,
    "gelu": partial(jax.nn.gelu, approximate=False),
    "gelu_tanh": jax.nn.gelu,
}


def inner(p, name):
    return {key.removeprefix(f"{name}."): value for key, value in p.items() if key.startswith(f"{name}.")}


def dense(p, x, activation="identity", **_):
    return ACTIVATIONS[activation](x @ p["weight"] + p.get("bias", 0))


def conv2d(p, x, stride, margin, padding="valid", groups=1, activation="identity", **_):
    pads = "SAME" if padding == "same" else [(margin[0], margin[0])] * 2
    y = lax.conv_general_dilated(
        x, p["weight"], [stride[0]] * 2, pads, dimension_numbers=("NHWC", "HWIO", "NHWC"), feature_group_count=groups
    )
    return ACTIVATIONS[activation](y + p["bias"] if "bias" in p else y)


def max_pool2d(p, x, size, stride, margin, **_):
    (n,), (step,), (pad,), (batch, height, width, channels) = size, stride or size, margin, x.shape
    if step == n and not (pad or height % n or width % n):
        return x.reshape(batch, height // n, n, width // n, n, channels).max((2, 4))
    return lax.reduce_window(
        x, -jnp.inf, lax.max, (1, n, n, 1), (1, step, step, 1), [(0, 0), (pad, pad), (pad, pad), (0, 0)]
    )


def normalised(p, x, axes):
    return (x - x.mean(axes, keepdims=True)) * lax.rsqrt(x.var(axes, keepdims=True) + 1e-5) * p["gain"] + p["bias"]


def batch_norm(p, x, activation="identity", **_):
    return ACTIVATIONS[activation](normalised(p, x, (0, 1, 2)))


def residual_block(p, x, stride, **_):
    def stage(name, x, stride, margin, activation="identity"):
        return batch_norm(inner(p, f"{name}_norm"), conv2d(inner(p, name), x, [stride], [margin]), activation)

    change = stage("second", stage("first", x, stride, 1, "relu"), 1, 1)
    return jax.nn.relu(change + (stage("shortcut", x, stride, 0) if "shortcut.weight" in p else x))


def recurrent(p, x, kind, units, sequence, **_):
    def lstm(state, from_input):
        write, keep, candidate, show = jnp.split(from_input + state[0] @ p["state_weight"], 4, -1)
        memory = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(write) * jnp.tanh(candidate)
        h = jax.nn.sigmoid(show) * jnp.tanh(memory)
        return (h, memory), h

    def gru(state, from_input):
        (xr, xz, xn), (hr, hz, hn) = jnp.split(from_input, 3, -1), jnp.split(state[0] @ p["state_weight"], 3, -1)
        candidate = jnp.tanh(xn + jax.nn.sigmoid(xr + hr) * (hn + p["bias"][3 * units :]))
        h = candidate + jax.nn.sigmoid(xz + hz) * (state[0] - candidate)
        return (h, state[1]), h

    projected = x.swapaxes(0, 1) @ p["input_weight"] + p["bias"][: p["input_weight"].shape[1]]
    (last, _), outputs = lax.scan(
        lstm if kind == "lstm" else gru, (jnp.zeros((len(x), units), x.dtype),) * 2, projected
    )
    return outputs.swapaxes(0, 1) if sequence else last


def transformer_block(p, x, heads, causal, activation, **_):
    h = normalised(inner(p, "attention_norm"), x, -1)
    q, k, v = (
        dense(inner(p, f"attention.{name}"), h).reshape(*x.shape[:2], heads, -1) for name in ("query", "key", "value")
    )
    x = x + dense(
        inner(p, "attention.output"), jax.nn.dot_product_attention(q, k, v, is_causal=causal).reshape(x.shape)
    )
    return x + dense(
        inner(p, "down"), dense(inner(p, "up"), normalised(inner(p, "feed_forward_norm"), x, -1), activation)
    )


LAYERS = {
    **{each.__name__: each for each in (dense, conv2d, max_pool2d, batch_norm, residual_block, transformer_block)},
    "input": lambda p, x, **_: x,
    "flatten": lambda p, x, **_: x.reshape(len(x), -1),
    "embedding": lambda p, x, **_: p["weight"][x] + p.get("position_weight", 0),
    "layer_norm": lambda p, x, **_: normalised(p, x, -1),
    "global_average_pool": lambda p, x, **_: x.mean(tuple(range(1, x.ndim - 1))),
    "lstm": recurrent,
    "gru": recurrent,
}


def loss_of(graph, loss, dtype, parameters, x, y):
    parameters = {name: value.astype(dtype) for name, value in parameters.items()}
    x = x.astype(dtype) if x.dtype == jnp.float32 else x
    for row in graph["layers"]:
        tied = {"weight": parameters[f"{owner}.weight"].T} if (owner := row["layer"].get("tied_to")) else {}
        x = LAYERS[row["layer"]["kind"]](inner(parameters, row["label"]) | tied, x, **row["layer"])
    x = x.astype(jnp.float32)
    return (
        jnp.mean((x - y) ** 2)
        if loss == "mse"
        else -jnp.take_along_axis(jax.nn.log_softmax(x), y[..., None], -1).mean()
    )


def trainer(graph, tensors, workload, mode):
    jax.config.update("jax_platforms", "cuda" if "cuda" in mode else "cpu")
    jax.config.update("jax_default_matmul_precision", "highest" if "fp32" in mode else "default")
    dtype = jnp.bfloat16 if "bf16" in mode else jnp.float32
    x, y = map(jnp.asarray, workload.data())
    parameters = {
        name: jnp.asarray(value) for name, value in tensors.items() if not name.endswith((".mean", ".variance"))
    }
    state = (parameters, *(jax.tree.map(jnp.zeros_like, parameters) for _ in range(2)), jnp.zeros(()))

    def step(state, x, y, rows):
        weights, mean, square, count = state
        loss, gradient = jax.value_and_grad(partial(loss_of, graph, workload.loss, dtype))(weights, x[rows], y[rows])
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
        square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, square, gradient)
        rate = 1e-3 * jnp.sqrt(1 - 0.999 ** (count + 1)) / (1 - 0.9 ** (count + 1))
        weights = jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), weights, mean, square)
        return (weights, mean, square, count + 1), loss

    def steps(state, x, y, order):
        return lax.scan(lambda state, rows: step(state, x, y, rows), state, order)

    compiled, random = jax.jit(steps if "scan" in mode else step, donate_argnums=0), np.random.default_rng(0)

    def epoch():
        nonlocal state
        order = random.permutation(len(x)).astype(np.int32).reshape(-1, workload.batch)
        for rows in [order] if "scan" in mode else order:
            state, _ = compiled(state, x, y, rows)
        jax.block_until_ready(state)

    return epoch


def gpu_peak_bytes():
    return jax.devices()[0].memory_stats()["peak_bytes_in_use"]
