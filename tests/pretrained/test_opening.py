"""What is refused, and when the network is used."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import layerwright as lw
from layerwright.pretrained import NotDownloaded, download, open_pretrained
from layerwright.pretrained.opening import read_blueprint
from tests.pretrained.checkpoints import (
    CHAT,
    change_json,
    write_bert,
    write_gpt2,
    write_json,
    write_llama,
    write_weights,
)
from tests.pretrained.hub import Hub


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Hub(tmp_path, monkeypatch)


def refusal(source, opening=open_pretrained):
    with pytest.raises(lw.LayerwrightError) as caught:
        opening(source)
    return str(caught.value)


def write_resnet_config(folder):
    write_json(folder / "config.json", {"architecture": "resnet18"})


@pytest.mark.parametrize(
    ("write", "file", "key", "value"),
    [
        (write_llama, "config", "model_type", "gemma"),
        (write_llama, "config", "rope_scaling", {"rope_type": "yarn", "factor": 4}),
        (write_llama, "config", "rope_interleaved", True),
        (write_llama, "config", "partial_rotary_factor", 0.5),
        (write_llama, "config", "head_dim", 8),
        (write_llama, "config", "hidden_act", "gelu"),
        (write_llama, "config", "use_sliding_window", True),
        (write_llama, "config", "auto_map", {"AutoModel": "theirs.Model"}),
        (write_llama, "config", "quantization_config", {"bits": 4}),
        (write_llama, "config", "num_hidden_layers", 10**9),
        (write_llama, "config", "hidden_size", None),
        (write_gpt2, "config", "scale_attn_by_inverse_layer_idx", True),
        (write_gpt2, "config", "activation_function", "quick_gelu"),
        (write_gpt2, "config", "vocab_size", 100),
        (write_bert, "config", "position_embedding_type", "relative_key"),
        (write_bert, "config", "is_decoder", True),
        (write_bert, "1_Pooling/config", "pooling_mode_max_tokens", True),
        (write_bert, "1_Pooling/config", "pooling_mode", "weightedmean"),
        (write_bert, "sentence_bert_config", "do_lower_case", True),
        (write_bert, "config_sentence_transformers", "default_prompt_name", "query"),
        (write_resnet_config, "config", "architecture", "resnet50d"),
        (write_resnet_config, "config", "global_pool", "max"),
        (write_resnet_config, "config", "model_args", {"act_layer": "gelu"}),
    ],
)
def test_what_would_change_the_results_is_refused_by_name(tmp_path, write, file, key, value):
    write(tmp_path)
    change_json(tmp_path / f"{file}.json", **{key: value})
    assert key in refusal(tmp_path)


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=120, deadline=None, derandomize=True)
@given(st.sampled_from([write_bert, write_gpt2, write_llama]), _JSON, st.data())
def test_any_value_in_a_config_opens_or_is_explained(tmp_path_factory, write, value, data):
    write(folder := tmp_path_factory.mktemp("fuzzed"))
    files = sorted(path for path in folder.rglob("*.json") if path.name != "tokenizer.json")
    path = data.draw(st.sampled_from(files))
    if isinstance(content := json.loads(path.read_text()), dict) and data.draw(st.integers(0, 9)):
        value = content | {data.draw(st.sampled_from(sorted(content))): value}
    write_json(path, value)
    try:
        assert not open_pretrained(folder).graph.problems
    except lw.LayerwrightError as error:
        assert str(folder) in str(error)


@pytest.mark.parametrize(
    ("key", "values", "message"),
    [
        ("model.norm.weight", None, "lack norm.weight"),
        ("model.norm.weight", np.ones(5, np.float32), "model.norm.weight has the shape 5"),
        ("model.norm.weight", np.ones(24, np.int8), "model.norm.weight is I8"),
        ("model.norm.weight", np.full(24, np.nan, np.float32), "model.norm.weight includes NaN"),
        ("model.layers.0.self_attn.q_norm.weight", np.ones(6, np.float32), "has the tensor model.layers.0.self_attn.q"),
    ],
)
def test_tensors_that_differ_from_the_config(tmp_path, key, values, message):
    tensors = write_llama(tmp_path) | {key: values}
    write_weights(tmp_path, {name: each for name, each in tensors.items() if each is not None})
    assert message in refusal(tmp_path, lambda folder: open_pretrained(folder).network())


def test_damaged_and_missing_files(tmp_path):
    write_llama(tmp_path, shards=2)
    shard = tmp_path / "model-00002-of-00002.safetensors"
    assert open_pretrained(tmp_path) is open_pretrained(tmp_path)
    shard.write_bytes(shard.read_bytes()[:-9])
    assert f"Can't read {shard}" in refusal(tmp_path)
    shard.unlink()
    assert f"has no {shard.name}" in refusal(tmp_path)
    write_json(tmp_path / "model.safetensors.index.json", {"weight_map": {"x": "../other.safetensors"}})
    assert "within its own folder" in refusal(tmp_path)
    (tmp_path / "model.safetensors.index.json").rename(tmp_path / "pytorch_model.bin")
    assert "Only safetensors are read" in refusal(tmp_path)
    (tmp_path / "tokenizer.json").write_text("{")
    assert "tokenizer.json is damaged" in refusal(tmp_path)
    (tmp_path / "config.json").write_text("{")
    assert "config.json is damaged" in refusal(tmp_path)


def test_text_facts(tmp_path):
    write_llama(tmp_path, "mistral")
    change_json(tmp_path / "config.json", sliding_window=10, pad_token_id=1)
    change_json(tmp_path / "generation_config.json", eos_token_id=[2, 0])
    change_json(tmp_path / "tokenizer_config.json", pad_token="<unk>")
    text = open_pretrained(tmp_path / "config.json").text
    assert (text.context, text.bos_id, text.eos_ids, text.pad_id) == (10, 1, (2, 0), 0)
    assert (text.chat_template, text.special_tokens["eos_token"]) == (CHAT, "</s>")
    assert "is a language model, and this task needs a text encoder" in refusal(
        tmp_path, lambda folder: open_pretrained(folder, "text_embedding")
    )


def test_the_config_of_a_large_llama_3_makes_a_valid_graph(tmp_path):
    write_llama(tmp_path)
    scaling = {"rope_type": "llama3", "factor": 32, "low_freq_factor": 1, "high_freq_factor": 4}
    sizes = {"hidden_size": 2048, "num_attention_heads": 32, "num_key_value_heads": 8, "intermediate_size": 8192}
    sizes |= {"num_hidden_layers": 16, "vocab_size": 128256, "max_position_embeddings": 131072}
    change_json(tmp_path / "config.json", rope_scaling=scaling | {"original_max_position_embeddings": 8192}, **sizes)
    graph = read_blueprint(tmp_path)[1]
    assert (graph.parameter_count, graph.shape("input")) == (1_235_814_400, (16384,))
    assert graph["block_16"].layer.rotary_scaling == (32, 1, 4, 8192)
    assert "to predict" in str(lw.Network(graph=graph).summary())


def test_only_download_uses_the_network_and_only_for_what_is_needed(hub):
    write_llama(hub.models / "owner/model", shards=2)
    needed = {path.name for path in (hub.models / "owner/model").iterdir()}
    for name in ("pytorch_model.bin", "modeling.py", "consolidated.safetensors"):
        (hub.models / "owner/model" / name).touch()
    with pytest.raises(NotDownloaded, match="layerwright download owner/model"):
        open_pretrained("owner/model")
    assert not hub.requests
    download("owner/model")
    assert hub.cached("owner/model") == needed
    hub.requests.clear()
    assert open_pretrained("owner/model").family == "llama"
    (hub.cache / "owner/model/model-00001-of-00002.safetensors").unlink()
    with pytest.raises(NotDownloaded):
        open_pretrained("owner/model")
    assert not hub.requests


def test_the_weights_of_an_unsupported_model_are_not_downloaded(hub):
    write_llama(hub.models / "owner/model")
    change_json(hub.models / "owner/model/config.json", model_type="gemma")
    assert "gemma" in refusal("owner/model", download)
    assert "model.safetensors" not in hub.cached("owner/model")
    assert "can't be downloaded" in refusal("owner/other", download)


@pytest.mark.parametrize(
    "typo", ["mine", "./a/b", "../b", "/a/b", "a/b/c", "a/b/", "~/b", r"a\b", "C:/b", "a/b.safetensors", "here/b", ""]
)
def test_a_mistyped_path_is_never_sent(hub, tmp_path, typo):
    (tmp_path / "here").mkdir()
    assert "There is no folder" in refusal(typo, download)
    assert not hub.requests
