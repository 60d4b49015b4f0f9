"""The storage states, and every move between them."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import layerwright as lw
from layerwright.core.errors import DeviceError, FileError, GraphError
from layerwright.training import loss_of
from tests.engine.strategies import quick

X = np.random.default_rng(0).standard_normal((24, 64), np.float32)
FORMATS = st.sampled_from(["bf16", "int8", "fp16", "uint4", "q4_0"])


def fresh(units=96):
    net = lw.Network(64)
    net.add("dense", units=units)
    net.add("batch_norm", activation="relu")
    net.add("dense", units=3)
    return net


class Moves(RuleBasedStateMachine):
    """The oracle is a new network, given this one's numbers, which has never held any others."""

    def __init__(self):
        super().__init__()
        self.net, self.folder = fresh(), tempfile.TemporaryDirectory()
        self.master, self.compact_format = self.numbers(), None

    def teardown(self):
        self.folder.cleanup()

    def numbers(self):
        return {name: value.copy() for name, value in {**self.net.parameters, **self.net.states}.items()}

    @rule(accumulate=st.sampled_from([1, 2]), validation=st.sampled_from([None, (X, -X[:, :3])]))
    def train(self, accumulate, validation):
        options = {
            "epochs": 2,
            "batch_size": 10,
            "accumulate": accumulate,
            "validation": validation,
            "learning_rate": 0.02,
        }
        if self.compact_format:
            with pytest.raises(DeviceError, match="compact"):
                lw.fit(self.net, X, X[:, :3], **options)
        else:
            twin = self.oracle()
            assert loss_of(self.net, X, X[:, :3]) == loss_of(twin, X, X[:, :3])
            lw.fit(self.net, X, X[:, :3], **options)
            assert not np.array_equal(self.net.parameters["dense_1.weight"], self.master["dense_1.weight"])
            self.master = self.numbers()

    @rule(factor=st.sampled_from([-1, 0.7, 1.3]))
    def write(self, factor):
        if self.compact_format:
            with pytest.raises(DeviceError, match="compact"):
                self.net.set_parameters(self.net.parameters.vector())
        else:
            self.net.set_parameters(self.net.parameters.vector() * factor)
            self.master = self.numbers()

    def oracle(self):
        twin = fresh()
        twin.set_parameters(self.master)
        return twin.compile(**dict(self.net.compute) | {"inference_precision": self.net.placement.inference_precision})

    @rule()
    def predict(self):
        np.testing.assert_array_equal(self.net.predict(X), self.oracle().predict(X))

    @precondition(lambda self: not self.compact_format)
    @rule(precision=st.sampled_from(["fp32", "bf16"]), inference=st.sampled_from(["auto", "fp32"]) | FORMATS)
    def move(self, precision, inference):
        self.net.compile(precision=precision, inference_precision=inference)

    @precondition(lambda self: not self.compact_format)
    @rule(name=FORMATS, adopt=st.booleans())
    def compact(self, name, adopt):
        compact = self.net.compact(name)
        if adopt:
            self.net, self.compact_format = compact, name

    @precondition(lambda self: self.compact_format)
    @rule()
    def expand(self):
        self.master, self.compact_format, self.net = self.numbers(), None, self.net.expand()

    @rule()
    def save_and_load(self):
        folder = Path(self.folder.name, "compact" if self.compact_format else "master")
        self.net.save(folder, overwrite=True)
        self.net = lw.load(folder).network

    @rule(action=st.sampled_from(["copy", "release", "edit"]))
    def leave_the_numbers_alone(self, action):
        if action == "copy":
            self.net = self.net.copy()
        elif action == "release":
            self.net.release()
        else:
            self.net.set("dense_2", dropout=0)

    @invariant()
    def the_master_is_never_lost_and_the_state_follows_the_buffers(self):
        storage = self.net.storage
        has_low = bool(storage.buffers["mirror"] or storage.buffers["quantised"])
        assert storage.state == ("host_compact" if self.compact_format else "host_with_mirror" if has_low else "host")
        assert bool(storage.buffers["master"]) == storage.trains == (not self.compact_format)
        if storage.trains:
            assert all(np.array_equal(value, self.master[name]) for name, value in self.numbers().items())


TestMoves = Moves.TestCase
TestMoves.settings = settings(quick(40), stateful_step_count=25)


def test_the_low_precision_copy_says_when_it_is_stale():
    net = fresh().compile(inference_precision="int8")
    net.predict(X)
    assert net.storage.low_precision_ready
    net.set_states(net.states.vector() + 1)
    assert net.storage.low_precision_ready is False
    assert fresh().storage.low_precision_ready is None


def test_moves_say_why_they_cannot_be_made():
    moves = {move.target: move for move in fresh().compact("int8").storage.moves}
    assert [target for target, move in moves.items() if move.possible] == ["host"]
    assert "needs a GPU" in moves["device_compact"].explanation
    assert "has none" in moves["host_with_mirror"].explanation


def test_a_compact_model_never_replaces_a_master(tmp_path):
    fresh().save(tmp_path / "model")
    with pytest.raises(FileError, match="has the FP32 master"):
        fresh().compact("int8").save(tmp_path / "model", overwrite=True)
    assert lw.load(tmp_path / "model").network.storage.state == "host"


def test_a_compact_network_refuses_other_precisions_and_edits_of_its_weights():
    compact = fresh().compact("int8", calibration=X)
    expected = compact.predict(X)
    with pytest.raises(DeviceError, match="only int8 weights"):
        compact.compile(inference_precision="fp32")
    with pytest.raises(GraphError, match="expand"):
        compact.set("dense_1", units=5)
    compact.add("activation", activation="relu")
    np.testing.assert_array_equal(compact.predict(X), np.maximum(expected, 0))


@pytest.mark.parametrize(
    "change",
    [{"formats": {"dense_1.weight": "q4_0"}}, {"formats": {"x": "int8"}}, {"calibrated": False}, {"precision": 3}],
)
def test_an_altered_compact_model_is_refused(tmp_path, change):
    fresh().compact("int8", calibration=X).save(tmp_path / "model")
    document = json.loads((tmp_path / "model/model.json").read_text())
    (tmp_path / "model/model.json").write_text(json.dumps(document | {"compact": document["compact"] | change}))
    with pytest.raises(FileError):
        lw.load(tmp_path / "model")


def test_binaries_alone_load_only_into_the_same_layout(tmp_path):
    net, file = fresh(), tmp_path / "numbers.safetensors"
    lw.fit(net, X, X[:, :3], epochs=1)
    net.save_parameters(file)
    other = fresh().compile(seed=9)
    other.load_parameters(file)
    np.testing.assert_array_equal(other.predict(X), net.predict(X))
    with pytest.raises(FileError, match="fingerprint differs"):
        fresh(units=95).load_parameters(file)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_loading_a_compact_model_takes_little_more_memory_than_its_file(tmp_path):
    net = lw.Network(4096)
    net.add("dense", units=8192)
    net.compact("bf16").save(tmp_path / "large")
    fresh().compact("bf16").save(tmp_path / "small")
    script = f"""
import layerwright as lw
from benchmarks.measure import peak_bytes
lw.load({str(tmp_path / "small")!r})
before = peak_bytes()
lw.load({str(tmp_path / "large")!r})
print(peak_bytes() - before)
"""
    added = int(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    assert added <= 1.2 * sum(file.stat().st_size for file in (tmp_path / "large").iterdir())
