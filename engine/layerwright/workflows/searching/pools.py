"""Where trials are trained: in processes of this computer, or by the workers of a cluster."""

import logging
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing import parent_process
from multiprocessing.connection import wait
from threading import Event, Thread
from typing import Any

from layerwright.core.errors import DeviceError
from layerwright.core.processes import SPAWN, pack, start_process, unpack
from layerwright.model.model import logger
from layerwright.workflows.searching.source import Source
from layerwright.workflows.searching.trials import Trial

Work = Callable[[Source, Callable[[], bool]], Trial]
"""Takes the data, and a way to ask whether anyone still waits for its result."""

_DIED = "The process that trained it ended unexpectedly, perhaps for lack of memory."
_CONNECT_SECONDS = 10


class Pool(ABC):
    def __init__(self) -> None:
        self.running: dict[Any, Trial] = {}

    @property
    @abstractmethod
    def capacity(self) -> int:
        """How many trials it can train at once."""

    @abstractmethod
    def submit(self, trial: Trial, work: Work) -> None: ...

    @abstractmethod
    def ended(self, seconds: float) -> Iterator[Trial]:
        """The trials that have ended, after waiting this long at most for the first."""

    @abstractmethod
    def close(self) -> None:
        """Abandons the trials that are running."""


class LocalPool(Pool):
    """A process that dies costs only its own trial, which is why this is no ProcessPoolExecutor."""

    def __init__(self, source: Source, workers: int) -> None:
        super().__init__()
        self._source, self._workers = source, workers
        self._processes: dict[Any, Any] = {}

    @property
    def capacity(self) -> int:
        return self._workers

    def submit(self, trial: Trial, work: Work) -> None:
        pipe = next((pipe for pipe in self._processes if pipe not in self.running), None)
        if pipe is None:
            pipe, theirs = SPAWN.Pipe()
            with theirs:
                self._processes[pipe] = start_process(_serve, theirs, self._source)
        self.running[pipe] = trial
        # If the process has died, reading its answer will show that.
        with suppress(OSError):
            pipe.send_bytes(pack(work))

    def ended(self, seconds: float) -> Iterator[Trial]:
        pipe: Any
        for pipe in wait(list(self.running), seconds):
            trial = self.running.pop(pipe)
            try:
                trial = pipe.recv()
            except (EOFError, OSError):
                self._end(pipe)
                trial = trial.failed(_DIED)
            yield trial

    def close(self) -> None:
        for pipe in list(self._processes):
            self._end(pipe)

    def _end(self, pipe: Any) -> None:
        process = self._processes.pop(pipe)
        process.kill()
        process.join()
        process.close()
        pipe.close()


def _serve(pipe: Any, source: Source) -> None:
    # Every trial would repeat the notes on the data.
    logger.setLevel(logging.ERROR)
    Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, OSError):
        while True:
            pipe.send(unpack(pipe.recv_bytes())(source, lambda: False))


def _end_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(0)


class ClusterPool(Pool):
    """The scheduler gives the trial of a worker that dies to another, and keeps the data to send again."""

    def __init__(self, source: Source, address: str, workers: int | None) -> None:
        super().__init__()
        try:
            from distributed import Client
        except ImportError:
            raise DeviceError("A cluster needs dask.distributed: pip install 'layerwright[cluster]'.") from None
        packed, self._address, self._workers, self._news = source.packed(), address, workers, Event()
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise DeviceError(f"Can't reach a dask scheduler at {address}: {error}") from None
        # As a task's result and not scattered, the data outlives every worker that holds it.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._source = self._client.submit(_same, packed, pure=False)

    @property
    def capacity(self) -> int:
        if self._client.status != "running":
            raise self._loss
        try:
            slots = sum(self._client.nthreads().values())
        except OSError:
            raise self._loss from None
        return min(slots, self._workers or slots)

    def submit(self, trial: Trial, work: Work) -> None:
        future = self._client.submit(_work_on_cluster, pack(work), self._source, pure=False)
        future.add_done_callback(lambda _: self._news.set())
        self.running[future] = trial

    def ended(self, seconds: float) -> Iterator[Trial]:
        import distributed

        self._news.wait(seconds)
        self._news.clear()
        for future in [future for future in self.running if future.done()]:
            if future.status in ("cancelled", "lost"):
                raise self._loss
            trial, error = self.running.pop(future), future.exception()
            if isinstance(error, distributed.KilledWorker):
                yield trial.failed(_DIED)
            else:
                yield trial.failed(error) if error else future.result()

    def close(self) -> None:
        from distributed.utils import silence_logging_cmgr

        # A client that is trying to reconnect logs its end with a traceback.
        with silence_logging_cmgr(logging.CRITICAL):
            self._client.close()

    @property
    def _loss(self) -> DeviceError:
        return DeviceError(f"The scheduler at {self._address} was lost. Search again to go on from here.")


def _same(source: Source) -> Source:
    return source


def _work_on_cluster(packed: bytes, source: Source) -> Trial:
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    return unpack(packed)(source, lambda: task.state == "cancelled")
