"""Works the window as a person does, with the mouse and the keys."""

import csv
import warnings

import numpy as np
import shiboken6
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDragMoveEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication

LEFT, NO_KEYS = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
CONTROL = Qt.KeyboardModifier.ControlModifier

# Long enough to compile every kernel on a busy machine. Nothing waits this long unless it is failing.
PATIENCE = 240_000


def write_table(path, rows=300, seed=0, names=("length", "width", "material", "grade", "mass"), separator=","):
    """The last column is a number and the one before it a class; both follow from the first three."""
    random = np.random.default_rng(seed)
    length, width = random.uniform(1, 5, (2, rows)).round(3)
    material = random.choice(["oak", "steel"], rows)
    mass = (length * width * np.where(material == "oak", 1, 2)).round(3)
    grade = np.where(length > width, "long", "wide")
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows(
            [names, *zip(length, width, material, grade, mass, strict=True)]
        )
    return path


def send_drop(widget, data, position):
    copy = Qt.DropAction.CopyAction
    # Newer versions of Qt prefer a QPointF here, and older ones don't take it.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        for kind in (QDragEnterEvent, QDragMoveEvent):
            QApplication.sendEvent(widget, kind(position, copy, data, LEFT, NO_KEYS))
    QApplication.sendEvent(widget, QDropEvent(QPointF(position), copy, data, LEFT, NO_KEYS))


def type_into(field, text):
    field.setFocus()
    field.selectAll()
    QTest.keyClick(field, Qt.Key.Key_Delete)
    QTest.keyClicks(field, text)
    QTest.keyClick(field, Qt.Key.Key_Return)


def pick(choice, text):
    index = choice.findText(text)
    assert index >= 0, f"{text!r} isn't among {[choice.itemText(i) for i in range(choice.count())]}"
    choice.showPopup()
    view = choice.view()
    view.setCurrentIndex(view.model().index(index, 0))
    QTest.keyClick(view, Qt.Key.Key_Return)


class Answers:
    def __init__(self):
        self.queue, self.questions, self.leaving = [], [], False

    def give(self, *answers):
        self.queue += answers

    def ask(self, parent, question, detail, *choices, cancel=""):
        if self.leaving:
            return choices[-1]
        self.questions.append(question)
        answer = self.queue.pop(0)
        assert answer is None or answer in choices
        return answer

    def file(self, *_):
        return self.queue.pop(0)


class User:
    def __init__(self, window, qtbot, answers):
        self.window, self.document, self.answers, self._qtbot = window, window.document, answers, qtbot
        window.resize(1280, 720)
        window.show()
        self.activate()

    @property
    def project(self):
        return self.document.project

    def activate(self):
        self.window.activateWindow()
        self.wait(self.window.isActiveWindow)

    def wait(self, condition):
        self._qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE)

    def settle(self):
        QApplication.processEvents()
        self.wait(lambda: not self.document.is_busy and not self.document.background.busy)
        self.wait(lambda: not self.window.devices.search.busy)
        QApplication.processEvents()

    def finish_jobs(self):
        self.wait(lambda: not self.window.trainer.is_active and not self.window.worker.busy)
        self.settle()

    def drop(self, path):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(path)])
        send_drop(self.window, data, QPoint(300, 300))
        self.settle()

    def click(self, name):
        """Clicks the visible button with this text or accessible name."""
        QApplication.processEvents()
        buttons = [b for b in self.window.findChildren(QAbstractButton) if b.isVisible() and b.isEnabled()]
        named = [b for b in buttons if name in (b.text().replace("&", ""), b.accessibleName())]
        assert named, f"There is no button {name!r} to click."
        QTest.mouseClick(named[0], LEFT)

    def go(self, page):
        QTest.mouseClick(self.window.tabs[page], LEFT)
        QApplication.processEvents()
        return self.window.pages[page]

    def press(self, key, modifiers=NO_KEYS):
        self.activate()
        QTest.keyClick(self.window.focusWidget() or self.window, key, modifiers)
        self.settle()

    def set_training(self, **values):
        form = self.go("train").settings
        for name, value in values.items():
            type_into(form.editors[name], str(value))

    def start_training(self):
        QTest.mouseClick(self.window.header.train, LEFT)

    def train(self, **settings):
        self.set_training(**settings)
        self.start_training()
        self.finish_jobs()
        assert not self.window.trainer.error, self.window.trainer.error
        return self.document.run

    def start_long_run(self):
        self.set_training(epochs=10**7, patience="")
        self.start_training()
        trainer = self.window.trainer
        self.wait(lambda: trainer.history.epochs > 3 or not trainer.is_active)
        assert trainer.phase == "running", trainer.error

    def save_as(self, path):
        self.answers.give(path)
        self.press(Qt.Key.Key_S, CONTROL | Qt.KeyboardModifier.ShiftModifier)
        return path

    def leave(self):
        """Closes the window, discarding whatever it asks about."""
        if shiboken6.isValid(self.window) and self.window.isVisible():
            self.answers.leaving = True
            assert self.window.close()
            self.answers.leaving = False
