"""How closely one column goes with another."""

import numpy as np

from layerwright.core.shapes import ceil_div
from layerwright.data.columns import Column, read_values
from layerwright.data.table import Table

_ROWS = 50_000
_MAX_PAIRS = 1_000_000


def correlation(table: Table, first: Column, second: Column) -> float | None:
    """Pearson's r for two numbers, the correlation ratio for a category and a number, Cramér's V for two categories.

    None where it is undefined, or where nearly every row is a category of its own. Large tables are sampled.
    """
    if not {first.kind, second.kind} <= {"number", "category", "date"}:
        return None
    if second.kind == "category":
        first, second = second, first
    x, y = (_values(table, column)[:: ceil_div(table.row_count, _ROWS)] for column in (first, second))
    present = np.isfinite(x) & np.isfinite(y)
    x, y = x[present], y[present]
    if len(x) < 3 or x.min() == x.max() or y.min() == y.max():
        return None
    y = y / np.abs(y).max()
    if first.kind != "category":
        return float(np.corrcoef(x / np.abs(x).max(), y)[0, 1])
    _, groups, sizes = np.unique(x, return_inverse=True, return_counts=True)
    if len(sizes) > len(x) / 2:
        return None
    if second.kind != "category":
        means = np.bincount(groups, y) / sizes
        return float(np.sqrt(np.average((means - y.mean()) ** 2, weights=sizes) / y.var()))
    _, others, other_sizes = np.unique(y, return_inverse=True, return_counts=True)
    if (pairs := len(sizes) * len(other_sizes)) > _MAX_PAIRS:
        return None
    counts = np.bincount(groups * len(other_sizes) + others, minlength=pairs).reshape(len(sizes), -1)
    contingency = (counts**2 / np.outer(sizes, other_sizes)).sum() - 1
    return float(np.sqrt(max(contingency, 0) / (min(counts.shape) - 1)))


def _values(table: Table, column: Column) -> np.ndarray:
    if column.kind == "category":
        return table.categories(column.name).codes
    return read_values(table, column.name, column.kind).values
