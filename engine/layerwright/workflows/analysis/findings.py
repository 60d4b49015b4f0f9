"""What the results of all analyses share: a table, a plot, and ways to write them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from layerwright.core.errors import FileError, PropertyError
from layerwright.core.files import PathLike, replacing
from layerwright.core.text_tables import aligned
from layerwright.data.outputs import CSV_SUFFIXES, check_output, write_rows
from layerwright.tasks.results import format_score
from layerwright.tasks.views import Bars, Chart, Listing
from layerwright.workflows.charts import svg

SUFFIXES = (*CSV_SUFFIXES, ".svg")

Cell = str | int | float | None
OnStep = Callable[[float], object]
"""Is told what share of the work is done."""


@dataclass(frozen=True, eq=False, repr=False)
class Finding(ABC):
    """`source` is the data file that was read, which saving won't replace."""

    notes: tuple[str, ...] = field(default=(), kw_only=True)
    source: Path | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def table(self) -> tuple[tuple[str, ...], list[tuple[Cell, ...]]]:
        """A header, and rows at full precision."""

    @abstractmethod
    def view(self) -> Chart | Bars | None:
        """What there is to plot."""

    def spell(self, number: float | None) -> str:
        return format_score(number)

    def listing(self) -> Listing:
        header, rows = self.table()
        texts = (tuple(str(cell) if isinstance(cell, str | int) else self.spell(cell) for cell in row) for row in rows)
        return Listing(self.title, header, tuple(texts))

    def __repr__(self) -> str:
        return listing_text(self.listing())

    def to_json(self) -> dict[str, Any]:
        header, rows = self.table()
        return {"title": self.title, "rows": [dict(zip(header, row, strict=True)) for row in rows], "notes": self.notes}

    def save(self, path: PathLike) -> None:
        """Writes the table as CSV or the plot as SVG, by the suffix."""
        check_output(path, SUFFIXES, self.source)
        if Path(path).suffix.lower() in CSV_SUFFIXES:
            write_rows(path, *self.table())
        elif view := self.view():
            with replacing(path) as temporary:
                temporary.write_text(svg(view), encoding="utf-8", errors="replace")
        else:
            raise FileError(f"Can't write {path}: this result has no plot. Choose a name that ends in .csv.")


def listing_text(listing: Listing) -> str:
    return "\n".join([listing.title, *aligned([listing.header, *listing.rows])])


def check_count(name: str, count: object, least: int, most: int) -> None:
    if not isinstance(count, int) or not least <= count <= most:
        raise PropertyError(f"{name} can't be {count!r}: it must be a whole number from {least:,} to {most:,}.")
