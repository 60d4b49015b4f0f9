"""Pictures with captions, in as many columns as fit."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import QListWidget, QListWidgetItem

from layerwright.tasks import Gallery
from layerwright_app.widgets.basics import as_html

_LEAST_SIDE = 112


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
        self.setIconSize(size)
        self.setGridSize(size + QSize(20, 2 * self.fontMetrics().height() + 16))
