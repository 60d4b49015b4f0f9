"""A box in which to try a model on some text, and see its answer as it comes."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtGui import QKeySequence, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from layerwright.core.properties import Record
from layerwright.tasks import find_task
from layerwright.workflows import Run
from layerwright_app.pages.base import Context
from layerwright_app.widgets.basics import Notice, button, card, column, label, row, scrolling
from layerwright_app.widgets.forms import RecordForm
from layerwright_app.worker import jobs
from layerwright_app.worker.client import Job

_SEND_KEYS = "Ctrl+Return"


class TextTrial(QWidget):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._run: Run | None = None
        self._job: Job | None = None
        self._sampling: Record | None = None
        self.text, self.answer = QPlainTextEdit(), QPlainTextEdit(readOnly=True)
        for box, name, hint in ((self.text, "Text", "Type some text"), (self.answer, "Answer", "The model's answer")):
            box.setAccessibleName(name)
            box.setPlaceholderText(hint)
            box.setTabChangesFocus(True)
        self.notice, self.form = Notice(), RecordForm()
        self.form.edited.connect(lambda sampling, _: self._show_sampling(sampling))
        self._send = button("Try", self.send, f"Give the text to the model ({_SEND_KEYS})", "primary")
        self._stop = button("Stop answering", self.stop, "Keep the answer so far")
        self._send.setShortcut(QKeySequence(_SEND_KEYS))
        self._settings = scrolling(self.form)
        self._settings.setFixedWidth(270)
        boxes = row(self.text, self.answer, self._settings)
        heading = row(label("Try some text", "heading"), None, self._stop, self._send)
        self.setLayout(column(card(heading, self.notice, boxes, grow=boxes)))
        self._finish()

    def show_run(self, run: Run | None) -> None:
        task = find_task(run.task) if run else None
        self.setVisible(bool(task and task.reads_text))
        if run != self._run:
            if task and (self._run is None or task.name != self._run.task):
                self._show_sampling(task.sampling)
            self.stop()
            self._run = run
            self._finish()
            self.answer.clear()

    def send(self) -> None:
        if self._run is None or self._job:
            return
        self.answer.clear()
        self.notice.dismiss()
        compute, sampling = self._context.document.project.compute, dict(self._sampling or {})
        work = partial(jobs.reply, self._run, compute, self.text.toPlainText(), sampling)

        def if_current(receive: Callable[[Any], object]) -> Callable[[Any], object]:
            return lambda answer: job is self._job and receive(answer)

        done = if_current(lambda _: self._finish())
        job = self._job = Job(work, done, if_current(self._finish), if_current(self._append))
        self._send.setEnabled(False)
        self._stop.show()
        self._context.worker.submit(job)

    def stop(self) -> None:
        if self._job:
            self._context.worker.stop(self._job)
            self._finish()

    def _show_sampling(self, sampling: Record | None) -> None:
        self._sampling = sampling
        self._settings.setVisible(sampling is not None)
        if sampling is not None:
            self.form.show_record(sampling)

    def _append(self, piece: str) -> None:
        self.answer.moveCursor(QTextCursor.MoveOperation.End)
        self.answer.insertPlainText(piece)

    def _finish(self, error: str = "") -> None:
        self._job = None
        self.notice.say(error)
        self._send.setEnabled(True)
        self._stop.hide()
