"""Turning any exception into a sentence for the window. Tracebacks go to the log."""

import logging

from layerwright.core.errors import LayerwrightError

LOG_NAME = "log.txt"

log = logging.getLogger("layerwright_app")


def explain(error: BaseException) -> str:
    if isinstance(error, LayerwrightError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There isn't enough memory. Use less data, a smaller network or smaller batches."
    if isinstance(error, OSError) and error.filename:
        return f"Can't use {error.filename}: {error.strerror}."
    log.error("Unexpected error", exc_info=error)
    return f"Something went wrong ({type(error).__name__}: {error}). The details are in the log: Help, Show log."


def log_to(path: str) -> None:
    log.addHandler(logging.FileHandler(path, encoding="utf-8", delay=True))
    # The engine's notes are shown in the window, so they needn't be printed too.
    logging.getLogger("layerwright").addHandler(logging.NullHandler())
