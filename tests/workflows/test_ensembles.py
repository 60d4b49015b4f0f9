"""Ensembles, which are one network to see and save, and many to train."""

import numpy as np
import pytest

import layerwright as lw
from layerwright.core.errors import GraphError
from layerwright.workflows.ensembles import as_ensemble
from tests.app.user import write_table


@pytest.mark.parametrize(("target", "metric"), [("mass", "r2"), ("grade", "accuracy")])
def test_each_member_is_good_by_itself(tmp_path, target, metric):
    data = write_table(tmp_path / "parts.csv")
    model = lw.train(data, target, members=3, epochs=30, out=tmp_path / "model")
    assert model.history.validation_score[model.history.best_epoch - 1] == pytest.approx(
        model.evaluation.metrics[metric], abs=1e-4
    )
    loaded = lw.load(tmp_path / "model")
    assert loaded.history.loss == model.history.loss
    x, y = loaded.task.samples(loaded.preprocessing, loaded.read(data), None, [])
    members = list(loaded.network.predict(x, layer=loaded.network.graph["output"].sources).values())
    np.testing.assert_allclose(np.mean(members, axis=0), loaded.network.predict(x), atol=1e-5)
    assert len(members) == 3 and not np.allclose(*members[:2])
    for outputs in members:
        assert np.mean(outputs.argmax(axis=1) != y if metric == "accuracy" else np.square(outputs - y)) < 0.08


def test_a_project_keeps_its_ensemble_in_step_with_the_data(tmp_path):
    project = lw.Project.from_data(write_table(tmp_path / "parts.csv"), "mass").as_ensemble(2)
    table = project.read_table()
    changed = project.with_targets(table, ["grade"]).with_column(table, "width", role="ignore")
    assert not changed.review(table).problems and changed.graph.shape("member2_output") == (2,)
    with pytest.raises(GraphError, match="isn't an ensemble yet"):
        as_ensemble(project.graph, 2)
