"""Reasons to doubt a table model's scores or predictions."""

from collections.abc import Sequence

import numpy as np

from layerwright.data import Column, Split, Table
from layerwright.data.options import counted, option, shown
from layerwright.data.relations import correlation
from layerwright.data.variables import Variable, read_variables

_GIVES_AWAY = 0.99
_FEWEST_ROWS = 30
_MOST_PAIRS = 500
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)


def giveaways(table: Table, inputs: Sequence[Column], targets: Sequence[Column]) -> list[str]:
    """A note on each input that all but fixes a target by itself."""
    if table.row_count < _FEWEST_ROWS or len(inputs) * len(targets) > _MOST_PAIRS:
        return []
    return [
        f"{shown(column.name)} all but gives away {shown(target.name)}. Ignore it if it isn't known in advance."
        for target in targets
        for column in inputs
        if abs(correlation(table, column, target) or 0) >= _GIVES_AWAY
    ]


def repeats(table: Table, variables: Sequence[Variable], split: Split) -> list[str]:
    """A note on the rows that equal an earlier one in every input and target."""
    rows = np.concatenate([split.training, split.validation, split.test])
    hashes = np.zeros(table.row_count, np.uint64)
    for values in read_variables(table, variables, []):
        hashes = (hashes ^ values.astype(np.float64).view(np.uint64)) * _HASH_FACTOR
        hashes ^= hashes >> 32
    ordered = np.sort(hashes[rows])
    if not (count := int(np.count_nonzero(ordered[1:] == ordered[:-1]))):
        return []
    seen, held_out = np.sort(hashes[split.training]), np.sort(hashes[rows[len(split.training) :]])
    leaks = int(np.count_nonzero(np.searchsorted(seen, held_out) != np.searchsorted(seen, held_out, "right")))
    return [
        f"Found {counted(count, 'exact repeat')} of other rows."
        + f" The training rows hold a copy of {counted(leaks, 'held-out row')}, which may flatter the scores."
        * bool(leaks)
    ]


def outside_range(table: Table, inputs: Sequence[Variable], notes: list[str]) -> np.ndarray:
    """For each row, the name of the input that lies farthest beyond its training range, or ''."""
    names, farthest = np.full(table.row_count, "", object), np.zeros(table.row_count)
    for variable, values in zip(inputs, read_variables(table, inputs, []), strict=True):
        if variable.kind != "category":
            with np.errstate(over="ignore"):
                beyond = np.maximum(variable.minimum - values, values - variable.maximum) / variable.scale
            names[beyond > farthest], farthest = variable.name, np.fmax(farthest, beyond)
    if count := np.count_nonzero(farthest):
        notes.append(
            f"{counted(int(count), 'row')} with an input beyond its training range; see {option('uncertainty')}."
        )
    return names
