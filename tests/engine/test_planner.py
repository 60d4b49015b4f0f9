from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

import layerwright as lw
from layerwright.compiler.arena import Lifetime, place
from layerwright.compiler.fusion import Fused
from layerwright.compiler.layout import Layout
from layerwright.compiler.plan import ARENA
from layerwright.compiler.precision import Scheme
from layerwright.compiler.requests import Prediction, Step, Update
from layerwright.graph import Graph
from layerwright.layers import BatchNorm, Conv2d, Dense, Embedding, TransformerBlock
from tests.engine.strategies import graphs, quick


def plan_of(graph, training=True, recompute=False, batch=8):
    fed = (("input", graph["input"].layer.shape),)
    targets = tuple((graph.shape(label), "float32") for label in graph.outputs)
    step = Step(
        batch, fed, targets, (lw.losses.MeanSquaredError(),) * len(targets), Update(lw.optimizers.Adam()), recompute
    )
    return (step if training else Prediction(batch, fed, graph.outputs)).plan(
        graph, Layout(graph.analysis.recording.specs), Scheme()
    )


@quick(200)
@given(st.lists(st.tuples(st.integers(1, 999), st.integers(0, 9), st.integers(0, 5)), max_size=25))
def test_live_blocks_never_overlap(drawn):
    blocks = [Lifetime(size, first, first + length) for size, first, length in drawn]
    offsets, size = place(blocks)
    assert all(
        offset % 64 == 0 and offset + block.nbytes <= size for offset, block in zip(offsets, blocks, strict=True)
    )
    for (a, at), (b, bt) in combinations(zip(blocks, offsets, strict=True), 2):
        assert a.last < b.first or b.last < a.first or at + a.nbytes <= bt or bt + b.nbytes <= at


@quick(60)
@given(graphs(), st.booleans(), st.booleans())
def test_every_call_reads_what_was_last_written_there(graph, training, recompute):
    plan, writers = plan_of(graph, training, recompute, batch=200), []
    for call in plan.calls:
        for tensor in call.inputs:
            buffer, start, _ = plan.places[tensor]
            if buffer == ARENA:
                written = next(w for w in reversed(writers) if w[0] < start + tensor.nbytes and start < w[1])
                assert written[0] <= start
                assert start + tensor.nbytes <= written[1]
        writers += [
            (plan.places[t].offset, plan.places[t].offset + t.nbytes)
            for t in call.outputs
            if plan.places[t].buffer == ARENA
        ]


def test_memory_is_reused_along_a_chain():
    graph = Graph.with_input(64)
    for _ in range(20):
        graph = graph.add(Dense(activation="relu"))
    assert plan_of(graph, training=False).arena_bytes == 2 * 8 * 64 * 4
    assert plan_of(graph).arena_bytes < 25 * 8 * 64 * 4


def test_bias_activation_and_optimiser_are_fused_into_the_products():
    graph = Graph.with_input(20).add(Dense(activation="gelu", dropout=0.1)).add(Dense(units=3))
    assert len(plan_of(graph, training=False).calls) == 2
    products = [call for call in plan_of(graph).calls if call.flops]
    assert len(products) == 5
    assert all(isinstance(call.operation, Fused) for call in products)
    assert sum(len(call.outputs) == 3 for call in products) == 2


def test_batch_normalisation_is_folded_for_prediction():
    plan = plan_of(Graph.with_input((8, 8, 3)).add(Conv2d()).add(BatchNorm(activation="relu")), training=False)
    assert [call.outputs[0].shape for call in plan.calls] == [(32,), (8, 6, 6, 32)]


def test_frozen_layers_cost_no_gradient():
    graph = Graph.with_input(20).add(Dense(frozen=True)).add(Dense(units=3))
    assert sum(bool(call.flops) for call in plan_of(graph).calls) == 3


def test_recomputation_quarters_a_deep_transformer():
    graph = Graph.with_input(64).add(Embedding(width=128))
    for _ in range(12):
        graph = graph.add(TransformerBlock(hidden=512))
    plain, lean = plan_of(graph), plan_of(graph, recompute=True)
    assert lean.arena_bytes <= plain.arena_bytes / 4
    assert lean.flops <= plain.flops * 4 / 3


def test_long_sequences_keep_no_score_matrix():
    def arena_bytes(steps, scores):
        return plan_of(Graph.with_input((steps, 8)).add(lw.layers.Attention(scores=scores)), batch=1).arena_bytes

    assert arena_bytes(1024, "auto") == arena_bytes(1024, "recompute") < 1024 * 1024 < arena_bytes(1024, "keep")
    assert arena_bytes(64, "auto") == arena_bytes(64, "keep")
