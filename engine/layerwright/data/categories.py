"""Which spellings are the same category."""

import re
from collections.abc import Sequence

import numpy as np

from layerwright.data.cells import is_missing, loose_value, truth_value
from layerwright.data.options import shown
from layerwright.data.table import Categories

_SLIP_SHARE = 0.1


def learn_levels(name: str, column: Categories, rows: np.ndarray, notes: list[str]) -> dict[str, int]:
    """The categories in these rows with their counts, in natural order; '' stands for missing.

    A rare respelling joins the usual one. Where both are common, as with genotypes AA and Aa, both stay.
    """
    counts = np.bincount(column.codes[rows], minlength=len(column.levels))
    present = {level: int(count) for level, count in zip(column.levels, counts, strict=True) if count}
    boolean = _are_truth_values(list(present))
    levels: dict[str, int] = {}
    usual: dict[str, str] = {}
    for level in sorted(present, key=lambda level: -present[level]):
        main = usual.setdefault(_key(level, boolean), level)
        if main != level and (boolean or present[level] <= max(1, _SLIP_SHARE * present[main])):
            notes.append(f"{shown(level)} in {shown(name)} is taken to be {shown(main)}.")
            levels[main] += present[level]
        else:
            levels[level] = present[level]
    return {level: levels[level] for level in sorted(levels, key=lambda level: (_order(_key(level, boolean)), level))}


def match_levels(column: Categories, levels: Sequence[str]) -> np.ndarray:
    """For each row, the index in `levels` of its category, or -1."""
    exact = {level: index for index, level in enumerate(levels)}
    boolean = _are_truth_values(levels)
    loose = {_key(level, boolean): index for level, index in reversed(exact.items())}
    # pandas reads NA and None as missing, and R writes missing as NA.
    absent = exact.get("", next((i for level, i in exact.items() if is_missing(level, among_numbers=True)), -1))

    def find(text: str) -> int:
        fallback = absent if text in ("", "NA") and ("" in exact or loose.keys() & {"na", "none"}) else -1
        return exact.get(text, loose.get(_key(text, boolean), fallback))

    return np.array([find(text) for text in column.levels], np.int32)[column.codes]


def _are_truth_values(levels: Sequence[str]) -> bool:
    present = [level for level in levels if not is_missing(level, among_numbers=True)]
    return len(present) <= 12 and set(map(truth_value, present)) == {"0", "1"}


def _key(text: str, boolean: bool) -> str:
    return (truth_value(text) if boolean else None) or loose_value(text)


def _order(key: str) -> tuple[float, list[str]]:
    """Puts 2 before 10, also inside names."""
    number = float(key) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", key) else np.inf
    return number, [part.zfill(30) if part.isdigit() else part for part in re.split(r"(\d+)", key)]
