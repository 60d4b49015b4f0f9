"""Searches on a real scheduler and two workers, which the test starts on 127.0.0.1."""

import json
import pickle
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

import layerwright as lw
from layerwright.cli import main
from layerwright.core.errors import DataError, DeviceError
from layerwright.data import read_table
from layerwright.workflows.searching import list_searches, search, source
from layerwright_resources.examples import boxes
from tests.data.samples import write
from tests.workflows.searches import small_project

pytest.importorskip("distributed")

LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_for(condition):
    while not (result := condition()):
        time.sleep(0.05)
    return result


@pytest.fixture
def cluster(tmp_path):
    """A client, the scheduler's address and process, and the workers by process id."""
    from distributed import Client

    with ExitStack() as stack:

        def start(kind, *options):
            command = [sys.executable, "-m", f"distributed.cli.dask_{kind}", *options, *LOCAL]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        file = tmp_path / "scheduler.json"
        scheduler = start("scheduler", "--port", "0", "--scheduler-file", file)
        options = ["--scheduler-file", file, "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path]
        workers = [start("worker", *options) for _ in range(2)]
        with Client(scheduler_file=file, set_as_default=False, timeout=200) as client:
            client.wait_for_workers(2)
            yield client, json.loads(file.read_text())["address"], scheduler, {worker.pid: worker for worker in workers}


def test_a_search_outlives_a_worker_and_needs_no_shared_disk(cluster, tmp_path):
    client, address, scheduler, workers = cluster
    mark = tmp_path / "training"

    @lw.register_layer
    class Stalling(lw.Layer):
        """The first worker to train it gives its process id, and waits to be killed."""

        kind = "stalling"
        stalls: bool = lw.prop(False, "Whether it does.")

        def forward(self, scope, x):
            import os
            import time

            if self.stalls and scope.training and not mark.exists():
                mark.write_text(str(os.getpid()))
                time.sleep(300)
            return x

    def look_in():
        if mark.exists() and (pid := mark.read_text()) and int(pid) in workers:
            workers.pop(int(pid)).kill()

    def remove_data(found, trial):
        shutil.rmtree(tmp_path / "data", ignore_errors=True)

    try:
        project = small_project(tmp_path)
        project = project.replace(graph=project.graph.insert(Stalling(), "dense_1"))
        vary = {"stalls": [True], "depth": [1, 2, 3]}
        found = search(project, vary=vary, cluster=address, on_trial=remove_data, should_stop=look_in)
        assert len(workers) == 1
        assert [trial.state for trial in found.trials] == ["complete"] * 4
        small_project(tmp_path / "again")
        here = found.adopt(project).with_data_at(tmp_path / "again" / "data" / "waves.csv")
        assert here.run().evaluation.metrics["r2"] == found.best.metrics["r2"]
    finally:
        del lw.Layer.registry._classes["stalling"]

    # Stopping frees the worker that is left from a trial that would never end.
    def executing():
        return sum(client.run(lambda dask_worker: dask_worker.state.executing_count).values())

    started = []
    project = lw.Project.open(tmp_path / "again" / "waves.lwproj")
    hooks = {
        "on_trial": lambda _, trial: started.append(trial),
        "should_stop": lambda: len(started) > 3 and executing(),
    }
    assert search(project, vary="epochs=100000000", cluster=address, **hooks).stopped
    wait_for(lambda: not executing())

    # Losing the scheduler is no failure of the trial.
    with pytest.raises(DeviceError, match="was lost"):
        search(
            project,
            vary="epochs=100000000",
            cluster=address,
            should_stop=lambda: not scheduler.poll() and executing() and scheduler.kill(),
        )
    assert [trial.state for trial in list_searches(project)[-1].trials[:2]] == ["complete", "running"]


def test_an_address_that_is_none_is_refused(tmp_path, capsys):
    project = small_project(tmp_path)
    assert main(["search", str(project.path), "--cluster", "nonsense://127.0.0.1"]) == 2
    assert "Can't reach a dask scheduler at nonsense://" in capsys.readouterr().err
    assert not project.path.with_suffix(".search").exists()


def test_a_folder_travels_whole_within_a_limit(tmp_path, monkeypatch):
    names = ["cats/1.png", "dogs/é 2.png", "labels.json"]
    for name in (*names, "pets.runs/001/run.json", ".git/config"):
        write(tmp_path / "pets" / name, name)
    arrived = pickle.loads(pickle.dumps(source.Parcel.of(tmp_path / "pets")))
    folder = arrived.path
    assert {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()} == set(names)
    del arrived
    assert not folder.exists()
    monkeypatch.setattr(source, "MAX_PACKED_BYTES", 10)
    with pytest.raises(DataError, match="at most 10 B"):
        source.Parcel.of(tmp_path / "pets")


def test_labels_beside_a_folder_travel_with_it(tmp_path):
    boxes.write_shapes(tmp_path / "shapes", 3)
    arrived = pickle.loads(pickle.dumps(source.Parcel.of(tmp_path / "shapes" / "images")))
    assert len(list((arrived.path.parent / "labels").glob("*.txt"))) == 3
    assert "boxes" in read_table(arrived.path).names
