"""What the pages share."""

from collections.abc import Mapping
from dataclasses import dataclass

from PySide6.QtGui import QAction, QShowEvent
from PySide6.QtWidgets import QToolButton, QWidget

from layerwright_app.document import Document
from layerwright_app.files import Files
from layerwright_app.trainer import Trainer
from layerwright_app.widgets.basics import action_button
from layerwright_app.worker.client import Worker


@dataclass(frozen=True)
class Context:
    """The parts of the window that a page works with."""

    document: Document
    trainer: Trainer
    worker: Worker
    files: Files
    actions: Mapping[str, QAction]

    def button(self, action: str, role: str = "") -> QToolButton:
        return action_button(self.actions[action], role)


class Page(QWidget):
    """Redraws when the document changes, but only while it can be seen."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context, self.document = context, context.document
        for signal in (self.document.changed, self.document.runs_changed, context.trainer.changed):
            signal.connect(self.refresh)

    def redraw(self) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        if self.isVisible():
            self.redraw()

    def showEvent(self, event: QShowEvent) -> None:
        self.redraw()
