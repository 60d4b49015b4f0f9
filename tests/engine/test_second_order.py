"""L-BFGS and Levenberg-Marquardt. Progress is counted in steps, never in seconds."""

from itertools import count

import numpy as np
import pytest

import layerwright as lw
from layerwright.core.errors import DataError, GraphError, PropertyError
from layerwright.optimizers import second_order
from layerwright.training import Stream, gradients, loss_of, objective
from layerwright.training.dataset import Dataset
from tests.engine.checks import assert_close, chain, inputs_for, network_for

X = np.random.default_rng(0).uniform(-1, 1, (300, 2)).astype(np.float32)
Y = np.sin(2 * X[:, 0]) * np.cos(X[:, 1])
LM = "levenberg_marquardt"

both = pytest.mark.parametrize("optimizer", [LM, "lbfgs steps=5"])


def small(first="", **options):
    net = lw.Network(2)
    for layer in (f"dense units=8 activation=tanh {first}", "dense units=8 activation=tanh", "dense units=1"):
        net.add(lw.Layer.registry.resolve(layer))
    return net.compile(**{"threads": 1, **options})


def check_jacobian(net, loss="mse", rows=7):
    """Each row against central differences of the residuals, and all together against the loss and its gradient."""
    random, x = np.random.default_rng(0), inputs_for(net, rows)
    y = {label: random.standard_normal((rows, *net.graph.shape(label)), np.float32) for label in net.graph.outputs}
    losses = [lw.losses.Loss.registry.resolve(loss)] * len(y)
    function = objective.NetworkObjective(net.runtime, Dataset(net.runtime, x, y, losses), losses, 0, bool)
    weights = function.weights
    residuals, jacobian = function.residuals(weights), np.vstack(list(function.jacobian(weights)))
    value, gradient = function.gradient(weights)
    assert residuals @ residuals == pytest.approx(value, 1e-5) == loss_of(net, x, y, loss)
    assert_close(2 * residuals @ jacobian, gradient, 1e-4)
    direction = random.normal(0, 1e-3, function.size)
    change = (function.residuals(weights + direction) - function.residuals(weights - direction)) / 2
    assert_close(jacobian @ direction, change, 5e-3)
    function.set_weights(weights)
    return gradient, x, y


def test_the_jacobian_of_several_outputs_in_several_blocks(device, monkeypatch):
    monkeypatch.setattr(objective, "_BLOCK_ELEMENTS", 400)
    monkeypatch.setattr(objective, "_LARGEST_BATCH", 3)
    net = lw.Network(3)
    hidden = net.add("dense", units=5, activation="tanh")
    for units in (2, 3):
        net.add("dense", units=units, sources=[hidden])
    loss = "normalized_squared_error variance=3"
    gradient, x, y = check_jacobian(net.compile(**device), loss)
    assert_close(gradient, np.concatenate([each.ravel() for each in gradients(net, x, y, loss)[1].values()]))


@pytest.mark.parametrize(
    "row",
    [
        ("lstm units=3", (4, 2)),
        ("conv2d filters=2 kernel=2 activation=tanh", (3, 3, 2)),
        ("transformer_block heads=2 hidden=4 dropout=0.5", (3, 4)),
        ("batch_norm", (3,)),
    ],
    ids=lambda row: row[0],
)
def test_the_jacobian_of_other_layers(row):
    check_jacobian(network_for(*row))


def test_a_smooth_function_is_fitted_far_more_closely_than_by_adam():
    def error(**settings):
        lw.fit(net := small(), X, Y, **settings)
        return loss_of(net, X, Y) ** 0.5

    adam = min(error(optimizer=f"adam rate={rate}", schedule="one_cycle", epochs=2000) for rate in (0.003, 0.01, 0.03))
    assert error(optimizer=LM, epochs=100) < adam / 10
    assert error(optimizer="lbfgs", epochs=100) < adam


@pytest.mark.parametrize("optimizer", [LM, "lbfgs"])
@pytest.mark.parametrize(("rows", "most_kept"), [(40, 2**26), (40, 0), (6, 2**26)], ids=["tall", "unkept", "wide"])
def test_a_linear_network_converges_to_ridge_regression(optimizer, rows, most_kept, monkeypatch):
    monkeypatch.setattr(second_order, "MAX_JACOBIAN_ELEMENTS", most_kept)
    random, net = np.random.default_rng(0), chain(9, "dense units=1")
    x, y = random.standard_normal((rows, 9), np.float32), random.standard_normal(rows, np.float32)
    history = lw.fit(net, x, y, optimizer=optimizer, l2=0.1, epochs=500)
    centred = x - x.mean(axis=0)
    ridge = np.linalg.solve(centred.T @ centred / rows + 0.1 * np.eye(9), centred.T @ y / rows)
    assert_close(net.parameters["dense_1.weight"][:, 0], ridge, 3e-3)
    assert (history.stop_reason, history.loss[-1]) == ("converged", pytest.approx(loss_of(net, x, y), 1e-4))


def test_lbfgs_takes_any_loss():
    net, labels = chain(2, "dense units=8 activation=tanh", "dense units=2"), (X[:, 0] * X[:, 1] > 0).astype(int)
    lw.fit(net, X, labels, loss="cross_entropy", optimizer="lbfgs", epochs=10)
    assert (net.predict(X).argmax(axis=1) == labels).mean() > 0.98


@both
def test_settings_for_batches_and_dropout_change_nothing(optimizer):
    plain = lw.fit(small(), X, Y, optimizer=optimizer, epochs=5)
    settings = {"schedule": "one_cycle", "batch_size": 7, "accumulate": 3, "clip_norm": 1e-6, "seed": 5}
    assert lw.fit(small("dropout=0.5"), X, Y, optimizer=optimizer, epochs=5, **settings).loss == plain.loss
    assert plain.loss == sorted(plain.loss, reverse=True)


@both
def test_frozen_layers_stay_and_the_best_epoch_is_kept(optimizer):
    net, noisy = small("frozen=true"), Y[:25] + np.random.default_rng(1).normal(0, 0.3, 25)
    before, reports = net.parameters["dense_1.weight"].copy(), []
    history = lw.fit(net, X[:25], noisy, validation=(X, Y), optimizer=optimizer, patience=6, on_progress=reports.append)
    assert (history.stop_reason, history.epochs) == ("patience", history.best_epoch + 6)
    assert loss_of(net, X, Y) == pytest.approx(min(history.validation_loss), 1e-5)
    assert [each.loss for each in reports if each.stage == "epoch"] == history.loss
    np.testing.assert_array_equal(net.parameters["dense_1.weight"], before)
    assert net.summary(settings=lw.TrainingSettings(optimizer=optimizer)).trainable_parameters == 81


@both
@pytest.mark.parametrize("calls", [0, 17, 18, 19, 20])
def test_a_run_stopped_within_a_step_resumes_to_the_same_bits(optimizer, calls, tmp_path):
    settings = {"optimizer": optimizer, "epochs": 8, "validation": (X[:50], Y[:50])}
    expected, asked = lw.fit(unbroken := small(), X, Y, **settings), count()
    stopped = lw.fit(small(), X, Y, checkpoint=tmp_path, should_stop=lambda: next(asked) == calls, **settings)
    assert stopped.stop_reason == "stopped"
    history = lw.fit(resumed := small(), X, Y, checkpoint=tmp_path, resume=True, **settings)
    assert (history.loss, history.validation_loss) == (expected.loss, expected.validation_loss)
    np.testing.assert_array_equal(resumed.parameters.vector(), unbroken.parameters.vector())


@both
def test_it_goes_on_from_adam_and_hands_back(optimizer):
    net = small()
    first = lw.fit(net, X, Y, epochs=5)
    polished = lw.fit(net, X, Y, optimizer=optimizer, loss_goal=1e-4)
    assert (polished.stop_reason, polished.loss[0] < first.loss[-1]) == ("loss_goal", True)
    assert lw.fit(net, X, Y, optimizer="adam rate=1e-6", epochs=1).loss[0] < 2e-4


@both
def test_an_infinite_loss_is_a_divergence(optimizer):
    net = chain(2, "dense units=4", "dense units=1")
    net.set_parameters({name: np.full(x.shape, 1e30) for name, x in net.parameters.items()})
    assert lw.fit(net, X, Y, optimizer=optimizer).stop_reason == "diverged"


class Rows(Stream):
    def __len__(self):
        return len(X)

    def load(self, rows, random):
        return X[rows], Y[rows]

    def checksum(self):
        return 0


def test_refusals():
    with pytest.raises(PropertyError, match=r"at most 4,000 parameters on 4,200 target values.* has 4,001.*lbfgs"):
        lw.fit(chain(2, "dense units=1000", "dense units=1"), np.tile(X, (14, 1)), np.tile(Y, 14), optimizer=LM)
    with pytest.raises(PropertyError, match="minimises squares, and the loss is mae"):
        lw.fit(small(), X, Y, optimizer=LM, loss="mae")
    with pytest.raises(DataError, match="stream"):
        lw.fit(small(), Rows(), optimizer="lbfgs")
    with pytest.raises(PropertyError, match="l1"):
        lw.fit(small(), X, Y, optimizer="lbfgs", l1=0.1)
    with pytest.raises(PropertyError, match="not bf16"):
        lw.fit(small(precision="bf16"), X, Y, optimizer=LM)
    with pytest.raises(GraphError, match="nothing to train"):
        lw.fit(chain(2, "dense units=1 frozen=true"), X, Y, optimizer=LM)
