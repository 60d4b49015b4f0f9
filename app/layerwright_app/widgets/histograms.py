"""A small histogram of the weights of each layer."""

from collections.abc import Mapping

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from layerwright.workflows.moves import Histogram
from layerwright_app.theme import COLOURS, SERIES

_CAPTION, _BARS, _GAP = 18, 26, 6


class Histograms(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.histograms: Mapping[str, Histogram] = {}
        self.setAccessibleName("Weight histograms")

    def show_histograms(self, histograms: Mapping[str, Histogram]) -> None:
        if histograms != self.histograms:
            self.histograms = histograms
            self.setAccessibleDescription("\n".join(f"{name}: {_span(each)}" for name, each in histograms.items()))
            self.setFixedHeight((_CAPTION + _BARS + _GAP) * len(histograms))
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            for index, (name, histogram) in enumerate(self.histograms.items()):
                caption = QRectF(0, index * (_CAPTION + _BARS + _GAP), self.width() - 2, _CAPTION)
                painter.setPen(COLOURS["text"])
                painter.drawText(
                    caption, self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, self.width() // 2)
                )
                painter.setPen(COLOURS["muted"])
                painter.drawText(caption, Qt.AlignmentFlag.AlignRight, _span(histogram))
                floor, tallest = caption.bottom() + _BARS, max([1, *histogram.counts])
                painter.fillRect(QRectF(0, floor, caption.width(), 1), COLOURS["border"])
                for position, count in enumerate(histogram.counts):
                    width, height = caption.width() / len(histogram.counts), count and max(1, _BARS * count / tallest)
                    painter.fillRect(QRectF(position * width, floor - height, width - 1, height), SERIES[0])


def _span(histogram: Histogram) -> str:
    return f"{histogram.low:.2g} to {histogram.high:.2g}"
