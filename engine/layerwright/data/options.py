"""The decisions made in reading a table, each of which the user can make instead, and the limits on tables."""

from typing import Any, Literal

from pydantic import field_validator

from layerwright.core.errors import DataError, PropertyError
from layerwright.core.properties import Record, prop

MAX_COLUMNS = 10_000
MAX_LINE_BYTES = 2_000_000

SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}

Separator = Literal["comma", "semicolon", "tab", "pipe", "space", "none"]
DecimalMark = Literal["point", "comma"]
DateOrder = Literal["day_first", "month_first"]


class ReadOptions(Record):
    """How to read a table. Whatever is left as none is worked out from the file."""

    sheet: str | None = prop(None, "The sheet of a workbook, by name or by number from 1.")
    encoding: str | None = prop(None, "The encoding of a text file, such as utf-8, utf-16 or cp1252.")
    separator: Separator | None = prop(None, "What stands between the cells of a text file; none for plain text.")
    header_row: int | None = prop(None, "The row with the column names, from 1; 0 if there is none.", ge=0, le=10_000)
    units_rows: int | None = prop(None, "Rows to skip between the header and the data.", ge=0, le=10_000)
    footer_rows: int | None = prop(None, "Rows of totals or remarks to skip at the end.", ge=0, le=10_000)
    decimal: DecimalMark | None = prop(None, "The decimal mark: point reads 1,234.5 and comma reads 1.234,5.")
    date_order: DateOrder | None = prop(None, "Whether 01/02/2024 starts with the day or with the month.")

    @field_validator("sheet", mode="before")
    @classmethod
    def _sheet_by_number(cls, value: Any) -> Any:
        return str(value) if isinstance(value, int) else value

    @field_validator("separator", "decimal", mode="before")
    @classmethod
    def _mark_as_itself(cls, value: Any) -> Any:
        return (
            {";": "semicolon", ",": "comma", "|": "pipe", ".": "point"}.get(value, value)
            if isinstance(value, str)
            else value
        )

    @property
    def idle(self) -> set[str]:
        """The options that make no difference to a file for which these were decided."""
        if self.separator == "none":
            return set(self.properties()) - {"encoding", "separator"}
        return {name for name in ("sheet", "encoding", "separator") if getattr(self, name) is None}

    def check(self) -> None:
        try:
            " ".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise PropertyError(f"Unknown encoding {self.encoding!r}. Try utf-8, utf-16 or cp1252.") from None


def option(name: str) -> str:
    """An option as a message names it, for users of the window, Python and the command line alike."""
    return f"the option {name} (--{name.replace('_', '-')})"


def check_width(source: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(f"{source} has {columns:,} columns, above the limit of {MAX_COLUMNS:,}.")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shown(text: str) -> str:
    """A cell as a message quotes it."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
