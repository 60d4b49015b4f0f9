"""Reading tables, deciding what their columns are, splitting rows and turning them into arrays."""

from layerwright.data.columns import Column, ColumnSummary, Kind, Role, guess_columns, guess_target, summarise
from layerwright.data.listed import Listed
from layerwright.data.options import ReadOptions
from layerwright.data.readers import TABLE_SUFFIXES, TableSource, read_table, sheet_names
from layerwright.data.splits import Split, SplitSettings, split_rows
from layerwright.data.table import Table

__all__ = [
    "TABLE_SUFFIXES",
    "Column",
    "ColumnSummary",
    "Kind",
    "Listed",
    "ReadOptions",
    "Role",
    "Split",
    "SplitSettings",
    "Table",
    "TableSource",
    "guess_columns",
    "guess_target",
    "read_table",
    "sheet_names",
    "split_rows",
    "summarise",
]
