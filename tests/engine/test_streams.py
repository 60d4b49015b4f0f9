"""Training on samples that are made a batch at a time."""

import threading
import time

import numpy as np
import pytest

import layerwright as lw
from layerwright.core.errors import DataError
from layerwright.training import Stream, steps

X = np.random.default_rng(0).normal(size=(96, 5)).astype(np.float32)
Y = (X[:, 0] > 1).astype(np.int32)


class Noisy(Stream):
    def __init__(self, noise):
        self.noise, self.threads = noise, set()

    def __len__(self):
        return len(X)

    def load(self, rows, random):
        self.threads.add(threading.current_thread())
        return X[rows] + (self.noise * random.normal(size=X[rows].shape) if random else 0), Y[rows]

    def checksum(self):
        return 0


def network():
    net = lw.Network(input_shape=5)
    net.add("dense", units=2)
    return net.compile(device="cpu", seed=1)


def test_a_stream_trains_as_its_arrays_do():
    options = {"loss": lw.losses.CrossEntropy(balanced=True), "epochs": 3, "batch_size": 16, "shuffle": False}
    streamed = lw.fit(network(), stream := Noisy(0), validation=Noisy(9), **options)
    whole = lw.fit(network(), X, Y, validation=(X, Y), **options)
    np.testing.assert_allclose([streamed.loss, streamed.validation_loss], [whole.loss, whole.validation_loss], 1e-5)
    assert len(stream.threads) > 1 and [each for each in stream.threads if each.is_alive()] == [
        threading.current_thread()
    ]


def test_a_stopped_stream_resumes_loss_for_loss(tmp_path):
    options = {"loss": "cross_entropy", "epochs": 4, "batch_size": 7, "accumulate": 2}
    whole, turns = lw.fit(network(), Noisy(1), **options), iter(range(99))
    stopped = lw.fit(network(), Noisy(1), checkpoint=tmp_path, should_stop=lambda: next(turns) == 10, **options)
    assert stopped.epochs == 1
    assert lw.fit(network(), Noisy(1), checkpoint=tmp_path, resume=True, **options).loss == whole.loss


def test_a_fault_in_a_batch_reaches_the_caller():
    with pytest.raises(DataError, match="NaN"):
        lw.fit(network(), Noisy(np.nan), loss="cross_entropy")


def test_the_score_curve_thins_out():
    scores = iter(range(1000))
    history = lw.fit(network(), X, Y, loss="cross_entropy", epochs=201, score=("count", lambda: next(scores)))
    scored = np.flatnonzero(np.isfinite(history.validation_score)) + 1
    assert list(scored[:20]) == list(range(1, 21)) and scored[-1] == 201 and len(scored) < 100


def test_a_pause_takes_nothing_from_a_time_budget():
    def pause(progress):
        time.sleep(1.0 * (progress.stage == "epoch" and progress.epoch == 1))

    history = lw.fit(network(), X, Y, loss="cross_entropy", epochs=3, max_seconds=0.9, on_progress=pause)
    assert history.stop_reason == "epochs"


def test_a_long_validation_can_be_stopped_and_resumed(tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "_CHUNK_FLOPS", 1)
    options = {"loss": "cross_entropy", "epochs": 2, "batch_size": 96, "validation": (X.repeat(9, 0), Y.repeat(9))}
    whole, turns = lw.fit(network(), X, Y, **options), iter(range(99))
    stopped = lw.fit(network(), X, Y, checkpoint=tmp_path, should_stop=lambda: next(turns) == 2, **options)
    assert (stopped.epochs, stopped.samples) == (0, 96)
    resumed = lw.fit(network(), X, Y, checkpoint=tmp_path, resume=True, **options)
    assert (resumed.loss, resumed.validation_loss) == (whole.loss, whole.validation_loss)
