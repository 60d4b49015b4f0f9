"""The window's side of the worker."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal

from layerwright.core.processes import SPAWN, pack, start_process
from layerwright_app.errors import explain
from layerwright_app.worker.process import Link, serve

DIED = "The worker process ended unexpectedly, perhaps for lack of memory. The project is unharmed."


@dataclass(eq=False)
class Job:
    work: Callable[[Link], object]
    done: Callable[[Any], object]
    failed: Callable[[str], object]
    report: Callable[[Any], object] = lambda report: None
    lasting: bool = False
    """Whether it may go on for hours, so that other jobs had better not wait for it."""


class _Connection:
    """One process. Threads do the sending and receiving, either of which can block."""

    def __init__(self, log_path: Path, received: Callable[["_Connection", str, object], None]) -> None:
        their_commands, self._commands = SPAWN.Pipe(duplex=False)
        self._answers, their_answers = SPAWN.Pipe(duplex=False)
        self.process = start_process(serve, their_commands, their_answers, str(log_path))
        their_commands.close()
        their_answers.close()
        self._sender = ThreadPoolExecutor(1, "window-sender")
        self._receiver = Thread(target=self._receive, args=(received,), name="window-receiver", daemon=True)
        self._receiver.start()

    def send(self, command: str, packed: bytes = b"") -> None:
        self._sender.submit(self._commands.send, (command, packed))

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        self._sender.shutdown()
        self._receiver.join()
        self._commands.close()
        self._answers.close()
        self.process.close()

    def _receive(self, received: Callable[["_Connection", str, object], None]) -> None:
        with suppress(EOFError, OSError):
            while True:
                received(self, *self._answers.recv())
        # If Python is exiting with the window still open, there is no one left to tell.
        with suppress(RuntimeError):
            received(self, "died", DIED)


class Worker(QObject):
    """Does jobs one at a time, but for those that come during a lasting one: they get a second process.

    A process that dies fails its job, and the next job gets a new process.
    """

    _received = Signal(object, str, object)

    def __init__(self, parent: QObject, log_path: Path) -> None:
        super().__init__(parent)
        self._log_path = log_path
        self._connection: _Connection | None = None
        self._jobs: deque[Job] = deque()
        self._helper: Worker | None = None
        self._received.connect(self._handle, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return bool(self._jobs or (self._helper and self._helper.busy))

    @property
    def pid(self) -> int | None:
        return self._connection.process.pid if self._connection else None

    def holds(self, job: Job | None) -> bool:
        """Whether the job is waiting or in progress."""
        return job in self._jobs or bool(self._helper and self._helper.holds(job))

    def start(self) -> _Connection:
        """Call it early, and the process is warm when its first job comes."""
        if self._connection is None:
            self._connection = _Connection(self._log_path, self._received.emit)
        return self._connection

    def submit(self, job: Job) -> None:
        if not job.lasting and any(each.lasting for each in self._jobs):
            self._helper = self._helper or Worker(self, self._log_path)
            self._helper.submit(job)
            return
        self._jobs.append(job)
        if len(self._jobs) == 1:
            self._send_first()

    def tell(self, command: str) -> None:
        """`stop`, `pause` or `continue`, for the job in progress."""
        if self._connection:
            self._connection.send(command)

    def stop(self, job: Job) -> None:
        """Asks a job in progress to end, and drops one that is still waiting."""
        if self._jobs and self._jobs[0] is job:
            self.tell("stop")
        elif job in self._jobs:
            self._jobs.remove(job)
        elif self._helper:
            self._helper.stop(job)

    def cancel(self, job: Job) -> None:
        """Drops a job with no answer, killing the process if it has begun."""
        if self._helper and self._helper.holds(job):
            self._helper.cancel(job)
            return
        begun = self._jobs[0] is job
        self._jobs.remove(job)
        if begun:
            self._disconnect()
            self._send_first()

    def close(self) -> None:
        if self._helper:
            self._helper.close()
        self._jobs.clear()
        self._disconnect()

    def _disconnect(self) -> None:
        if connection := self._connection:
            self._connection = None
            connection.close()

    def _send_first(self) -> None:
        if not self._jobs:
            return
        try:
            packed = pack(self._jobs[0].work)
            self.start().send("job", packed)
        except Exception as error:
            self._received.emit(self._connection, "failed", explain(error))

    def _handle(self, connection: _Connection | None, kind: str, content: Any) -> None:
        if connection is not self._connection:
            return
        if kind == "died":
            self._disconnect()
        if not self._jobs:
            return
        if kind == "report":
            self._jobs[0].report(content)
            return
        job = self._jobs.popleft()
        self._send_first()
        (job.done if kind == "done" else job.failed)(content)
