"""Splits that follow a column of the table: by group, or in order of time."""

from collections.abc import Sequence

import numpy as np

from layerwright.core.errors import DataError
from layerwright.data.columns import Column
from layerwright.data.options import counted, shown
from layerwright.data.splits import Fold, Split, SplitSettings, split_in_order, split_rows
from layerwright.data.table import Table
from layerwright.data.variables import checked_values


def split_table(
    table: Table,
    columns: Sequence[Column],
    rows: np.ndarray,
    settings: SplitSettings,
    seed: int,
    strata: np.ndarray | None = None,
) -> Split:
    """`strata`, one for each of `rows`, count only in a plain random split."""
    if settings.group_by:
        return _by_group(table, table.require(settings.group_by), rows, settings, seed)
    if not settings.order_by:
        return split_rows(rows, settings, seed, strata)
    name = table.require(settings.order_by)
    is_number = any(column.name == name and column.kind == "number" for column in columns)
    times = checked_values(table, name, "number" if is_number else "date").values[rows]
    if (missing := rows[np.isnan(times)]).size:
        raise DataError(f"{table.source}: data row {missing[0] + 1} has no {shown(name)} to be put in order by.")
    return split_in_order(rows[np.argsort(times, kind="stable")], settings)


def _by_group(table: Table, name: str, rows: np.ndarray, settings: SplitSettings, seed: int) -> Split:
    codes = table.categories(name).codes[rows]
    groups = split_rows(np.unique(codes), settings, seed, unit="group")
    lacking = (settings.validation and not groups.validation.size) or (settings.test and not groups.test.size)
    # A fold whose few groups leave none for validation is still scored fairly.
    if lacking and not isinstance(settings, Fold):
        raise DataError(f"{shown(name)} has {counted(len(np.unique(codes)), 'group')}, too few to hold out that share.")
    return Split(*(rows[np.isin(codes, part)] for part in (groups.training, groups.validation, groups.test)))
