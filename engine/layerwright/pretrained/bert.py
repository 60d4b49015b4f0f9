"""BERT, with the pooling and normalisation that sentence-transformers puts after it."""

from dataclasses import replace

import numpy as np

from layerwright.core.errors import FileError
from layerwright.layers import (
    Dropout,
    Embedding,
    FirstStep,
    GlobalAveragePool,
    GlobalMaxPool,
    LastStep,
    Layer,
    LayerNorm,
    RmsNorm,
    TransformerBlock,
)
from layerwright.pretrained.blueprint import FEATURES, Blueprint, Origin, activation
from layerwright.pretrained.config import Config, Count, Depth, Positive, Rate
from layerwright.pretrained.facts import read_text_facts

_UNUSED = r"(pooler|cls|classifier|qa_outputs)\..*|embeddings\.(position|token_type)_ids"
_LINEAR = {
    "attention.query": "attention.self.query",
    "attention.key": "attention.self.key",
    "attention.value": "attention.self.value",
    "attention.output": "attention.output.dense",
    "up": "intermediate.dense",
    "down": "output.dense",
}
_POOLING: dict[str, type[Layer]] = {
    "mean": GlobalAveragePool,
    "cls": FirstStep,
    "max": GlobalMaxPool,
    "lasttoken": LastStep,
}
_SMALLEST_SQUARED_LENGTH = 1e-24


def bert(config: Config) -> Blueprint:
    config.choice("position_embedding_type", "absolute")
    config.choice("is_decoder", False)
    config.choice("add_cross_attention", False)
    config.beside("config_sentence_transformers.json").choice("default_prompt_name", None)
    sentences = config.beside("sentence_bert_config.json")
    sentences.choice("do_lower_case", False)
    width, positions = config.get("hidden_size", Count), config.get("max_position_embeddings", Count, 512)
    longest = sentences.get("max_seq_length", Count, None) or config.beside("tokenizer_config.json").get(
        "model_max_length", Positive, positions
    )
    facts = read_text_facts(config, int(min(positions, longest)))
    facts = replace(facts, pad_id=facts.pad_id or 0)
    plan = Blueprint("bert", "text_embedding", (facts.context,), facts, _UNUSED)
    epsilon, dropout = config.get("layer_norm_eps", Positive, 1e-12), config.get("hidden_dropout_prob", Rate, 0.1)

    plan.layers["embedding"] = Embedding(
        vocabulary=facts.vocabulary, width=width, positions="learned", max_length=positions, padding_id=facts.pad_id
    )
    plan.take("embedding.weight", "embeddings.word_embeddings.weight")
    # A single text is all of the first token type, so that type's vector is a part of every position's.
    plan.origins["embedding.position_weight"] = Origin(
        [f"embeddings.{kind}_embeddings.weight" for kind in ("position", "token_type")],
        lambda positions, types: positions + types[:1],
    )
    plan.layers["embedding_norm"] = LayerNorm(epsilon=epsilon)
    plan.take_norm("embedding_norm", "embeddings.LayerNorm")
    plan.layers["embedding_dropout"] = Dropout(rate=dropout)

    block = TransformerBlock(norm_first=False, epsilon=epsilon, dropout=dropout).replace(
        heads=config.get("num_attention_heads", Count),
        hidden=config.get("intermediate_size", Count),
        activation=activation(config, "hidden_act", "gelu"),
    )
    for index in range(config.get("num_hidden_layers", Depth)):
        label, key = f"block_{index + 1}", f"encoder.layer.{index}"
        plan.layers[label] = block
        for ours, theirs in _LINEAR.items():
            plan.take_linear(f"{label}.{ours}", f"{key}.{theirs}")
        plan.take_norm(f"{label}.attention_norm", f"{key}.attention.output.LayerNorm")
        plan.take_norm(f"{label}.feed_forward_norm", f"{key}.output.LayerNorm")
    _add_pooling(plan, config, width)
    return plan


def _add_pooling(plan: Blueprint, config: Config, width: int) -> None:
    listed = config.beside("modules.json")
    modules = [str(each.get("type")).rpartition(".")[2] for each in listed.get("items", list[dict], [])]
    if not modules:
        plan.layers[FEATURES] = GlobalAveragePool()
        plan.notes.append("It names no pooling, so a text's vector is the mean of its tokens'. Any head is left out.")
        return
    if modules not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        raise FileError(
            f"{listed.path}: Layerwright doesn't support the modules {', '.join(modules)}, "
            "only Transformer, Pooling and then Normalize."
        )
    plan.layers[FEATURES] = _POOLING[_pooling_mode(config.beside("1_Pooling/config.json"))]()
    if "Normalize" in modules:
        # x / |x| is x / rms(x) / √width.
        plan.layers["unit_length"] = RmsNorm(epsilon=_SMALLEST_SQUARED_LENGTH / width, frozen=True)
        plan.origins["unit_length.gain"] = Origin([], lambda: np.full(width, width**-0.5, np.float32))


def _pooling_mode(pooling: Config) -> str:
    """Newer files name the mode; older ones have a switch for each."""
    if "pooling_mode" in pooling.values:
        return str(pooling.choice("pooling_mode", *_POOLING))
    keys = [key for key, value in pooling.values.items() if key.startswith("pooling_mode_") and value]
    modes = [key.removeprefix("pooling_mode_").removesuffix("_tokens").removesuffix("_token") for key in keys]
    if len(modes) != 1 or modes[0] not in _POOLING:
        raise FileError(
            f"{pooling.path}: Layerwright supports one pooling mode of {', '.join(_POOLING)}, "
            f"and this gives {' and '.join(keys) or 'none'}."
        )
    return modes[0]
