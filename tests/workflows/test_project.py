"""Editing, keeping and running projects."""

import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import layerwright as lw
from layerwright.core.errors import DataError, FileError, GraphError
from layerwright.data import ReadOptions, read_table
from layerwright.workflows import Project, ProjectConflict, Run, move_runs
from tests.data.samples import houses, write
from tests.model.documents import damaged, fuzz
from tests.model.faults import interrupted_saves

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_1"


@pytest.fixture
def table(tmp_path):
    return read_table(write(tmp_path / "work" / "houses.csv", houses()))


@pytest.fixture
def project(table):
    project = Project.from_table(table, ["price"])
    return project.replace(training=project.training.replace(epochs=6))


@pytest.fixture
def saved(project, tmp_path):
    return project.save(tmp_path / "work" / "houses.lwproj")


def ends(project):
    return project.graph.shape("input")[0], project.graph.shape(project.graph.outputs[0])[0]


def test_a_new_project_is_ready_to_train(table):
    project = Project.from_table(table)
    review = project.review(table)
    assert (project.targets, project.task, project.training.loss.kind) == (("band",), "classification", "cross_entropy")
    assert (review.error, review.problems, review.training_rows + review.validation_rows) == (None, (), 120)
    assert pickle.loads(pickle.dumps(project)) == project


def test_an_edited_network_and_settings_keep_in_step(project, table):
    edited = project.replace(graph=project.graph.with_properties("dense_1", units=7).add(lw.layers.Dropout()))
    assert ends(edited.with_column(table, "région", role="ignore")) == (ends(project)[0] - 3, 1)
    assert ends(edited.with_column(table, "rooms", kind="category")) == (ends(project)[0] + 5, 1)
    assert edited.with_column(table, "area", role="target").targets == ("area", "price")
    changed = edited.with_column(table, "région", role="target")
    assert (changed.targets, changed.task, ends(changed)[1]) == (("région",), "classification", 3)
    assert changed.graph["dense_1"].layer.units == 7
    assert (changed.training.epochs, changed.training.loss.kind) == (6, "cross_entropy")
    assert edited.with_starter(table) == Project.from_table(table, ["price"])


def test_a_project_that_cannot_train_says_why(project, table, tmp_path):
    assert "No column is the target" in project.with_column(table, "price", role="ignore").review(table).error
    broken = project.replace(graph=project.graph.with_sources("dense_2", []))
    assert broken.review(table).problems[0].label == "dense_2"
    with pytest.raises(GraphError, match="dense_2"):
        Project.open(broken.save(tmp_path / "broken").path).run()
    assert not broken.runs()


def test_reading_options_are_saved(tmp_path):
    path = write(tmp_path / "a.csv", "x;y\n" + "".join(f"1,{100 + n};{n}\n" for n in range(30)))
    project = Project.from_data(path, "y")
    assert "--decimal" in project.review(project.read_table()).error
    project.with_table(read_table(path, ReadOptions(decimal="comma"))).save(tmp_path / "a.lwproj")
    opened = Project.open(tmp_path / "a.lwproj")
    assert opened.read_table().numbers("x").values[0] == 1.1
    assert ends(opened) == (1, 1)


def test_a_run_keeps_its_history_settings_and_scores(saved):
    seen = []
    run = saved.run(on_progress=seen.append)
    assert [progress.epoch for progress in seen if progress.stage == "epoch"] == [1, 2, 3, 4, 5, 6]
    assert Project.open(saved.path).runs() == [run] == [pickle.loads(pickle.dumps(run))]
    assert run.folder == saved.path.parent / "houses.runs" / "001"
    np.testing.assert_array_equal(saved.runs()[0].evaluation.views[0].predicted, run.evaluation.views[0].predicted)
    assert Project.open(run.project_path) == saved
    data = saved.data.path
    np.testing.assert_array_equal(run.model().predict(data), lw.train(data, "price", epochs=6).predict(data))
    assert saved.run().name == "002"
    run.delete()
    assert [run.name for run in saved.runs()] == ["002"]


def test_a_stopped_run_resumes_to_the_same_result(saved):
    seen = []
    stopped = saved.run(on_progress=seen.append, should_stop=lambda: any(progress.epoch >= 3 for progress in seen))
    assert (stopped.history.stop_reason, stopped.has_model, stopped.can_resume) == ("stopped", True, True)
    with pytest.raises(FileError, match="have changed"):
        saved.replace(seed=1).run(resume=True)
    resumed, unbroken = saved.run(resume=True), saved.run()
    assert (resumed.folder, resumed.can_resume) == (stopped.folder, False)
    assert (resumed.history.loss, resumed.evaluation) == (unbroken.history.loss, unbroken.evaluation)


def test_a_very_long_run_keeps_all_its_epochs_outside_its_json(saved):
    run, losses = saved.run(), [1 / epoch for epoch in range(1, 1_000_001)]
    long = replace(run, history=replace(run.history, loss=losses, validation_loss=losses, learning_rate=losses))
    long.write()
    assert (run.folder / "run.json").stat().st_size < 2**20
    assert saved.runs() == [long]


def test_the_runs_of_an_unsaved_project_follow_it(project, tmp_path):
    run = project.run(runs_folder=tmp_path / "scratch")
    project.save(tmp_path / "work" / "later")
    (moved,) = move_runs(tmp_path / "scratch", project.runs_folder)
    assert (project.runs(), moved.evaluation, run.folder.exists()) == ([moved], run.evaluation, False)
    assert Project.open(moved.project_path).data.state() == "same"


def test_a_project_folder_can_be_moved(saved, tmp_path):
    saved.run()
    moved = Project.open((tmp_path / "work").rename(tmp_path / "elsewhere") / "houses.lwproj")
    assert moved.data.state() == "same"
    assert len(moved.runs()[0].model().predict(moved.data.path)) == 120


def test_changed_or_missing_data_is_noticed_and_can_be_located(saved, tmp_path):
    elsewhere = saved.data.path.rename(tmp_path / "moved.csv")
    assert saved.data.state() == "missing"
    with pytest.raises(DataError, match="is missing"):
        saved.run()
    located = saved.with_data_at(elsewhere)
    assert located.data.state() == "same"
    write(elsewhere, [["A title"], *houses(90)])
    assert located.data.state() == "changed"
    assert "has changed" in located.run().evaluation.notes[0]
    assert located.with_table(located.read_table()).data.state() == "same"


def test_two_writers_do_not_overwrite_each_other(saved, table):
    other = Project.open(saved.path)
    saved.replace(seed=1).save()
    saved.save()
    saved.replace(seed=2).save()
    with pytest.raises(ProjectConflict, match="changed by another"):
        other.replace(seed=3).save()
    with pytest.raises(ProjectConflict, match="already exists"):
        Project.from_table(table).save(saved.path)
    assert Project.open(saved.path).seed == 2
    other.replace(seed=3).save(overwrite=True)
    assert Project.open(saved.path).seed == 3


def test_a_project_is_never_saved_over_its_data(project):
    assert project.save(project.data.path, overwrite=True).path.name == "houses.csv.lwproj"
    assert project.data.state() == "same"


def test_an_interrupted_save_leaves_the_old_or_the_new_project(saved):
    saves = interrupted_saves(
        saved.path.parent, lambda folder: Project.open(folder / "houses.lwproj").replace(seed=1).save
    )
    assert {Project.open(folder / "houses.lwproj").seed for folder in saves} == {0, 1}


def test_a_project_of_format_1_still_runs(tmp_path):
    project = Project.open(FIXTURES / "houses.lwproj")
    assert (project.targets, project.positions["input"], project.data.state()) == (("price",), (10, 20), "same")
    assert project.run(runs_folder=tmp_path).evaluation.metrics["r2"] > 0


def test_truncated_and_newer_projects_are_refused(saved):
    text = saved.path.read_text(encoding="utf-8")
    for content, message in ((text[:99], "damaged"), (text.replace('"version": 1', '"version": 9'), "Upgrade")):
        with pytest.raises(FileError, match=message):
            Project.open(write(saved.path, content))


@fuzz
@given(st.data())
def test_a_damaged_project_opens_or_is_refused(tmp_path, chooser):
    document = json.loads((FIXTURES / "houses.lwproj").read_bytes())
    path = write(tmp_path / "damaged.lwproj", json.dumps(chooser.draw(damaged(document))))
    shutil.copy(FIXTURES / "houses.csv", tmp_path)
    try:
        project = Project.open(path)
        assert Project.open(project.save().path).graph == project.graph
        project.review(project.read_table())
    except (FileError, DataError) as error:
        assert str(error)


def test_a_damaged_run_opens_or_is_refused(saved):
    folder = saved.run().folder

    @fuzz
    @given(damaged(json.loads((folder / "run.json").read_bytes())))
    def check(document):
        write(folder / "run.json", json.dumps(document))
        assert all(isinstance(run, Run) for run in saved.runs())

    check()
