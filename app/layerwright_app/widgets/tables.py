"""Read-only tables: of any number of rows, fetched as they come into view, or of a few rows of text."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtWidgets import QHeaderView, QTableView

from layerwright_app.theme import COLOURS

Index = QModelIndex | QPersistentModelIndex
Fetch = Callable[[int, int], Sequence[Sequence[str]]]
Role = Qt.ItemDataRole

TOP = QModelIndex()
# Looked up once: a view asks for several roles of every cell that it paints.
DISPLAY, BACKGROUND = Role.DisplayRole, Role.BackgroundRole

_BLOCK_ROWS = 100
_MEASURED_ROWS = 20
_MAX_CELL_LENGTH = 300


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
    block: Callable[[int], Sequence[Sequence[str]]]
    stressed: Sequence[str] = ()

    def data(self, index: Index, role: int = DISPLAY) -> Any:
        if role == DISPLAY:
            block, row = divmod(index.row(), _BLOCK_ROWS)
            return self.block(block)[row][index.column()][:_MAX_CELL_LENGTH]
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
    view.verticalHeader().setDefaultSectionSize(view.fontMetrics().height() + 10)


class RowsView(QTableView):
    def __init__(self, name: str, *, numbered: bool = True, padding: int = 24) -> None:
        super().__init__()
        plain_view(self, name)
        self._padding = padding
        self.rows = _RowsModel(self)
        self.setModel(self.rows)
        self.verticalHeader().setVisible(numbered)

    def show_rows(self, names: Sequence[str], count: int, fetch: Fetch) -> None:
        self.rows.beginResetModel()
        self.rows.names, self.rows.row_count = names, count
        self.rows.block = lru_cache(16)(lambda block: fetch(block * _BLOCK_ROWS, _BLOCK_ROWS))
        self.rows.endResetModel()
        first, metrics = self.rows.block(0)[:_MEASURED_ROWS], self.fontMetrics()
        for index, name in enumerate(names):
            longest = max([name, *(row[index] for row in first)], key=len)
            self.setColumnWidth(index, min(260, metrics.horizontalAdvance(longest[:60]) + self._padding))

    def show_text(self, names: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        self.show_rows(names, len(rows), lambda start, count: rows[start : start + count])

    def stress(self, names: Sequence[str]) -> None:
        self.rows.stressed = names
        self.viewport().update()
