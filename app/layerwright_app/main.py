"""Opens the window."""

import gc
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from layerwright_app.system import obstacle

if TYPE_CHECKING:
    from layerwright_app.window import Window

_CANNOT_START = 2
_COLLECT_SECONDS = 0.5
_SWITCH_SECONDS = 0.0002


def main(path: str | Path | None = None) -> int:
    """Shows the window, with a project or a table if given, and returns an exit status once it is closed."""
    if reason := obstacle():
        print(reason, file=sys.stderr)
        return _CANNOT_START
    from PySide6.QtWidgets import QApplication

    from layerwright_app.errors import explain

    application = QApplication.instance() or QApplication(["layerwright"])
    application.setApplicationName("Layerwright")
    try:
        window = open_window(home_folder())
    except OSError as error:
        print(f"{explain(error)} Set LAYERWRIGHT_HOME to a folder that can be written.", file=sys.stderr)
        return _CANNOT_START
    if path is not None:
        window.files.open(Path(path))
    earlier_hook, sys.excepthook = sys.excepthook, lambda _, error, __: window.files.notice.say(explain(error))
    # Python's own handler would wait for Qt's loop. The autosave covers this as it does a crash.
    earlier_handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        return application.exec()
    finally:
        sys.excepthook = earlier_hook
        signal.signal(signal.SIGINT, earlier_handler)
        gc.unfreeze()
        gc.enable()


def home_folder() -> Path:
    """Where settings, autosaves and the log are kept."""
    from platformdirs import user_data_path

    return Path(os.environ.get("LAYERWRIGHT_HOME") or user_data_path("layerwright", appauthor=False)).resolve()


def open_window(home: Path) -> "Window":
    from pyqtgraph.util.garbage_collector import GarbageCollector

    from layerwright_app.errors import LOG_NAME, log_to
    from layerwright_app.window import Window

    window = Window(home)
    log_to(str(home / LOG_NAME))
    window.show()
    window.worker.start()
    # Left to itself, Python would also collect Qt's objects from the background thread, which crashes Qt.
    window.collector = GarbageCollector(_COLLECT_SECONDS)  # type: ignore[attr-defined]
    gc.freeze()
    # Each call into Qt gives up the GIL, and gets it back from the background thread only after this long.
    sys.setswitchinterval(_SWITCH_SECONDS)
    return window
