"""Builds networks from rows of the table, and checks any network against the reference."""

import numpy as np

import layerwright as lw
from layerwright.network.arrays import Feed
from layerwright.training import gradients
from tests.engine import reference


def network_for(text, *shapes, **compile_options):
    """A dense layer before each source gives the layer's own input gradient something to show in."""
    net, layer, sources = lw.Network(), lw.Layer.registry.resolve(text), []
    for shape in shapes:
        sources.append(net.add("input", shape=shape))
        if not layer.takes_ids:
            sources[-1] = net.add("dense", units=shape[-1])
    if layer.max_sources != 0:
        net.add(layer, sources=sources, label="tested")
    return randomised(net.compile(**compile_options))


def chain(shape, *layers, **compile_options):
    net = lw.Network(shape)
    for layer in layers:
        net.add(lw.Layer.registry.resolve(layer))
    return randomised(net.compile(**compile_options))


def randomised(net, seed=0):
    """No bias is zero and no gain is one, so that none can be dropped or swapped unnoticed."""
    random = np.random.default_rng(seed)
    net.set_parameters(
        {name: x + random.normal(0, 0.2 if x.ndim == 1 else 0.01, x.shape) for name, x in net.parameters.items()}
    )
    net.set_states({name: random.uniform(0.5, 1.5, x.shape) for name, x in net.states.items()})
    return net


def inputs_for(net, rows, seed=1):
    random, feeds = np.random.default_rng(seed), [Feed(net.graph, label) for label in net.graph.inputs]
    return {
        feed.label: random.integers(0, feed.id_limit, (rows, *feed.shape))
        if feed.id_limit
        else random.standard_normal((rows, *feed.shape), np.float32)
        for feed in feeds
    }


def tensors_of(net):
    return {name: value.astype(np.float64) for name, value in {**net.parameters, **net.states}.items()}


def assert_close(actual, expected, tolerance=2e-5):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * max(np.abs(expected).max(), 1e-3))


def check_prediction(net, rows=5):
    inputs = inputs_for(net, rows)
    expected, predicted = reference.forward(net.graph, tensors_of(net), inputs), net.predict(inputs)
    for label in net.graph.outputs:
        assert_close(predicted[label] if isinstance(predicted, dict) else predicted, expected[label])


def check_gradients(net, rows=5, loss="mse", targets=None, recompute=False):
    """Against central differences along a random direction. Random targets give random upstream gradients."""
    graph, random, inputs, tensors = net.graph, np.random.default_rng(2), inputs_for(net, rows), tensors_of(net)
    loss = lw.losses.Loss.registry.resolve(loss)
    targets = targets or {
        label: random.standard_normal((rows, *graph.shape(label)), np.float32) for label in graph.outputs
    }

    def loss_at(**changed):
        results = reference.forward(graph, tensors | changed, inputs, training=True)
        return sum(reference.LOSSES[loss.kind](loss, results[label], targets[label]) for label in graph.outputs)

    value, found = gradients(net, inputs, targets, loss, recompute)
    np.testing.assert_allclose(value, loss_at(), rtol=1e-4)
    assert found
    largest = max(np.linalg.norm(gradient) for gradient in found.values())
    for name, gradient in found.items():
        direction = random.standard_normal(gradient.shape)
        slope = (
            loss_at(**{name: tensors[name] + 1e-8 * direction}) - loss_at(**{name: tensors[name] - 1e-8 * direction})
        ) / 2e-8
        tolerance = 1e-3 * np.linalg.norm(gradient) + 2e-5 * largest + 1e-6 * value
        assert abs(slope - np.sum(gradient * direction)) <= tolerance, name
