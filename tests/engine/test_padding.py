"""Padding never changes a sequence's result, nor what is learned from it."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import layerwright as lw
from layerwright.core.errors import GraphError
from layerwright.training import gradients
from tests.engine.checks import assert_close, randomised
from tests.engine.strategies import layer, quick

ENDS = [
    "global_average_pool",
    "global_max_pool",
    "first_step",
    "last_step",
    "lstm units=3",
    "gru units=3 bidirectional=true",
]
AT_EITHER_END = [
    "dense units=8 activation=tanh",
    "layer_norm",
    "batch_norm",
    "rnn units=4 sequence=true bidirectional=true",
    "attention heads=2",
    "attention heads=2 causal=true rotary=true scores=recompute",
    "transformer_block heads=2 hidden=9",
    "conv1d filters=5 kernel=4 padding=same",
    "conv1d filters=5 kernel=3",
    "residual_block filters=5",
    "upsample",
]


def network(middle, end, positions="learned"):
    net = lw.Network(12)
    net.add("embedding", vocabulary=9, width=8, padding_id=0, positions=positions)
    for each in (middle, end):
        net.add(lw.Layer.registry.resolve(each))
    return randomised(net)


def assert_same_result(net, length, before):
    ids = np.random.default_rng(length).integers(1, 9, (3, length))
    padded, targets = (
        np.pad(ids, [(0, 0), (before, 12 - length - before)]),
        np.ones((3, *net.graph.shape(net.graph.outputs[0]))),
    )
    assert_close(net.predict(padded), net.predict(ids))
    (loss, expected), (padded_loss, found) = gradients(net, ids, targets), gradients(net, padded, targets)
    assert padded_loss == pytest.approx(loss, rel=1e-4)
    assert_close(*(np.concatenate([each.ravel() for each in group.values()]) for group in (found, expected)), 1e-3)


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize("middle", AT_EITHER_END)
def test_padding_at_either_end(middle, end):
    assert_same_result(network(middle, end), length=7, before=2)


@quick(150)
@given(
    st.one_of(
        layer(
            "conv1d",
            filters=st.just(3),
            kernel=st.integers(1, 4),
            stride=st.integers(1, 3),
            dilation=st.integers(1, 2),
            padding=st.sampled_from(["valid", "same", "causal"]),
            margin=st.integers(0, 3),
        ),
        *(
            layer(
                kind,
                size=st.integers(1, 4),
                stride=st.integers(1, 3),
                padding=st.sampled_from(["valid", "same"]),
                margin=st.integers(0, 1),
            )
            for kind in ("max_pool1d", "average_pool1d")
        ),
    ),
    st.integers(1, 12),
)
def test_padding_after_any_window(window, length):
    try:
        net = network(window, "global_average_pool", "sinusoidal")
        net.predict(np.ones((1, length)))
    except GraphError:
        assume(False)
    assert_same_result(net, length, before=0)


def test_masking_marks_padding_in_numbers():
    net = lw.Network((9, 2))
    net.add("masking", value=-1)
    net.add("lstm", units=4)
    x = np.random.default_rng(0).random((3, 5, 2))
    assert_close(net.predict(np.pad(x, [(0, 0), (0, 4), (0, 0)], constant_values=-1)), net.predict(x))


def test_cross_attention_ignores_padded_memory():
    net = lw.Network((4, 8))
    net.add("input", shape=6, label="ids")
    memory = net.add("embedding", vocabulary=9, width=8, padding_id=0)
    net.add("transformer_block", heads=2, sources=["input", memory])
    x = np.random.default_rng(0).random((1, 4, 8))
    assert_close(net.predict([x, [[3, 1, 4, 0, 0, 0]]]), net.predict([x, [[3, 1, 4]]]))


def test_padded_steps_count_for_nothing_in_a_loss():
    net = network("dense", "dense units=4")
    ids, labels = np.array([[1, 2, 3, 0, 0]]), np.array([[0, 3, 1, 2, 2]])
    assert gradients(net, ids, labels, "cross_entropy")[0] == pytest.approx(
        gradients(net, ids[:, :3], labels[:, :3], "cross_entropy")[0]
    )


@pytest.mark.parametrize("end", ENDS)
def test_a_row_of_nothing_but_padding_gives_numbers(end):
    assert np.abs(network("transformer_block heads=2", end).predict(np.zeros((1, 12), int))).max() < 100
