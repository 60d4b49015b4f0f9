"""Starting other processes, and sending them work."""

import multiprocessing
import pickle
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any

SPAWN = multiprocessing.get_context("spawn")


def start_process(target: Callable[..., object], *arguments: object) -> BaseProcess:
    process = SPAWN.Process(target=_run, args=(target, *arguments), daemon=True)
    # Else spawning runs the user's script again in the new process.
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        process.start()
    finally:
        sys.modules["__main__"] = main
    return process


def _run(target: Callable[..., object], *arguments: object) -> None:
    # Ctrl-C reaches the whole group of processes, and is the parent's to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A daemon may start no processes, lest they be orphaned. Ours end by themselves when their pipes close.
    multiprocessing.current_process().daemon = False
    target(*arguments)


def pack(work: object) -> bytes:
    """With the user's own layers, losses and so on: by value where they can't be imported, as from a notebook."""
    import cloudpickle

    from layerwright.core.properties import Component

    components = []
    for family in Component.__subclasses__():
        for component in (family.registry[kind] for kind in family.registry):
            if not component.__module__.startswith("layerwright."):
                # Of a class that is defined in a function, pydantic keeps all that function's variables.
                component.__pydantic_parent_namespace__ = None
                # Each by itself, so that one which can't make the journey spoils only the work that uses it.
                with suppress(Exception):
                    components.append(cloudpickle.dumps(component))
    return cloudpickle.dumps((components, work))


def unpack(packed: bytes) -> Any:
    components, work = pickle.loads(packed)
    for each in components:
        with suppress(Exception):
            component = pickle.loads(each)
            component.registry.register(component)
    return work
