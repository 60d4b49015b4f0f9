"""Light and dark colours, the style sheet, and icons that follow them."""

import json
from functools import cache
from importlib.resources import files
from pathlib import Path
from string import Template

import qtawesome
from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QGuiApplication, QIcon, QPalette
from PySide6.QtWidgets import QApplication

from layerwright.tasks.views import PALETTE

RESOURCES = Path(str(files("layerwright_resources")))
_THEMES: dict[str, dict[str, str]] = json.loads((RESOURCES / "themes.json").read_text("utf-8"))

COLOURS = {name: QColor(value) for name, value in _THEMES["light"].items()}
"""Changed in place with the theme, so that whatever holds one paints with the new colour."""

SERIES = tuple(map(QColor, PALETTE))

_PALETTE_ROLES = {
    "window": ("Window",),
    "panel": ("Base", "Button", "ToolTipBase"),
    "stripe": ("AlternateBase",),
    "text": ("WindowText", "Text", "ButtonText", "ToolTipText"),
    "muted": ("PlaceholderText",),
    "accent": ("Highlight", "Link", "Accent"),
    "on_accent": ("HighlightedText",),
}


class Theme(QObject):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.choice = "system"
        self.name = ""

    def choose(self, choice: str) -> None:
        """`light`, `dark`, or anything else to follow the system."""
        if not self.name:
            QApplication.setStyle("Fusion")
            QGuiApplication.styleHints().colorSchemeChanged.connect(self._apply)
        self.choice = choice
        self._apply()

    def _apply(self) -> None:
        system = "dark" if QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark else "light"
        name = self.choice if self.choice in _THEMES else system
        if name == self.name:
            return
        self.name = name
        for key, value in _THEMES[name].items():
            COLOURS[key].setRgba(QColor(value).rgba())
        palette = QPalette(COLOURS["panel"], COLOURS["window"])
        for key, roles in _PALETTE_ROLES.items():
            for role in roles:
                palette.setColor(QPalette.ColorRole[role], COLOURS[key])
        for role in _PALETTE_ROLES["text"]:
            palette.setColor(QPalette.ColorGroup.Disabled, QPalette.ColorRole[role], COLOURS["faint"])
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        application.setPalette(palette)
        sheet = Template((RESOURCES / "theme.qss").read_text("utf-8"))
        application.setStyleSheet(sheet.substitute(_THEMES[name], folder=RESOURCES.as_posix()))
        self.changed.emit()


THEME = Theme()


@cache
def icon(name: str, colour: str = "muted") -> QIcon:
    """A Material Design icon."""
    return qtawesome.icon(
        f"mdi6.{name}", color=COLOURS[colour], color_on=COLOURS["accent"], color_disabled=COLOURS["faint"]
    )
