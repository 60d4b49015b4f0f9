"""Language models: GPT-2, and Llama with the models that are built like it."""

from functools import partial

import numpy as np

from layerwright.core.shapes import MAX_ELEMENTS
from layerwright.layers import Dense, Embedding, LayerNorm, RmsNorm, TransformerBlock
from layerwright.pretrained.blueprint import FEATURES, Blueprint, activation
from layerwright.pretrained.config import Config, Count, Depth, Positive, Rate
from layerwright.pretrained.facts import read_text_facts

HEAD_KEY = "lm_head.weight"

_MISTRAL_WINDOW = 4096
_LLAMA3_SCALING = ("factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings")


def gpt2(config: Config) -> Blueprint:
    config.choice("scale_attn_weights", True)
    config.choice("scale_attn_by_inverse_layer_idx", False)
    config.choice("add_cross_attention", False)
    width, epsilon = config.get("n_embd", Count), config.get("layer_norm_epsilon", Positive, 1e-5)
    facts = read_text_facts(config, config.get("n_positions", Count, 1024))
    plan = Blueprint("gpt2", "language_modeling", (facts.context,), facts, r"h\.\d+\.attn\.(masked_)?bias")

    plan.layers["embedding"] = Embedding(
        vocabulary=facts.vocabulary,
        width=width,
        positions="learned",
        max_length=facts.context,
        dropout=config.get("embd_pdrop", Rate, 0.1),
    )
    plan.take("embedding.weight", "wte.weight")
    plan.take("embedding.position_weight", "wpe.weight")
    block = TransformerBlock(causal=True, epsilon=epsilon).replace(
        heads=config.get("n_head", Count),
        hidden=config.get("n_inner", Count, 4 * width),
        activation=activation(config, "activation_function", "gelu_new"),
        dropout=config.get("resid_pdrop", Rate, 0.1),
    )
    for index in range(config.get("n_layer", Depth)):
        label, key = f"block_{index + 1}", f"h.{index}"
        plan.layers[label] = block
        # Its matrices lie as ours do, with queries, keys and values side by side in one.
        for tensor in ("weight", "bias"):
            for third, part in enumerate(["query", "key", "value"]):
                plan.take(f"{label}.attention.{part}.{tensor}", f"{key}.attn.c_attn.{tensor}", partial(_third, third))
            for ours, theirs in {"attention.output": "attn.c_proj", "up": "mlp.c_fc", "down": "mlp.c_proj"}.items():
                plan.take(f"{label}.{ours}.{tensor}", f"{key}.{theirs}.{tensor}")
        plan.take_norm(f"{label}.attention_norm", f"{key}.ln_1")
        plan.take_norm(f"{label}.feed_forward_norm", f"{key}.ln_2")
    plan.layers[FEATURES] = LayerNorm(epsilon=epsilon)
    plan.take_norm(FEATURES, "ln_f")
    _add_head(plan, facts.vocabulary, config.get("tie_word_embeddings", bool, True))
    return plan


def _third(index: int, values: np.ndarray) -> np.ndarray:
    return np.array_split(values, 3, -1)[index]


def llama(config: Config) -> Blueprint:
    """Also Mistral, which attends within a window, and Qwen2, whose queries, keys and values have biases."""
    kind = config.get("model_type", str)
    width, heads = config.get("hidden_size", Count), config.get("num_attention_heads", Count)
    config.choice("hidden_act", "silu", "swish")
    config.choice("head_dim", width // heads)
    config.choice("use_sliding_window", False)
    epsilon, context = config.get("rms_norm_eps", Positive, 1e-6), config.get("max_position_embeddings", Count, 2048)
    if kind == "mistral" and config.values.get("sliding_window", _MISTRAL_WINDOW):
        # Within one window's length, a window changes nothing.
        context = min(context, config.get("sliding_window", Count, _MISTRAL_WINDOW))
    # The graph gives logits at every step of its context, and they must fit in one tensor.
    context = min(context, 1 << (MAX_ELEMENTS // config.get("vocab_size", Count)).bit_length() - 1)
    facts = read_text_facts(config, context)
    plan = Blueprint("llama", "language_modeling", (context,), facts, r".*\.rotary_emb\.inv_freq")
    output_bias, feed_forward_bias = config.get("attention_bias", bool, False), config.get("mlp_bias", bool, False)
    input_bias = output_bias or kind == "qwen2"

    plan.layers["embedding"] = Embedding(vocabulary=facts.vocabulary, width=width)
    plan.take("embedding.weight", "embed_tokens.weight")
    block = TransformerBlock(causal=True, activation="swiglu", norm="rms", epsilon=epsilon).replace(
        heads=heads,
        key_heads=config.get("num_key_value_heads", Count, None),
        hidden=config.get("intermediate_size", Count),
        # A block has all its biases or none. Those that the model lacks stay zero.
        bias=input_bias or feed_forward_bias,
        **_rotation(config),
    )
    for index in range(config.get("num_hidden_layers", Depth)):
        label, key = f"block_{index + 1}", f"layers.{index}"
        plan.layers[label] = block
        for part in ("query", "key", "value"):
            plan.take_linear(f"{label}.attention.{part}", f"{key}.self_attn.{part[0]}_proj", input_bias)
        plan.take_linear(f"{label}.attention.output", f"{key}.self_attn.o_proj", output_bias)
        for part in ("gate", "up", "down"):
            plan.take_linear(f"{label}.swiglu.{part}", f"{key}.mlp.{part}_proj", feed_forward_bias)
        plan.take_norm(f"{label}.attention_norm", f"{key}.input_layernorm", bias=False)
        plan.take_norm(f"{label}.feed_forward_norm", f"{key}.post_attention_layernorm", bias=False)
    plan.layers[FEATURES] = RmsNorm(epsilon=epsilon)
    plan.take_norm(FEATURES, "norm", bias=False)
    _add_head(plan, facts.vocabulary, config.get("tie_word_embeddings", bool, False))
    return plan


def _rotation(config: Config) -> dict[str, object]:
    """Newer configs gather all of it in rope_parameters."""
    scaling = config.part("rope_scaling").values
    if scaling and scaling.get("rope_type") not in ("default", "llama3"):
        config.choice("rope_scaling", None)
    rope = Config(config.path, {**config.values, **config.part("rope_parameters").values, **scaling})
    scaled = rope.choice("rope_type", "default", "llama3") == "llama3"
    rope.choice("type", "llama3" if scaled else "default")
    rope.choice("rope_interleaved", False)
    rope.choice("partial_rotary_factor", 1.0)
    return {
        "rotary": True,
        "rotary_base": rope.get("rope_theta", Positive, 10000.0),
        "rotary_scaling": tuple(rope.get(key, Positive) for key in _LLAMA3_SCALING if scaled),
    }


def _add_head(plan: Blueprint, vocabulary: int, tied: bool) -> None:
    plan.layers["logits"] = Dense(units=vocabulary, bias=False, tied_to="embedding" if tied else None)
    if tied:
        plan.twins[plan.origins["embedding.weight"].keys[0]] = HEAD_KEY
    else:
        plan.take("logits.weight", HEAD_KEY, np.transpose)
