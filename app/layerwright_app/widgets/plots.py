"""Plots in the theme's colours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPoint, QPointF, QRect, Qt, Signal
from PySide6.QtGui import QColor, QPainter
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QWidget

from layerwright.core.errors import FileError
from layerwright.core.files import replacing
from layerwright.data.outputs import write_rows
from layerwright.data.timeline import DAY
from layerwright.tasks.views import Bars, Chart, Style, Trace
from layerwright_app.theme import COLOURS, SERIES, THEME
from layerwright_app.widgets.basics import as_html, column, label
from layerwright_app.widgets.numbers import figure

SAVE_FILTER = "PNG image (*.png);;SVG drawing (*.svg);;CSV table (*.csv)"

Rows = tuple[Sequence[str], Sequence[Sequence[object]]]
"""A header, and the rows below it."""

_MOST_BARS = 256
_NARROW_DECADES = 0.6
_LEGEND_INDENT = 48


@dataclass(frozen=True)
class Series:
    name: str
    x: np.ndarray
    y: np.ndarray
    colour: QColor
    style: Style = "line"

    @property
    def dashed(self) -> bool:
        return self.style == "dashed"

    @property
    def has_points(self) -> bool:
        return bool(np.isfinite(self.y).any())

    @classmethod
    def of(cls, trace: Trace) -> "Series":
        x, y = np.array([trace.x, trace.y], float)
        return cls(trace.name, x, y, SERIES[trace.colour % len(SERIES)], trace.style)

    @classmethod
    def by_epoch(cls, name: str, values: Sequence[float], colour: int, *, dashed: bool = False) -> "Series":
        y = np.array(values, float)
        return cls(name, np.arange(1, len(y) + 1), y, SERIES[colour % len(SERIES)], "dashed" if dashed else "line")


def save_drawing(widget: QWidget, table: Callable[[], Rows], path: Path) -> None:
    """As SVG, CSV or PNG, by the suffix."""
    if path.suffix.lower() == ".csv":
        write_rows(path, *table())
        return
    with replacing(path) as temporary:
        if path.suffix.lower() == ".svg":
            drawing = QSvgGenerator()
            drawing.setFileName(str(temporary))
            drawing.setResolution(widget.logicalDpiX())
            drawing.setSize(widget.size())
            drawing.setViewBox(QRect(0, 0, widget.width(), widget.height()))
            with QPainter(drawing) as painter:
                widget.render(painter, *(() if isinstance(widget, Plot) else (QPoint(),)))
            del drawing  # Closes the file.
        elif not widget.grab().save(str(temporary), "PNG"):
            raise FileError(f"Can't write {path}.")


class _Axis(pg.AxisItem):
    whole_numbers = False

    def tickStrings(self, values: Sequence[float], scale: float, spacing: float) -> list[str]:
        if self.logMode:
            return self.logTickStrings(values, scale, spacing)
        ticks = [round(value / spacing) * spacing for value in values]
        return ["" if self.whole_numbers and round(tick, 6) % 1 else f"{tick:,.10g}" for tick in ticks]

    def logTickValues(self, minVal: float, maxVal: float, size: float, stdTicks: object) -> Any:
        """Within a narrow range there may be no whole multiple of a power of ten, so the ticks are even instead."""
        if not 0 < maxVal - minVal < _NARROW_DECADES or max(abs(minVal), abs(maxVal)) > 30:
            return super().logTickValues(minVal, maxVal, size, stdTicks)
        low, high = 10.0**minVal, 10.0**maxVal
        step = self.tickSpacing(low, high, size)[0][0]
        step /= 2 if high - low < 3 * step else 1
        return [(None, np.log10(np.arange(np.ceil(low / step), high / step) * step).tolist())]

    def logTickStrings(self, values: Sequence[float], scale: float, spacing: float) -> list[str]:
        """Labels only 1, 2 and 5 of each decade where there are many, in plain figures."""
        texts = [f"{10.0**value:.4g}" for value in values]
        crowded = abs(self.range[1] - self.range[0]) > 1
        return [text if not crowded or f"{float(text):e}"[0] in "125" else "" for text in texts]


class _DateAxis(pg.DateAxisItem):
    def tickStrings(self, values: Sequence[float], scale: float, spacing: float) -> list[str]:
        """Days of the month alone don't say when, so the middle one is written in full."""
        texts: list[str] = super().tickStrings(values, scale, spacing)
        if texts and spacing == DAY:
            texts[len(texts) // 2] = str(np.datetime64(int(values[len(texts) // 2] // DAY), "D"))
        return texts


class Plot(pg.PlotWidget):
    """Curves or dots. Points that can't be drawn, such as NaN or zero on a log axis, are left out."""

    _thins = False

    def __init__(self, name: str, x_title: str, y_title: str, *, dated: bool = False) -> None:
        bottom = _DateAxis(utcOffset=0) if dated else _Axis("bottom")
        super().__init__(enableMenu=False, axisItems={"left": _Axis("left"), "bottom": bottom})
        self.setAccessibleName(name)
        self.setMinimumSize(200, 120)
        self.series: Sequence[Series] = ()
        self.curves: list[pg.PlotDataItem] = []
        self._logarithmic = False
        self._titles = {"bottom": x_title, "left": y_title}
        self._legend = self.addLegend(offset=None, verSpacing=-4, horSpacing=12)
        self._legend.setParentItem(self.getPlotItem())
        self._legend.anchor((0, 0), (0, 0), (_LEGEND_INDENT, -6))
        self.getPlotItem().geometryChanged.connect(self._place_legend)
        self.showGrid(x=True, y=True, alpha=0.12)
        THEME.changed.connect(self._restyle)
        self._restyle()

    def set_titles(self, x_title: str, y_title: str) -> None:
        self._titles = {"bottom": x_title, "left": y_title}
        self._restyle()

    def set_logarithmic(self, logarithmic: bool) -> None:
        self._logarithmic = logarithmic
        self.getPlotItem().setLogMode(y=logarithmic)
        self.show_series(self.series)

    def show_series(self, series: Sequence[Series]) -> None:
        if [each.name for each in series] != [each.name for each in self.series]:
            for curve in self.curves:
                self.removeItem(curve)
            self.curves = [self._add_curve(each) for each in series]
            self._place_legend()
            self.enableAutoRange()
        self.series = series
        for curve, each in zip(self.curves, series, strict=True):
            drawable = np.isfinite(each.y) & ((each.y > 0) | (not self._logarithmic))
            symbol = "o" if each.style in ("dots", "joined", "mark") or drawable.sum() == 1 else None
            # Qt takes seconds to outline a long, thick, jagged path, and milliseconds to draw its segments.
            curve.curve.setSegmentedLineMode("on" if len(each.y) > 200 and not each.dashed else "off")
            curve.setData(each.x[drawable], each.y[drawable], symbol=symbol, antialias=len(each.y) <= 1000)

    def show_chart(self, chart: Chart) -> None:
        self.set_titles(chart.x_title, chart.y_title)
        self.setAccessibleName(chart.title)
        self.show_series(list(map(Series.of, chart.traces)))

    def table(self) -> Rows:
        rows = [(s.name, x, y) for s in self.series for x, y in zip(s.x.tolist(), s.y.tolist(), strict=True)]
        return ("series", "x", "y"), rows

    def save(self, path: Path) -> None:
        save_drawing(self, self.table, path)

    def _add_curve(self, series: Series) -> pg.PlotDataItem:
        style = Qt.PenStyle.DashLine if series.dashed else Qt.PenStyle.SolidLine
        dots = series.style in ("dots", "mark")
        # A plot's pens are measured in the screen's own pixels.
        width = (1 if series.dashed else 2) * round(self.devicePixelRatioF())
        pen = None if dots else pg.mkPen(series.colour, width=width, style=style)
        dot = QColor(series.colour)
        dot.setAlpha(160 if series.style == "dots" else 255)
        curve = self.plot(name=as_html(series.name[:60]), pen=pen, symbolPen=None, autoDownsampleFactor=1.0)
        curve.opts.update(symbolSize=12 if series.style == "mark" else 6, symbolBrush=dot)
        # Thinning assumes that x rises evenly, as it does along epochs.
        curve.setDownsampling(auto=self._thins and not dots, method="peak")
        return curve

    def _place_legend(self) -> None:
        """Above the axes, where it covers nothing, in as many columns as fit."""
        widths = [text.itemRect().width() + 48 for _, text in self._legend.items]
        room = self.width() - _LEGEND_INDENT
        fitting = (n for n in range(len(widths), 1, -1) if sum(max(widths[i::n]) for i in range(n)) <= room)
        self._legend.setColumnCount(columns := next(fitting, 1))
        rows = -(-len(widths) // columns)
        self.getPlotItem().layout.setContentsMargins(1, 6 + 20 * rows, 8, 1)

    def _restyle(self) -> None:
        self.setBackground(COLOURS["panel"])
        for side, title in self._titles.items():
            axis = self.getAxis(side)
            axis.enableAutoSIPrefix(False)
            axis.setPen(COLOURS["faint"])
            axis.setTickPen(COLOURS["muted"])
            axis.setTextPen(COLOURS["muted"])
            axis.setLabel(as_html(title), color=COLOURS["muted"].name())
        self._legend.setLabelTextColor(COLOURS["text"].name())
        for _, text in self._legend.items:
            text.setText(text.text)


class BarPlot(Plot):
    """Level bars from the top down; of many, as many as fit, and the rest by dragging."""

    def __init__(self, bars: Bars) -> None:
        names, values = bars.names[:_MOST_BARS], np.array(bars.values[:_MOST_BARS])
        super().__init__(bars.title, bars.value_title, "")
        self.bars, places = bars, np.arange(len(names))
        self.addItem(pg.BarGraphItem(x0=0, x1=values, y=places, height=0.7, brush=SERIES[0], pen=pg.mkPen(None)))
        if bars.spreads:
            spreads = np.array(bars.spreads[:_MOST_BARS])
            pen = pg.mkPen(SERIES[1], width=2)
            self.addItem(pg.ErrorBarItem(x=values, y=places, left=spreads, right=spreads, pen=pen))
        self.getAxis("left").setTicks([[(place, name[:28]) for place, name in enumerate(names)]])
        self.getAxis("left").setStyle(textFillLimits=[(0, 2)], tickLength=0)
        self.invertY(True)
        self.showGrid(x=True, y=False)
        self.setMouseEnabled(x=False)
        self.getViewBox().sigResized.connect(self._fit)

    def _fit(self) -> None:
        count, height = len(self.bars.names), self.getViewBox().height()
        shown = int(np.clip(height // self.fontMetrics().height(), 1, count))
        self.setYRange(-0.6, shown - 0.4, padding=0)
        self.set_titles(self.bars.value_title + f" ({shown} of {count:,} shown; drag for more)" * (shown < count), "")

    def table(self) -> Rows:
        return ("name", self.bars.value_title), list(zip(self.bars.names, self.bars.values, strict=True))


class CurvePlot(Plot):
    """Values by epoch, with one epoch marked and a line of text for the epoch under the pointer."""

    hovered = Signal(str)
    _thins = True

    def __init__(self, name: str, y_title: str) -> None:
        super().__init__(name, "Epoch", y_title)
        self.getAxis("bottom").whole_numbers = True
        self.marker = pg.InfiniteLine(movable=False, label="", labelOpts={"position": 0.96})
        self.marker.hide()
        self.addItem(self.marker, ignoreBounds=True)
        self.placeholder = label("", "muted", wrap=True)
        self.placeholder.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.viewport().setLayout(column(self.placeholder, margin=40))
        self.scene().sigMouseMoved.connect(self._hover)
        THEME.changed.connect(self._restyle_marker)
        self._restyle_marker()

    def mark(self, x: float | None, text: str = "") -> None:
        self.marker.setVisible(x is not None)
        if x is not None:
            self.marker.setValue(x)
            self.marker.label.setFormat(text)

    def show_placeholder(self, text: str) -> None:
        """In place of axes with nothing on them."""
        self.placeholder.setText(text)
        self.placeholder.setVisible(bool(text))
        self.getPlotItem().setVisible(not text)

    def _hover(self, position: QPointF) -> None:
        x = self.getViewBox().mapSceneToView(position).x()
        epoch = round(x)
        values = [f"{each.name} {figure(y)}" for each in self.series for y in each.y[each.x == epoch][:1]]
        self.hovered.emit("  ·  ".join([f"Epoch {epoch:,}", *values]) if values else "")

    def _restyle_marker(self) -> None:
        self.marker.setPen(pg.mkPen(COLOURS["muted"], style=Qt.PenStyle.DotLine))
        self.marker.label.setColor(COLOURS["muted"])
