"""Damage to JSON documents, for fuzzing loaders."""

import copy

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

fuzz = settings(
    max_examples=150, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)

_ODD_VALUES = [
    None,
    True,
    -1,
    0,
    3,
    2**70,
    10**400,
    1e308,
    float("nan"),
    "",
    "x",
    "../x",
    "\0",
    [],
    [[]],
    [1, "a"],
    {},
    {"a": 1},
]


def _places(node, path=()):
    children = node.items() if isinstance(node, dict) else enumerate(node[:3]) if isinstance(node, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from _places(child, (*path, key))


@st.composite
def damaged(draw, document):
    """The document with one value, anywhere in it, removed or replaced."""
    document = parent = copy.deepcopy(document)
    *path, last = draw(st.sampled_from(list(_places(document))))
    for key in path:
        parent = parent[key]
    if (value := draw(st.sampled_from([..., *_ODD_VALUES]))) is ...:
        del parent[last]
    else:
        parent[last] = value
    return document
