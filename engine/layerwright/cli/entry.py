"""Chooses between the window and a command, and turns errors into messages and exit statuses."""

import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from layerwright.core.errors import FileError, LayerwrightError, unknown_name

BAD_INPUT = 2
INTERRUPTED = 130

# At Python's usual rate, a fifth of the time of importing goes to searching new classes for garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_COMMAND_MODULES = ("commands", "text", "pretrained", "analysis", "search", "export")


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command line and returns its exit status."""
    if arguments is None:
        _restart_if_misread()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8" if stream.encoding == "ascii" else None, errors="backslashreplace")
    try:
        return _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except LayerwrightError as error:
        print(f"Error: {error}", file=sys.stderr)
        return BAD_INPUT
    except MemoryError:
        print("Error: there isn't enough memory. Use less data, a smaller network or smaller batches.", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED


def _restart_if_misread() -> None:
    """Under an ASCII locale, only UTF-8 mode lets arguments with other characters serve as both names and paths."""
    if sys.getfilesystemencoding() == "ascii" and not "".join(sys.argv).isascii() and os.getenv("PYTHONUTF8") != "1":
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})


def _dispatch(arguments: list[str]) -> int:
    from layerwright.cli.options import app

    for module in _COMMAND_MODULES:
        importlib.import_module(f"layerwright.cli.{module}")
    commands = [command.name or command.callback.__name__ for command in app.registered_commands if command.callback]
    first = arguments[0] if arguments else None
    if first is not None and (first in commands or first.startswith("-")):
        try:
            app(arguments, prog_name="layerwright")
        except SystemExit as ending:
            return int(ending.code or 0)
        return 0
    if first is not None and not Path(first).exists():
        hint = "" if Path(first).suffix else f" {unknown_name('command', first, commands)}"
        raise FileError(f"There is no file {first}.{hint}")
    if len(arguments) > 1:
        raise LayerwrightError(
            f"The window opens one file and takes no options. The commands are {', '.join(commands)}."
        )
    return int(importlib.import_module("layerwright_app.main").main(first))
