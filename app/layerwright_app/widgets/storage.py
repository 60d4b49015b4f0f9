"""Where the parameters are: the states with the current one lit, bytes by buffer and layer, weights and moves."""

from collections.abc import Mapping, Sequence
from functools import partial

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QPushButton, QWidget

from layerwright.core.shapes import format_bytes
from layerwright.network.storage import Move, Storage
from layerwright.workflows.moves import Histogram
from layerwright_app.theme import COLOURS, SERIES
from layerwright_app.widgets.basics import Notice, as_html, button, column, holding, in_words, label, row
from layerwright_app.widgets.histograms import Histograms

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
_BUFFERS = {"quantised": "Ints + scales", "remainder": "FP32 rest", "derived": "Packed"}
_READINESS = {
    None: "There is no low-precision copy.",
    True: "The low-precision copy is ready.",
    False: "The low-precision copy isn't ready; it is rebuilt when next used.",
}
_MAX_LAYER_BARS = 12
_MAX_NOTES = 4
_CENTRE = Qt.AlignmentFlag.AlignCenter
_MIDDLE = Qt.AlignmentFlag.AlignVCenter


class StateDiagram(QWidget):
    clicked = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.state: str | None = None
        self.moves: Mapping[str, Move] = {}
        self.setMouseTracking(True)
        self.setFixedHeight(106)
        self.setMinimumWidth(230)
        self.setAccessibleName("Storage states")

    def _box(self, place: int, form: int) -> QRectF:
        left, gap = 34, 18
        width = (self.width() - left - 2 * gap - 1) / 3
        return QRectF(left + form * (width + gap), 1 + place * 62, width, 42)

    def state_at(self, point: QPointF) -> str:
        return next((state for state, (*cell, _) in STATES.items() if self._box(*cell).contains(point)), "")

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        move = self.moves.get(self.state_at(event.position()))
        self.setToolTip(as_html(move.explanation) if move else "")
        self.setCursor(Qt.CursorShape.PointingHandCursor if move and move.possible else Qt.CursorShape.ArrowCursor)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and (state := self.state_at(event.position())):
            self.clicked.emit(state)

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
                    # No mirror can be made from a compact model.
                    start = QPointF(box.right() + 3, box.center().y())
                    _arrow(painter, QLineF(start, start + QPointF(12, 0)), both_ways=form == 0)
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
                    painter.drawText(QRectF(0, box.top(), 34, box.height()), _MIDDLE, _PLACES[place])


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
    move_chosen = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.diagram, self.histograms, self.notice = StateDiagram(), Histograms(), Notice()
        self.buffers, self.layers = ByteBars("Bytes by buffer", 0), ByteBars("Bytes by layer", 2)
        self.version, self._meaning, self._total = label("", "muted"), label("", "help", wrap=True), label("", "muted")
        self.readiness, self.notes = label("", "help", wrap=True), label("", "help", wrap=True)
        self.back, self._why_no_moves = QPushButton("Back to the run's model"), label("", "help", wrap=True)
        self.moves = {state: button(_move_caption(state), partial(self.move_chosen.emit, state)) for state in STATES}
        self.reasons = {state: label("", "help", wrap=True) for state in STATES}
        self._details = holding(
            column(
                self.readiness,
                self.notes,
                row(label("By buffer", "heading"), None, self._total),
                self.buffers,
                label("By layer", "heading"),
                self.layers,
                label("Weights", "heading"),
                self.histograms,
                label("Moves", "heading"),
                self._why_no_moves,
                *(part for state in STATES for part in (self.moves[state], self.reasons[state])),
                spacing=6,
            )
        )
        self.diagram.clicked.connect(lambda state: self.moves[state].click())
        heading = row(label("Parameter storage", "heading"), None, self.version)
        self.setLayout(column(heading, self.diagram, self.notice, self.back, self._meaning, self._details))
        self.back.hide()
        self.show_storage(None, {})
        self.show_moves([])

    def show_storage(self, storage: Storage | None, histograms: Mapping[str, Histogram]) -> None:
        self.diagram.state = storage.state if storage else None
        self.diagram.update()
        meaning = f"{storage.state}: {STATES[storage.state][2]}" if storage else "Nothing is allocated until you train."
        self._meaning.setText(meaning)
        self.diagram.setAccessibleDescription(meaning)
        self.version.setText(f"version {storage.version:,}" if storage else "")
        self._details.setVisible(storage is not None)
        if storage:
            formats = ", ".join(dict.fromkeys(storage.formats.values()))
            self.readiness.setText(
                _READINESS[storage.low_precision_ready] + f" It predicts in {formats}." * bool(formats)
            )
            self.notes.setText("\n".join(storage.notes[:_MAX_NOTES]))
            self.notes.setVisible(bool(storage.notes))
            self._total.setText(f"{format_bytes(storage.total_bytes)} in all")
            sizes = storage.buffers.items()
            self.buffers.show_sizes({_BUFFERS.get(name) or in_words(name): size for name, size in sizes})
            layers = _largest(storage.layers)
            self.layers.show_sizes(layers)
            self.histograms.show_histograms({name: each for name, each in histograms.items() if name in layers})

    def show_moves(self, moves: Sequence[Move], why_none: str = "") -> None:
        offered: dict[str, Move] = {move.target: move for move in moves}
        self._why_no_moves.setText(why_none)
        self._why_no_moves.setVisible(bool(why_none))
        self.diagram.moves = offered
        explanations = [move.explanation for move in moves]
        for state, control in self.moves.items():
            move = offered.get(state)
            control.setVisible(move is not None)
            control.setEnabled(bool(move and move.possible))
            self.reasons[state].setText(move.explanation if move else "")
            # A reason that holds for several moves is given once, under the last of them.
            self.reasons[state].setVisible(bool(move and move.explanation not in explanations[moves.index(move) + 1 :]))


def _move_caption(state: str) -> str:
    place, form, _ = STATES[state]
    return f"{_PLACES[place]}: {' '.join(_FORMS[form].split())}"


def _largest(layers: Mapping[str, int]) -> dict[str, int]:
    """The largest layers in their own order, then the others together."""
    ranked = sorted((name for name in layers if layers[name]), key=lambda name: -layers[name])
    kept, others = set(ranked[:_MAX_LAYER_BARS]), ranked[_MAX_LAYER_BARS:]
    rest = {f"{len(others)} others": sum(layers[name] for name in others)} if others else {}
    return {name: size for name, size in layers.items() if name in kept} | rest
