"""What the canvas draws: a card for each layer and a wire for each source."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPainterPath, QPainterPathStroker, QPen
from PySide6.QtWidgets import QGraphicsItem, QStyleOptionGraphicsItem, QWidget

from layerwright.core.shapes import format_shape
from layerwright.graph import LayerInfo, Node
from layerwright.graph.drawing import ROW_PITCH
from layerwright.layers import Layer
from layerwright_app.theme import COLOURS, SERIES
from layerwright_app.widgets.basics import as_html
from layerwright_app.widgets.numbers import compact

WIDTH, HEIGHT = 224.0, 58.0
PORT_RADIUS = 4.5
_LEGIBLE_ZOOM = 0.35


def category_colour(category: str) -> QColor:
    categories = list(dict.fromkeys(Layer.registry[kind].category for kind in Layer.registry))
    return SERIES[categories.index(category) % len(SERIES) if category in categories else 0]


def _font(pixels: int, *, bold: bool = False) -> QFont:
    font = QFont()
    font.setPixelSize(pixels)
    font.setBold(bold)
    return font


def _main_settings(layer: Layer) -> str:
    """The first property and those that were changed, but for how weights start. A choice speaks for itself."""
    texts = dict.fromkeys(layer.to_strings()[:1] + layer.to_strings(changed_only=True))
    pairs = (text[:80].split("=", 1) for text in texts if text != "frozen=true")
    return " · ".join(
        value if layer.properties()[name].choices else f"{name} {value}"
        for name, value in pairs
        if name != "initializer"
    )


class Card(QGraphicsItem):
    def __init__(self) -> None:
        super().__init__()
        self.setFlags(QGraphicsItem.GraphicsItemFlag.ItemIsMovable | QGraphicsItem.GraphicsItemFlag.ItemIsSelectable)
        self.setZValue(1)
        self.label = self.problem = self.shape_text = ""
        self._shown: object = None

    def show_node(self, node: Node, info: LayerInfo | None, problem: str, *, is_output: bool) -> None:
        shown = (node, info and (info.shape, info.parameters, info.flops), problem, is_output)
        if shown == self._shown:
            return
        self._shown = shown
        self.label, self.problem, self._is_output = node.label, problem, is_output
        self._kind, self._has_inlet = node.layer.kind, node.layer.max_sources != 0
        self._colour = category_colour(node.layer.category)
        self.shape_text = format_shape(info.shape) if info else ""
        strings = node.layer.to_strings()
        self._settings = _main_settings(node.layer)
        counts = {"parameters": info.parameters, "FLOPs": info.flops} if info else {}
        self._costs = " · ".join(f"{compact(count)} {name}" for name, count in counts.items() if count)
        self._costs = "frozen · " * getattr(node.layer, "frozen", False) + self._costs
        self.setToolTip(as_html(problem or "\n".join([node.label, *(text[:80] for text in strings)])))
        self.update()

    @property
    def inlet(self) -> QPointF:
        return self.pos() + QPointF(WIDTH / 2, 0)

    @property
    def outlet(self) -> QPointF:
        return self.pos() + QPointF(WIDTH / 2, HEIGHT)

    def boundingRect(self) -> QRectF:
        return QRectF(-2, -6, WIDTH + 4, HEIGHT + 26)

    def shape(self) -> QPainterPath:
        path = QPainterPath()
        path.addRect(0, 0, WIDTH, HEIGHT + PORT_RADIUS)
        return path

    def paint(self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None) -> None:
        edge = COLOURS["accent" if self.isSelected() else "error" if self.problem else "faint"]
        painter.setPen(QPen(edge, 2 if self.isSelected() else 1))
        painter.setBrush(COLOURS["error_soft" if self.problem else "panel"])
        painter.drawRoundedRect(QRectF(0, 0, WIDTH, HEIGHT), 8, 8)
        painter.fillRect(QRectF(7, 9, 4, HEIGHT - 18), self._colour)
        if painter.worldTransform().m11() < _LEGIBLE_ZOOM:
            return
        painter.setBrush(COLOURS["panel"])
        painter.drawEllipse(QPointF(WIDTH / 2, HEIGHT), PORT_RADIUS, PORT_RADIUS)
        if self._has_inlet:
            painter.setBrush(edge)
            painter.drawEllipse(QPointF(WIDTH / 2, 0), 2.5, 2.5)

        def write(text: str, left: float, baseline: float, colour: str, font: QFont) -> None:
            painter.setFont(font)
            painter.setPen(COLOURS[colour])
            elided = QFontMetricsF(font).elidedText(text, Qt.TextElideMode.ElideRight, WIDTH - left - 6)
            painter.drawText(QPointF(left, baseline), elided)

        named_after_kind = self.label.startswith(self._kind)
        write(self.label if named_after_kind else f"{self.label} ({self._kind})", 18, 19, "text", _font(13, bold=True))
        write(self._settings, 18, 34, "text", _font(11))
        write(self.problem or self._costs, 18, 49, "error" if self.problem else "muted", _font(11))
        shape = f"output {self.shape_text}" if self._is_output else self.shape_text
        # On a patch of the background, in case a wire runs behind it.
        patch = QRectF(WIDTH / 2 + 8, HEIGHT + 7, QFontMetricsF(_font(11)).horizontalAdvance(shape) + 4, 12)
        painter.fillRect(patch.intersected(self.boundingRect()), COLOURS["canvas"])
        write(shape, WIDTH / 2 + 10, HEIGHT + 17, "muted", _font(11))


def wire_path(start: QPointF, end: QPointF) -> QPainterPath:
    """Runs straight down its lane, and bends over to `end` in the last gap between rows."""
    gap = ROW_PITCH - HEIGHT
    bend = QPointF(start.x(), max(start.y(), end.y() - gap))
    pull = QPointF(0, gap * 0.8 if end.y() > start.y() else 3 * gap)
    path = QPainterPath(start)
    path.lineTo(bend)
    path.cubicTo(bend + pull, end - pull, end)
    return path


class Wire(QGraphicsItem):
    def __init__(self, source: str = "", reader: str = "") -> None:
        super().__init__()
        self.source, self.reader = source, reader
        self.lit = False
        self.path = self._outline = QPainterPath()
        self._ends: tuple[QPointF, QPointF] | None = None
        self.setFlag(QGraphicsItem.GraphicsItemFlag.ItemIsSelectable)

    def route(self, start: QPointF, end: QPointF) -> None:
        if (start, end) != self._ends:
            self.prepareGeometryChange()
            self._ends = (start, end)
            self.path = wire_path(start, end)
            self._outline = QPainterPathStroker(QPen(Qt.GlobalColor.black, 14)).createStroke(self.path)

    def boundingRect(self) -> QRectF:
        return self._outline.boundingRect()

    def shape(self) -> QPainterPath:
        return self._outline

    def paint(self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None) -> None:
        lit = self.lit or self.isSelected()
        painter.strokePath(self.path, QPen(COLOURS["accent" if lit else "faint"], 3 if lit else 1.6))
