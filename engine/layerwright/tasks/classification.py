"""Predicting one of several labels from the other columns of a table."""

from collections.abc import Sequence

import numpy as np

from layerwright.data import Column, Table
from layerwright.tasks.labels import Labels
from layerwright.tasks.tables.recipe import Recipe
from layerwright.tasks.tabular import TableTask

_MAX_NUMBERED_CLASSES = 10


class Classification(Labels, TableTask):
    """The network gives a logit for each class."""

    name = "classification"
    title = "Classification"
    losses = ("cross_entropy",)
    recipe = Recipe(frequency=1.0, dropout=0.25, weight_decay=0.3, epochs=35)

    def suits(self, table: Table, targets: Sequence[Column]) -> bool:
        if len(targets) != 1 or targets[0].kind != "number":
            return any(target.kind == "category" for target in targets)
        values = table.numbers(targets[0].name).values
        present = values[~np.isnan(values)]
        distinct = np.unique(present)
        few = len(distinct) == 2 or len(distinct) <= min(_MAX_NUMBERED_CLASSES, len(present) / 5)
        return few and bool((distinct % 1 == 0).all())
