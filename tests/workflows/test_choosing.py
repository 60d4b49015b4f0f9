"""Which task is inferred where text and ordinary columns meet, and what is said when nothing is left to read."""

import numpy as np
import pytest

import layerwright as lw
from layerwright.core.errors import DataError
from layerwright.data import ReadOptions
from layerwright.workflows.choosing import Wishes, choose_anew

ROWS = range(40)
COLUMNS = {
    "id": list(ROWS),
    "sent": [str(np.datetime64("2024-01-01") + row) for row in ROWS],
    "message": [f"my parcel number {row} has not come" for row in ROWS],
    "name": [f"Ann Lee{'e' * row}" for row in ROWS],
    "word": [f"cat{'s' * row}" for row in ROWS],
    "mot": [f"chat{'s' * row}" for row in ROWS],
    "channel": ["mail", "mail", "web", "web"] * 10,
    "price": [row * 1.37 for row in ROWS],
    "label": ["a", "b"] * 20,
}


def some(names):
    return {name: COLUMNS[name] for name in names.split()}


def choose(names, ignored=()):
    return choose_anew(some(names), ReadOptions(), Wishes(None, {}, names.split()[-1:], list(ignored), {}))


@pytest.mark.parametrize(
    ("names", "ignored", "task", "inputs"),
    [
        ("id sent message label", [], "text_classification", ["message"]),
        ("channel message label", ["channel"], "text_classification", ["message"]),
        ("channel message label", [], "classification", ["channel"]),
        ("sent message label", ["message"], "classification", ["sent"]),
        ("sent name label", [], "classification", ["sent"]),
        ("sent message price", [], "regression", ["sent"]),
        ("word mot", [], "translation", ["word"]),
        ("channel label", [], "classification", ["channel"]),
    ],
)
def test_the_inferred_task(names, ignored, task, inputs):
    choice = choose(names, ignored)
    assert (choice.task.name, [each.name for each in choice.columns if each.role == "input"]) == (task, inputs)


def test_ignored_text_points_to_the_task_that_reads_it():
    (note,) = choose("channel message label").notes
    assert "'message'" in note and "text_classification" in note


@pytest.mark.parametrize(
    ("names", "cause"),
    [("message price", "'message' is free text"), ("id price", "'id' looks like a row number"), ("word", "language_")],
)
def test_having_no_input_is_explained(names, cause):
    with pytest.raises(DataError, match=cause):
        lw.train(some(names))
