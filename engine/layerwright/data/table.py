"""A table whose cells are kept as written, and can be read as numbers, dates or categories."""

import copy
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from layerwright.core.errors import DataError, unknown_name
from layerwright.core.shapes import ceil_div
from layerwright.data.cells import Number, is_missing, loose_name, parse_number, tidy
from layerwright.data.dates import SERIAL_OF_1970, days_expression, possible_orders
from layerwright.data.options import DateOrder, DecimalMark, ReadOptions, counted, option, shown
from layerwright.data.store import CellStore

Kind = Literal["number", "category", "date", "text", "image", "boxes", "array"]

FRAME = "the data frame"
SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 100_000
_READ_AHEAD_CELLS, _READ_AHEAD_COLUMNS = 200_000, 256


@dataclass(frozen=True)
class Values:
    """A column as float64, with NaN for missing cells. Dates are days since 1970.

    `style` is the decimal mark or the order of dates that was used. `question` is set where the file doesn't settle
    that, and the values must then not be used. `unreadable` counts cells that are neither values nor marked missing.
    """

    values: np.ndarray
    style: str | None
    unit: str
    unreadable: int
    notes: tuple[str, ...]
    question: str | None


@dataclass(frozen=True)
class Categories:
    """The distinct texts of a column, with '' for missing cells, and the index of each row's text."""

    levels: tuple[str, ...]
    codes: np.ndarray


class Table:
    """What `read_table` returns. It never changes, and any thread may read it.

    `requested` holds the options that were given, `options` those with what was decided, and `notes` says so in words
    wherever that isn't the plain reading. `source` is its name in messages; `path` is None for a data frame.
    """

    def __init__(
        self,
        path: Path | None,
        store: CellStore,
        columns: Mapping[str, int],
        requested: ReadOptions,
        options: ReadOptions,
        notes: Iterable[str],
        *,
        typed: bool,
    ) -> None:
        self.source = str(path or FRAME)
        self.path = path and path.resolve()
        self.requested = requested
        self.names = tuple(columns)
        self.options = options
        self.notes = tuple(notes)
        self.row_count = store.count()
        self.kinds: Mapping[str, Kind] = {}
        """Of the columns whose kind isn't a guess."""
        self.target: str | None = None
        self._store = store
        self._columns = columns
        self._typed = typed
        self._values: dict[tuple[str, str, str | None], Values] = {}
        self._categories: dict[str, Categories] = {}
        self._read_ahead: dict[str, dict[int, np.ndarray]] = {}
        self._parsed_samples: dict[str, list[Number]] = {}

    def rows(self, start: int = 0, count: int = 100) -> list[tuple[str, ...]]:
        """Some rows, as written. Quick anywhere in a table of any size."""
        return self._store.rows(self._columns.values(), f"LIMIT {int(count)} OFFSET {int(start)}")

    def rows_at(self, rows: np.ndarray, names: Sequence[str]) -> list[tuple[str, ...]]:
        """These columns of a few rows, in the order given. It takes one query, as each is slow in a wide table."""
        if not (len(rows) and names):
            return [()] * len(rows)
        wanted, places = np.unique(rows, return_inverse=True)
        # Row ids have gaps where repeated headers were removed.
        ids = f"SELECT rowid FROM cells QUALIFY row_number() OVER () - 1 IN ({', '.join(map(str, wanted))})"
        found = self._store.rows([self._columns[name] for name in names], f"WHERE rowid IN ({ids}) ORDER BY rowid")
        return [found[place] for place in places]

    def texts(self, name: str) -> list[str]:
        """A column's cells, as written."""
        return [cell for (cell,) in self._store.rows([self._columns[name]], "")]

    def write_csv(self, path: Path, header: Sequence[str], added: Sequence[np.ndarray]) -> None:
        """Writes the table with more columns on its right."""
        self._store.write_csv(path, header, self._columns.values(), added)

    def find(self, name: str) -> str | None:
        """The column of this name, or else the only one that differs just in letter case, spaces and the like."""
        if name in self._columns:
            return name
        alike = self._loose_names.get(loose_name(tidy(name)), [])
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str) -> str:
        if (found := self.find(name)) is None:
            raise DataError(f"{self.source}: {unknown_name('column', name, self.names)}")
        return found

    def without(self, names: Collection[str]) -> "Table":
        """A view that doesn't list these columns, to guess from the others alone."""
        view = copy.copy(self)
        view.names = tuple(name for name in self.names if name not in names)
        return view

    def sample(self, name: str) -> list[str]:
        """Cells from all over a column, without the missing ones."""
        return self._samples[name]

    def sample_numbers(self, name: str) -> tuple[list[Number], str]:
        """The numbers in the column's sample that have its usual unit or none, and that unit."""
        if name not in self._parsed_samples:
            cells = Counter(self.sample(name))
            self._parsed_samples[name] = [n for cell in cells if (n := parse_number(cell)) for _ in range(cells[cell])]
        numbers = self._parsed_samples[name]
        units = Counter(number.unit for number in numbers if number.unit)
        unit, count = units.most_common(1)[0] if units else ("", 0)
        # Letters after only a few of the numbers, as in 3k or 4b, change what those mean.
        if unit.isalpha() and 2 * count < len(numbers):
            unit = ""
        return [number for number in numbers if number.unit in ("", unit)], unit

    def numbers(self, name: str, usual_mark: str | None = None) -> Values:
        """`usual_mark` is the decimal mark of the training data, for files that are too short to show their own."""
        mark, doubtful = self._decimal_mark(name, usual_mark)
        if (key := (name, mark, doubtful)) not in self._values:
            self._values[key] = self._read_numbers(name, mark, doubtful)
        return self._values[key]

    def dates(self, name: str, usual_order: str | None = None) -> Values:
        if (key := (name, "date", usual_order)) not in self._values:
            self._values[key] = self._read_dates(name, usual_order)
        return self._values[key]

    def categories(self, name: str) -> Categories:
        if name not in self._categories:
            texts, codes = self._distinct(self._columns[name], slice(None), "true")
            tidied = ["" if is_missing(text, among_numbers=False) else tidy(text) for text in texts]
            index = {level: code for code, level in enumerate(sorted(set(tidied)))}
            self._categories[name] = Categories(tuple(index), np.array([index[t] for t in tidied], np.int32)[codes])
        return self._categories[name]

    @cached_property
    def _loose_names(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.names:
            names.setdefault(loose_name(name), []).append(name)
        return names

    @cached_property
    def _samples(self) -> dict[str, list[str]]:
        step = ceil_div(self.row_count, max(50, min(SAMPLE_ROWS, _SAMPLE_CELLS // len(self.names))))
        # Hashed, so that a pattern that repeats down the file can't hide from the sample.
        rows = self._store.rows(self._columns.values(), f"WHERE hash(rowid) % {step} = 0")
        samples = {}
        for position, (name, index) in enumerate(self._columns.items()):
            cells = [row[position].strip() for row in rows]
            missing = {cell for cell in set(cells) if is_missing(cell, among_numbers=True)}
            cells = [cell for cell in cells if cell not in missing]
            if step > 1 and len(cells) < 20:
                texts = self._store.distinct(index)[0]
                cells = [text.strip() for text in texts if not is_missing(text, among_numbers=True)][:SAMPLE_ROWS]
            samples[name] = cells
        return samples

    def _proven_mark(self, name: str) -> DecimalMark | None:
        numbers = self.sample_numbers(name)[0]
        if 2 * len(numbers) < len(self.sample(name)):
            return None
        points, commas = sum(n.comma is None for n in numbers), sum(n.point is None for n in numbers)
        return None if points == commas == 0 else "comma" if commas > points else "point"

    @cached_property
    def _file_marks(self) -> set[DecimalMark]:
        return {mark for name in self.names if (mark := self._proven_mark(name))}

    def _decimal_mark(self, name: str, usual: str | None) -> tuple[DecimalMark, str | None]:
        """The column's decimal mark, and a cell that reads two ways if nothing settles it."""
        if mark := self.options.decimal or self._proven_mark(name):
            return mark, None
        cells = (cell for cell in self.sample(name) if "." in cell or "," in cell)
        doubtful = next((cell for cell in cells if (n := parse_number(cell)) and n.point != n.comma), None)
        if doubtful is None:
            return ("comma" if self.options.separator != "comma" and self._file_marks == {"comma"} else "point"), None
        if len(self._file_marks) == 1:
            return next(iter(self._file_marks)), None
        if "," in doubtful:
            if usual == "comma" and self.options.separator != "comma":
                return "comma", None
            return "point", None if self.options.separator == "comma" else doubtful
        return "point", doubtful if self.options.separator == "semicolon" and usual != "point" else None

    def _plain_cast(self, index: int, mark: DecimalMark) -> str:
        """SQL for the cells that DuckDB can read as numbers by itself."""
        if mark == "comma" and not self._typed:
            text = self._store.text(index)
            return f"CASE WHEN NOT contains({text}, '.') THEN try_cast(replace({text}, ',', '.') AS DOUBLE) END"
        return f"try_cast(c{index} AS DOUBLE)"

    def _fetch(self, index: int, form: str, expression: Callable[[int], str]) -> np.ndarray:
        """A query takes longer the wider the table is, so short columns are fetched many at a time."""
        if (values := self._read_ahead.get(form, {}).pop(index, None)) is None:
            count = min(_READ_AHEAD_COLUMNS, ceil_div(_READ_AHEAD_CELLS, self.row_count), self._store.width - index)
            indices = range(index, index + count)
            values, *ahead = self._store.arrays(list(map(expression, indices)))
            self._read_ahead[form] = dict(zip(indices[1:], ahead, strict=True))
        return values

    def _distinct(self, index: int, rows: np.ndarray | slice, where: str) -> tuple[list[str], np.ndarray]:
        """The distinct texts in some rows, given both by number and as SQL, and the index of each row's text."""
        if self.row_count > self._store.width:
            return self._store.distinct(index, where)
        texts, codes = np.unique(self._fetch(index, "text", self._store.text)[rows], return_inverse=True)
        return texts.tolist(), codes

    def _read_numbers(self, name: str, mark: DecimalMark, doubtful: str | None) -> Values:
        index = self._columns[name]
        unit, plain = self.sample_numbers(name)[1], self._plain_cast(index, mark)

        def read(cell: str) -> float | None:
            number = parse_number(cell)
            if number is None or (number.unit not in ("", unit) and number.unit.isalnum()):
                return None
            # One cell with the other mark, as in 12.5 among 12,5, still has only one meaning.
            value = number.value(mark)
            return value if value is not None else number.value("point" if mark == "comma" else "comma")

        values = self._fetch(index, mark, lambda column: f"coalesce({self._plain_cast(column, mark)}, 'nan')")
        notes = [f"{shown(name)} is read as numbers, without its {unit!r}."] if unit else []
        if mark == "comma" and any("," in cell or "." in cell for cell in self.sample(name)):
            notes.append(f"{shown(name)} is read with a decimal comma; see {option('decimal')}.")
        elif any("," in cell for cell in self.sample(name)):
            notes.append(f"{shown(name)} is read with commas between thousands; see {option('decimal')}.")
        unreadable = 0
        if (rest := np.flatnonzero(~np.isfinite(values))).size:
            texts, codes = self._distinct(index, rest, f"NOT coalesce(isfinite({plain}), false)")
            values[rest] = np.array([read(cell) for cell in texts], np.float64)[codes]
            unreadable = _note_unreadable(name, "numbers", values, rest, texts, codes, notes)
        question = doubtful and (
            f"{self.source}: {shown(doubtful)} in {shown(name)} is ambiguous: the mark may be a decimal mark or stand"
            f" between thousands. Set {option('decimal')} to point or comma."
        )
        return Values(values, mark, unit, unreadable, tuple(notes), question)

    def _read_dates(self, name: str, usual_order: str | None) -> Values:
        index = self._columns[name]
        text = self._store.text(index)
        short = self._store.distinct(index, f"regexp_matches({text}, '^ *\\d\\d?[-/.]')")[0]
        proven, doubtful = possible_orders(sorted(cell.strip() for cell in short))
        order: DateOrder | None = self.options.date_order
        question, notes = None, []
        if order is None and len(proven) == 1:
            order = proven.pop()
        elif order is None and not proven and usual_order:
            order = "month_first" if usual_order == "month_first" else "day_first"
        elif order is None and (doubtful or proven):
            cause = "it has dates in both orders" if proven else f"{shown(doubtful or '')} reads both ways"
            question = (
                f"{self.source}: the order of day and month in {shown(name)} is ambiguous: {cause}."
                f" Set {option('date_order')} to day_first or month_first."
            )
        if short and order:
            notes.append(f"{shown(name)} is read with the {order.replace('_', ' ')}; see {option('date_order')}.")
        serial = f"try_cast({text} AS DOUBLE)"
        written = days_expression(text, order)
        days = f"CASE WHEN {serial} BETWEEN 3000 AND 100000 THEN {serial} - {SERIAL_OF_1970} ELSE {written} END"
        values = self._store.array(f"coalesce({days}, 'nan')")
        unreadable = 0
        if (rest := np.flatnonzero(np.isnan(values))).size:
            texts, codes = self._store.distinct(index, f"({days}) IS NULL")
            unreadable = _note_unreadable(name, "dates", values, rest, texts, codes, notes)
        return Values(values, order if short else None, "", unreadable, tuple(notes), question)


def _note_unreadable(
    name: str, what: str, values: np.ndarray, rows: np.ndarray, texts: list[str], codes: np.ndarray, notes: list[str]
) -> int:
    """Counts and notes those of `rows` that have no value although their text isn't a way to write 'missing'."""
    failed = np.isnan(values[rows])
    stray = np.zeros(len(texts), bool)
    for code in np.unique(codes[failed]):
        stray[code] = not is_missing(tidy(texts[code]), among_numbers=True)
    if (found := np.flatnonzero(stray[codes])).size:
        first = f"{shown(texts[codes[found[0]]])} in data row {rows[found[0]] + 1}"
        notes.append(
            f"{shown(name)} holds {what}, but not in {counted(found.size, 'cell')} (first {first}), taken as missing."
        )
    return found.size
