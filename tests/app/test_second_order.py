"""Choosing a second-order optimiser, and nothing else."""

import layerwright as lw
from tests.app.user import pick


def test_the_starter_narrows_for_levenberg_marquardt_and_trains(opened, table):
    starter = opened.project.graph
    pick(opened.go("train").settings.editors["optimizer"], "levenberg_marquardt")
    opened.settle()
    run = opened.train(epochs=20)
    assert run.parameters <= 1200 and run.evaluation.metrics["r2"] > 0.99
    assert lw.train(table, optimizer="levenberg_marquardt", epochs=20).evaluation.metrics == run.evaluation.metrics
    pick(opened.go("train").settings.editors["optimizer"], "adamw")
    opened.settle()
    assert opened.project.graph == starter
