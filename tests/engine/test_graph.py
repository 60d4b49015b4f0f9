import json
import pickle
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layerwright.core.errors import GraphError
from layerwright.graph import Graph, Node
from layerwright.layers import Add, Conv2d, Dense, Embedding, Flatten, LastStep, Reshape, TransformerBlock
from tests.engine.strategies import graphs, quick


def branched():
    return (
        Graph.with_input(5).add(Dense(units=3), label="a").add(Dense(units=3), label="b").add(Add(), ["a", "b"], "sum")
    )


def test_look_ups():
    graph = branched()
    assert (graph.inputs, graph.outputs, graph.find("dense")) == (("input",), ("sum",), ("a", "b"))
    assert (graph.consumers("a"), graph["sum"].sources, graph.shape("sum")) == (("b", "sum"), ("a", "b"), (3,))
    assert (graph.parameter_count, graph.info["a"].flops) == (18 + 12, 30)


def test_insert_and_remove_keep_the_wires_whole():
    graph = branched().insert(Dense(units=3), "a", before="sum", label="c")
    assert (graph["sum"].sources, graph["b"].sources) == (("c", "b"), ("a",))
    assert graph.remove("c") == branched()


def test_renaming_follows_sources_outputs_and_ties():
    graph = branched().add(Dense(units=5, tied_to="a")).with_outputs(["a", "dense_1"]).rename("a", "first")
    assert (graph.outputs, graph["dense_1"].layer.tied_to, graph.problems) == (("first", "dense_1"), "first", ())


@pytest.mark.parametrize(
    ("edit", "label", "message"),
    [
        (lambda g: g.with_properties("b", units=4), "sum", "shapes 3 and 4 must be the same"),
        (lambda g: g.with_sources("b", []), "b", "Nothing is connected"),
        (lambda g: g.with_sources("sum", ["a"]), "sum", "at least 2"),
        (lambda g: g.with_sources("b", ["b"]), "b", "loop"),
        (lambda g: g.with_layer("a", Conv2d()), "a", "needs an image"),
        (lambda g: g.with_layer("b", Embedding()), "b", "ids"),
        (lambda g: g.with_layer("a", Reshape(shape=(2, -1))), "a", "don't fill"),
        (lambda g: g.with_properties("a", units=2**30), "a", "above the limit"),
        (lambda g: g.with_properties("input", shape=(2**16, 2**16)), "input", "above the limit"),
        (lambda g: g.with_properties("input", variables="x,y"), "input", "2 variables are named"),
        (lambda g: g.with_outputs(variables=["y"]), "sum", "1 output variables"),
        (lambda g: g.with_properties("a", tied_to="b"), "a", "earlier layer"),
    ],
)
def test_a_problem_is_listed_on_the_layer_that_causes_it(edit, label, message):
    graph = edit(branched())
    (problem,) = graph.problems
    assert problem.label == label
    assert message in problem.message
    assert Graph.from_json(graph.to_json()) == graph
    with pytest.raises(GraphError, match=f"Layer {label}"):
        graph.require_valid()


def test_checking_a_huge_graph_allocates_nothing():
    graph = Graph.with_input(10**7).add(Embedding(positions="sinusoidal", padding_id=0))
    graph = graph.add(TransformerBlock(rotary=True, hidden=8)).add(LastStep())
    tracemalloc.start()
    problems, peak = graph.problems, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (problems, graph.shape("last_step_1")) == ((), (64,))
    assert peak < 10**7


def test_unknown_and_repeated_labels_are_refused():
    with pytest.raises(GraphError, match="Allowed: input, a, b, sum"):
        branched().add(Flatten(), "c")
    with pytest.raises(GraphError, match="already a layer"):
        branched().add(Flatten(), label="a")


@quick(60)
@given(graphs(), st.randoms(use_true_random=False))
def test_files_and_the_order_of_listing_change_nothing(graph, random):
    assert Graph.from_json(json.loads(json.dumps(graph.to_json()))) == pickle.loads(pickle.dumps(graph)) == graph
    assert Graph(tuple(random.sample(graph.nodes, len(graph)))).info == graph.info


@quick(100)
@given(graphs(), st.data())
def test_any_wiring_is_analysed_or_explained(graph, data):
    sources = st.lists(st.sampled_from([node.label for node in graph]), max_size=3).map(tuple)
    rewired = Graph(tuple(Node(node.label, node.layer, data.draw(st.just(node.sources) | sources)) for node in graph))
    assert bool(rewired.problems) == (len(rewired.info) < len(rewired))
