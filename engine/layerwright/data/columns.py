"""What each column holds and what it is for: first guesses, and summaries to check them by."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from layerwright.core.properties import Record, prop
from layerwright.core.shapes import ceil_div, format_shape
from layerwright.data.arrays import Arrays
from layerwright.data.cells import loose_name
from layerwright.data.dates import looks_like_date
from layerwright.data.options import shown
from layerwright.data.table import Kind, Table, Values

Role = Literal["input", "target", "ignore"]

_TARGET_NAMES = ("target", "label", "class", "outcome", "response", "y")
_IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid)|index|row|rownames|no\.?|#|unnamed: 0|__index_level_0__)|.*[a-z]I[dD]"
)
_BOOKKEEPING_NAME = re.compile(r"(?i)year|yr|quarter|month|week|weekday|day|hour|timestamp|fold|split|source|notes?")
_DATE_NAME = re.compile(r"(?i)(^|[ _.-])(date|datum|fecha)($|[ _.-])")
_SERIAL_DATE = re.compile(r"[2-6][0-9]{4}(\.[0-9]+)?")
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|(?<!\S)[^\w\s]{{0,3}}[^\W\d_][^\s{_UNSPACED}]*")
_WORDY_CHARACTERS = 200
_HISTOGRAM_BINS = 12
_SUMMARY_ROWS = 100_000


class Column(Record):
    """The decisions about one column."""

    name: str = prop("", "The column's name in the table.")
    kind: Kind = prop("number", "How its cells are read.")
    role: Role = prop("input", "Whether the network reads it, learns to predict it, or never sees it.")


@dataclass(frozen=True)
class ColumnSummary:
    """`text` is one line, such as '3.2 to 9.1, median 5'. `bars` is a histogram, or the commonest categories' counts.

    `question` is set where the column is ambiguous; it names the reading option that must be set before training.
    """

    missing: int
    text: str
    bars: tuple[int, ...]
    bar_labels: tuple[str, ...]
    notes: tuple[str, ...]
    question: str | None = None


def guess_columns(table: Table) -> tuple[Column, ...]:
    """Every column with its likely kind, as an input unless it is of no use. None is a target yet."""
    kinds = {name: table.kinds.get(name) or _guess_kind(table, name) for name in table.names}
    columns = tuple(
        Column(name=name, kind=kind, role="ignore" if why_useless(table, name, kind) else "input")
        for name, kind in kinds.items()
    )
    # Beside ordinary columns, free text is only a remark. With no more than a label, it is what there is to read.
    texts = [
        name for name in table.names if kinds[name] == "category" and not table.kinds and is_free_text(table, name)
    ]
    if sum(column.role == "input" and column.name not in texts for column in columns) > 1:
        return columns
    return tuple(Column(name=each.name, kind="text") if each.name in texts else each for each in columns)


def is_free_text(table: Table, name: str) -> bool:
    """Whether a column holds phrases that mostly differ, or sentences that often do."""
    sample = table.sample(name)
    words, distinct = words_per_cell(sample), len(set(sample))
    return distinct > 3 and ((words >= 2 and distinct > 0.5 * len(sample)) or (words >= 5 and distinct > 20))


def words_per_cell(cells: Sequence[str]) -> float:
    """Of Chinese, Japanese and Thai, which have no spaces, two characters count as a word."""
    return sum(len(_WORD.findall(cell[:_WORDY_CHARACTERS])) for cell in cells) / max(1, len(cells))


def guess_target(columns: Sequence[Column], table: Table | None = None) -> str:
    """A column with a name such as `target` or `class`, or else the last one that could be predicted.

    A table that ends with when or how its rows were recorded may lead with their class, which is then taken.
    """
    if table and table.target:
        return table.target
    usable = [column for column in columns if column.role != "ignore" and column.kind != "date"] or [columns[-1]]
    usable = [column for column in usable if column.kind != "text"] or usable
    named = {loose_name(column.name): column.name for column in usable}
    if {"x", "y"} < named.keys():
        del named["y"]  # A coordinate.
    measured = [column for column in usable if not _BOOKKEEPING_NAME.fullmatch(column.name)] or usable
    leads = measured[-1] != usable[-1] and measured[0].kind == "category"
    return next((named[name] for name in _TARGET_NAMES if name in named), measured[0 if leads else -1].name)


def read_values(table: Table, name: str, kind: Kind, usual_style: str | None = None) -> Values:
    return (table.dates if kind == "date" else table.numbers)(name, usual_style)


def why_useless(table: Table, name: str, kind: Kind) -> str | None:
    """Why a column is no input unless the user makes it one."""
    if name in table.kinds:
        return None
    sample = table.sample(name)
    distinct = len(set(sample))
    if not sample and len(table.categories(name).levels) == 1:
        return f"{shown(name)} has no values."
    if len(sample) < 10 or distinct < 0.9 * len(sample):
        return None
    if kind == "category" and len(table.categories(name).levels) > table.row_count / 2:
        return f"{shown(name)} looks like an identifier or free text: most of its cells differ."
    if kind == "number" and distinct == len(sample) and all(cell.isdigit() for cell in sample):
        counts_rows = name == "column_1" and bool((np.diff(table.numbers(name).values) == 1).all())
        if (
            _IDENTIFIER_NAME.fullmatch(name)
            or (name == "column_1" and table.options.header_row)
            or (counts_rows and len(table.names) > 2)
        ):
            return f"{shown(name)} looks like a row number or an identifier."
    return None


def summarise(table: Table, column: Column) -> ColumnSummary:
    """Reads the whole column, once for each kind."""
    useless = why_useless(table, column.name, column.kind)
    notes = (useless,) if useless else ()
    if column.kind == "text":
        summary = _summarise_text(table.texts(column.name), notes)
        # Blank lines are part of a plain text.
        return replace(summary, missing=0) if table.options.separator == "none" else summary
    if isinstance(table, Arrays):
        values = table.arrays[column.name]
        some = values.flat[:: ceil_div(values.size, _SUMMARY_ROWS) | 1].astype(float)
        summary = _summarise_values(np.where(np.isfinite(some), some, np.nan), "{:.6g}".format)
        return replace(summary, missing=0, text=f"{format_shape(values.shape[1:]) or 1} a sample; {summary.text}")
    if column.kind not in ("number", "date"):
        categories = table.categories(column.name)
        counts = dict(zip(categories.levels, np.bincount(categories.codes).tolist(), strict=True))
        missing = counts.pop("", 0)
        commonest = sorted(counts, key=lambda level: -counts[level])[:_HISTOGRAM_BINS]
        text = (
            f"{len(counts):,} distinct: {', '.join(level[:30] for level in commonest[:4])}{', ...' * (len(counts) > 4)}"
        )
        return ColumnSummary(missing, text, tuple(counts[level] for level in commonest), tuple(commonest), notes)

    def spell(value: float) -> str:
        return str(np.datetime64(int(value // 1), "D")) if column.kind == "date" else f"{value:.6g}"

    read = read_values(table, column.name, column.kind)
    return replace(_summarise_values(read.values, spell), notes=notes + read.notes, question=read.question)


def _summarise_values(values: np.ndarray, spell: Callable[[float], str]) -> ColumnSummary:
    missing = int(np.isnan(values).sum())
    if missing == len(values):
        return ColumnSummary(missing, "no values", (), (), ())
    present = values[~np.isnan(values)] if missing else values
    low, high = float(present.min()), float(present.max())
    some = present[:: ceil_div(present.size, _SUMMARY_ROWS)]
    shares = (some / 2 - low / 2) / (high / 2 - low / 2 or 1)
    bars = np.histogram(shares, _HISTOGRAM_BINS, (0, 1))[0] * present.size // some.size
    edges = (spell(low + (high / _HISTOGRAM_BINS - low / _HISTOGRAM_BINS) * bar) for bar in range(_HISTOGRAM_BINS))
    text = f"{spell(low)} to {spell(high)}, median {spell(np.median(some))}"
    return ColumnSummary(missing, text, tuple(bars.tolist()), tuple(edges), ())


def _summarise_text(cells: list[str], notes: tuple[str, ...]) -> ColumnSummary:
    lengths = np.array([len(cell) for cell in cells if cell.strip()])
    if not lengths.size:
        return ColumnSummary(len(cells), "no values", (), (), notes)
    bars, edges = np.histogram(lengths, _HISTOGRAM_BINS)
    text = f"{lengths.min():,} to {lengths.max():,} characters, median {np.median(lengths):,.0f}"
    labels = tuple(f"{edge:,.0f}" for edge in edges[:-1])
    return ColumnSummary(len(cells) - lengths.size, text, tuple(bars.tolist()), labels, notes)


def _guess_kind(table: Table, name: str) -> Kind:
    sample = table.sample(name)
    if not sample:
        return "category"
    if sum(map(looks_like_date, sample)) >= 0.8 * len(sample):
        dates = table.dates(name)
        if dates.question or dates.unreadable < 0.2 * np.isfinite(dates.values).sum():
            return "date"
    if _DATE_NAME.search(name) and all(map(_SERIAL_DATE.fullmatch, sample)):
        return "date"
    if all(cell.isdigit() for cell in sample) and any(cell[0] == "0" != cell for cell in sample):
        return "category"
    numbers = table.sample_numbers(name)[0]
    strays = len(sample) - len(numbers)
    # Among a few distinct numbers, a recurring word such as 4+ is a category like the rest.
    allowed = 0.4 * len(sample) if len(set(numbers)) > 10 else max(len(numbers) >= 3, 0.005 * len(sample))
    return "number" if strays <= allowed else "category"
