import gc
import signal
import subprocess
import sys
import threading
from itertools import count

import numpy as np
import psutil
import pytest

import layerwright as lw
from layerwright.core.errors import DataError, FileError, GraphError
from layerwright.training import gradients, loop, loss_of
from tests.engine.checks import assert_close, randomised

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((200, 5), np.float32)
Y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]


def mlp(*middle, units=1, **compile_options):
    net = lw.Network(5)
    for layer in ("dense units=33 activation=tanh", *middle, f"dense units={units}"):
        net.add(lw.Layer.registry.resolve(layer))
    return net.compile(**compile_options)


def numbers(net):
    return np.r_[net.parameters.vector(), net.states.vector()]


def plain_update(settings, name, weight, gradient, slots, step):
    rule = settings.optimizer
    if rule.kind == "sgd":
        slots[0] = rule.momentum * slots[0] + gradient
        return weight - rule.rate * (gradient + rule.momentum * slots[0] if rule.nesterov else slots[0])
    slots[:] = (
        rule.beta1 * slots[0] + (1 - rule.beta1) * gradient,
        rule.beta2 * slots[1] + (1 - rule.beta2) * gradient**2,
    )
    decay = rule.weight_decay if rule.kind == "adamw" and name.endswith("weight") else 0
    change = slots[0] / (1 - rule.beta1**step) / (np.sqrt(slots[1] / (1 - rule.beta2**step)) + rule.epsilon)
    return weight * (1 - rule.rate * decay) - rule.rate * change


@pytest.mark.parametrize(
    "extras", [{}, {"l1": 0.01, "l2": 0.02}, {"clip_norm": 0.3, "l2": 0.01}, {"accumulate": 3, "batch_size": 15}]
)
@pytest.mark.parametrize(
    "optimizer",
    [
        "sgd",
        "sgd momentum=0.8",
        "sgd momentum=0.8 nesterov=true",
        "adam epsilon=0.001",
        "adamw rate=0.02 weight_decay=0.3 epsilon=0.001",
    ],
)
def test_updates_follow_the_textbook(any_blocking, optimizer, extras):
    settings = lw.TrainingSettings(optimizer=optimizer, batch_size=40, epochs=4).replace(**extras)
    net = randomised(mlp("dense units=19"))
    twin, slots = net.copy(), {name: [0, 0] for name in net.parameters}
    lw.fit(net, X[:40], Y[:40], settings=settings)
    for step in range(1, 5):
        weights, found = dict(twin.parameters), gradients(twin, X[:40], Y[:40])[1]
        for name, weight in weights.items():
            found[name] += (settings.l1 * np.sign(weight) + 2 * settings.l2 * weight) * name.endswith("weight")
        scale = min(1, (settings.clip_norm or np.inf) / np.sqrt(sum((each**2).sum() for each in found.values())))
        twin.set_parameters(
            {n: plain_update(settings, n, w, scale * found[n], slots[n], step) for n, w in weights.items()}
        )
    assert_close(numbers(net), numbers(twin), 1e-5)


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        ("constant", [1, 1, 1, 1]),
        ("step stages=2 ratio=0.5", [1, 1, 0.5, 0.5]),
        ("exponential final=0.0625", [1, 0.5, 0.25, 0.125]),
        ("cosine", [1, 0.85355, 0.5, 0.14645]),
        ("one_cycle warmup=0.5 final=0", [0.04, 0.52, 1, 0.5]),
    ],
)
def test_schedules(schedule, factors):
    history = lw.fit(mlp(), X, Y, batch_size=200, epochs=4, schedule=schedule, learning_rate=0.1)
    np.testing.assert_allclose(history.learning_rate, 0.1 * np.array(factors), rtol=1e-4)


def test_it_learns_and_reports_the_mean_loss_of_all_rows():
    net = mlp()
    before = loss_of(net, X, Y)
    assert lw.fit(net, X, Y, batch_size=64, epochs=1, learning_rate=1e-12).loss == [pytest.approx(before)]
    assert before == pytest.approx(np.mean((net.predict(X)[:, 0] - Y) ** 2))
    assert lw.fit(net, X, Y, epochs=150, learning_rate=0.02).loss[-1] < before / 30


@pytest.mark.parametrize("threads", [1, 3])
def test_the_same_seed_gives_the_same_bits_however_the_epochs_are_called(any_blocking, threads):
    nets = [mlp("batch_norm", "dropout", threads=threads, seed=seed) for seed in (4, 4, 5)]
    for net, calls in zip(nets, ([3], [1, 2], [3]), strict=True):
        for epochs in calls:
            lw.fit(net, X, Y, epochs=epochs)
    assert np.array_equal(numbers(nets[0]), numbers(nets[1]))
    assert not np.array_equal(numbers(nets[0]), numbers(nets[2]))


def test_frozen_layers_stay_as_they_are():
    net = mlp("batch_norm")
    net.freeze("dense_1", "batch_norm_1")
    before = {name: value.copy() for name, value in {**net.parameters, **net.states}.items()}
    lw.fit(net, X, Y, optimizer="adamw", l2=0.1)
    changed = {
        name for name, value in {**net.parameters, **net.states}.items() if not np.array_equal(value, before[name])
    }
    assert changed == {"dense_2.weight", "dense_2.bias"}
    net.freeze()
    with pytest.raises(GraphError, match="nothing to train"):
        lw.fit(net, X, Y)


@pytest.mark.parametrize(
    ("reason", "options"),
    [("epochs", {"epochs": 60}), ("patience", {"epochs": 999, "patience": 5}), ("stopped", {"epochs": 999})],
)
def test_each_ending_gives_the_best_epoch_and_says_why(reason, options):
    net, validation, reports = mlp(), (X[20:], Y[20:]), []
    stop = (lambda: len([each for each in reports if each.stage == "epoch"]) >= 60) if reason == "stopped" else None
    history = lw.fit(
        net,
        X[:20],
        Y[:20],
        validation=validation,
        learning_rate=0.03,
        on_progress=reports.append,
        should_stop=stop,
        **options,
    )
    assert history.stop_reason == reason
    assert history.best_epoch == np.argmin(history.validation_loss) + 1 < history.epochs
    assert loss_of(net, *validation) == pytest.approx(min(history.validation_loss))
    assert f"best epoch, {history.best_epoch}" in history.message


def test_a_loss_goal_ends_training():
    history = lw.fit(mlp(), X, Y, epochs=9999, loss_goal=0.5, learning_rate=0.01)
    assert history.stop_reason == "loss_goal"
    assert history.loss[-1] <= 0.5 < min(history.loss[:-1])


def test_the_schedule_fits_itself_to_a_time_budget(monkeypatch):
    ticks = count()
    monkeypatch.setattr(loop, "perf_counter", lambda: next(ticks) / 1000)
    history = lw.fit(mlp(), X, Y, max_seconds=2, schedule="cosine")
    assert history.stop_reason == "time"
    assert 2 <= history.seconds < 2.1
    assert history.learning_rate[-1] < 1e-6 < 0.00099 < history.learning_rate[0]


@pytest.mark.parametrize("validation", [None, (X, Y)])
def test_a_diverging_run_stops_with_advice_and_finite_weights(validation):
    net = mlp()
    history = lw.fit(net, X, Y, validation=validation, optimizer="sgd rate=5", epochs=99)
    assert history.stop_reason == "diverged"
    assert "Lower the learning rate" in history.message
    assert np.isfinite(numbers(net)).all()
    assert lw.History.from_json(history.to_json()).epochs == history.epochs < 99


def test_129_rows_in_batches_of_128_with_batch_normalisation():
    net = lw.Network(5)
    net.add("batch_norm")
    net.add("dense", units=1)
    history = lw.fit(net, 3 * X[:129] + 10, Y[:129], batch_size=128, epochs=60)
    assert history.samples == 129 * 60
    assert history.loss[-1] < history.loss[0]
    np.testing.assert_allclose(net.states["batch_norm_1.mean"], 3 * X[:129].mean(0) + 10, atol=0.2)
    np.testing.assert_allclose(net.states["batch_norm_1.variance"], 9 * X[:129].var(0), rtol=0.1)


@pytest.mark.parametrize("method", ["standard", "min_max", "robust"])
def test_scaling_is_measured_once_on_the_training_rows(method):
    net, x, y = lw.Network(6), np.c_[X * 50 + 1000, np.full(200, 3)], X[:, 0] * 1e4 + 5e5
    for layer in (f"scaling method={method}", "dense units=1", f"unscaling method={method}"):
        net.add(lw.Layer.registry.resolve(layer))
    lw.fit(net, x, y, validation=(x * 9, y * 9), keep_best=False, epochs=100, learning_rate=0.05, schedule="cosine")
    measured = net.states.vector()
    assert np.abs(net.predict(x, layer="scaling_1")).max() < 4
    np.testing.assert_allclose(net.predict(x)[:, 0], y, rtol=1e-3)
    lw.fit(net, x[:9], y[:9], epochs=1)
    np.testing.assert_array_equal(net.states.vector(), measured)


@pytest.mark.parametrize(
    ("activation", "loss", "units"), [("softmax", "cross_entropy", 2), ("sigmoid", "binary_cross_entropy", 1)]
)
def test_a_final_activation_is_not_applied_twice(activation, loss, units):
    plain = mlp(units=units)
    squashed = plain.copy()
    squashed.add("activation", activation=activation)
    assert loss_of(squashed, X, Y > 0, loss) == loss_of(plain, X, Y > 0, loss)


def test_several_inputs_and_outputs_each_with_its_own_loss():
    net = lw.Network(2)
    net.add("input", shape=3, label="more")
    net.add("concatenate", sources=["input", "more"])
    shared = net.add("dense", activation="relu")
    net.add("dense", units=1, label="size")
    net.add("dense", units=2, label="side", sources=shared)
    x = [X[:, :2], X[:, 2:]]
    lw.fit(net, x, {"size": Y, "side": X[:, 4] > 0}, loss=["mse", "cross_entropy"], epochs=80, learning_rate=0.01)
    results = net.predict(x)
    assert np.mean((results["size"][:, 0] - Y) ** 2) < 0.05
    assert np.mean(results["side"].argmax(1) == (X[:, 4] > 0)) > 0.97


@pytest.mark.parametrize(
    ("x", "y", "loss", "message"),
    [
        (X, Y[:9], "mse", "200 and 9 rows"),
        (X[:0], Y[:0], "mse", "no rows"),
        (X, Y, "mse", "shape 1, but the network's output has 3"),
        (np.where(X[7, 2] == X, np.nan, X), X[:, :3], "mse", "Row 7 of x"),
        (X, X[:, :3].astype(float) * 1e300, "mse", "Row 0 of y"),
        (X, np.arange(200), "cross_entropy", "from 0 to 2, but row 3 has 3"),
        (X, np.full(200, 0.5), "cross_entropy", "fractions"),
        (X, np.eye(3)[np.zeros(200, int)], "cross_entropy", "not one-hot"),
        (X, X[:, :3], "binary_cross_entropy", "from 0 to 1"),
        (X, np.zeros(200), "cross_entropy class_weights=1,2", "2 class weights for 3"),
    ],
)
def test_wrong_data_is_explained(x, y, loss, message):
    with pytest.raises(DataError, match=message):
        lw.fit(mlp(units=3), x, y, loss=loss)


def test_ctrl_c_ends_the_run_and_keeps_the_best_weights():
    def interrupt(progress):
        if progress.stage == "epoch" and progress.epoch == 3:
            signal.raise_signal(signal.SIGINT)

    net = mlp()
    history = lw.fit(net, X, Y, validation=(X, Y), epochs=99, on_progress=interrupt)
    assert (history.stop_reason, history.epochs) == ("stopped", 3)
    assert loss_of(net, X, Y) == pytest.approx(min(history.validation_loss))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


RESUMABLE = {"validation": (X[:50], Y[:50]), "epochs": 6, "schedule": "one_cycle", "batch_size": 16}


def test_a_killed_run_resumes_to_the_same_bits(tmp_path):
    script = f"""
import os
from itertools import count
from tests.engine.test_training import RESUMABLE, X, Y, loop, lw, mlp
loop.CHECKPOINT_SECONDS = 0
loop._CHUNK_SECONDS = 1e-9
loop._CHECKPOINT_SHARE = float("inf")
steps = count()
kill = lambda: next(steps) == 31 and os._exit(9)
lw.fit(mlp("batch_norm", "dropout"), X, Y, checkpoint={str(tmp_path / "run")!r}, should_stop=kill, **RESUMABLE)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 9
    unbroken, resumed, epochs = mlp("batch_norm", "dropout"), mlp("batch_norm", "dropout"), []
    expected = lw.fit(unbroken, X, Y, **RESUMABLE)
    history = lw.fit(resumed, X, Y, checkpoint=tmp_path / "run", resume=True, on_progress=epochs.append, **RESUMABLE)
    assert [each.epoch for each in epochs if each.stage == "epoch"] == [3, 4, 5, 6]
    assert (history.loss, history.validation_loss) == (expected.loss, expected.validation_loss)
    np.testing.assert_array_equal(numbers(resumed), numbers(unbroken))
    assert not (tmp_path / "run").exists()


def test_a_checkpoint_of_another_run_or_a_damaged_one_is_refused(tmp_path):
    lw.fit(mlp(), X, Y, checkpoint=tmp_path, should_stop=lambda: True)
    with pytest.raises(FileError, match="the data changed"):
        lw.fit(mlp(), X, -Y, checkpoint=tmp_path, resume=True)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-1] + b"?")
    with pytest.raises(FileError, match="damaged"):
        lw.fit(mlp(), X, Y, checkpoint=tmp_path, resume=True)


def test_200_cycles_leave_memory_and_threads_flat():
    def cycles(count):
        for seed in range(count):
            net = mlp("dense units=700", "dense units=300", seed=seed)
            lw.fit(net, X, Y, epochs=1, batch_size=100)
            net.predict(X)
        gc.collect()
        return psutil.Process().memory_info().rss, threading.active_count()

    (memory, threads), (memory_after, threads_after) = cycles(20), cycles(200)
    assert threads_after <= threads
    assert memory_after - memory < 20 * 2**20
