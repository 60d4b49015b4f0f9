"""The canvas: shows a drawing, and turns the mouse, keys and drops into new ones."""

from collections.abc import Callable, Collection

from PySide6.QtCore import QLineF, QPoint, QPointF, QRect, QRectF, Qt, Signal
from PySide6.QtGui import (
    QDragEnterEvent,
    QDragLeaveEvent,
    QDragMoveEvent,
    QDropEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QResizeEvent,
    QTransform,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QGraphicsScene, QGraphicsView

from layerwright.core.errors import LayerwrightError
from layerwright.graph import Graph, Problem
from layerwright.graph.drawing import Drawing
from layerwright.layers import Layer
from layerwright_app.canvas.items import HEIGHT, WIDTH, Card, Wire
from layerwright_app.canvas.palette import LAYER_MIME
from layerwright_app.theme import COLOURS

_ZOOM_RANGE = (0.03, 3.0)
_LEGIBLE_ZOOM = 0.7
_PORT_REACH = 12
_DIRECTIONS: dict[int, QPointF] = {
    Qt.Key.Key_Up: QPointF(0, -1),
    Qt.Key.Key_Down: QPointF(0, 1),
    Qt.Key.Key_Left: QPointF(-1, 0),
    Qt.Key.Key_Right: QPointF(1, 0),
}


class Canvas(QGraphicsView):
    edited = Signal(str, object)
    """What was done, and the new drawing."""
    refused = Signal(str)
    selected = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setScene(QGraphicsScene(self))
        self.scene().setItemIndexMethod(QGraphicsScene.ItemIndexMethod.NoIndex)
        self.scene().selectionChanged.connect(self.selected)
        self.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.TextAntialiasing)
        self.setDragMode(QGraphicsView.DragMode.RubberBandDrag)
        self.setAcceptDrops(True)
        self.setAccessibleName("Network canvas")
        self.drawing = Drawing(Graph())
        self.cards: dict[str, Card] = {}
        self.wires: dict[tuple[str, str], Wire] = {}
        self._new_wire: Wire | None = None
        self._pan_from: QPoint | None = None
        self._zoomed_by_hand = False

    def show_drawing(self, drawing: Drawing, problems: Collection[Problem]) -> None:
        """Keeps the cards that it has, so the selection and the view stay."""
        self.drawing, graph, scene = drawing, drawing.graph, self.scene()
        ends = {(source, node.label) for node in graph for source in node.sources}
        messages = {problem.label: problem.message for problem in problems}
        scene.blockSignals(True)
        for label in [label for label in self.cards if label not in graph]:
            scene.removeItem(self.cards.pop(label))
        for pair in self.wires.keys() - ends:
            scene.removeItem(self.wires.pop(pair))
        for node in graph:
            label = node.label
            if label not in self.cards:
                self.cards[label] = Card()
                scene.addItem(self.cards[label])
            self.cards[label].show_node(
                node, graph.info.get(label), messages.get(label, ""), is_output=label in graph.outputs
            )
            self.cards[label].setPos(*drawing.places[label])
        for pair in ends - self.wires.keys():
            self.wires[pair] = Wire(*pair)
            scene.addItem(self.wires[pair])
        scene.blockSignals(False)
        self._route_wires()
        self.setSceneRect(scene.itemsBoundingRect().adjusted(-40, -16, 40, 16))
        self._keep_in_view()
        self.selected.emit()

    @property
    def selection(self) -> list[str]:
        return [node.label for node in self.drawing.graph if self.cards[node.label].isSelected()]

    def select(self, labels: Collection[str]) -> None:
        self.scene().blockSignals(True)
        self.scene().clearSelection()
        cards = [self.cards[label] for label in labels if label in self.cards]
        for card in cards:
            card.setSelected(True)
        self.scene().blockSignals(False)
        if len(cards) == 1:
            self.ensureVisible(cards[0], 20, 20)
            self.setAccessibleDescription(f"{cards[0].label} {cards[0].problem}")
        self.selected.emit()

    # Edits.

    def change(self, text: str, edit: Callable[[Drawing], Drawing]) -> None:
        """Makes an edit and selects the layers that it adds, or says why it can't be made."""
        try:
            drawing = edit(self.drawing)
        except LayerwrightError as error:
            self.refused.emit(str(error))
            return
        added = [node.label for node in drawing.graph if node.label not in self.drawing.graph]
        if drawing != self.drawing:
            self.edited.emit(text, drawing)
        if added:
            self.select(added)

    def add_layer(self, kind: str) -> None:
        self.change(f"Add {kind}", lambda old: old.with_inserted(Layer.registry.create(kind), self._last_selected()))
        self.setFocus()

    def delete(self) -> None:
        wires = [pair for pair, wire in self.wires.items() if wire.isSelected()]
        self.change("Delete", lambda old: old.without(self.selection, wires))

    def copy(self) -> None:
        if self.selection:
            QApplication.clipboard().setText(self.drawing.copy(self.selection))

    def cut(self) -> None:
        self.copy()
        self.delete()

    def paste(self) -> None:
        self.change("Paste", lambda old: old.pasted(QApplication.clipboard().text(), self._last_selected()))

    def duplicate(self) -> None:
        if self.selection:
            self.change("Duplicate", lambda old: old.pasted(old.copy(self.selection), self._last_selected()))

    def arrange(self) -> None:
        self.change("Arrange", lambda old: Drawing(old.graph))
        self.reset_view()

    def _last_selected(self) -> str | None:
        return max(self.selection, key=lambda label: self.cards[label].y(), default=None)

    # The view.

    def zoom(self, factor: float) -> None:
        self._zoomed_by_hand = True
        self._set_zoom(self.transform().m11() * factor)

    def fit(self) -> None:
        self._zoomed_by_hand = True
        self._set_zoom(self._fitting_zoom())

    def reset_view(self) -> None:
        self._zoomed_by_hand = False
        self._keep_in_view()

    def _keep_in_view(self) -> None:
        if not self._zoomed_by_hand:
            self._set_zoom(max(self._fitting_zoom(), _LEGIBLE_ZOOM))

    def _fitting_zoom(self) -> float:
        extent, room = self.sceneRect(), self.maximumViewportSize()
        return min(1.15, (room.width() - 16) / (extent.width() or 1), (room.height() - 16) / (extent.height() or 1))

    def _set_zoom(self, zoom: float) -> None:
        zoom = min(max(zoom, _ZOOM_RANGE[0]), _ZOOM_RANGE[1])
        self.setTransform(QTransform.fromScale(zoom, zoom))

    def _route_wires(self) -> None:
        for (source, reader), wire in self.wires.items():
            wire.route(self.cards[source].outlet, self.cards[reader].inlet)

    def drawBackground(self, painter: QPainter, rect: QRectF | QRect) -> None:
        painter.fillRect(rect, COLOURS["canvas"])

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._keep_in_view()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.setTransformationAnchor(QGraphicsView.ViewportAnchor.AnchorUnderMouse)
            self.zoom(1.0015 ** event.angleDelta().y())
            self.setTransformationAnchor(QGraphicsView.ViewportAnchor.AnchorViewCenter)
        else:
            super().wheelEvent(event)

    # The mouse and the keys.

    def _outlet_at(self, position: QPoint) -> Card | None:
        point = self.mapToScene(position)
        return next((card for card in self.cards.values() if QLineF(card.outlet, point).length() < _PORT_REACH), None)

    def _card_at(self, position: QPoint) -> Card | None:
        return next((item for item in self.items(position) if isinstance(item, Card)), None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        position = event.position().toPoint()
        if event.button() == Qt.MouseButton.MiddleButton:
            self._pan_from = position
        elif event.button() == Qt.MouseButton.RightButton:
            if (card := self._card_at(position)) and not card.isSelected():
                self.select([card.label])
        elif card := self._outlet_at(position):
            self._new_wire = Wire(card.label)
            self._new_wire.lit = True
            self.scene().addItem(self._new_wire)
        else:
            super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position = event.position().toPoint()
        if self._pan_from is not None:
            step, self._pan_from = position - self._pan_from, position
            self.horizontalScrollBar().setValue(self.horizontalScrollBar().value() - step.x())
            self.verticalScrollBar().setValue(self.verticalScrollBar().value() - step.y())
        elif self._new_wire:
            self._new_wire.route(self.cards[self._new_wire.source].outlet, self.mapToScene(position))
        else:
            super().mouseMoveEvent(event)
            if self.scene().mouseGrabberItem():
                self._route_wires()
            else:
                on_outlet = self._outlet_at(position)
                self.viewport().setCursor(Qt.CursorShape.CrossCursor if on_outlet else Qt.CursorShape.ArrowCursor)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        wire, self._new_wire, self._pan_from = self._new_wire, None, None
        if wire:
            self.scene().removeItem(wire)
            if (card := self._card_at(event.position().toPoint())) and card.label != wire.source:
                self.change("Connect", lambda old: old.connected(wire.source, card.label))
        elif any(self.cards[label].pos() != QPointF(*self.drawing.places[label]) for label in self.selection):
            self._move_selection(QPointF())

    def _move_selection(self, step: QPointF) -> None:
        points = {label: (self.cards[label].pos() + step).toPoint() for label in self.selection}
        self.change("Move", lambda old: old.moved({label: (at.x(), at.y()) for label, at in points.items()}))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Arrows select the next card in their direction; with Shift they add it, and with Ctrl they move cards."""
        direction, selection = _DIRECTIONS.get(event.key()), self.selection
        if direction is None or not self.cards:
            super().keyPressEvent(event)
        elif not selection:
            self.select([self.drawing.graph.nodes[0].label])
        elif event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self._move_selection(direction * 20)
        else:
            origin = max(
                (self.cards[label].pos() for label in selection), key=lambda at: QPointF.dotProduct(at, direction)
            )
            ahead = [card for card in self.cards.values() if QPointF.dotProduct(card.pos() - origin, direction) > 0]
            if ahead:
                nearest = min(ahead, key=lambda card: (card.pos() - origin).manhattanLength())
                extending = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
                self.select([*(selection if extending else ()), nearest.label])

    # Drops from the palette.

    def _wire_near(self, position: QPoint) -> Wire | None:
        near = self.items(QRect(position - QPoint(40, 6), position + QPoint(40, 6)))
        return None if self._card_at(position) else next((item for item in near if isinstance(item, Wire)), None)

    def _light(self, lit: Wire | None) -> None:
        for wire in self.wires.values():
            if wire.lit != (wire is lit):
                wire.lit = wire is lit
                wire.update()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(event.mimeData().hasFormat(LAYER_MIME))

    def dragMoveEvent(self, event: QDragMoveEvent) -> None:
        self._light(self._wire_near(event.position().toPoint()))
        event.accept()

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        self._light(None)

    def dropEvent(self, event: QDropEvent) -> None:
        kind, position = event.mimeData().text(), event.position().toPoint()
        wire, card = self._wire_near(position), self._card_at(position)
        corner = (self.mapToScene(position) - QPointF(WIDTH / 2, HEIGHT / 2)).toPoint()

        def add(old: Drawing) -> Drawing:
            layer = Layer.registry.create(kind)
            if wire:
                return old.with_inserted(layer, wire.source, wire.reader)
            return old.with_inserted(layer, card.label) if card else old.with_loose(layer, (corner.x(), corner.y()))

        self._light(None)
        self.change(f"Add {kind}", add)
        self.setFocus()
        event.accept()
