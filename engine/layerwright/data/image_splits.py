"""Splitting images: as their folders say, and with no copy of a training image among those held out."""

import re
from collections.abc import Sequence

import numpy as np

from layerwright.core.errors import DataError
from layerwright.data.image_table import PART, ImageTable
from layerwright.data.options import counted
from layerwright.data.splits import Fold, Split, SplitSettings, split_rows
from layerwright.data.table_splits import split_table

_VARIANT = re.compile(r"\.rf\.[0-9a-f]{32}")
"""Roboflow exports several altered copies of a photograph, whose names differ only in this."""


def split_images(
    table: ImageTable, rows: np.ndarray, classes: np.ndarray, settings: SplitSettings, seed: int, notes: list[str]
) -> Split:
    """Splits `rows`; `classes` has one for each row of the table."""
    validation, test = (rows_in_part(table, rows, part) for part in ("validation", "test"))
    rest = np.setdiff1d(rows, [*validation, *test])
    if not rest.size:
        raise DataError(f"{table.source} has no images for training, only for validation or testing.")
    settings = settings.replace(validation=settings.validation * (not validation.size))
    settings = settings.replace(test=settings.test * (not test.size))
    originals = _originals([(file.checksum, kind) for file, kind in zip(table.files, classes, strict=True)], rest)
    originals = _originals([_VARIANT.sub(".rf", name) for name in table.file_names], originals)
    if settings.group_by or settings.order_by:
        split = split_table(table, (), rest, settings, seed)
    else:
        distinct = np.unique(originals)
        split = split_rows(distinct, settings, seed, classes[distinct])
        split = Split(*(rest[np.isin(originals, part)] for part in (split.training, split.validation, split.test)))
        if (copies := np.flatnonzero(originals != rest)).size:
            pair = _pair(table, rest[copies[0]], originals[copies[0]])
            notes.append(f"Kept {counted(copies.size, 'duplicate')} on the original's side of the split ({pair}).")
    test = split.test if isinstance(settings, Fold) else np.union1d(split.test, test)
    split = Split(split.training, np.union1d(split.validation, validation), test)
    first = _originals([file.checksum for file in table.files], rows)
    if (torn := np.flatnonzero(classes[first] != classes[rows])).size:
        pair = _pair(table, rows[torn[0]], first[torn[0]])
        notes.append(f"Found {counted(torn.size, 'image')} again in another class ({pair}).")
    notes += leak_note(table, split.training, table, np.union1d(split.validation, split.test))
    return split


def rows_in_part(table: ImageTable, rows: np.ndarray, part: str) -> np.ndarray:
    return rows[np.array(table.texts(PART))[rows] == part] if PART in table.names else rows[:0]


def rows_to_score(table: ImageTable, rows: np.ndarray, notes: list[str]) -> np.ndarray:
    """Of a folder in parts, those of `rows` in the part furthest from training; else all."""
    for part in ("test", "validation"):
        if (held_out := rows_in_part(table, rows, part)).size:
            notes.append(f"Only the {part} part of {table.source} is used.")
            return held_out
    return rows


def leak_note(table: ImageTable, training: np.ndarray, other: ImageTable, held_out: np.ndarray) -> list[str]:
    trained = {table.files[row].checksum: table.file_names[row] for row in training}
    leaks = [row for row in held_out if other.files[row].checksum in trained]
    if not leaks:
        return []
    pair = f"{other.file_names[leaks[0]]} equals {trained[other.files[leaks[0]].checksum]}"
    return [f"Found {counted(len(leaks), 'held-out image')} in training too, which flatters the scores ({pair})."]


def _originals(keys: Sequence[object], rows: np.ndarray) -> np.ndarray:
    """For each of `rows`, the first of them that has its key."""
    first: dict[object, int] = {}
    return np.array([first.setdefault(keys[row], row) for row in rows])


def _pair(table: ImageTable, copy: int, original: int) -> str:
    verb = "equals" if table.files[copy].checksum == table.files[original].checksum else "is a variant of"
    return f"{table.file_names[copy]} {verb} {table.file_names[original]}"
