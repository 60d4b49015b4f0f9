"""Work on the window's own data, such as reading a table, done off the event loop."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, Signal

from layerwright_app.errors import explain

T = TypeVar("T")


class Background(QObject):
    """Runs calls one after another in one thread, and answers in the window's thread."""

    _finished = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._executor = ThreadPoolExecutor(1, "window-background")
        self._waiting: dict[Future[Any], tuple[Callable[[Any], object], Callable[[str], object]]] = {}
        self._closed = False
        self._finished.connect(self._answer, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def run(self, work: Callable[[], T], done: Callable[[T], object], failed: Callable[[str], object]) -> None:
        if self._closed:
            return
        future = self._executor.submit(work)
        self._waiting[future] = (done, failed)
        future.add_done_callback(self._finished.emit)

    def close(self) -> None:
        self._closed = True
        self._waiting.clear()
        self._executor.shutdown(cancel_futures=True)

    def _answer(self, future: Future[Any]) -> None:
        if future in self._waiting:
            done, failed = self._waiting.pop(future)
            if error := future.exception():
                failed(explain(error))
            else:
                done(future.result())
