"""Pictures with captions, in as many columns as fit."""

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import QListWidget, QListWidgetItem

from layerwright.tasks import Gallery
from layerwright_app.widgets.basics import as_html

_LEAST_SIDE = 112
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
        size, metrics = QSize(_LEAST_SIDE, 1), self.fontMetrics()
        for picture in gallery.pictures:
            pixmap = QPixmap()
            pixmap.loadFromData(picture.content)
            if 0 < max(pixmap.width(), pixmap.height()) < _LEAST_SIDE:
                pixmap = pixmap.scaled(_LEAST_SIDE, _LEAST_SIDE, Qt.AspectRatioMode.KeepAspectRatio)
            size = size.expandedTo(pixmap.size())
            QListWidgetItem(QIcon(pixmap), picture.caption, self).setToolTip(as_html(picture.caption))
        self.setIconSize(size)
        room, wrapping = QRect(0, 0, size.width(), 0), Qt.TextFlag.TextWordWrap
        captions = max(
            (metrics.boundingRect(room, wrapping, each.caption).height() for each in gallery.pictures), default=0
        )
        self.setGridSize(size + QSize(20, min(captions, _MOST_LINES * metrics.height()) + 16))
