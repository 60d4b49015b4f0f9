"""Pictures with captions, in as many columns as fit."""

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QIcon, QPixmap, QResizeEvent
from PySide6.QtWidgets import QListWidget, QListWidgetItem

from layerwright.tasks import Gallery
from layerwright_app.widgets.basics import as_html

_LEAST_SIDE = 112
_LEAST_SCALE = 0.7
_GAP, _SCROLL_BAR = 16, 20
_MOST_LINES = 4


class GalleryView(QListWidget):
    def __init__(self, gallery: Gallery) -> None:
        super().__init__()
        self.setAccessibleName(gallery.title)
        self.setViewMode(QListWidget.ViewMode.IconMode)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.setMovement(QListWidget.Movement.Static)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.setWordWrap(True)
        size = QSize(_LEAST_SIDE, 1)
        for picture in gallery.pictures:
            pixmap = QPixmap()
            pixmap.loadFromData(picture.content)
            if 0 < max(pixmap.width(), pixmap.height()) < _LEAST_SIDE:
                pixmap = pixmap.scaled(_LEAST_SIDE, _LEAST_SIDE, Qt.AspectRatioMode.KeepAspectRatio)
            size = size.expandedTo(pixmap.size())
            QListWidgetItem(QIcon(pixmap), picture.caption, self).setToolTip(as_html(picture.caption))
        self._size, self._captions = size, [each.caption for each in gallery.pictures]
        self._fit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()
        super().resizeEvent(event)

    def _fit(self) -> None:
        """Large pictures shrink a little where that makes room for another column."""
        room, metrics = max(self.width() - _SCROLL_BAR, _LEAST_SIDE + _GAP), self.fontMetrics()
        least = max(_LEAST_SIDE, int(self._size.width() * _LEAST_SCALE))
        cell = room // max(1, room // (least + _GAP))
        size = self._size * min(1, (cell - _GAP) / self._size.width())
        line, wrapping = QRect(0, 0, size.width(), 0), Qt.TextFlag.TextWordWrap
        captions = max((metrics.boundingRect(line, wrapping, each).height() for each in self._captions), default=0)
        self.setIconSize(size)
        self.setGridSize(QSize(cell, size.height() + min(captions, _MOST_LINES * metrics.height()) + 16))
