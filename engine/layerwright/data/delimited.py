"""Text files with a separator between cells."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from layerwright.core.errors import DataError
from layerwright.data.layout import HEAD_ROWS, Layout, Row, find_layout, head_size
from layerwright.data.options import MAX_LINE_BYTES, SEPARATORS, ReadOptions, counted, option
from layerwright.data.store import CellStore, scratch_file

# What spreadsheets and editors save. Left to itself the detector also offers rare DOS and Mac code pages.
_ENCODINGS = ["cp1252", "cp1250", "cp1251", *(f"cp{page}" for page in range(1253, 1258)), "cp932", "gb18030", "cp949"]
_ENCODINGS += ["big5", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_START_LENGTH = 4_000_000
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def load_delimited(
    store: CellStore, path: Path, options: ReadOptions, expected: Collection[str]
) -> tuple[Layout, ReadOptions, list[str]]:
    """Fills the store. Returns the layout, the options with what was decided, and notes."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    # Decoding a whole file at once holds up every other thread, so of UTF-8 only the start is read here.
    streamed = options.encoding in (None, "utf-8") and is_utf8(path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        text, encoding = (file.read(_START_LENGTH), "utf-8") if streamed else decode(path, options.encoding)
        name = options.separator or _find_separator(text)
        separator = SEPARATORS[name]
        file.seek(0)
        head = list(islice(_records(path, file if streamed else _lines(text), separator), head_size(options)))

    layout = find_layout(str(path), [row for _, _, row in head], options, expected)
    notes, short = encoding_notes(encoding), list[tuple[int, str]]()
    first_line = head[layout.start][0] if layout.start < len(head) else head[-1][1] + 1

    # DuckDB reads a regular file as it is. Any other, and any doubt about quotes, goes through a tidy copy.
    regular = name != "space" and all(len(row) in (0, layout.width) for _, _, row in head[layout.start :])
    regular = regular and not re.search(f'[{separator}] +"', text[:1_000_000])
    regular = regular and encoding == "utf-8" and (layout.header_row, first_line) == (1, 2)
    if not (
        regular and _ends_evenly(path, separator, layout.width) and _load_regular(store, path, separator, layout.width)
    ):
        with path.open(encoding="utf-8-sig", newline="") as file:
            body = islice(file if streamed else _lines(text), first_line - 1, None)
            notes += _load_tidied(store, path, body, first_line, separator, layout, short)
    return replace(layout, short_lines=short), options.replace(encoding=encoding, separator=name), notes


def encoding_notes(encoding: str) -> list[str]:
    return [] if encoding == "utf-8" else [f"Read as {encoding}; see {option('encoding')}."]


def is_utf8(path: Path) -> bool:
    """The detector takes some valid UTF-8 for a code page, so it only sees what isn't."""
    with suppress(UnicodeError), path.open(encoding="utf-8", newline="") as file:
        start = file.read(2)
        while file.read(_START_LENGTH):
            pass
        return "\0" not in start
    return False


def _ends_evenly(path: Path, separator: str, width: int) -> bool:
    """A remark on the last line would fail DuckDB only after it had read all the others."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - MAX_LINE_BYTES))
        return file.read().rstrip(b"\r\n").rpartition(b"\n")[2].count(separator.encode()) >= width - 1


def _load_regular(store: CellStore, path: Path, separator: str, width: int) -> bool:
    """False if any line has other than `width` cells."""
    import duckdb

    try:
        store.load_delimited(path, separator, width, has_header=True)
    except (duckdb.InvalidInputException, duckdb.NotImplementedException):
        return False
    # DuckDB lets a spare empty cell pass, though it may be the sign of a row that has shifted.
    with path.open("rb") as file:
        header = file.readline(MAX_LINE_BYTES).splitlines(keepends=True)[0]
        file.seek(len(header))
        blocks = (np.frombuffer(block, np.uint8) for block in iter(lambda: file.read(2**20), b""))
        separators = sum(np.count_nonzero(block == ord(separator)) for block in blocks)
    spare = int(separators) - store.count() * (width - 1)
    return spare == 0 or spare == store.count_character(separator)


def decode(path: Path, encoding: str | None) -> tuple[str, str]:
    """The text of a file, and the name of its encoding."""
    content = path.read_bytes()
    advice = f"Save it as UTF-8 text or CSV, or name its encoding with {option('encoding')}."
    if encoding is None:
        from charset_normalizer import from_bytes

        if not (matches := from_bytes(content, cp_isolation=_ENCODINGS, preemptive_behaviour=False)):
            raise DataError(f"{path} isn't a table in text, a workbook or Parquet. {advice}")
        encoding = min(matches, key=lambda match: (match.chaos, "cp1252" not in match.could_be_from_charset)).encoding
    try:
        return content.decode(encoding).removeprefix("\ufeff"), codecs.lookup(encoding).name
    except UnicodeError as error:
        raise DataError(f"{path} isn't text in {encoding}: {error}. {advice}") from None


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in _LINE.finditer(text))


def _find_separator(text: str) -> str:
    """The separator that splits the most lines into the same number of cells."""
    lines = [line[:100_000] for line in islice(_lines(text[:_START_LENGTH]), HEAD_ROWS) if line.strip()]
    scores = {}
    for name in ("tab", "semicolon", "pipe", "comma"):
        widths = Counter(map(len, csv.reader(lines, delimiter=SEPARATORS[name], skipinitialspace=True)))
        unsplit = widths.pop(1, 0)
        if widths and (widths.total() >= unsplit or max(widths.values()) > 1 + unsplit // 10):
            scores[name] = max(widths.values())
    return max(scores, key=scores.__getitem__, default="comma")


def _records(
    path: Path, source: Iterator[str], separator: str, start: int = 1, divert: Callable[[str], bool] | None = None
) -> Iterator[tuple[int, int, list[str]]]:
    """Each row, with the numbers of its first and last line. `divert` may take any line that would begin a row."""
    ended, first, last = False, 0, 0

    def lines() -> Iterator[str]:
        nonlocal ended, first, last
        for last, line in enumerate(source, start):
            if len(line) > MAX_LINE_BYTES:
                raise DataError(f"Line {last} of {path} is above the limit of {MAX_LINE_BYTES:,} characters.")
            if first or not (divert and divert(line)):
                first = first or last
                yield line
        ended = True

    with suppress(csv.Error):
        for row in csv.reader(lines(), delimiter=separator, skipinitialspace=True):
            if ended:
                break
            yield first, last, row
            first = 0
        else:
            return
    raise _open_quote(path, first)


def _open_quote(path: Path, line: int) -> DataError:
    return DataError(f"Line {line} of {path} opens a quotation mark that doesn't close. Close it, or remove it.")


def _load_tidied(
    store: CellStore,
    path: Path,
    body: Iterator[str],
    first_line: int,
    separator: str,
    layout: Layout,
    short: list[tuple[int, str]],
) -> list[str]:
    """Lines that are plainly whole rows are copied; only the others are split up. Fills `short`, returns notes."""
    mark, gaps = re.escape(separator), layout.width - 1
    quoted_cell = re.compile(rf'"(?<![^{mark}]")[^"]*(?:""[^"]*)*"(?![^{mark}])')
    long = list[int]()
    with scratch_file() as copy:
        with copy.open("w", encoding="utf-8", errors="replace", newline="") as file:

            def copy_if_whole(line: str) -> bool:
                line = line.rstrip("\r\n")
                bare = quoted_cell.sub("", line) if '"' in line else line
                if whole := bare.count(separator) == gaps and '"' not in bare:
                    file.write(line + "\n")
                return whole

            records = _records(path, body, separator, first_line, copy_if_whole if gaps and separator != " " else None)
            writer = csv.writer(file, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_ALL)
            writer.writerows(_even_rows(path, records, layout, short, long))
        store.load_delimited(copy, separator, layout.width, line_end=r"\n")
    if 0 < len(long) < store.count() / 2:
        return [f"Spare empty cells on {counted(len(long), 'line')}, first on line {long[0]}; check for a shift."]
    return []


def _even_rows(
    path: Path,
    records: Iterator[tuple[int, int, list[str]]],
    layout: Layout,
    short: list[tuple[int, str]],
    long: list[int],
) -> Iterator[Row]:
    """Rows of the table's width, listing the uneven lines. A long one is refused unless its spare cells are empty."""
    width = layout.width
    named = len(layout.header or ())
    while layout.header and named and not layout.header[named - 1].strip():
        named -= 1
    named = named or width
    for first, last, row in records:
        if width == 1 and not row:
            continue  # Written with quotation marks, a blank line would become an empty cell.
        if len(row) > width and any(cell.strip() for cell in row[named:]):
            raise DataError(
                f"Line {first} of {path} has {len(row)} cells, but the table has {counted(width, 'column')}."
                " Put quotation marks round any cell that holds the separator,"
                f" or see {option('separator')} and {option('header_row')}."
            )
        if len(row) < named and last > first:
            raise _open_quote(path, first)
        if len(row) != width and any(cell.strip() for cell in row):
            if len(row) < named:
                short.append((first, row[0]))
            elif len(row) > width:
                long.append(first)
        yield list(islice(chain(row, [""] * width), width)) if len(row) != width else row
