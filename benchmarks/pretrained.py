"""Imported models beside their original implementations, and the time and memory that importing takes.

python -m benchmarks.pretrained [NAME_OR_FOLDER...]

It downloads the models that it isn't given as folders (1.3 GB), and needs torch and transformers.
"""

import json
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import torch
import transformers
from safetensors.torch import load_file
from sklearn.datasets import load_sample_images
from torch.nn import functional

import layerwright as lw
from benchmarks.measure import table_head, table_row
from layerwright.pretrained import download
from layerwright.pretrained.hub import locate
from layerwright.workflows.importing import import_model

MODELS = (
    "timm/resnet18.a1_in1k",
    "timm/resnet50.a1_in1k",
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-uncased",
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
)
TEXTS = [
    "The lighthouse keeper climbed the stairs every evening, lit the lamp, and wrote the weather in a small book.",
    "Where is my card?",
    "Zażółć gęślą jaźń, 你好 🙂",
    "",
    "A long text is cut short. " * 100,
]
SIZES = {"hidden_size": 48, "intermediate_size": 80, "num_hidden_layers": 2, "num_attention_heads": 4}
SIZES |= {"num_key_value_heads": 2, "max_position_embeddings": 64}
LLAMA3 = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "original_max_position_embeddings": 32}
LLAMA3 |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
VARIANTS = {
    "llama 3": ("llama", SIZES | {"rope_parameters": LLAMA3}),
    "llama, untied, with biases": ("llama", SIZES | {"attention_bias": True, "tie_word_embeddings": False}),
    "mistral": ("mistral", SIZES | {"sliding_window": 40}),
    "qwen2": ("qwen2", SIZES | {"tie_word_embeddings": True}),
}
"""Small models with random weights, in shards, for the configs that none of the real ones has."""
LOADING = """
import json, sys, time
from benchmarks.measure import peak_bytes
from layerwright.pretrained import open_pretrained
started = time.perf_counter()
network = open_pretrained(sys.argv[1]).network(sys.argv[2])
print(json.dumps([time.perf_counter() - started, network.storage.parameter_bytes / 1e6, peak_bytes() / 1e6]))
"""


def torch_resnet(weights, x):
    """From the checkpoint's keys alone, since timm can't be imported without torchvision."""

    def convolved(x, convolution, norm, stride=1):
        kernel = weights[f"{convolution}.weight"]
        statistics = (weights[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2), *statistics)

    x = functional.max_pool2d(convolved(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for stage, index in product(range(1, 5), range(36)):
        block = f"layer{stage}.{index}"
        if f"{block}.conv1.weight" in weights:
            stride, y = 2 if stage > 1 and not index else 1, x
            strides = (1, stride, 1) if f"{block}.conv3.weight" in weights else (stride, 1)
            for number, step in enumerate(strides, 1):
                y = convolved(y.relu(), f"{block}.conv{number}", f"{block}.bn{number}", step)
            if f"{block}.downsample.0.weight" in weights:
                x = convolved(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
            x = (x + y).relu()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def image_outputs(pretrained, folder, precision):
    pixels = np.stack([photo[100:324, 200:424] for photo in load_sample_images().images]) / np.float32(255)
    settings = json.loads((folder / "config.json").read_text())["pretrained_cfg"]
    scaled = torch.from_numpy((pixels - np.float32(settings["mean"])) / np.float32(settings["std"]))
    theirs = torch_resnet(load_file(folder / "model.safetensors"), scaled.permute(0, 3, 1, 2))
    return pretrained.network(precision).predict(pixels), theirs


def embedding_outputs(pretrained, folder, precision):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    original = transformers.AutoModel.from_pretrained(folder).eval()

    def vector(text):
        batch = tokenizer(text, truncation=True, max_length=pretrained.text.context, return_tensors="pt")
        return original(**batch).last_hidden_state.mean(1)

    theirs = torch.cat([vector(text) for text in TEXTS])
    if (folder / "modules.json").exists() and "Normalize" in (folder / "modules.json").read_text():
        theirs = functional.normalize(theirs)
    return np.asarray(import_model(folder, precision=precision).predict({"text": TEXTS})), theirs


def language_outputs(pretrained, folder, precision):
    ids = transformers.AutoTokenizer.from_pretrained(folder)(TEXTS[0], return_tensors="pt").input_ids
    original = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    return pretrained.network(precision).predict(ids.numpy()), original(ids).logits


OUTPUTS = {
    "image_classification": image_outputs,
    "text_embedding": embedding_outputs,
    "language_modeling": language_outputs,
}


def compare(title, source):
    pretrained = download(source)
    folder = locate(str(source))
    for precision in dict.fromkeys(["fp32", pretrained.precision]):
        with torch.no_grad():
            ours, theirs = map(np.asarray, OUTPUTS[pretrained.task](pretrained, folder, precision))
        loading = subprocess.run([sys.executable, "-c", LOADING, source, precision], capture_output=True, check=True)
        difference = np.abs(ours - theirs).max() / np.abs(theirs).max()
        same_best = np.mean(ours.argmax(-1) == theirs.argmax(-1))
        table_row(title, precision, f"{difference:.0e}", f"{same_best:.0%}", *json.loads(loading.stdout))


def write_variant(folder, kind, settings):
    tokenizer = transformers.AutoTokenizer.from_pretrained(locate(download("distilbert/distilgpt2").source))
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), **settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    torch.manual_seed(0)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    model.save_pretrained(folder, max_shard_size="5MB")
    tokenizer.save_pretrained(folder)


def main(*sources):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print(f"Layerwright on {lw.Network(input_shape=1).placement.device}, beside FP32 in the original implementation")
    table_head("Model", "Weights", "Largest error", "Same largest output", "Seconds to load", "MB", "Peak MB")
    for source in sources or MODELS:
        if source not in VARIANTS:
            compare(source, source)
    for title in (each for each in sources or VARIANTS if each in VARIANTS):
        with tempfile.TemporaryDirectory() as folder:
            write_variant(Path(folder), *VARIANTS[title])
            compare(title, folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
