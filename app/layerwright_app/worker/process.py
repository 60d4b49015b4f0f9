"""The worker's side of the pipes. Nothing here imports Qt."""

import importlib
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from threading import Event, Thread
from typing import Any

from layerwright.core.processes import unpack
from layerwright_app.errors import explain, log_to


@dataclass
class Link:
    """A job's line to the window."""

    report: Callable[[object], None]
    stopped: Event = field(default_factory=Event)
    unpaused: Event = field(default_factory=Event)


def serve(commands: Any, answers: Any, log_path: str) -> None:
    """Does jobs in turn, and warms up while there are none."""
    log_to(log_path)
    link = Link(lambda report: answers.send(("report", report)))
    jobs: SimpleQueue[bytes] = SimpleQueue()
    Thread(target=_listen, args=(commands, jobs, link), daemon=True).start()
    chores = _warming()
    while True:
        if jobs.empty() and (chore := next(chores, None)):
            # A job that needs the same thing will report what is wrong with it.
            with suppress(Exception):
                chore()
            continue
        packed = jobs.get()
        try:
            answers.send(("done", unpack(packed)(link)))
        except Exception as error:
            answers.send(("failed", explain(error)))


def _listen(commands: Any, jobs: SimpleQueue[bytes], link: Link) -> None:
    # The pipe closes however the window's process ends, so no worker is ever left behind.
    with suppress(EOFError, OSError):
        while True:
            command, packed = commands.recv()
            if command == "job":
                link.stopped.clear()
                link.unpaused.set()
                jobs.put(packed)
            elif command == "pause":
                link.unpaused.clear()
            else:
                if command == "stop":
                    link.stopped.set()
                link.unpaused.set()
    os._exit(0)


def _warming() -> Iterator[Callable[[], object]]:
    yield partial(importlib.import_module, "layerwright_app.worker.jobs")
    yield lambda: importlib.import_module("layerwright.backends").warm_up()
    for module in ("duckdb", "sklearn.linear_model", "sklearn.metrics"):
        yield partial(importlib.import_module, module)
