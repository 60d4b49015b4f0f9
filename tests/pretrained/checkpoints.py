"""Small checkpoints with random weights, laid out as Hugging Face's are. Each writer returns its tensors."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

WORDS = ["the", "a", "cat", "dog", "sat", "ran", "on", "mat", "home", "red", "blue", "fast"]
WIDTH, HIDDEN, HEADS, LAYERS, POSITIONS, BYTE_VOCABULARY = 24, 40, 4, 2, 20, 259
CHAT = "{% for message in messages %}<s>{{ message.content }}</s>{% endfor %}"


def write_json(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(content), "utf-8")


def change_json(path, **changes):
    write_json(path, (json.loads(path.read_text("utf-8")) if path.exists() else {}) | changes)


def write_weights(folder, tensors, shards=1):
    names = [f"model-{number:05}-of-{shards:05}.safetensors" for number in range(1, shards + 1)]
    places = {key: names[index % shards] if shards > 1 else "model.safetensors" for index, key in enumerate(tensors)}
    for name in set(places.values()):
        save_file({key: values for key, values in tensors.items() if places[key] == name}, folder / name)
    if shards > 1:
        write_json(folder / "model.safetensors.index.json", {"weight_map": places})
    return tensors


class _Tensors(dict):
    def __init__(self):
        self.random = np.random.default_rng(0)

    def add(self, key, *shape, centre=0.0, spread=0.3):
        self[key] = (self.random.random(shape, np.float32) - 0.5) * (spread * 12**0.5) + centre

    def linear(self, key, *shape, bias=None):
        self.add(f"{key}.weight", *shape)
        if bias:
            self.add(f"{key}.bias", bias)

    def norm(self, key, width, bias=True):
        self.add(f"{key}.weight", width, centre=1.0)
        if bias:
            self.add(f"{key}.bias", width)


def write_resnet(folder, bottleneck=False, classes=3):
    architecture = "resnet26" if bottleneck else "resnet18"
    images = {"input_size": [3, 40, 40], "mean": [0.5, 0.4, 0.3], "std": [0.2, 0.3, 0.4], "crop_pct": 0.95}
    write_json(folder / "config.json", {"architecture": architecture, "num_classes": classes, "pretrained_cfg": images})
    tensors = _Tensors()

    def convolution(key, norm, channels, filters, size):
        tensors.add(f"{key}.weight", filters, channels, size, size, spread=(channels * size * size) ** -0.5)
        tensors.norm(norm, filters)
        tensors.add(f"{norm}.running_mean", filters)
        tensors.add(f"{norm}.running_var", filters, centre=1.0)
        tensors[f"{norm}.num_batches_tracked"] = np.array(7)
        return filters

    channels = convolution("conv1", "bn1", 3, 64, 7)
    for stage, width in enumerate((64, 128, 256, 512), 1):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            parts, before = [(width, 1), (width, 3), (4 * width, 1)] if bottleneck else [(width, 3)] * 2, channels
            for number, (filters, size) in enumerate(parts, 1):
                channels = convolution(f"{block}.conv{number}", f"{block}.bn{number}", channels, filters, size)
            if channels != before:
                convolution(f"{block}.downsample.0", f"{block}.downsample.1", before, channels, 1)
    tensors.linear("fc", classes, channels, bias=classes)
    return write_weights(folder, tensors)


def write_bert(folder, pooling="mean_tokens"):
    """With no pooling it is a plain BERT, in the spellings of the first ones."""
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS]
    config = {"model_type": "bert", "vocab_size": len(tokens), "hidden_size": WIDTH, "intermediate_size": HIDDEN}
    config |= {"num_attention_heads": HEADS, "num_hidden_layers": LAYERS, "max_position_embeddings": POSITIONS}
    write_json(folder / "config.json", config | {"pad_token_id": 0})
    tokenizer = Tokenizer(models.WordPiece({token: index for index, token in enumerate(tokens)}, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(tokens[:4])
    tokenizer.enable_padding(length=9)
    tokenizer.save(str(folder / "tokenizer.json"))

    tensors = _Tensors()
    for kind, rows in {"word": len(tokens), "position": POSITIONS, "token_type": 2}.items():
        tensors.linear(f"embeddings.{kind}_embeddings", rows, WIDTH)
    tensors.norm("embeddings.LayerNorm", WIDTH)
    tensors.linear("pooler.dense", WIDTH, WIDTH, bias=WIDTH)
    for layer in (f"encoder.layer.{index}" for index in range(LAYERS)):
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            tensors.linear(f"{layer}.attention.{part}", WIDTH, WIDTH, bias=WIDTH)
        tensors.linear(f"{layer}.intermediate.dense", HIDDEN, WIDTH, bias=HIDDEN)
        tensors.linear(f"{layer}.output.dense", WIDTH, HIDDEN, bias=WIDTH)
        tensors.norm(f"{layer}.attention.output.LayerNorm", WIDTH)
        tensors.norm(f"{layer}.output.LayerNorm", WIDTH)
    if not pooling:
        old = {
            f"bert.{key}".replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): values
            for key, values in tensors.items()
        }
        write_weights(folder, old | {"cls.predictions.bias": np.zeros(len(tokens), np.float32)})
        return tensors
    modules = [{"type": f"sentence_transformers.models.{name}"} for name in ("Transformer", "Pooling", "Normalize")]
    write_json(folder / "modules.json", modules)
    write_json(folder / "1_Pooling/config.json", {"pooling_mode_max_tokens": False, f"pooling_mode_{pooling}": True})
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 16})
    return write_weights(folder, tensors)


def _write_byte_tokenizer(folder):
    tokens = ["<unk>", "<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens(tokens[:3])
    tokenizer.save(str(folder / "tokenizer.json"))
    return {"vocab_size": len(tokens), "bos_token_id": 1, "eos_token_id": 2}


def write_gpt2(folder):
    folder.mkdir(parents=True, exist_ok=True)
    config = {"model_type": "gpt2", "n_embd": WIDTH, "n_head": HEADS, "n_layer": LAYERS, "n_positions": POSITIONS}
    write_json(folder / "config.json", config | _write_byte_tokenizer(folder))
    tensors = _Tensors()
    tensors.linear("transformer.wte", BYTE_VOCABULARY, WIDTH)
    tensors.linear("transformer.wpe", POSITIONS, WIDTH)
    tensors.norm("transformer.ln_f", WIDTH)
    for layer in (f"transformer.h.{index}" for index in range(LAYERS)):
        parts = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
        for part, (rows, columns) in parts.items():
            tensors.linear(f"{layer}.{part}", rows * WIDTH, columns * WIDTH, bias=columns * WIDTH)
        tensors.norm(f"{layer}.ln_1", WIDTH)
        tensors.norm(f"{layer}.ln_2", WIDTH)
        tensors[f"{layer}.attn.bias"] = np.tri(POSITIONS, dtype=bool)[None, None]
    return write_weights(folder, tensors)


def write_llama(folder, kind="llama", key_heads=2, tied=True, dtype=np.float32, shards=1):
    folder.mkdir(parents=True, exist_ok=True)
    config = {"model_type": kind, "hidden_size": WIDTH, "intermediate_size": HIDDEN, "num_hidden_layers": LAYERS}
    config |= {"num_attention_heads": HEADS, "num_key_value_heads": key_heads, "max_position_embeddings": 64}
    config |= {"tie_word_embeddings": tied, "rope_theta": 50, "rms_norm_eps": 0.01, "rope_scaling": None}
    write_json(folder / "config.json", config | _write_byte_tokenizer(folder))
    write_json(folder / "tokenizer_config.json", {"chat_template": CHAT, "eos_token": {"content": "</s>"}})
    tensors = _Tensors()
    for key in ["model.embed_tokens"] + ["lm_head"] * (not tied):
        tensors.linear(key, BYTE_VOCABULARY, WIDTH)
    tensors.norm("model.norm", WIDTH, bias=False)
    for layer in (f"model.layers.{index}" for index in range(LAYERS)):
        for part, heads in {"q": HEADS, "k": key_heads, "v": key_heads, "o": HEADS}.items():
            rows = heads * WIDTH // HEADS
            tensors.linear(f"{layer}.self_attn.{part}_proj", rows, WIDTH, bias=kind == "qwen2" and part != "o" and rows)
        for part, shape in {"gate": (HIDDEN, WIDTH), "up": (HIDDEN, WIDTH), "down": (WIDTH, HIDDEN)}.items():
            tensors.linear(f"{layer}.mlp.{part}_proj", *shape)
        tensors.norm(f"{layer}.input_layernorm", WIDTH, bias=False)
        tensors.norm(f"{layer}.post_attention_layernorm", WIDTH, bias=False)
    return write_weights(folder, {key: values.astype(dtype) for key, values in tensors.items()}, shards)


def write_labelled_texts(path):
    texts = [" ".join(words) for words in np.random.default_rng(0).choice(WORDS, (60, 6))]
    path.write_text("text,label\n" + "".join(f"{text},{'cat' if 'cat' in text else 'other'}\n" for text in texts))
    return path


def changed_layers(original, tuned):
    shared = (name for name in original.parameters if name in tuned.parameters)
    return {name.split(".")[0] for name in shared if (original.parameters[name] != tuned.parameters[name]).any()}
