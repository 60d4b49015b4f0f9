"""Where the parameters are: the storage states with the current one lit, and bytes by buffer and by layer."""

from collections.abc import Mapping

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from layerwright.core.shapes import format_bytes
from layerwright.network.storage import Storage
from layerwright_app.theme import COLOURS, SERIES
from layerwright_app.widgets.basics import as_html, column, in_words, label, row

# Each state's row and column in the diagram, and what it means.
STATES = {
    "host": (0, 0, "The FP32 master is in host memory."),
    "host_with_mirror": (0, 1, "The FP32 master and a low-precision mirror are in host memory."),
    "host_compact": (0, 2, "Only low-precision weights are in host memory; they can't be trained."),
    "device_master": (1, 0, "The FP32 master is on the GPU."),
    "device_master_with_mirror": (1, 1, "The FP32 master and a low-precision mirror are on the GPU."),
    "device_compact": (1, 2, "Only low-precision weights are on the GPU; they can't be trained."),
}
_PLACES = ("Host", "GPU")
_FORMS = ("FP32\nmaster", "Master\n+ mirror", "Compact")
_MAX_LAYER_BARS = 12
_CENTRE = Qt.AlignmentFlag.AlignCenter
_MIDDLE = Qt.AlignmentFlag.AlignVCenter


class StateDiagram(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.state: str | None = None
        self.setFixedHeight(106)
        self.setMinimumWidth(250)
        self.setAccessibleName("Storage states")

    def _box(self, place: int, form: int) -> QRectF:
        left, gap = 38, 20
        width = (self.width() - left - 2 * gap - 1) / 3
        return QRectF(left + form * (width + gap), 1 + place * 62, width, 42)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            font = painter.font()
            font.setPointSizeF(8.5)
            painter.setFont(font)
            for state, (place, form, _) in STATES.items():
                box, lit = self._box(place, form), state == self.state
                painter.setPen(QPen(COLOURS["faint"], 1.2))
                if form < 2:
                    # Compacting drops the master, so nothing leads back from it.
                    start = QPointF(box.right() + 3, box.center().y())
                    _arrow(painter, QLineF(start, start + QPointF(14, 0)), both_ways=form == 0)
                if place == 0:
                    start = QPointF(box.center().x(), box.bottom() + 3)
                    _arrow(painter, QLineF(start, start + QPointF(0, 14)), both_ways=True)
                painter.setPen(COLOURS["accent" if lit else "border"])
                painter.setBrush(COLOURS["accent" if lit else "canvas"])
                painter.drawRoundedRect(box, 6, 6)
                painter.setPen(COLOURS["on_accent" if lit else "muted"])
                painter.drawText(box, _CENTRE, _FORMS[form])
                if form == 0:
                    painter.setPen(COLOURS["muted"])
                    painter.drawText(QRectF(0, box.top(), 38, box.height()), _MIDDLE, _PLACES[place])


def _arrow(painter: QPainter, line: QLineF, *, both_ways: bool) -> None:
    painter.drawLine(line)
    for tip, tail in [(line.p2(), line.p1()), (line.p1(), line.p2())][: 1 + both_ways]:
        for turn in (-40, 40):
            painter.drawLine(QLineF.fromPolar(4, QLineF(tip, tail).angle() + turn).translated(tip))


class ByteBars(QWidget):
    _LINE = 20

    def __init__(self, name: str, colour: int) -> None:
        super().__init__()
        self.sizes: Mapping[str, int] = {}
        self._colour = SERIES[colour]
        self.setAccessibleName(name)

    def show_sizes(self, sizes: Mapping[str, int]) -> None:
        if sizes != self.sizes:
            self.sizes = sizes
            exact = "\n".join(f"{name}: {size:,} bytes" for name, size in sizes.items())
            self.setToolTip(as_html(exact))
            self.setAccessibleDescription(exact)
            self.setFixedHeight(self._LINE * len(sizes))
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        largest = max([1, *self.sizes.values()])
        name_width, size_width = 96, 72
        room = self.width() - name_width - size_width
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for index, (name, size) in enumerate(self.sizes.items()):
                line = QRectF(0, index * self._LINE, self.width() - 2, self._LINE)
                painter.setPen(COLOURS["text" if size else "muted"])
                painter.drawText(
                    line, _MIDDLE, self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, name_width - 6)
                )
                painter.drawText(line, _MIDDLE | Qt.AlignmentFlag.AlignRight, format_bytes(size))
                painter.setPen(Qt.PenStyle.NoPen)
                for colour, width in ((COLOURS["hover"], room), (self._colour, size and max(3, room * size / largest))):
                    painter.setBrush(colour)
                    painter.drawRoundedRect(QRectF(name_width, line.top() + 6, width, 8), 3, 3)


class StoragePanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.diagram = StateDiagram()
        self.buffers, self.layers = ByteBars("Bytes by buffer", 0), ByteBars("Bytes by layer", 2)
        self.version, self._meaning, self._total = label("", "muted"), label("", "help", wrap=True), label("", "muted")
        self._by_buffer, self._by_layer = label("By buffer", "heading"), label("By layer", "heading")
        heading = row(label("Parameter storage", "heading"), None, self.version)
        parts = (self.diagram, self._meaning, row(self._by_buffer, None, self._total), self.buffers)
        self.setLayout(column(heading, *parts, self._by_layer, self.layers))
        self.show_storage(None)

    def show_storage(self, storage: Storage | None) -> None:
        self.diagram.state = storage.state if storage else None
        self.diagram.update()
        meaning = f"{storage.state}: {STATES[storage.state][2]}" if storage else "Nothing is allocated until you train."
        self._meaning.setText(meaning)
        self.diagram.setAccessibleDescription(meaning)
        self.version.setText(f"version {storage.version:,}" if storage else "")
        for widget in (self._by_buffer, self._total, self.buffers, self._by_layer, self.layers):
            widget.setVisible(storage is not None)
        if storage:
            self._total.setText(f"{format_bytes(storage.total_bytes)} in all")
            self.buffers.show_sizes({in_words(name): size for name, size in storage.buffers.items()})
            self.layers.show_sizes(_largest(storage.layers))


def _largest(layers: Mapping[str, int]) -> dict[str, int]:
    """The largest layers in their own order, then the others together."""
    ranked = sorted((name for name in layers if layers[name]), key=lambda name: -layers[name])
    kept, others = set(ranked[:_MAX_LAYER_BARS]), ranked[_MAX_LAYER_BARS:]
    rest = {f"{len(others)} others": sum(layers[name] for name in others)} if others else {}
    return {name: size for name, size in layers.items() if name in kept} | rest
