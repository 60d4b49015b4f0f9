"""Finding the table among the rows of a file: its header, and the titles, units and totals around it."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from statistics import median

from layerwright.core.errors import DataError
from layerwright.data.cells import is_missing, loose_name, parse_number, tidy
from layerwright.data.options import ReadOptions, check_width, counted, option, shown

Row = Sequence[str]

HEAD_ROWS = 200

_UNIT = re.compile(
    r"[(\[].*[)\]]|[%‰$€£°-]|°[CF]|units?|count|years?|days?|deg|ppm|rpm|bar|psi|USD|EUR|GBP|dB"
    r"|[kcmµMG]?(m|g|s|l|L|h|min|in|ft|lb|Pa|Hz|N|W|Wh|V|A|J|K|mol)[23²³]?(/\w{1,4})?"
)
_TOTAL = re.compile(
    r"(?i)((grand|sub) ?)?(totals?|totale|totaal|sum|summe|suma|somme|gesamt\w*|итого|合计|合計)\b.{0,20}"
)
_MEAN = re.compile(r"(?i)(average|mean|avg|median|mittelwert|moyenne)[:.]?")


@dataclass(frozen=True)
class Layout:
    """`header` is the header's cells as written, or None; `start` is the index of the first row of data."""

    header: Row | None
    header_row: int
    units_rows: int
    start: int
    width: int
    notes: tuple[str, ...]
    short_lines: Sequence[tuple[int, str]] = ()
    """The number and first cell of each line with too few cells, once the file is loaded."""

    def short_notes(self, footer: Sequence[Row]) -> list[str]:
        """A total or a remark at the end may be as short as it likes."""
        body = max(0, len(self.short_lines) - len(footer))
        labels = {row[0] for row in footer}
        short = [*self.short_lines[:body], *(each for each in self.short_lines[body:] if each[1] not in labels)]
        if not short:
            return []
        return [
            f"Too few cells on {counted(len(short), 'line')}, first on line {short[0][0]}; the rest count as missing."
        ]


def head_size(options: ReadOptions) -> int:
    """How many rows `find_layout` needs to see."""
    return HEAD_ROWS + (options.header_row or 0) + (options.units_rows or 0)


def find_layout(source: str, head: Sequence[Row], options: ReadOptions, expected: Collection[str]) -> Layout:
    """`expected` holds column names that the file should have, where they are known."""
    check_width(source, max(map(len, head), default=0))
    rows = [[tidy(cell) for cell in row] for row in head]
    if not any(map(any, rows)):
        raise DataError(f"{source} is empty.")
    evidence = _Evidence(rows)
    header = evidence.find_header(expected) if options.header_row is None else options.header_row - 1
    if header >= len(rows) or (header >= 0 and not any(rows[header])):
        raise DataError(
            f"Row {header + 1} of {source} is empty, so it can't be the header. See {option('header_row')}."
        )
    units_rows = options.units_rows
    if units_rows is None:
        units_rows = int(0 <= header < len(rows) - 2 and evidence.holds_units(rows[header + 1]))
    top = header if header >= 0 else evidence.first_wide
    start = top + (header >= 0) + units_rows

    notes = []
    if above := [shown_row(row) for row in rows[:top] if any(row)]:
        notes.append(
            f"Skipped {counted(len(above), 'row')} above the table, from {above[0]}; see {option('header_row')}."
        )
    if header < 0:
        notes.append(f"Found no header, so the columns are numbered; see {option('header_row')}.")
    if units_rows and start <= len(rows):
        skipped = f"{counted(units_rows, 'row')} of units, {shown_row(rows[start - units_rows])}"
        notes.append(f"Skipped {skipped}; see {option('units_rows')}.")
    width = len(rows[top]) if header >= 0 else Counter(len(row) for row in rows[top:] if any(row)).most_common(1)[0][0]
    return Layout(head[header] if header >= 0 else None, header + 1, units_rows, start, width, tuple(notes))


def column_names(header: Row) -> tuple[list[str], list[str]]:
    """A distinct name for each column, and notes on those that had to change."""
    written = [" ".join(tidy(cell).split()) for cell in header]
    taken, names, notes = set(written), {}, []
    for position, name in enumerate(written, 1):
        if not name or name in names:
            renamed = f"{name or 'column'}_{position}"
            while renamed in taken:
                renamed += "_"
            if name:
                notes.append(f"The name {shown(name)} is repeated, so column {position} is called {shown(renamed)}.")
            taken.add(name := renamed)
        names[name] = position
    return list(names), notes


def is_footer(row: Row, above: Sequence[Row]) -> bool:
    """Whether a last row is a total or a remark, given the rows just above it."""
    filled = [(index, tidy(cell)) for index, cell in enumerate(row) if tidy(cell)]
    if not above or not filled:
        return False
    position, label = filled[0]
    if parse_number(label) or is_missing(label, among_numbers=True) or any(tidy(r[position]) == label for r in above):
        return False
    # In a short file, "average" may well be a grade that the rows above just don't have.
    if _TOTAL.fullmatch(label) or (_MEAN.fullmatch(label) and (len(above) >= 20 or len(filled) < len(row))):
        return all(parse_number(cell) or is_missing(cell, among_numbers=True) for _, cell in filled[1:])
    return len(filled) == 1 and position == 0 and median(map(_filled, above)) >= (2 if label == "```" else 3)


def shown_row(row: Row) -> str:
    return shown(", ".join(cell for cell in row if cell))


def _filled(row: Row) -> int:
    return sum(1 for cell in row if cell)


def _is_value(cell: str) -> bool:
    """A number or a date, as opposed to a name."""
    return bool(parse_number(cell) or re.match(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}", cell))


class _Evidence:
    """What the first rows say about one another. Names show up as words in columns that otherwise hold values."""

    def __init__(self, rows: list[list[str]]) -> None:
        self.rows = rows
        filled = [row for row in rows if any(row)]
        body = filled[len(filled) // 2 :][-30:]
        self.typical_fill = median(map(_filled, body))
        self.value_columns = []
        for index, cells in enumerate(zip_longest(*body, fillvalue="")):
            present = [cell for cell in cells if not is_missing(cell, among_numbers=True)]
            if 2 * sum(map(_is_value, present)) > len(present):
                self.value_columns.append(index)
        self.wide = [index for index, row in enumerate(rows) if 2 * _filled(row) > self.typical_fill]
        self.first_wide = self.wide[0]

    def find_header(self, expected: Collection[str]) -> int:
        """The header's index, or -1."""
        wanted = set(map(loose_name, expected))
        matches = [len(wanted.intersection(map(loose_name, row))) for row in self.rows] if wanted else [0]
        if 2 * max(matches) > len(wanted):
            return matches.index(max(matches))
        if not self.value_columns:
            return next(index for index in self.wide if _filled(self.rows[index]) >= self.typical_fill - 1)
        candidates, run_of_data = [], 0
        for index in self.wide:
            if self._holds_words(self.rows[index]):
                candidates.append(index)
                run_of_data = 0
            elif (run_of_data := run_of_data + 1) == 3:
                break
        if not candidates:
            return self.first_wide if self._holds_numeric_names() else -1
        # Of equally full rows the first is the header, unless it stands apart as details of an export do.
        return max(candidates, key=lambda index: (len(set(self.rows[index]) - {""}), not self._stands_apart(index)))

    def holds_units(self, row: Row) -> bool:
        cells = self._under_values(row)
        if not cells or any(map(_is_value, cells)):
            return False
        return all(map(_UNIT.fullmatch, cells)) or len(cells) >= max(2, len(self.value_columns) / 2)

    def _under_values(self, row: Row) -> list[str]:
        cells = (row[index] for index in self.value_columns if index < len(row))
        return [cell for cell in cells if not is_missing(cell, among_numbers=True)]

    def _holds_words(self, row: Row) -> bool:
        cells = self._under_values(row)
        words = [cell for cell in cells if (number := parse_number(cell)) is None or number.unit]
        return 2 * sum(not _is_value(cell) for cell in words) >= len(cells) > 0

    def _stands_apart(self, index: int) -> bool:
        row = self.rows[index]
        return not any(map(any, self.rows[index + 1 : index + 2])) or row[0].startswith("#") or row[0].endswith(":")

    def _holds_numeric_names(self) -> bool:
        """Years, wavelengths or column numbers run in order, where the rows of data below them don't."""

        def in_order(row: Row) -> bool:
            values = [number.point or 0.0 for number in map(parse_number, self._under_values(row)) if number]
            steps = [after - before for before, after in pairwise(values)]
            if len(steps) < (2 if len(values) < len(self._under_values(row)) else 5):
                return bool(steps) and set(steps) == {1} and (values[0] == 0 or 1800 < values[0] < 2200)
            return min(steps) > 0 or max(steps) < 0

        first, *below = (in_order(self.rows[index]) for index in self.wide[:10])
        return first and not all(below)
