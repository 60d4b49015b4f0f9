import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import layerwright as lw
from layerwright.compiler.generation import NextToken, can_be_cached
from layerwright.core.errors import DataError, GraphError, PropertyError
from layerwright.network.generation import Sampling, generate_ids, stream_ids
from layerwright.network.next_logits import CachedReader
from tests.engine.checks import assert_close, chain, randomised

IDS = 23
EMBEDDING, HEAD = f"embedding vocabulary={IDS} width=12", f"dense units={IDS}"
BLOCK = "transformer_block heads=3 hidden=10 causal=true"
LLAMA = f"{BLOCK} key_heads=1 rotary=true norm=rms activation=swiglu bias=false"
TIED = f"{HEAD} tied_to=embedding_1"


def greedy(count):
    return Sampling(max_tokens=count, temperature=0)


def is_cached(net, sources=()):
    return can_be_cached(net.graph, net.runtime.store.layout, sources)


def translator(*decoder, padding="padding_id=0", **options):
    net = lw.Network((9,))
    net.add(lw.Layer.registry.resolve(f"{EMBEDDING} positions=sinusoidal {padding}"))
    memory = net.add("transformer_block", heads=2, hidden=7, rotary=True)
    net.add("input", shape=(8,))
    last = net.add(lw.Layer.registry.resolve(f"{EMBEDDING} positions=learned tied_to=embedding_1 {padding}"))
    for text in decoder:
        layer = lw.Layer.registry.resolve(text)
        last = net.add(layer, sources=[last, memory] if layer.max_sources == 2 else last)
    net.add(lw.Layer.registry.resolve(TIED))
    return randomised(net.compile(**options))


def recomputed(net, ids, sources=()):
    logits = net.predict([*sources, np.array([ids])] if sources else np.array([ids]), logits=True)[0]
    return logits if logits.ndim == 1 else logits[-1]


def check_cache(net, lengths, sources=None, tolerance=5e-5, tokens=3):
    """Prompts of different lengths in one batch, then one id at a time, against one prediction of the whole."""
    random, sources, longest = np.random.default_rng(0), sources or {}, max(lengths) + tokens
    ids = random.integers(0, IDS, (len(lengths), longest))
    expected = net.predict({**sources, net.graph.inputs[-1]: ids}, logits=True)
    reader = CachedReader(net, sources, len(lengths), longest)
    for step in range(tokens + 1):
        found = reader({row: ids[row, : length + step].tolist() for row, length in enumerate(lengths)})
        for row, length in enumerate(lengths):
            assert_close(found[row], expected[row, length + step - 1], tolerance)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.sampled_from(["", "positions=learned", "positions=sinusoidal"]),
    st.sampled_from(["", "padding_id=2"]),
    st.lists(
        st.sampled_from(
            [BLOCK, LLAMA, f"{BLOCK} norm_first=false", "attention heads=2 causal=true rotary=true", "batch_norm"]
        ),
        max_size=2,
    ),
    st.sampled_from([[TIED], ["layer_norm", f"{HEAD} activation=softmax"]]),
    st.lists(st.integers(1, 147), min_size=1, max_size=3),
)
def test_cached_logits_equal_recomputed_ones(positions, padding, body, head, lengths):
    net = chain((150,), f"{EMBEDDING} {positions} {padding}", *body, *head)
    assert is_cached(net)
    check_cache(net, lengths)


def test_the_cache_works_on_each_device(device, guarded_memory):
    check_cache(chain((80,), f"{EMBEDDING} padding_id=2", LLAMA, TIED, **device), [70, 3], tokens=1)


def test_threads_share_long_prompts(any_blocking):
    check_cache(chain((140,), EMBEDDING, BLOCK, LLAMA, TIED, threads=3), [127, 63])


def test_an_encoder_is_run_once(device):
    net = translator(BLOCK, **device)
    sources = {"input": np.array([[3, 4, 5, 0, 0], [9, 8, 7, 6, 5]], np.int32)}
    check_cache(net, [1, 4], sources)
    step = net.runtime.plan(NextToken(2, 1, 128, (("input", (5,)),))).lowered.plan
    read = {tensor.name for tensor in step.places}
    assert "transformer_block_2.cross_attention.query.weight" in read
    assert not any(name.startswith("transformer_block_1") or "cross_attention.key" in name for name in read)


def test_only_the_last_step_meets_the_vocabulary():
    plan = chain((40,), EMBEDDING, BLOCK, "layer_norm", HEAD).runtime.plan(NextToken(2, 16, 64, ())).lowered.plan
    assert {tensor.shape for call in plan.calls for tensor in call.outputs if IDS in tensor.shape} == {(2, 1, IDS)}


@pytest.mark.parametrize("precision", ["bf16", "int8", "uint8", "qint4"])
def test_compact_weights(precision, any_blocking):
    net = chain((20,), EMBEDDING, LLAMA, TIED, threads=2).compact(precision)
    check_cache(net, [5], tolerance=1e-4)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.sampled_from(["bf16", "int8", "fp16", "uint8"]),
    st.sampled_from([(131, 259), (2051, 17), (7, 9001)]),
    st.integers(1, 3),
)
def test_one_row_times_large_weights_gives_what_it_does_in_a_batch(precision, shape, threads):
    tied = [f"dense units={shape[0]} tied_to=dense_1"] if precision.endswith("16") else []
    net = chain(shape[:1], f"dense units={shape[1]} activation=relu", *tied, threads=threads).compact(precision)
    x = np.random.default_rng(0).standard_normal((2, shape[0]), np.float32)
    assert_close(net.predict(x[:1]), net.predict(x)[:1], 1e-3 if precision == "bf16" else 1e-5)


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_compact_weights_on_a_gpu(precision, gpu):
    check_cache(chain((20,), EMBEDDING, BLOCK, TIED, **gpu).compact(precision), [5], tolerance=1e-4, tokens=1)


class Reversed(lw.Layer):
    kind = "test_reversed"

    def forward(self, scope, x):
        return lw.ops.concatenate([lw.ops.take_slice(x, 1, i, i + 1) for i in range(x.shape[1])][::-1], 1)


class Ramp(lw.Layer):
    kind = "test_ramp"

    def forward(self, scope, x):
        return x * lw.ops.to_float(lw.ops.positions(x.shape[1], 1))


@pytest.mark.parametrize(
    "body",
    [
        ["lstm units=5"],
        ["conv1d filters=4 kernel=3 padding=same"],
        ["transformer_block heads=2 hidden=6"],
        [BLOCK, "global_average_pool"],
        ["permute", "activation activation=softmax", "permute"],
        [Reversed()],
        [Ramp()],
    ],
    ids=str,
)
def test_layers_that_mix_steps_are_recomputed(body):
    net, ids = chain((5,), EMBEDDING, *body, HEAD), [1, 2, 3, 4]
    assert not is_cached(net)
    for _ in range(4):
        ids.append(int(recomputed(net, ids[-5:]).argmax()))
    assert list(stream_ids(net, ids[:4], greedy(4))) == ids[4:]


def test_a_graph_of_one_length_gets_a_filled_window():
    net = chain((4,), EMBEDDING, "flatten", HEAD)
    assert list(stream_ids(net, [7, 8], greedy(1))) == [recomputed(net, [0, 0, 7, 8]).argmax()]


def test_a_full_context_slides():
    net, ids = chain((8,), f"{EMBEDDING} positions=learned", BLOCK, HEAD), list(range(11))
    window = ids[-8:]
    for _ in range(9):
        ids.append(int(recomputed(net, window).argmax()))
        window = [*window, ids[-1]] if len(window) < 8 else ids[-6:]
    assert list(stream_ids(net, ids[:11], greedy(9))) == ids[11:]


@pytest.mark.parametrize(
    "decoder, padding", [([BLOCK], "padding_id=0"), ([BLOCK], ""), (["conv1d filters=12 padding=same", BLOCK], "")]
)
def test_a_batch_of_sources_gives_what_each_does_alone_and_stops_at_the_context(decoder, padding):
    net, sources = translator(*decoder, padding=padding), [[3, 4], [5, 6, 7, 8, 9], [9, 3], [4, 4]]
    found = generate_ids(net, [[1]] * 4, greedy(50), sources=sources, limits=[50, 3, 0, 50], banned=[0])
    assert list(map(len, found)) == [8, 3, 0, 8]
    for source, ids in zip(sources, found, strict=True):
        for step, token in enumerate(ids):
            assert token == 1 + recomputed(net, [1, *ids[:step]], [np.array([source])])[1:].argmax()


def test_streams_have_caches_of_their_own_and_follow_changed_weights():
    net = chain((30,), EMBEDDING, LLAMA, HEAD)
    expected = generate_ids(net, [[1, 2], [3]], greedy(6))
    first, second = stream_ids(net, [1, 2], greedy(6)), stream_ids(net, [3], greedy(6))
    assert list(zip(first, second, strict=True)) == list(zip(*expected, strict=True))
    stream = stream_ids(net, [1, 2], greedy(6))
    start = [1, 2, next(stream)]
    net.set_parameters({name: -2 * value for name, value in net.parameters.items()})
    assert list(stream) == list(stream_ids(net, start, greedy(5)))


def test_seeds_stops_and_bans():
    net = chain((30,), EMBEDDING, BLOCK, HEAD)
    first, again, other = (list(stream_ids(net, [1], Sampling(max_tokens=20, seed=seed))) for seed in (1, 1, 2))
    assert first == again != other
    assert list(stream_ids(net, [1], Sampling(seed=1), stop=[first[7]])) == first[: first.index(first[7])]
    assert set(stream_ids(net, [1], Sampling(max_tokens=25, seed=1), banned=range(2, IDS))) == {0, 1}


@pytest.mark.parametrize(
    "options, shares",
    [
        ({}, [0.1, 0.5, 0.15, 0.25]),
        ({"temperature": 0.5}, [0.029, 0.725, 0.065, 0.181]),
        ({"temperature": 1e-300}, [0, 1, 0, 0]),
        ({"top_k": 2}, [0, 0.667, 0, 0.333]),
        ({"top_p": 0.8}, [0, 0.556, 0.167, 0.278]),
        ({"top_k": 2, "top_p": 0.6}, [0, 1, 0, 0]),
        ({"repetition_penalty": 2}, [0.133, 0.333, 0.2, 0.333]),
    ],
    ids=str,
)
def test_draws_follow_the_chosen_distribution(options, shares):
    sampling, random = Sampling(**options), np.random.default_rng(0)
    drawn = [sampling.choose(np.log(np.float32([0.1, 0.5, 0.15, 0.25])), [1, 1], random) for _ in range(2000)]
    found = np.bincount(drawn, minlength=4) / len(drawn)
    np.testing.assert_allclose(found, shares, atol=0.03)
    assert list(found == 0) == [not share for share in shares]


def test_mistakes_are_named():
    net = chain((8,), EMBEDDING, HEAD)
    with pytest.raises(DataError, match="at least one id"):
        stream_ids(net, [])
    with pytest.raises(DataError, match="has the id 23"):
        stream_ids(net, [IDS])
    with pytest.raises(DataError, match="no finite score"):
        list(stream_ids(net, [1], banned=range(IDS)))
    with pytest.raises(GraphError, match="an input for the source"):
        stream_ids(net, [1], source=[1])
    with pytest.raises(GraphError, match="must score the next id"):
        stream_ids(chain((8,), EMBEDDING, "dense units=99"), [1])
    with pytest.raises(PropertyError, match="top_p"):
        Sampling(top_p=0)


def test_rotary_scaling_slows_only_the_long_waves():
    layer = lw.layers.Attention(rotary=True, rotary_base=1e6, rotary_scaling=(8, 1, 4, 2000))
    # In 2,000 steps these waves make 318, 3.18 and 0.03 turns.
    np.testing.assert_allclose(layer._angles(2, 6)[1], [1, 0.01 * (1 / 8 + 7 / 8 * 2.1831 / 3), 1e-4 / 8], rtol=1e-4)
    check_cache(chain((20,), EMBEDDING, f"{BLOCK} rotary=true rotary_scaling=8,1,4,16", LLAMA, HEAD), [9])
    with pytest.raises(PropertyError, match="four numbers"):
        layer.replace(rotary_scaling=(8,))
