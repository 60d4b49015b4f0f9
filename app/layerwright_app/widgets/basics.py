"""Small parts and layout helpers. Qt takes any text that looks like HTML as HTML; these keep it text."""

import html
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from PySide6.QtCore import QEvent, QSize, Qt, Signal
from PySide6.QtGui import QAction, QKeyEvent, QKeySequence, QWheelEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QSplitter,
    QStyleOptionToolButton,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from layerwright_app.theme import icon

Part = QWidget | QLayout | None
"""None is stretching space."""

Offers = Mapping[str, Callable[[], object]]
"""Captions of buttons, and what each does."""

B = TypeVar("B", bound=QBoxLayout)

_HISTORY_KEYS = (QKeySequence.StandardKey.Undo, QKeySequence.StandardKey.Redo)


def as_html(text: str) -> str:
    """For tooltips and plot labels, which can't be told to show plain text."""
    return f"<qt>{html.escape(text).replace(chr(10), '<br>')}</qt>" if text else ""


def in_words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    widget = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    widget.setProperty("role", role)
    if wrap:
        # A long word, such as a path, must not widen the window.
        widget.setMinimumWidth(40)
    return widget


def _filled(layout: B, parts: Iterable[Part], grow: Part, margin: int, spacing: int) -> B:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for part in parts:
        if part is None:
            layout.addStretch(1)
        elif isinstance(part, QLayout):
            layout.addLayout(part, part is grow)
        else:
            layout.addWidget(part, part is grow)
    return layout


def row(*parts: Part, grow: Part = None, margin: int = 0, spacing: int = 8) -> QHBoxLayout:
    return _filled(QHBoxLayout(), parts, grow, margin, spacing)


def column(*parts: Part, grow: Part = None, margin: int = 0, spacing: int = 8) -> QVBoxLayout:
    return _filled(QVBoxLayout(), parts, grow, margin, spacing)


def holding(layout: QLayout, role: str = "") -> QFrame:
    frame = QFrame()
    frame.setProperty("role", role)
    frame.setLayout(layout)
    return frame


def card(*parts: Part, grow: Part = None, margin: int = 10) -> QFrame:
    return holding(column(*parts, grow=grow, margin=margin), "card")


def scrolling(*parts: Part) -> QScrollArea:
    content = holding(column(*parts, None))
    content.setObjectName("content")
    area = QScrollArea(widgetResizable=True)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setWidget(content)
    return area


def splitter(name: str, sizes: Mapping[Any, int], *, vertical: bool = False) -> QSplitter:
    """The largest part takes any extra room. The window remembers the sizes under `name`."""
    widget = QSplitter(Qt.Orientation.Vertical if vertical else Qt.Orientation.Horizontal, childrenCollapsible=False)
    widget.setObjectName(name)
    widget.setHandleWidth(8)
    for index, (part, size) in enumerate(sizes.items()):
        widget.addWidget(part)
        widget.setStretchFactor(index, size == max(sizes.values()))
    widget.setSizes(list(sizes.values()))
    return widget


def clear(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()


def button(text: str, pressed: Callable[[], object], tip: str = "", role: str = "") -> QPushButton:
    widget = QPushButton(text.replace("&", "&&"))
    widget.setToolTip(as_html(tip))
    widget.setProperty("role", role)
    widget.clicked.connect(lambda: pressed())
    return widget


class _PrimaryButton(QToolButton):
    """Draws its action's icon, whose name is the action's data, in a colour that shows on the accent."""

    def initStyleOption(self, option: QStyleOptionToolButton) -> None:
        super().initStyleOption(option)
        if name := self.defaultAction().data():
            option.icon = icon(name, "on_accent")


def action_button(action: QAction, role: str = "") -> QToolButton:
    """With a role it shows the action's text; without, only its icon."""
    widget = _PrimaryButton() if role == "primary" else QToolButton()
    widget.setDefaultAction(action)
    widget.setProperty("role", role)
    widget.setAccessibleName(action.iconText())
    if role:
        widget.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    else:
        widget.setIconSize(QSize(20, 20))
    return widget


class Choice(QComboBox):
    """A drop-down list that reports only what the user picks."""

    picked = Signal(object)

    def __init__(self, name: str, options: Mapping[Any, str] | None = None) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(5)
        self.setMaxVisibleItems(20)
        self._options: dict[Any, str] = {}
        self.offer(options or {}, None)
        self.activated.connect(self._report)

    def offer(self, options: Mapping[Any, str], current: Any) -> None:
        if list(options.items()) != list(self._options.items()):
            self._options = dict(options)
            self.clear()
            self.addItems(list(options.values()))
        self.select(current)

    def select(self, value: Any) -> None:
        self.setCurrentIndex(list(self._options).index(value) if value in self._options else -1)

    def _report(self, index: int) -> None:
        self.picked.emit(list(self._options)[index])

    def wheelEvent(self, event: QWheelEvent) -> None:
        # Scrolling through a form must not change it.
        event.ignore()


class Field(QLineEdit):
    """A line of text that is entered with Return or by leaving it."""

    entered = Signal(str)

    def __init__(self, name: str) -> None:
        super().__init__(maxLength=2**24)
        self.setAccessibleName(name)
        self.setMinimumWidth(60)
        self.editingFinished.connect(self.enter)

    def show_text(self, text: str) -> None:
        """Leaves alone what is being typed."""
        if not self.isModified() and text != self.text():
            self.setText(text)
            self.setCursorPosition(0)

    def enter(self) -> None:
        if self.isModified():
            self.setModified(False)
            self.entered.emit(self.text())

    def event(self, event: QEvent) -> bool:
        # Once a value is entered, undo is the project's and not the text's.
        claims_key = event.type() == QEvent.Type.ShortcutOverride and not self.isModified()
        if claims_key and isinstance(event, QKeyEvent) and any(map(event.matches, _HISTORY_KEYS)):
            return False
        return super().event(event)


class Notice(QFrame):
    """A message in the place where it arises, with buttons for what can be done. Hidden while it has none."""

    def __init__(self, *, closable: bool = False, stacked: bool = False) -> None:
        super().__init__()
        self._text = label(wrap=True)
        self._text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._offers: Offers = {}
        self._closable = closable
        line = column if stacked else row
        self._buttons = line()
        close = QToolButton()
        close.setIcon(icon("close"))
        close.setAccessibleName("Dismiss")
        close.setToolTip("Dismiss")
        close.clicked.connect(self.dismiss)
        self.setLayout(line(self._text, self._buttons, *[close] * closable, grow=self._text, margin=8))
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.hide()

    @property
    def text(self) -> str:
        return self._text.text()

    def say(self, text: str, level: str = "error", offers: Offers | None = None) -> None:
        """`level` is error, warning or info."""
        self._text.setText(text)
        if list(offers or {}) != list(self._offers):
            clear(self._buttons)
            for caption in offers or {}:
                self._buttons.addWidget(offer := button(caption, partial(self._take_offer, caption)))
                offer.show()
        self._offers = offers or {}
        if level != self.property("role"):
            self.setProperty("role", level)
            self.style().unpolish(self)
            self.style().polish(self)
        self.setVisible(bool(text))

    def _take_offer(self, caption: str) -> None:
        offer = self._offers[caption]
        if self._closable:
            self.dismiss()
        offer()

    def dismiss(self) -> None:
        self.say("")


class Figure(QFrame):
    """A number in large type, with a caption and a remark."""

    def __init__(self, caption: str, value: str = "–", remark: str = "") -> None:
        super().__init__()
        self.value = label(value, "figure")
        parts = [label(caption, "help"), self.value, *([label(remark, "help")] if remark else [])]
        self.setLayout(column(*parts, spacing=1))
        self.setAccessibleName(caption)


def empty_state(heading: str, advice: str, *buttons: QWidget) -> QFrame:
    texts = label(heading, "figure"), label(advice, "muted", wrap=True)
    for text in texts:
        text.setAlignment(Qt.AlignmentFlag.AlignCenter)
    return card(None, *texts, row(None, *buttons, None), None, margin=24)
