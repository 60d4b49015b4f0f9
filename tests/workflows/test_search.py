"""Searches: the space, the proposers, and whole searches in local processes."""

import json
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest

import layerwright as lw
from layerwright.cli import main
from layerwright.core.errors import DataError, FileError, LayerwrightError, PropertyError
from layerwright.workflows.searching import Search, Trial, list_searches, running, search
from layerwright.workflows.searching.pools import Pool
from layerwright.workflows.searching.proposers import Genetic, Growing, Parzen
from layerwright.workflows.searching.space import Dimension, Space
from layerwright.workflows.sizing import with_depth, with_width
from tests.data.samples import write
from tests.workflows.searches import rows, small_project


@pytest.fixture
def project(tmp_path):
    return small_project(tmp_path)


class InProcess(Pool):
    """Spares the tests that aren't about processes from starting any."""

    capacity = 1

    def __init__(self, source, workers):
        super().__init__()
        self.source = source

    def submit(self, trial, work):
        self.running[work] = trial

    def ended(self, seconds):
        yield self.running.popitem()[0](self.source, bool)

    def close(self):
        self.running.clear()


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(running, "LocalPool", InProcess)


def outcomes(found):
    return [replace(trial, seconds=0) for trial in found.trials]


def graph_of(shape, *layers):
    graph = lw.Graph.with_input(shape)
    for layer in layers:
        graph = graph.add(lw.Layer.registry.resolve(layer))
    return graph


# The space.


@pytest.mark.parametrize(
    "graph",
    [
        graph_of(5, "dense units=20", "dense units=20", "dense units=3", "activation activation=softmax"),
        graph_of(
            (9, 9, 1),
            "conv2d filters=8 padding=same",
            "max_pool2d",
            "conv2d filters=16 padding=same",
            "flatten",
            "dense units=4",
        ),
        graph_of(6, "embedding width=36", *["transformer_block heads=6"] * 2, "dense units=1000 tied_to=embedding_1"),
    ],
    ids=["dense", "convolutional", "transformer"],
)
def test_any_width_and_depth_keep_a_network_valid_and_its_outputs(graph):
    sizes = [[with_depth(with_width(graph, width), depth) for depth in (1, 2, 4)] for width in (0.3, 1, 1.7)]
    assert {each.shape(each.outputs[0]) for row in sizes for each in row} == {graph.shape(graph.outputs[0])}
    counts = np.array([[each.parameter_count for each in row] for row in sizes])
    assert (np.diff(counts, axis=0) > 0).all() and (np.diff(counts, axis=1) > 0).all()
    assert [line.split("=")[0] for line in Space(lw.Project(graph=graph)).default()][:2] == ["width", "depth"]


def test_names_reach_layers_by_label_kind_or_property_and_nested_settings(project):
    space = Space(project)
    values = {"dense_1.units": 5, "dense.units": 7, "activation": "tanh", "optimizer.rate": 0.5, "optimizer": "sgd"}
    changed = space.applied(values | {"depth": 3})
    dense = [changed.graph[label].layer for label in changed.graph.find("dense")]
    assert [(each.units, each.activation) for each in dense] == [(5, "tanh"), (7, "tanh"), (7, "tanh"), (1, "identity")]
    assert changed.training.optimizer == lw.optimizers.Sgd(rate=0.5)
    assert space.applied({"optimizer": "adamw"}) == project
    assert space.parse([" dense.units = 64..8", "shuffle=true, false"]) == (
        Dimension("dense.units", 8, 64),
        Dimension("shuffle", choices=("true", "false")),
    )
    assert all(space.suggestion(name).startswith(f"{name}=") for name in space.targets)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["dept=1..3"], "Did you mean 'depth'"),
        (["depth"], "NAME=LOW..HIGH"),
        (["depth=0..3"], "at least 1"),
        (["depth=1..2.5"], "whole number"),
        (["width=1..nan"], "finite"),
        (["epochs=none..5"], "two numbers"),
        (["activation=relu..tanh"], "no range"),
        (["activation=relu,rulu"], "rulu"),
        (["depth=1,2", "depth=3"], "twice"),
    ],
)
def test_a_bad_space_is_refused_before_anything_is_written(project, lines, message):
    with pytest.raises(PropertyError, match=message):
        search(project, vary=lines)
    assert not project.path.with_suffix(".search").exists()


def test_the_members_of_an_ensemble_stay_alike(project):
    def resized(graph):
        return with_depth(with_width(graph, 2), 4)

    assert resized(project.as_ensemble(3).graph).parameter_count == 3 * resized(project.graph).parameter_count


# Proposers, on made-up losses.


def proposed(proposer, loss, count):
    trials = [Trial(1, state="failed")]
    while len(trials) < count and (trial := proposer.propose(trials, "loss", np.random.default_rng(len(trials)))):
        trials.append(replace(trial, state="complete", metrics={"loss": loss(trial)}))
    return trials[1:]


def test_sampling_closes_in_and_ends_when_all_is_tried():
    trials = proposed(Parzen([Dimension("x", 1e-4, 1.0)]), lambda trial: abs(np.log10(trial.values["x"]) + 3), 30)
    losses = [trial.metrics["loss"] for trial in trials]
    assert np.median(losses[-10:]) < np.median(losses[:8]) / 2
    few = proposed(Parzen([Dimension("n", 1, 3), Dimension("c", choices=("a", "b"))]), lambda trial: 1.0, 30)
    assert sorted(tuple(trial.values.values()) for trial in few) == [(n, c) for n in (1, 2, 3) for c in "ab"]


@pytest.mark.parametrize(("method", "count"), [(Growing, 60), (Genetic, 150)])
def test_selection_finds_inputs_that_help_only_together(method, count):
    def loss(trial):
        kept = set(trial.inputs)
        return 1 - 0.3 * ("c" in kept) - 0.1 * ("f" in kept) - 0.4 * ({"c", "l"} <= kept) + 0.002 * len(kept)

    trials = proposed(method(tuple("abcdefghijkl")), loss, count)
    assert min(trials, key=loss).inputs == ("c", "f", "l")
    assert len({trial.inputs for trial in trials}) == len(trials)


# Whole searches.


def test_the_adopted_project_trains_to_the_trial_s_score(project, in_process):
    found = search(project, trials=14)
    assert found.trials[0].metrics["r2"] == project.run().evaluation.metrics["r2"] < found.best.metrics["r2"]
    adopted = found.adopt(project)
    assert adopted.run().evaluation.metrics["r2"] == found.best.metrics["r2"]
    assert (found.adopted(adopted), found.adopt(adopted, 1)) == (found.best, project)
    pruned = [trial for trial in found.trials if trial.state == "pruned"]
    assert pruned and all(len(trial.curve) < 10 for trial in pruned)
    assert outcomes(Search.open(found.folder)) == outcomes(found)
    assert len(found.chart().traces[0].x) == 14 - len(pruned)
    with pytest.raises(PropertyError, match="have changed since search 001"):
        found.adopt(project.replace(seed=1))


def test_the_test_rows_have_no_effect(project, in_process):
    project = project.replace(split=project.split.replace(test=0.2))
    before, altered = search(project, trials=3), rows()
    for row in project.prepare(project.read_table()).split.test:
        altered[row + 1] = [50 * cell for cell in altered[row + 1]]
    write(project.data.path, altered)
    after = search(project, trials=3)
    assert (after.name, outcomes(after)) == ("002", outcomes(before))
    assert after.adopt(project).data.state() == "same"


def test_a_stopped_search_goes_on_as_if_it_never_was(project, in_process, tmp_path):
    seen = []
    stopped = search(project, trials=11, on_trial=lambda _, t: seen.append(t), should_stop=lambda: len(seen) > 19)
    assert (stopped.stopped, [trial.state for trial in stopped.trials[9:]]) == (True, ["running"])
    resumed = search(project)
    assert resumed.trials[:9] == stopped.trials[:9]
    assert outcomes(resumed) == outcomes(search(project, trials=11, folder=tmp_path / "unbroken"))


def test_a_changed_project_or_question_starts_a_new_search(project, in_process, caplog):
    search(project, trials=1)
    assert search(project.replace(positions={"input": (1, 2)}), trials=2, workers=1).name == "001"
    assert search(project, trials=1, metric="mae").name == "002"
    assert search(project.replace(training=project.training.replace(epochs=2)), trials=1).name == "003"
    assert "The project has changed since search 002" in caplog.text
    assert [len(each.trials) for each in list_searches(project)] == [2, 1, 1]
    assert search(project).name == list_searches(project)[-1].name == "001"


def test_growing_drops_columns_of_noise(project, in_process):
    project = project.replace(training=project.training.replace(epochs=30, optimizer="adam rate=0.02"))
    found = search(project, inputs="growing")
    adopted = found.adopt(project)
    assert [column.name for column in adopted.columns if column.role == "input"] == ["a", "b"]
    assert adopted.run().evaluation.metrics["r2"] == found.best.metrics["r2"]
    assert found.adopt(adopted, 1) == project


def test_what_can_t_be_searched_is_refused(project, in_process):
    with pytest.raises(DataError, match="holds out none"):
        search(project.replace(split=project.split.replace(validation=0)))
    with pytest.raises(PropertyError, match="Did you mean 'rmse'"):
        search(project, metric="rmsee")
    with pytest.raises(PropertyError, match=r"flagged can't rank.* to loss"):
        search(project.with_task(project.read_table(), "anomaly_detection"))
    assert not list_searches(project)
    with pytest.raises(LayerwrightError, match=r"No trial succeeded.*cross_entropy"):
        search(project.replace(training=project.training.replace(loss="cross_entropy")), trials=2)
    with pytest.raises(FileError, match="another window or program"):
        search(project, on_trial=lambda *_: search(project))
    (search(project, trials=1).folder / "trial-0001.json").write_text("{")
    with pytest.raises(FileError, match=r"trial-0001\.json is damaged"):
        search(project)


def test_a_text_task_has_no_inputs_to_select(tmp_path):
    lines = [
        f"this is the {mood} review number {index} of them all,{mood}"
        for index in range(20)
        for mood in ("good", "bad")
    ]
    (tmp_path / "reviews.csv").write_text("\n".join(["review,label", *lines]))
    project = lw.Project.from_data(tmp_path / "reviews.csv")
    assert project.task == "text_classification"
    with pytest.raises(DataError, match="nothing to select"):
        search(project, inputs="growing")


@pytest.mark.parametrize(("metric", "best"), [("token_perplexity", 2), ("bits_per_char", 2), ("map50", 3), ("chrf", 3)])
def test_trials_rank_in_the_direction_of_their_metric(metric, best):
    trials = [Trial(score, metrics={metric: score}) for score in (2, 3)]
    assert min(trials, key=lambda trial: trial.cost(metric)).number == best


def test_the_command_line_adopts_but_never_over_later_edits(project, in_process, capsys):
    def run(*options, status=0):
        assert main(["search", str(project.path), *options]) == status
        return capsys.readouterr()

    assert "no search yet" in run("--adopt", "best", status=2).err
    found = json.loads(run("--trials", "3", "--vary", "dense.units=4..40", "--json").out)
    assert "Saved trial 2" in run("--adopt", "2").err
    assert lw.Project.open(project.path).graph["dense_1"].layer.units == found["trials"][1]["values"]["dense.units"]
    assert "no trial 9" in run("--adopt", "9", status=2).err
    run("--adopt", "1")
    opened = lw.Project.open(project.path)
    assert opened == project
    opened.replace(training=opened.training.replace(l2=0.1)).save()
    assert "undo the edits" in run("--adopt", "best", status=2).err
    assert "dense.units" in run("--show").out


# In processes.

SCRIPT = """
import os, sys
import layerwright as lw
from layerwright.workflows.searching import search

@lw.register_layer
class Moody(lw.Layer):
    kind = "moody"
    mood: str = lw.prop("calm", "What it does in training.")

    def forward(self, scope, x):
        if scope.training and self.mood == "dies":
            os._exit(1)
        if scope.training and self.mood == "raises":
            raise IndexError("A fault in the layer.")
        return x

project = lw.Project.open(sys.argv[1])
project = project.replace(graph=project.graph.insert(Moody(), "dense_1"))
print(search(project, vary={"mood": ["dies", "raises", "fine"]}, workers=1).summary)
"""


def test_a_script_s_own_layer_travels_and_failures_cost_only_their_trials(project, tmp_path):
    script = write(tmp_path / "unguarded.py", SCRIPT)
    printed = subprocess.run([sys.executable, script, project.path], capture_output=True, text=True, check=True)
    assert printed.stdout.count("4 trials, 2 failed") == 1
    errors = {trial.values.get("mood"): trial.error for trial in list_searches(project)[0].trials}
    assert "ended unexpectedly" in errors["dies"] and "IndexError" in errors["raises"] and not errors["fine"]


def test_a_killed_search_leaves_no_process_and_goes_on(project, in_process):
    options = ["search", str(project.path), "--vary", "epochs=100000000", "--workers", "1"]
    with subprocess.Popen([sys.executable, "-m", "layerwright", *options], stderr=subprocess.DEVNULL) as process:
        while not project.path.with_suffix(".search").joinpath("001", "trial-0002.json").exists():
            assert process.poll() is None
            time.sleep(0.05)
        children = psutil.Process(process.pid).children()
        process.kill()
    while any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children):
        time.sleep(0.05)
    (killed,), started = list_searches(project), []
    found = search(
        project, vary="epochs=100000000", on_trial=lambda _, t: started.append(t), should_stop=lambda: len(started) > 1
    )
    assert children and found.trials == killed.trials
    assert [trial.state for trial in killed.trials] == ["complete", "running"] and started[1].number == 2
