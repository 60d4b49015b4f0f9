"""The window's side of the worker."""

import multiprocessing
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from types import ModuleType
from typing import Any

import cloudpickle
from PySide6.QtCore import QObject, Qt, Signal

from layerwright.layers import Layer
from layerwright.losses import Loss
from layerwright.optimizers import Optimizer, Schedule
from layerwright_app.errors import explain
from layerwright_app.worker.process import Link, serve

DIED = "The worker process ended unexpectedly, perhaps for lack of memory. The project is unharmed."


@dataclass(eq=False)
class Job:
    work: Callable[[Link], object]
    done: Callable[[Any], object]
    failed: Callable[[str], object]
    report: Callable[[Any], object] = lambda report: None


class _Connection:
    """One process. Threads do the sending and receiving, either of which can block."""

    def __init__(self, log_path: Path, received: Callable[["_Connection", str, object], None]) -> None:
        context = multiprocessing.get_context("spawn")
        their_commands, self._commands = context.Pipe(duplex=False)
        self._answers, their_answers = context.Pipe(duplex=False)
        self.process = context.Process(target=serve, args=(their_commands, their_answers, str(log_path)), daemon=True)
        with _main_module_hidden():
            self.process.start()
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


@contextmanager
def _main_module_hidden() -> Iterator[None]:
    """Else spawning runs the user's script again in the worker, and with it a second window."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _user_components() -> list[bytes]:
    """Each by itself, so that one which can't make the journey spoils only the jobs that use it."""
    registries = (Layer.registry, Loss.registry, Optimizer.registry, Schedule.registry)
    packed = []
    for component in (registry[kind] for registry in registries for kind in registry):
        if not component.__module__.startswith("layerwright."):
            # Of a class that is defined in a function, pydantic keeps all that function's variables.
            component.__pydantic_parent_namespace__ = None
            with suppress(Exception):
                packed.append(cloudpickle.dumps(component))
    return packed


class Worker(QObject):
    """Does jobs one at a time. A process that dies fails its job, and the next job gets a new process."""

    _received = Signal(object, str, object)

    def __init__(self, parent: QObject, log_path: Path) -> None:
        super().__init__(parent)
        self._log_path = log_path
        self._connection: _Connection | None = None
        self._jobs: deque[Job] = deque()
        self._received.connect(self._handle, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    @property
    def pid(self) -> int | None:
        return self._connection.process.pid if self._connection else None

    def holds(self, job: Job | None) -> bool:
        """Whether the job is waiting or in progress."""
        return job in self._jobs

    def start(self) -> _Connection:
        """Call it early, and the process is warm when its first job comes."""
        if self._connection is None:
            self._connection = _Connection(self._log_path, self._received.emit)
        return self._connection

    def submit(self, job: Job) -> None:
        self._jobs.append(job)
        if len(self._jobs) == 1:
            self._send_first()

    def tell(self, command: str) -> None:
        """`stop`, `pause` or `continue`, for the job in progress."""
        if self._connection:
            self._connection.send(command)

    def cancel(self, job: Job) -> None:
        """Drops a job with no answer, killing the process if it has begun."""
        begun = self._jobs[0] is job
        self._jobs.remove(job)
        if begun:
            self._disconnect()
            self._send_first()

    def close(self) -> None:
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
            # By value where they can't be imported, as from a script or a notebook.
            packed = cloudpickle.dumps((_user_components(), self._jobs[0].work))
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
