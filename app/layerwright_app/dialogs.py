"""The few questions that the window asks in a dialog."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

from layerwright.data import TABLE_SUFFIXES
from layerwright.data.arrays import ARRAYS_SUFFIX
from layerwright.data.images import IMAGE_SUFFIXES
from layerwright.workflows import PROJECT_SUFFIX

_DATA_PATTERNS = " ".join(f"*{suffix}" for suffix in (*TABLE_SUFFIXES, ".md", ".text", ARRAYS_SUFFIX, *IMAGE_SUFFIXES))
DATA = f"Data ({_DATA_PATTERNS});;All files (*)"
PROJECTS = f"Layerwright projects (*{PROJECT_SUFFIX})"
MODELS = "Model folder (*)"
DATA_AND_PROJECTS = f"Data and projects (*{PROJECT_SUFFIX} {_DATA_PATTERNS});;All files (*)"


def ask(parent: QWidget, question: str, detail: str, *choices: str, cancel: str = "Cancel") -> str | None:
    """The choice made, or None for cancelling. The first of several is the default, so make it the safe one."""
    box = QMessageBox(parent)
    box.setWindowTitle("Layerwright")
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(f"{question}\n\n{detail}")
    buttons = [box.addButton(choice, QMessageBox.ButtonRole.ActionRole) for choice in choices]
    escape = box.addButton(cancel, QMessageBox.ButtonRole.RejectRole)
    box.setEscapeButton(escape)
    box.setDefaultButton(buttons[0] if len(buttons) > 1 else escape)
    box.exec()
    box.deleteLater()
    return next(
        (choice for choice, button in zip(choices, buttons, strict=True) if button is box.clickedButton()), None
    )


def file_to_open(parent: QWidget, title: str, folder: Path, kinds: str) -> Path | None:
    name, _ = QFileDialog.getOpenFileName(parent, title, str(folder), kinds)
    return Path(name) if name else None


def folder_to_open(parent: QWidget, title: str, folder: Path) -> Path | None:
    name = QFileDialog.getExistingDirectory(parent, title, str(folder))
    return Path(name) if name else None


def file_to_save(parent: QWidget, title: str, suggestion: Path, kinds: str) -> Path | None:
    """With the suffix of the chosen kind if none of the kinds' was typed. Replacing a file has been confirmed."""
    name, kind = QFileDialog.getSaveFileName(parent, title, str(suggestion), kinds)
    if not name:
        return None
    path, suffix = Path(name), (kind or kinds).partition("(*")[2].partition(")")[0]
    if suffix and f"*{path.suffix.lower()})" not in kinds:
        path = Path(name + suffix)
    # The dialog has asked only about a file of the very name that was typed.
    unasked = path.is_dir() or (path.exists() and path != Path(name))
    return path if not unasked or ask(parent, f"{path.name} already exists.", "Replace it?", "Replace") else None
