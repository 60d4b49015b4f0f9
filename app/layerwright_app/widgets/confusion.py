"""A confusion matrix whose cells open their samples."""

from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtCore import QModelIndex, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QPainter, QPen
from PySide6.QtWidgets import (
    QAbstractItemView,
    QHeaderView,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
    QWidget,
)

from layerwright.tasks.diagnostics.mistakes import cell_title, commonest_mistakes
from layerwright.tasks.views import Confusion
from layerwright_app.theme import COLOURS, SERIES
from layerwright_app.widgets.basics import Choice, as_html, clear, column, holding, label, row, splitter
from layerwright_app.widgets.plots import save_drawing
from layerwright_app.widgets.tables import BACKGROUND, DISPLAY, Index, Role, TextModel, plain_view

_LABELS_THAT_FIT = 12
_OFFERED_MISTAKES = 50


class _ConfusionModel(TextModel):
    def __init__(self, parent: QWidget, matrix: Confusion) -> None:
        super().__init__(parent)
        self.names, self.row_count, self._matrix = matrix.labels, len(matrix.labels), matrix
        self._totals = matrix.counts.sum(axis=1)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = DISPLAY) -> Any:
        """Many long labels are numbered, and the columns show the numbers alone."""
        name = self.names[section]
        if role != DISPLAY:
            return as_html(name) if role == Role.ToolTipRole else None
        if self.row_count <= _LABELS_THAT_FIT or all(len(each) <= 3 for each in self.names):
            return name[:30]
        return str(section + 1) if orientation == Qt.Orientation.Horizontal else f"{section + 1}  {name[:30]}"

    def data(self, index: Index, role: int = DISPLAY) -> Any:
        actual, predicted = index.row(), index.column()
        count = int(self._matrix.counts[actual, predicted])
        if role == DISPLAY:
            return f"{count:,}"
        if role == BACKGROUND and count:
            colour = QColor(SERIES[actual != predicted])
            colour.setAlphaF(0.15 + 0.5 * count / self._totals[actual])
            return colour
        if role == Role.ForegroundRole:
            return COLOURS["text" if count else "faint"]
        if role == Role.ToolTipRole:
            share = f": {count / self._totals[actual]:.1%} of that class" if count else ""
            return as_html(cell_title(self._matrix, actual, predicted, count) + share)
        return Qt.AlignmentFlag.AlignCenter if role == Role.TextAlignmentRole else None


class _Outlining(QStyledItemDelegate):
    """A cell's colour has a meaning, so the selected one is outlined and not filled."""

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        selected = option.state & QStyle.StateFlag.State_Selected
        option.state &= ~(QStyle.StateFlag.State_Selected | QStyle.StateFlag.State_HasFocus)
        super().paint(painter, option, index)
        if selected:
            painter.save()
            painter.setPen(QPen(COLOURS["text"], 2))
            painter.drawRect(option.rect.adjusted(1, 1, -1, -1))
            painter.restore()


class ConfusionView(QWidget):
    opened = Signal(object, int, int)
    """This widget, and a cell whose samples it wants: the actual and the predicted class."""

    def __init__(self, matrix: Confusion) -> None:
        super().__init__()
        self.matrix, self.cells, self.caption = matrix, QTableView(), label("", "heading", wrap=True)
        self.samples: QWidget | None = None
        plain_view(self.cells, "Confusion matrix")
        self.cells.setModel(_ConfusionModel(self.cells, matrix))
        self.cells.setItemDelegate(_Outlining(self.cells))
        self.cells.setShowGrid(True)
        self.cells.setAlternatingRowColors(False)
        self.cells.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.cells.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignCenter)
        width = self.fontMetrics().horizontalAdvance(f"{max(matrix.counts.max(), len(matrix.labels)):,}")
        self.cells.horizontalHeader().setDefaultSectionSize(width + 20)
        if len(matrix.labels) <= _LABELS_THAT_FIT:
            for header in (self.cells.horizontalHeader(), self.cells.verticalHeader()):
                header.setMinimumSectionSize(self.fontMetrics().height() + 4)
                header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.cells.selectionModel().selectionChanged.connect(self._open)
        names, cells = matrix.labels, commonest_mistakes(matrix, _OFFERED_MISTAKES)
        self.mistakes = Choice(
            "Commonest mistakes", {(a, p): f"{matrix.counts[a, p]:,}: {names[a]} as {names[p]}" for a, p in cells}
        )
        self.mistakes.setPlaceholderText("Commonest mistakes")
        self.mistakes.setMinimumContentsLength(26)
        self.mistakes.setEnabled(bool(cells))
        self.mistakes.picked.connect(self._go_to)
        about = label(
            "Rows are actual classes, columns predicted ones. Click a cell for its samples.", "help", wrap=True
        )
        self._holder = column()
        self._below = holding(column(self.caption, self._holder, grow=self._holder, spacing=4))
        body = splitter("confusion", {self.cells: 260, self._below: 220}, vertical=True)
        self.setLayout(column(row(about, self.mistakes, grow=about), body, grow=body, margin=6))
        self._below.hide()

    def show_samples(self, title: str, samples: QWidget | None) -> None:
        clear(self._holder)
        self.samples = samples
        self.caption.setText(title)
        self._holder.addWidget(samples or QWidget())
        self._below.show()
        # Once the samples have taken their room, which may be where the cell was.
        QTimer.singleShot(0, self, lambda: self.cells.scrollTo(self.cells.currentIndex()))

    def save(self, path: Path) -> None:
        names, counts = self.matrix.labels, self.matrix.counts
        rows = [(names[a], names[p], counts[a, p]) for a, p in np.argwhere(counts)]
        save_drawing(self.cells, lambda: (("actual", "predicted", "rows"), rows), path)

    def _go_to(self, cell: tuple[int, int]) -> None:
        index: QModelIndex = self.cells.model().index(*cell)
        self.cells.setCurrentIndex(index)
        self.cells.scrollTo(index, QAbstractItemView.ScrollHint.PositionAtCenter)

    def _open(self) -> None:
        for index in self.cells.selectionModel().selectedIndexes():
            cell = (index.row(), index.column())
            self.mistakes.select(cell)
            if self.matrix.rows(*cell).size:
                self.opened.emit(self, *cell)
            else:
                lost = ". This evaluation kept none of them." * bool(self.matrix.counts[cell])
                self.show_samples(cell_title(self.matrix, *cell, 0) + lost, None)
