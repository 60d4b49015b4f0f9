"""Random layers and graphs."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

import layerwright as lw
from layerwright.graph import Graph


def quick(examples):
    return settings(
        max_examples=examples, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )


def layer(kind, **properties):
    return st.fixed_dictionaries(properties).map(lambda values: lw.Layer.registry.create(kind, **values))


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


flags = st.booleans()
threads = st.sampled_from([1, 2, 3, 5, 16])
widths = st.one_of(st.integers(1, 20), st.integers(1, 150))
activations = st.sampled_from(["identity", "relu", "tanh", "gelu"])


@st.composite
def convolutions(draw):
    groups, each = draw(st.sampled_from([1, 1, 2, 3, 17])), draw(st.sampled_from([1, 1, 3, 8]))
    convolution = layer(
        "conv2d",
        filters=st.sampled_from([1, 5, 16, 70] if groups < 17 else [1, 2]).map(lambda count: count * groups),
        kernel=pairs(1, 4),
        stride=pairs(1, 3),
        dilation=pairs(1, 2),
        padding=st.sampled_from(["valid", "same", "causal"]),
        margin=pairs(0, 3),
        groups=st.just(groups),
        activation=activations,
    )
    return draw(convolution), (*draw(pairs(1, 13)), groups * each)


@st.composite
def poolings(draw):
    kind = draw(st.sampled_from(["max_pool2d", "average_pool2d"]))
    stride, padding = st.one_of(st.just(()), pairs(1, 4)), st.sampled_from(["valid", "same"])
    return draw(layer(kind, size=pairs(1, 4), stride=stride, padding=padding)), (
        *draw(pairs(1, 12)),
        draw(st.sampled_from([1, 3, 20])),
    )


@st.composite
def attentions(draw):
    key_heads, group, width = draw(st.integers(1, 3)), draw(st.integers(1, 2)), draw(st.sampled_from([1, 6, 16, 70]))
    scores, dropout = st.sampled_from(["keep", "recompute"]), st.sampled_from([0, 0.3])
    attention = layer(
        "attention",
        heads=st.just(key_heads * group),
        key_heads=st.just(key_heads),
        causal=flags,
        scores=scores,
        dropout=dropout,
    )
    return draw(attention), (draw(st.integers(1, 110)), key_heads * group * width)


@st.composite
def recurrences(draw):
    kind = draw(st.sampled_from(["rnn", "lstm", "gru"]))
    return draw(layer(kind, units=widths, sequence=flags, bidirectional=flags)), (draw(st.integers(1, 6)), draw(widths))


FAMILIES = {
    "dense": st.tuples(
        layer("dense", units=widths, activation=activations, bias=flags), st.tuples(st.integers(1, 30), widths)
    ),
    "convolution": convolutions(),
    "pooling": poolings(),
    "attention": attentions(),
    "recurrence": recurrences(),
    "embedding": st.tuples(layer("embedding", vocabulary=widths, width=widths), st.tuples(st.integers(1, 9))),
}

SEQUENCE_LAYERS = st.one_of(
    layer("dense", units=st.sampled_from([1, 6, 6, 6]), activation=activations),
    layer("activation", activation=st.sampled_from(["tanh", "softmax", "identity"])),
    layer("conv1d", filters=st.just(6), padding=st.just("same")),
    layer("gru", units=st.just(6), sequence=st.just(True)),
    layer("split", parts=st.just(1)),
    layer("reshape", shape=st.just((4, -1))),
    *map(layer, ["add", "add", "multiply", "concatenate", "batch_norm", "dropout", "rms_norm"]),
)


IMAGE_LAYERS = st.one_of(
    layer(
        "conv2d", filters=st.just(6), padding=st.just("same"), groups=st.sampled_from([1, 6]), activation=activations
    ),
    layer("conv2d", filters=st.sampled_from([1, 6]), kernel=st.integers(1, 2), stride=st.integers(1, 2), bias=flags),
    layer("max_pool2d", stride=st.integers(1, 2), padding=st.just("same")),
    layer("residual_block", filters=st.just(6), activation=st.just("tanh")),
    layer("dense", units=st.just(6), tied_to=st.just("dense_1"), transposed=flags),
    *map(layer, ["activation", "add", "multiply", "batch_norm", "layer_norm", "upsample", "average_pool2d"]),
)


@st.composite
def graphs(draw, most_layers=9):
    """Valid graphs over short sequences or small images, with branches, shared results and several outputs."""
    shape, layers = draw(st.sampled_from([((4, 6), SEQUENCE_LAYERS), ((4, 3, 6), IMAGE_LAYERS)]))
    graph = Graph.with_input(shape).add(lw.layers.Dense(units=6))
    for new in draw(st.lists(layers, min_size=1, max_size=most_layers)):
        labels = st.sampled_from([node.label for node in reversed(graph.nodes)])
        grown = graph.add(new, draw(st.lists(labels, min_size=new.min_sources, max_size=new.max_sources or 3)))
        graph = graph if grown.problems else grown
    return graph
