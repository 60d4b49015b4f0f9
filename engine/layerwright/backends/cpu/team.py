"""The threads that help the calling thread to replay programs. They hold the GIL only to fall asleep and wake."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import numpy as np

from layerwright.backends.cpu import native
from layerwright.backends.cpu.kernels import format as f
from layerwright.backends.cpu.kernels.catalogue import NumbaKernel
from layerwright.backends.cpu.processor import host
from layerwright.core.devices import MAX_THREADS
from layerwright.core.memory import aligned_zeros

REPLAY = NumbaKernel("replay", "enter")


def _waiting_functions() -> tuple[int, int, int]:
    """The system's functions to yield and to sleep, and the latter's argument for a short nap."""
    if sys.platform == "win32":
        functions, nap = (ctypes.windll.kernel32.SwitchToThread, ctypes.windll.kernel32.Sleep), 1
    else:
        functions, nap = (ctypes.CDLL(None).sched_yield, ctypes.CDLL(None).usleep), 20
    give_way, sleep = (ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions)
    return give_way, sleep, nap


class Team:
    def __init__(self) -> None:
        (address,) = native.load([REPLAY], host())
        self._enter: Callable[[int, int], None] = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(address)
        self._board = aligned_zeros(8 * (f.CLAIMS + MAX_THREADS * f.LINE)).view(np.int64)
        self._board[[f.YIELD, f.SLEEP, f.SLEEP_ARGUMENT]] = _waiting_functions()
        self._board_address = self._board.ctypes.data
        self._roles = np.arange(-1, MAX_THREADS, dtype=np.int64)
        self._alone = self._roles.ctypes.data
        self._busy = threading.Lock()
        self._alarms: list[threading.Lock] = []

    def replay(self, run_address: int, threads: int) -> None:
        """If another network has the team, the caller works alone, to the same result."""
        if threads == 1 or self._busy.locked():
            self._enter(run_address, self._alone)
            return
        with self._busy:
            while len(self._alarms) < threads - 1:
                self._recruit()
            for alarm in self._alarms[: threads - 1]:
                if alarm.locked():
                    alarm.release()
            self._board[f.RUN] = run_address >> 2
            self._enter(self._board_address, self._alone + 8)

    def _recruit(self) -> None:
        alarm, role = threading.Lock(), self._alone + 8 * (len(self._alarms) + 2)
        self._alarms.append(alarm)

        def assist() -> None:
            while alarm.acquire():
                self._enter(self._board_address, role)

        # If the system grants no more threads, the others take this one's tasks.
        with suppress(RuntimeError):
            threading.Thread(target=assist, name=f"layerwright-{len(self._alarms)}", daemon=True).start()


@cache
def team() -> Team:
    return Team()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=team.cache_clear)  # a forked process inherits none of the threads
