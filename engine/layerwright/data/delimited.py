"""Text files with a separator between cells."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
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
    streamed = options.encoding in (None, "utf-8") and _is_utf8(path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        text, encoding = (file.read(_START_LENGTH), "utf-8") if streamed else _decode(path, options.encoding)
        name = options.separator or _find_separator(text)
        separator = SEPARATORS[name]
        file.seek(0)
        head = list(islice(_records(path, file if streamed else _lines(text), separator), head_size(options)))

    def whole() -> str:
        return _decode(path, encoding)[0] if streamed else text

    layout = find_layout(str(path), [row for _, _, row in head], options, expected)
    notes = [] if encoding == "utf-8" else [f"Read as {encoding}; see {option('encoding')}."]
    first_line = head[layout.start][0] if layout.start < len(head) else head[-1][1] + 1

    # DuckDB reads regular files at full speed. Ragged ones, and any doubt about quotes, go row by row.
    regular = name != "space" and all(len(row) in (0, layout.width) for _, _, row in head[layout.start :])
    regular = regular and not re.search(f'[{separator}] +"', text[:1_000_000])
    as_it_is = encoding == "utf-8" and (layout.header_row, first_line) == (1, 2)
    with scratch_file() as copy:
        if regular and not as_it_is:
            content = whole()
            skipped = sum(map(len, islice(_lines(content), first_line - 1)))
            copy.write_text(content[skipped:], encoding="utf-8", newline="")
        regular = regular and _load_regular(store, path if as_it_is else copy, separator, layout.width, as_it_is)
    if not regular:
        records = islice(_records(path, _lines(whole()), separator), layout.start, None)
        store.load_rows(_even_rows(path, records, layout, notes), layout.width)
    return layout, options.replace(encoding=encoding, separator=name), notes


def _is_utf8(path: Path) -> bool:
    """The detector takes some valid UTF-8 for a code page, so it only sees what isn't."""
    with suppress(UnicodeError), path.open(encoding="utf-8", newline="") as file:
        start = file.read(2)
        while file.read(_START_LENGTH):
            pass
        return "\0" not in start
    return False


def _load_regular(store: CellStore, path: Path, separator: str, width: int, has_header: bool) -> bool:
    """False if any line has other than `width` cells."""
    import duckdb

    try:
        store.load_delimited(path, separator, width, has_header=has_header)
    except (duckdb.InvalidInputException, duckdb.NotImplementedException):
        return False
    # DuckDB lets a spare empty cell pass, though it may be the sign of a row that has shifted.
    with path.open("rb") as file:
        header = file.readline(MAX_LINE_BYTES).splitlines(keepends=True)[0] if has_header else b""
        file.seek(len(header))
        blocks = (np.frombuffer(block, np.uint8) for block in iter(lambda: file.read(2**20), b""))
        separators = sum(np.count_nonzero(block == ord(separator)) for block in blocks)
    spare = int(separators) - store.count() * (width - 1)
    return spare == 0 or spare == store.count_character(separator)


def _decode(path: Path, encoding: str | None) -> tuple[str, str]:
    content = path.read_bytes()
    advice = f"Save it as UTF-8 CSV, or name its encoding with {option('encoding')}."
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


def _records(path: Path, source: Iterator[str], separator: str) -> Iterator[tuple[int, int, list[str]]]:
    """Each row, with the numbers of its first and last line."""
    ended = False

    def lines() -> Iterator[str]:
        nonlocal ended
        for number, line in enumerate(source, 1):
            if len(line) > MAX_LINE_BYTES:
                raise DataError(f"Line {number} of {path} is above the limit of {MAX_LINE_BYTES:,} characters.")
            yield line
        ended = True

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    first = 1
    with suppress(csv.Error):
        for row in reader:
            if ended:
                break
            yield first, reader.line_num, row
            first = reader.line_num + 1
        else:
            return
    raise _open_quote(path, first)


def _open_quote(path: Path, line: int) -> DataError:
    return DataError(f"Line {line} of {path} opens a quotation mark that doesn't close. Close it, or remove it.")


def _even_rows(
    path: Path, records: Iterator[tuple[int, int, list[str]]], layout: Layout, notes: list[str]
) -> Iterator[Row]:
    """Rows of the table's width. Short ones are padded and noted; long ones are refused."""
    width = layout.width
    named = len(layout.header or ())
    while layout.header and named and not layout.header[named - 1].strip():
        named -= 1
    named = named or width
    short, long, total = [], [], 0
    for first, last, row in records:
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
                short.append(first)
            elif len(row) > width:
                long.append(first)
        total += 1
        yield list(islice(chain(row, [""] * width), width)) if len(row) != width else row
    if 0 < len(long) < total / 2:
        notes.append(f"Spare empty cells on {counted(len(long), 'line')}, first on line {long[0]}; check for a shift.")
    if short:
        notes.append(
            f"Too few cells on {counted(len(short), 'line')}, first on line {short[0]}; the rest count as missing."
        )
