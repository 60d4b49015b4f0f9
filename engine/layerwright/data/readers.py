"""Opening any kind of file, folder or data frame as a table."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from layerwright.core.errors import DataError, unknown_name
from layerwright.data.arrays import ARRAYS_SUFFIX, Arrays
from layerwright.data.boxes import refuse_labels
from layerwright.data.delimited import load_delimited
from layerwright.data.folders import read_images
from layerwright.data.images import is_image
from layerwright.data.layout import HEAD_ROWS, Layout, column_names, find_layout, head_size, is_footer, shown_row
from layerwright.data.options import ReadOptions, check_width, counted, option
from layerwright.data.own_files import refuse_own
from layerwright.data.plain_text import read_plain_text
from layerwright.data.store import CellStore, scratch_file
from layerwright.data.table import FRAME, Table

TableSource = Any
"""A path, a pandas or Polars frame, a mapping from column names to values, or a Table."""

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".parquet", ".pq", *WORKBOOK_SUFFIXES)

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MAX_FOOTER_ROWS = 10


def read_table(
    source: TableSource,
    options: ReadOptions | None = None,
    expected: Collection[str] = (),
    decided: ReadOptions | None = None,
) -> Table:
    """Reads a table, or raises a DataError.

    `expected` names columns that it should have, to help find its header. `decided` repeats the decisions of an earlier
    reading of the same file.
    """
    if isinstance(source, Table):
        return source
    options = options or ReadOptions()
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    with _reading(str(path or FRAME)):
        table = _read_file(path, options, decided or options, expected) if path else _read_frame(source, options)
    if not table.row_count:
        raise DataError(f"{table.source} has no rows of data.")
    return table


def has_reading_options(path: Path) -> bool:
    """Whether `ReadOptions` make any difference to it."""
    return not (path.is_dir() or is_image(path) or path.suffix.lower() == ARRAYS_SUFFIX)


def sheet_names(path: str | os.PathLike[str]) -> tuple[str, ...]:
    """The sheets of a workbook; none for any other file."""
    with _reading(str(path)):
        is_workbook = has_reading_options(Path(path)) and _signature(Path(path)) in _WORKBOOK_SIGNATURES
        return tuple(_open_workbook(Path(path)).sheet_names) if is_workbook else ()


@contextmanager
def _reading(name: str) -> Iterator[None]:
    import duckdb
    from python_calamine import CalamineError

    try:
        yield
    except OSError as error:
        raise DataError(f"Can't read {name}: {error.strerror or error}.") from error
    except (MemoryError, duckdb.OutOfMemoryException):
        raise DataError(f"{name} doesn't fit in memory. Use fewer rows or columns.") from None
    except BaseException as error:
        # A panic in the workbook reader arrives as a class that can't be imported.
        if (
            not isinstance(error, duckdb.Error | CalamineError | UnicodeError)
            and type(error).__name__ != "PanicException"
        ):
            raise
        cause, _, _ = str(error).partition("\n")
        raise DataError(f"Can't read {name} as a table: {cause}") from None


def _signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def _read_file(path: Path, requested: ReadOptions, options: ReadOptions, expected: Collection[str]) -> Table:
    refuse_own(path)
    refuse_labels(path, options)
    if path.is_dir() or is_image(path):
        return read_images(path, requested)
    if path.exists() and not path.is_file():
        raise DataError(f"{path} is a pipe or a device, which can't be read twice. Save the table as a file.")
    if path.suffix.lower() == ARRAYS_SUFFIX:
        return Arrays(path, requested)
    store, signature = CellStore(), _signature(path)
    is_workbook = signature in _WORKBOOK_SIGNATURES
    if options.sheet is not None and not is_workbook:
        raise DataError(f"{path} isn't a workbook, so it has no sheet {options.sheet!r}.")
    if signature == b"PAR1":
        return _typed_table(path, store, store.load_parquet(path, str(path)), options)
    if not is_workbook and (text := read_plain_text(path, options, expected)):
        text.requested = requested
        return text
    layout, decided, notes = (_load_sheet if is_workbook else load_delimited)(store, path, options, expected)
    header = layout.header or [""] * layout.width
    names, renamed = column_names(header)
    notes += [*layout.notes, *renamed]
    if empty := store.delete_rows_like([""] * layout.width, keep_quoted_blanks=not is_workbook):
        notes.append(f"Skipped {counted(empty, 'empty row')}.")
    if layout.header and layout.width > 1 and (repeats := store.delete_rows_like(header)):
        notes.append(f"Skipped {counted(repeats, 'repeat')} of the header.")
    footer = _remove_footer(store, options.footer_rows, notes)
    notes += layout.short_notes(footer)
    columns = {
        name: index
        for index, name in enumerate(names)
        if header[index].strip() or store.rows([index], f"WHERE trim({store.text(index)}) <> '' LIMIT 1")
    }
    decided = decided.replace(header_row=layout.header_row, units_rows=layout.units_rows, footer_rows=len(footer))
    return Table(path, store, columns, requested, decided, notes, typed=is_workbook)


def _remove_footer(store: CellStore, count: int | None, notes: list[str]) -> list[tuple[str, ...]]:
    tail = store.rows(range(store.width), f"OFFSET {max(0, store.count() - HEAD_ROWS - (count or 0))}")
    if count is None:
        count = 0
        while count < min(_MAX_FOOTER_ROWS, len(tail)) and is_footer(tail[-count - 1], tail[: -count - 1]):
            count += 1
        count = count or int(len(tail) > 3 and _holds_sums(store, tail))
    if count and tail:
        store.delete_last(count)
        first = shown_row(tail[-count:][0])
        notes.append(
            f"Skipped {counted(count, 'row')} of totals or remarks, from {first}; see {option('footer_rows')}."
        )
    return tail[-count:] if count else []


def _holds_sums(store: CellStore, tail: list[tuple[str, ...]]) -> bool:
    """Whether the last row has no label, and nothing but the sums of the cells above it."""
    filled = {index: cell.strip() for index, cell in enumerate(tail[-1]) if cell.strip()}
    if len(filled) == store.width < 2 or any(
        row[index].strip() == cell for row in tail[:-1] for index, cell in filled.items()
    ):
        return False
    return all(store.last_is_sum(index, cell) for index, cell in filled.items())


def _open_workbook(path: Path) -> Any:
    from python_calamine import CalamineWorkbook

    with path.open("rb") as file:
        return CalamineWorkbook.from_filelike(file)


def _load_sheet(
    store: CellStore, path: Path, options: ReadOptions, expected: Collection[str]
) -> tuple[Layout, ReadOptions, list[str]]:
    workbook = _open_workbook(path)
    names, notes = list(workbook.sheet_names), []
    if options.sheet is None:
        name = _choose_sheet(path, workbook)
        if len(names) > 1:
            notes.append(f"Read the sheet {name!r}, the only one with a table; see {option('sheet')}.")
    else:
        spellings = {str(number): name for number, name in enumerate(names, 1)} | {n.casefold(): n for n in names}
        if (name := spellings.get(options.sheet.casefold(), "")) == "":
            raise DataError(f"{path}: {unknown_name('sheet', options.sheet, names)}")
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    rows = [[_cell_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    layout = find_layout(str(path), rows[: head_size(options)], options, expected)
    store.load_rows(rows[layout.start :], layout.width)
    return layout, options.replace(sheet=name), notes


def _choose_sheet(path: Path, workbook: Any) -> str:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    names = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if not names:
        raise DataError(f"{path} has no visible sheet. Choose one with {option('sheet')}.")
    if len(names) > 1:
        sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        names = [sheet.name for sheet in sheets if sheet.height > 1 and sheet.width > 1] or names[:1]
    if len(names) > 1:
        raise DataError(f"{path} has several tables: {', '.join(map(repr, names))}. Choose one with {option('sheet')}.")
    return str(names[0])


def _cell_text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return "" if cell is None else str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _read_frame(frame: Any, options: ReadOptions) -> Table:
    store = CellStore()
    if isinstance(frame, Mapping) and frame:
        columns = [list(values) if _is_column(values) else [values] for values in frame.values()]
        if len(set(map(len, columns))) > 1:
            raise DataError("The columns have different lengths.")
        check_width(FRAME, len(columns))
        store.load_rows(([_cell_text(cell) for cell in row] for row in zip(*columns, strict=True)), len(columns))
        header = list(frame)
    elif hasattr(frame, "write_parquet") and frame.shape[1]:
        with scratch_file() as path:
            frame.write_parquet(path, compression="uncompressed")
            store.load_parquet(path, FRAME)
        header = frame.columns
    elif hasattr(frame, "iloc") and frame.ndim == 2 and frame.shape[1]:
        store.load_pandas(frame, FRAME)
        header = frame.columns
    else:
        raise DataError(
            f"Can't read this {type(frame).__name__} as a table. Give a path, a pandas or Polars frame with columns,"
            " or a dictionary of columns."
        )
    return _typed_table(None, store, list(map(str, header)), options)


def _is_column(values: object) -> bool:
    return isinstance(values, Collection) and not isinstance(values, str)


def _typed_table(path: Path | None, store: CellStore, header: list[str], options: ReadOptions) -> Table:
    names, notes = column_names(header)
    return Table(path, store, {name: index for index, name in enumerate(names)}, options, options, notes, typed=True)
