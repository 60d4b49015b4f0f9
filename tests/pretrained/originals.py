"""The forward pass of each family in plain NumPy, straight from a checkpoint's tensors, for one sample."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import erf, expit, softmax

from tests.pretrained.checkpoints import HEADS, LAYERS


def _windows(x, size, stride, fill=0.0):
    padded = np.pad(x, [(size // 2, size // 2)] * 2 + [(0, 0)], constant_values=fill)
    return sliding_window_view(padded, (size, size), (0, 1))[::stride, ::stride]


def resnet(tensors, image):
    def convolved(x, key, norm, stride):
        kernel = tensors[f"{key}.weight"]
        y = np.tensordot(_windows(x, kernel.shape[-1], stride), kernel, [(2, 3, 4), (1, 2, 3)])
        y = (y - tensors[f"{norm}.running_mean"]) / np.sqrt(tensors[f"{norm}.running_var"] + 1e-5)
        return y * tensors[f"{norm}.weight"] + tensors[f"{norm}.bias"]

    x = convolved((image - [0.5, 0.4, 0.3]) / [0.2, 0.3, 0.4], "conv1", "bn1", 2).clip(0)
    x = _windows(x, 3, 2, -np.inf).max((3, 4))
    for stage, index in np.ndindex(4, 2):
        block, stride, y = f"layer{stage + 1}.{index}", 2 if stage and not index else 1, x
        for number, step in enumerate((1, stride, 1) if f"{block}.conv3.weight" in tensors else (stride, 1), 1):
            y = convolved(y.clip(0), f"{block}.conv{number}", f"{block}.bn{number}", step)
        if f"{block}.downsample.0.weight" in tensors:
            x = convolved(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (x + y).clip(0)
    return _linear(tensors, "fc", x.mean((0, 1)))


def _linear(tensors, key, x):
    return x @ tensors[f"{key}.weight"].T + tensors.get(f"{key}.bias", 0)


def _layer_norm(tensors, key, x, epsilon):
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)
    return x * tensors[f"{key}.weight"] + tensors[f"{key}.bias"]


def _attend(queries, keys, values, causal, turn=lambda x: x):
    steps, width = len(queries), queries.shape[1] // HEADS
    q, k, v = (x.reshape(steps, -1, width).repeat(HEADS * width // x.shape[1], 1) for x in (queries, keys, values))
    scores = np.einsum("qhw,khw->hqk", turn(q), turn(k)) / width**0.5
    weights = softmax(np.where(np.tri(steps) + (not causal), scores, -np.inf), -1)
    return np.einsum("hqk,khw->qhw", weights, v).reshape(steps, -1)


def bert(tensors, ids):
    """A vector for each token."""
    words, positions, types = (tensors[f"embeddings.{n}_embeddings.weight"] for n in ("word", "position", "token_type"))
    x = _layer_norm(tensors, "embeddings.LayerNorm", np.float64(words[ids]) + positions[: len(ids)] + types[0], 1e-12)
    for layer in (f"encoder.layer.{index}" for index in range(LAYERS)):
        parts = (_linear(tensors, f"{layer}.attention.self.{part}", x) for part in ("query", "key", "value"))
        x = x + _linear(tensors, f"{layer}.attention.output.dense", _attend(*parts, causal=False))
        x = _layer_norm(tensors, f"{layer}.attention.output.LayerNorm", x, 1e-12)
        hidden = _linear(tensors, f"{layer}.intermediate.dense", x)
        x = x + _linear(tensors, f"{layer}.output.dense", hidden * (1 + erf(hidden / 2**0.5)) / 2)
        x = _layer_norm(tensors, f"{layer}.output.LayerNorm", x, 1e-12)
    return x


def gpt2(tensors, ids):
    def affine(key, x):
        return x @ tensors[f"{key}.weight"] + tensors[f"{key}.bias"]

    x = np.float64(tensors["transformer.wte.weight"][ids]) + tensors["transformer.wpe.weight"][: len(ids)]
    for layer in (f"transformer.h.{index}" for index in range(LAYERS)):
        together = affine(f"{layer}.attn.c_attn", _layer_norm(tensors, f"{layer}.ln_1", x, 1e-5))
        x = x + affine(f"{layer}.attn.c_proj", _attend(*np.split(together, 3, 1), causal=True))
        h = affine(f"{layer}.mlp.c_fc", _layer_norm(tensors, f"{layer}.ln_2", x, 1e-5))
        x = x + affine(f"{layer}.mlp.c_proj", h * (1 + np.tanh((2 / np.pi) ** 0.5 * (h + 0.044715 * h**3))) / 2)
    return _layer_norm(tensors, "transformer.ln_f", x, 1e-5) @ tensors["transformer.wte.weight"].T


def llama(tensors, ids):
    tensors = {key: values.astype(np.float64) for key, values in tensors.items()}

    def norm(key, x):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.01) * tensors[f"{key}.weight"]

    def turn(x):
        half = x.shape[-1] // 2
        angles = np.arange(len(x))[:, None, None] / 50 ** (np.arange(half) / half)
        turned = (x[..., :half] + 1j * x[..., half:]) * np.exp(1j * angles)
        return np.concatenate([turned.real, turned.imag], -1)

    x = tensors["model.embed_tokens.weight"][ids]
    for layer in (f"model.layers.{index}" for index in range(LAYERS)):
        y = norm(f"{layer}.input_layernorm", x)
        parts = (_linear(tensors, f"{layer}.self_attn.{part}_proj", y) for part in "qkv")
        x = x + _linear(tensors, f"{layer}.self_attn.o_proj", _attend(*parts, causal=True, turn=turn))
        y = norm(f"{layer}.post_attention_layernorm", x)
        gate, up = (_linear(tensors, f"{layer}.mlp.{part}_proj", y) for part in ("gate", "up"))
        x = x + _linear(tensors, f"{layer}.mlp.down_proj", gate * expit(gate) * up)
    return norm("model.norm", x) @ tensors.get("lm_head.weight", tensors["model.embed_tokens.weight"]).T
