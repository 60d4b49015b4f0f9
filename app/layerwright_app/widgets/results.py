"""A widget for each kind of view that an evaluation holds."""

from functools import singledispatch
from typing import Any

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QHeaderView, QTableView, QWidget

from layerwright.tasks import Chart, Confusion, Gallery, Listing, Scatter
from layerwright_app.theme import COLOURS, SERIES
from layerwright_app.widgets.basics import as_html, column, holding, label
from layerwright_app.widgets.gallery import GalleryView
from layerwright_app.widgets.plots import Plot, Series
from layerwright_app.widgets.tables import BACKGROUND, DISPLAY, Index, Role, RowsView, TextModel, plain_view

_LABELS_THAT_FIT = 12


@singledispatch
def view_widget(view: object) -> QWidget:
    return label(f"The window can't draw a {type(view).__name__}.", "muted")


@view_widget.register
def _scatter(view: Scatter) -> QWidget:
    plot = Plot("Predicted against actual", f"Actual {view.target}", f"Predicted {view.target}", legend_left=True)
    span = np.array([view.actual.min(), view.actual.max()])
    rows = Series("Rows", view.actual, view.predicted, SERIES[0], dots=True)
    plot.show_series([rows, Series("Perfect prediction", span, span, SERIES[1], dashed=True)])
    return plot


@view_widget.register
def _chart(view: Chart) -> QWidget:
    plot = Plot(view.title, view.x_title, view.y_title, legend_left=True, dated=view.dated)
    plot.set_logarithmic(view.logarithmic)
    plot.show_series(
        [
            Series(t.name, np.array(t.x), np.array(t.y), SERIES[t.colour], t.style == "dashed", t.style == "dots")
            for t in view.traces
        ]
    )
    return plot


@view_widget.register
def _listing(view: Listing) -> QWidget:
    rows = RowsView(view.title, numbered=False)
    rows.show_text(view.header, view.rows)
    rows.horizontalHeader().setStretchLastSection(True)
    return rows


@view_widget.register
def _gallery(view: Gallery) -> QWidget:
    return GalleryView(view)


class _ConfusionModel(TextModel):
    def __init__(self, parent: QWidget, view: Confusion) -> None:
        super().__init__(parent)
        self.names, self.row_count, self._counts = view.labels, len(view.labels), view.counts

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = DISPLAY) -> Any:
        return self.names[section][:40] if role == DISPLAY else None

    def data(self, index: Index, role: int = DISPLAY) -> Any:
        actual, predicted = index.row(), index.column()
        count = int(self._counts[actual, predicted])
        if role == DISPLAY:
            return f"{count:,}"
        if role == BACKGROUND and count:
            colour = QColor(SERIES[actual != predicted])
            colour.setAlphaF(0.15 + 0.5 * count / self._counts[actual].sum())
            return colour
        if role == Role.ForegroundRole:
            return COLOURS["text" if count else "faint"]
        if role == Role.ToolTipRole:
            return as_html(f"{count:,} of {self.names[actual]} predicted as {self.names[predicted]}")
        return Qt.AlignmentFlag.AlignCenter if role == Role.TextAlignmentRole else None


@view_widget.register
def _confusion(view: Confusion) -> QWidget:
    table = QTableView()
    plain_view(table, "Confusion matrix")
    table.setModel(_ConfusionModel(table, view))
    table.setShowGrid(True)
    table.setAlternatingRowColors(False)
    table.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignCenter)
    if len(view.labels) <= _LABELS_THAT_FIT:
        for header in (table.horizontalHeader(), table.verticalHeader()):
            header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
    return holding(
        column(label("Each row is an actual class; each column is a predicted one.", "help"), table, margin=6)
    )
