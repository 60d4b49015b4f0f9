"""The spellings of dates. A column has one order of day and month."""

import re
from collections.abc import Iterable

from layerwright.data.options import DateOrder
from layerwright.data.store import literal

SERIAL_OF_1970 = 25_569
"""Spreadsheets count days from 1899-12-30."""

_NUMERIC = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(\d{4}|\d\d)(?:[ T].*)?")
_LIKE_A_DATE = re.compile(
    rf"{_NUMERIC.pattern}|\d{{4}}[-/.]\d\d?[-/.]\d\d?([ T].*)?|\d\d?[ -][A-Za-z]{{3,9}}[ -]\d{{2,4}}( .*)?"
    r"|[A-Za-z]{3,9} \d\d?,? \d{4}( .*)?|\d{4}-\d\d|[A-Za-z]{3,9} \d{4}"
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_WITH_MONTH_NAMES = ("%d %b %Y", "%d %B %Y", "%d-%b-%y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y")
_MONTHS = ("%Y-%m", "%b %Y", "%B %Y")


def looks_like_date(text: str) -> bool:
    return _LIKE_A_DATE.fullmatch(text) is not None


def possible_orders(texts: Iterable[str]) -> tuple[set[DateOrder], str | None]:
    """The orders that these cells prove, and a cell that reads differently under the two."""
    proven: set[DateOrder] = set()
    ambiguous = None
    for match in filter(None, map(_NUMERIC.fullmatch, texts)):
        first, second = int(match[1]), int(match[3])
        if first > 12 >= second or match[2] == ".":  # Nobody writes the month first with points.
            proven.add("day_first")
        elif second > 12 >= first:
            proven.add("month_first")
        elif first != second:
            ambiguous = ambiguous or match[0]
    return proven, ambiguous


def days_expression(text: str, order: DateOrder | None) -> str:
    """SQL for the days since 1970, or null, from SQL for the text. A time with no zone counts as UTC."""
    fields = ("%m", "%d") if order == "month_first" else ("%d", "%m")
    numeric = [mark.join((*fields, year)) for mark in "/-." for year in ("%y", "%Y")]
    year_first = [mark.join(("%Y", "%m", "%d")) for mark in "-/."]
    days = [date + time for date in (*numeric, *year_first, *_WITH_MONTH_NAMES) for time in _TIMES]
    formats = ", ".join(map(literal, (*days, *_MONTHS)))
    # DuckDB would take AM and PM for time zones, knows only some zones' letters, and allows no space before an offset.
    is_iso = rf"regexp_matches({text}, '^ *\d{{4}}-\d+-') AND NOT regexp_matches({text}, '[AaPp][Mm] *$')"
    iso = rf"regexp_replace(replace(trim({text}), ',', '.'), ' ([-+]\d)| [A-Z]{{3,5}}$', '\1', 'g')"
    instant = f"try_cast({iso} AS TIMESTAMPTZ)"
    return f"CASE WHEN {is_iso} THEN epoch({instant}) ELSE epoch(try_strptime(trim({text}), [{formats}])) END / 86400"
