"""Imported networks compute what their originals do, and stay ordinary networks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16

import layerwright as lw
from layerwright.core.errors import GraphError
from layerwright.network import store
from layerwright.pretrained import open_pretrained
from tests.pretrained import checkpoints, originals
from tests.pretrained.checkpoints import (
    change_json,
    changed_layers,
    write_bert,
    write_gpt2,
    write_llama,
    write_resnet,
    write_weights,
)

IDS = np.array([5, 200, 17, 17, 258, 0, 93])


def assert_close(ours, theirs, tolerance=2e-5):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max())


@pytest.mark.parametrize("bottleneck", [False, True])
def test_resnet(tmp_path, bottleneck):
    tensors, image = write_resnet(tmp_path, bottleneck), np.random.default_rng(0).random((37, 42, 3), np.float32)
    pretrained = open_pretrained(tmp_path)
    network = lw.Network(graph=pretrained.whole(image.shape))
    pretrained.load_into(network)
    assert_close(network.predict(image[None])[0], originals.resnet(tensors, image))
    assert (pretrained.image.size, pretrained.image.crop, pretrained.image.labels) == ((40, 40), 0.95, ("0", "1", "2"))


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        (None, lambda x: x.mean(0)),
        ("mean_tokens", lambda x: x.mean(0) / np.linalg.norm(x.mean(0))),
        ("cls_token", lambda x: x[0] / np.linalg.norm(x[0])),
    ],
)
def test_bert_pools_without_its_padding(tmp_path, pooling, pool):
    tensors, texts = write_bert(tmp_path, pooling), [[2, 4, 6, 8, 10, 4, 11, 3], [2, 7, 3]]
    ours = open_pretrained(tmp_path).network().predict([texts[0], texts[1] + [0] * 5])
    assert_close(ours, [pool(originals.bert(tensors, ids)) for ids in texts])


def test_gpt2(tmp_path):
    tensors = write_gpt2(tmp_path)
    assert_close(open_pretrained(tmp_path).network().predict(IDS[None])[0], originals.gpt2(tensors, IDS))


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    kind=st.sampled_from(["llama", "mistral", "qwen2"]),
    key_heads=st.sampled_from([1, 2, 4]),
    tied=st.booleans(),
    dtype=st.sampled_from([np.float32, np.float16, bfloat16]),
    shards=st.integers(1, 4),
)
def test_llama_in_any_layout(tmp_path_factory, **layout):
    tensors = write_llama(folder := tmp_path_factory.mktemp("llama"), **layout)
    assert_close(open_pretrained(folder).network("fp32").predict(IDS[None])[0], originals.llama(tensors, IDS))


def test_newer_configs_and_either_copy_of_a_tied_weight(tmp_path):
    tensors = write_llama(tmp_path)
    change_json(tmp_path / "config.json", rope_theta=None, rope_parameters={"rope_type": "default", "rope_theta": 50})
    table = {"lm_head.weight": tensors["model.embed_tokens.weight"]}
    for saved in (tensors | table, {key: values for key, values in tensors.items() if "embed" not in key} | table):
        write_weights(tmp_path, saved)
        network = open_pretrained(tmp_path).network()
        assert network.graph.parameter_count == sum(values.size for values in tensors.values())
        assert_close(network.predict(IDS[None])[0], originals.llama(tensors, IDS))


def test_bf16_goes_straight_into_compact_storage(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "LAYERS", 40)
    tensors = write_llama(tmp_path, dtype=bfloat16)
    pretrained, file_bytes = open_pretrained(tmp_path), sum(values.nbytes for values in tensors.values())
    taken, aligned_zeros = [], store.aligned_zeros
    monkeypatch.setattr(store, "aligned_zeros", lambda nbytes: taken.append(nbytes) or aligned_zeros(nbytes))
    network = pretrained.network()
    assert network.storage.state == "host_compact"
    assert sum(taken) < file_bytes / 10
    assert network.storage.parameter_bytes < 1.1 * file_bytes
    np.testing.assert_array_equal(
        network.parameters["block_7.swiglu.up.weight"], tensors["model.layers.6.mlp.up_proj.weight"].T
    )


@pytest.mark.parametrize("precision", ["bf16", "int8", "qint4"])
def test_any_format_equals_compacting_the_master(tmp_path, precision):
    write_gpt2(tmp_path)
    pretrained = open_pretrained(tmp_path)
    direct, by_master = pretrained.network(precision), pretrained.network().compact(precision)
    np.testing.assert_array_equal(direct.runtime.store.compact.memory, by_master.runtime.store.compact.memory)
    np.testing.assert_array_equal(direct.runtime.store.buffers["master"], by_master.runtime.store.buffers["master"])


def test_a_backbone_is_frozen_and_fine_tuned(tmp_path):
    write_bert(tmp_path)
    pretrained = open_pretrained(tmp_path)
    network = lw.Network(graph=pretrained.backbone((6,)))
    network.add("dense", units=2, label="head")
    assert pretrained.load_into(network) == ("embedding", "embedding_norm", "block_1", "block_2")
    network.freeze("embedding", "embedding_norm", "block_1")
    x = np.random.default_rng(0).integers(4, 16, (64, 6))
    history = lw.fit(network, x, (x == 4).any(1).astype(int), loss="cross_entropy", epochs=10)
    assert changed_layers(pretrained.network(), network) == {"block_2"}
    assert history.loss[-1] < history.loss[0]


def test_edited_layers_start_anew_and_are_named(tmp_path, caplog):
    write_gpt2(tmp_path)
    pretrained = open_pretrained(tmp_path)
    network = lw.Network(graph=pretrained.whole((8,)).with_properties("block_2", hidden=7)).compile()
    before = network.parameters["block_2.attention.key.weight"].copy()
    assert pretrained.load_into(network) == ("embedding", "block_1", "features")
    np.testing.assert_array_equal(network.parameters["block_2.attention.key.weight"], before)
    assert "The weights of block_2 in" in caplog.text

    unrelated = lw.Network(input_shape=3)
    unrelated.add("dense", label="features")
    with pytest.raises(GraphError, match="none of the layers"):
        pretrained.load_into(unrelated)
