"""A project that trains in a few milliseconds, and badly enough for a search to improve it."""

import numpy as np

import layerwright as lw
from tests.data.samples import write


def rows():
    x = np.random.default_rng(0).uniform(-1, 1, (200, 4)).round(3)
    return [["a", "noise", "b", "static", "y"], *np.column_stack([x, np.sin(3 * x[:, 0]) + x[:, 2] ** 2]).tolist()]


def small_project(folder):
    project = lw.Project.from_data(write(folder / "data" / "waves.csv", rows()), "y")
    hidden = lw.layers.Dense(units=16, activation="silu")
    return project.replace(
        graph=lw.Graph.with_input(4).add(hidden).add(hidden).add(lw.layers.Dense(units=1)),
        training=project.training.replace(epochs=20),
        compute=project.compute.replace(threads=1),
    ).save(folder / "waves.lwproj")
