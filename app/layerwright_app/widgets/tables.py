"""Read-only tables: of any number of rows, fetched as they come into view, or of a few rows of text."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from layerwright_app.theme import COLOURS
from layerwright_app.widgets.basics import as_html

Index = QModelIndex | QPersistentModelIndex
Fetch = Callable[[int, int], Sequence[Sequence[str]]]
FetchBlock = Callable[[int, int, slice], Sequence[Sequence[str]]]
"""The same, for some of the columns."""
Role = Qt.ItemDataRole

TOP = QModelIndex()
# Looked up once: a view asks for several roles of every cell that it paints.
DISPLAY, BACKGROUND = Role.DisplayRole, Role.BackgroundRole

_BLOCK_ROWS = _BLOCK_COLUMNS = 100
_ROW_PADDING = 10
_MEASURED_ROWS = 20
_MAX_CELL_LENGTH = 600
_LONG_CELL, _LONG_WIDTH = 25, 170


class TextModel(QAbstractTableModel):
    """A model with named columns."""

    names: Sequence[str] = ()
    row_count = 0

    def rowCount(self, parent: Index = TOP) -> int:
        return self.row_count

    def columnCount(self, parent: Index = TOP) -> int:
        return len(self.names)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = DISPLAY) -> Any:
        if role != DISPLAY:
            return None
        return self.names[section] if orientation == Qt.Orientation.Horizontal else str(section + 1)


class _RowsModel(TextModel):
    block: Callable[[int, int], Sequence[Sequence[str]]]
    stressed: Sequence[str] = ()

    def data(self, index: Index, role: int = DISPLAY) -> Any:
        if role == DISPLAY:
            (down, row), (across, column) = divmod(index.row(), _BLOCK_ROWS), divmod(index.column(), _BLOCK_COLUMNS)
            return self.block(down, across)[row][column][:_MAX_CELL_LENGTH]
        if role == Role.ToolTipRole and len(text := self.data(index)) > _LONG_CELL:
            return as_html(text)
        if role == BACKGROUND and self.names[index.column()] in self.stressed:
            return COLOURS["accent_soft"]
        return None


def plain_view(view: QTableView, name: str) -> None:
    view.setAccessibleName(name)
    view.setShowGrid(False)
    view.setWordWrap(False)
    view.setAlternatingRowColors(True)
    view.setTabKeyNavigation(False)
    view.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
    view.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
    view.horizontalHeader().setHighlightSections(False)
    view.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
    view.verticalHeader().setDefaultSectionSize(view.fontMetrics().height() + _ROW_PADDING)


class RowsView(QTableView):
    def __init__(self, name: str, *, numbered: bool = True, padding: int = 24) -> None:
        super().__init__()
        plain_view(self, name)
        self._padding = padding
        self._long: dict[int, int] = {}
        """The columns whose text is cut short, and the width that each would need."""
        self.rows = _RowsModel(self)
        self.setModel(self.rows)
        self.verticalHeader().setVisible(numbered)

    def show_rows(self, names: Sequence[str], count: int, fetch: Fetch) -> None:
        whole = lru_cache(2)(fetch)
        self.show_blocks(names, count, lambda start, size, part: [row[part] for row in whole(start, size)])

    def show_blocks(self, names: Sequence[str], count: int, fetch: FetchBlock) -> None:
        def block(down: int, across: int) -> Sequence[Sequence[str]]:
            left = across * _BLOCK_COLUMNS
            return fetch(down * _BLOCK_ROWS, _BLOCK_ROWS, slice(left, left + _BLOCK_COLUMNS))

        self.rows.beginResetModel()
        self.rows.names, self.rows.row_count = names, count
        self.rows.block = lru_cache(16)(block)
        self.rows.endResetModel()
        first, metrics = self.rows.block(0, 0)[:_MEASURED_ROWS], self.fontMetrics()
        self._long = {}
        for index, name in enumerate(names[:_BLOCK_COLUMNS]):
            longest = max([name, *(row[index] for row in first)], key=len)
            width = metrics.horizontalAdvance(longest[:_MAX_CELL_LENGTH]) + self._padding
            self.setColumnWidth(index, min(_LONG_WIDTH, width))
            if width > _LONG_WIDTH:
                self._long[index] = width
        self._share_width()

    def wrap_long_cells(self) -> None:
        """For a few rows only, since each is measured."""
        if self._long:
            self.setWordWrap(True)
            self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
            self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)

    def sizeHintForRow(self, row: int) -> int:
        return super().sizeHintForRow(row) + _ROW_PADDING

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._share_width()

    def _share_width(self) -> None:
        """Gives what the other columns leave to those of long text."""
        if self._long:
            others = self.horizontalHeader().length() - sum(map(self.columnWidth, self._long))
            room, count = self.viewport().width() - others, len(self._long)
            for done, (index, wanted) in enumerate(sorted(self._long.items(), key=lambda pair: pair[1])):
                width = min(wanted, max(_LONG_WIDTH, room // (count - done)))
                self.setColumnWidth(index, width)
                room -= width

    def show_text(self, names: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        self.show_rows(names, len(rows), lambda start, count: rows[start : start + count])

    def stress(self, names: Sequence[str]) -> None:
        self.rows.stressed = names
        self.viewport().update()
