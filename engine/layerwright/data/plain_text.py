"""Files of running text, listed as a table with a row for each line."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from layerwright.core.errors import DataError
from layerwright.core.shapes import format_bytes
from layerwright.data.cells import loose_name
from layerwright.data.columns import words_per_cell
from layerwright.data.delimited import decode, encoding_notes, is_utf8
from layerwright.data.layout import HEAD_ROWS
from layerwright.data.listed import Listed
from layerwright.data.options import MAX_LINE_BYTES, ReadOptions, option

TEXT_COLUMN = "text"
MAX_TEXT_BYTES = 2**28

_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".dat", ".data")
_HEAD_CHARACTERS = 200_000
_ROW_LIMITS, _FEWEST_ROWS = (200, 2000), 20
# Prose has a space after its punctuation, and tabs only as indentation.
_BETWEEN_CELLS = re.compile(r"""\S *\t|[,;|](?!["'”’»]?(\s|$))""")


class PlainText(Listed):
    """`passages` holds each row with its line end, so that together they are the text exactly.

    A long line takes several rows, since rows are what can be held out.
    """

    def __init__(self, path: Path | None, text: str, options: ReadOptions, notes: Sequence[str], longest: int) -> None:
        self.passages: list[str] = re.findall(rf".{{0,{longest}}}\n|.{{1,{longest}}}(?= |$)|.{{1,{longest}}}", text)
        cells = [passage.removesuffix("\n") for passage in self.passages]
        super().__init__(path, {TEXT_COLUMN: cells}, {TEXT_COLUMN: "text"}, None, options, notes)

    def by_lines(self) -> "PlainText":
        """With each line in one row."""
        return PlainText(self.path, "".join(self.passages), self.options, self.notes, MAX_LINE_BYTES // 5)


def may_be_plain(path: Path) -> bool:
    return path.suffix.lower() not in _TABLE_SUFFIXES


def read_plain_text(path: Path, options: ReadOptions, expected: Collection[str] = ()) -> PlainText | None:
    """The file as plain text, or None if it is a table. `expected` names columns that a table would have."""
    asked = options.separator == "none"
    if not asked and (options != ReadOptions(encoding=options.encoding) or not may_be_plain(path)):
        return None
    encoding = options.encoding or ("utf-8" if is_utf8(path) else None)
    if not asked and not _is_prose(_head(path, encoding), expected):
        return None
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise DataError(f"{path} is above the limit of {format_bytes(MAX_TEXT_BYTES)} for plain text. Use a part.")
    text, encoding = decode(path, encoding)
    if not text.strip():
        raise DataError(f"{path} is empty.")
    if "\0" in text:
        raise DataError(f"{path} isn't text: it has zero bytes. If it is UTF-16, see {option('encoding')}.")
    decided = options.replace(separator="none", encoding=encoding)
    text = re.sub("\r\n?", "\n", text)
    longest = int(np.clip(len(text) // _FEWEST_ROWS, *_ROW_LIMITS))
    return PlainText(path, text, decided, encoding_notes(encoding), longest)


def _head(path: Path, encoding: str | None) -> str:
    if encoding != "utf-8":
        return decode(path, encoding)[0][:_HEAD_CHARACTERS]
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(_HEAD_CHARACTERS)


def _is_prose(head: str, expected: Collection[str]) -> bool:
    """Lines of words, which no separator divides evenly."""
    lines = [line.rstrip(" ")[:1000] for line in re.split("[\r\n]+", head) if line.strip()][:HEAD_ROWS]
    if not lines or loose_name(lines[0].strip('" ')) in map(loose_name, expected):
        return False
    body = lines[len(lines) // 2 :] if len(lines) > 20 else lines  # A table may have titles above it.
    written = "".join("".join(body).split())
    if words_per_cell(body) < 1.5 or 4 * sum(map(str.isdigit, written)) > len(written):
        return False
    if len(lines) == 1:
        return True
    if 2 * sum(bool(_BETWEEN_CELLS.search(line)) for line in body) > len(body):
        return False
    # A header is neither a sentence nor a refrain.
    are_sentences = lines[0][-1] in ".!" and 2 * sum(line[-1] in ".!?" for line in body) > len(body)
    separators = ";|" if are_sentences or 5 * lines[1:].count(lines[0]) > len(lines) else ",;|"
    return not any(_divides(separator, lines[0], body) for separator in separators)


def _divides(separator: str, first: str, body: Sequence[str]) -> bool:
    """Whether nearly all lines have the same number of cells, or most have as many as a header above them."""
    header, *rows = (next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in (first, *body))
    ((width, count),) = Counter(map(len, rows)).most_common(1)
    is_named = len(header) == width and words_per_cell(header) <= 2 and not first.endswith((".", "!", "?", ":"))
    return width > 1 and count >= (0.6 if is_named else 0.9) * len(rows)
