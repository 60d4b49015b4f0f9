"""Every registered kind of layer, by category, with a search box."""

import inspect
from collections.abc import Sequence

import qtawesome
from PySide6.QtCore import QMimeData, Qt, QTimer, Signal
from PySide6.QtWidgets import QAbstractItemView, QLineEdit, QTreeWidget, QTreeWidgetItem, QWidget

from layerwright.layers import Layer
from layerwright_app.canvas.items import category_colour
from layerwright_app.widgets.basics import as_html, column, label

LAYER_MIME = "application/x-layerwright-layer"


def description(layer: type[Layer]) -> str:
    return inspect.cleandoc(layer.__doc__ or "").replace("\n\n", "\0").replace("\n", " ").replace("\0", "\n")


def _matching(query: str) -> list[type[Layer]]:
    """By name or category, or failing that by description."""
    layers = [Layer.registry[kind] for kind in Layer.registry]
    named = [layer for layer in layers if query in f"{layer.kind} {layer.category}".lower()]
    return named or [layer for layer in layers if query.replace("_", " ") in description(layer).lower()]


class _Tree(QTreeWidget):
    def mimeData(self, items: Sequence[QTreeWidgetItem]) -> QMimeData:
        data = QMimeData()
        data.setData(LAYER_MIME, b"")
        data.setText(items[0].text(0))
        return data


class Palette(QWidget):
    chosen = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.search = QLineEdit(placeholderText="Search layers", clearButtonEnabled=True)
        self.search.setAccessibleName("Search layers")
        self.search.textChanged.connect(self._fill)
        self.tree = _Tree()
        self.search.returnPressed.connect(lambda: self._choose(self.tree.currentItem()))
        self.tree.setHeaderHidden(True)
        self.tree.setRootIsDecorated(False)
        self.tree.setIndentation(6)
        self.tree.setDragDropMode(QAbstractItemView.DragDropMode.DragOnly)
        self.tree.setAccessibleName("Layers")
        self.tree.itemActivated.connect(self._choose)
        self.items: dict[str, QTreeWidgetItem] = {}
        hint = label("Drag a layer onto a wire, or double-click it.", "help", wrap=True)
        self.setLayout(column(self.search, self.tree, hint))
        self._fill("")

    def begin_search(self) -> None:
        self.search.setFocus()
        self.search.selectAll()

    def _fill(self, query: str) -> None:
        query = query.strip().lower().replace(" ", "_")
        self.tree.clear()
        self.items = {}
        sections: dict[str, QTreeWidgetItem] = {}
        bold = self.font()
        bold.setBold(True)
        # What users registered comes first, then the basics.
        ranks = {Layer.category: 0, "Basic": 1}
        for layer in sorted(_matching(query), key=lambda layer: ranks.get(layer.category, 2)):
            kind = layer.kind
            if layer.category not in sections:
                section = sections[layer.category] = QTreeWidgetItem(self.tree, [layer.category])
                section.setFlags(Qt.ItemFlag.ItemIsEnabled)
                section.setFont(0, bold)
            item = self.items[kind] = QTreeWidgetItem(sections[layer.category], [kind])
            item.setToolTip(0, as_html(description(layer)))
            item.setIcon(
                0, qtawesome.icon("mdi6.square-rounded", color=category_colour(layer.category), scale_factor=0.7)
            )
        self.tree.expandAll()
        if query and self.items:
            best = min(self.items, key=lambda kind: (kind != query, not kind.startswith(query), query not in kind))
            self.tree.setCurrentItem(self.items[best])

    def _choose(self, item: QTreeWidgetItem | None) -> None:
        if item is not None and item.parent() is not None:
            self.chosen.emit(item.text(0))
            # Later, since the tree is still handling the item.
            QTimer.singleShot(0, self.search, self.search.clear)
