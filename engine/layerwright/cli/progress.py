"""Progress and notices, on standard error."""

import ctypes
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from layerwright.training import Progress

_SECONDS_BETWEEN_LINES = 5.0


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since the progress bar swaps the stream to keep lines above itself.
        print(record.getMessage(), file=sys.stderr)


@contextmanager
def notices() -> Iterator[None]:
    """Prints what the engine decides and finds."""
    logger, handler = logging.getLogger("layerwright"), _Notices()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def native_output_diverted() -> Iterator[None]:
    """Sends what compiled libraries print to standard error, where it can't spoil the result."""
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
        os.dup2(results, 1)
        os.close(results)


class TrainingDisplay(ExitStack):
    """A bar on a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        super().__init__()
        self._last_line = ("", 0.0)
        columns = (BarColumn(24), TextColumn("{task.description}", markup=False))
        self._bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
        self._task = self._bar.add_task("reading the data", total=None)
        self.enter_context(notices())
        if not self._bar.disable:
            self.enter_context(self._bar)

    def on_progress(self, progress: "Progress") -> None:
        if progress.stage == "compiling":
            text = "compiling kernels (only the first time)"
        else:
            text = (
                f"epoch {progress.epoch}"
                + (f"/{progress.epochs}" if progress.epochs else "")
                + f"  loss {progress.loss:.4g}"
            )
            if progress.validation_loss is not None:
                text += f"  validation {progress.validation_loss:.4g}"
            text += f"  {progress.samples_per_second:,.0f} samples/s  {progress.seconds_left:.0f} s left"
        self._bar.update(self._task, description=text, total=1, completed=progress.fraction)
        stage, now = "compiling" if progress.stage == "compiling" else "training", time.monotonic()
        if self._bar.disable and (stage != self._last_line[0] or now > self._last_line[1] + _SECONDS_BETWEEN_LINES):
            print(text, file=sys.stderr, flush=True)
            self._last_line = (stage, now)
