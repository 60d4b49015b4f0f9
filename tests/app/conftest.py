import gc
import multiprocessing
import os
import threading

os.environ["QT_QPA_PLATFORM"] = "offscreen"

import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication, QWidget

from layerwright_app import dialogs
from layerwright_app.window import Window
from tests.app.user import Answers, User, write_table


@pytest.fixture(autouse=True)
def home(tmp_path, tmp_path_factory, pytestconfig, monkeypatch):
    """Takes the place of the user's own folders for settings, autosaves and compiled kernels."""
    if "LAYERWRIGHT_CACHE" not in os.environ:
        cache = getattr(pytestconfig, "cache", None)
        monkeypatch.setenv(
            "LAYERWRIGHT_CACHE", str(cache.mkdir("kernels") if cache else tmp_path_factory.getbasetemp())
        )
    monkeypatch.setenv("LAYERWRIGHT_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def no_leaks(qapp, caplog):
    """Also fails a test in which the window met an error that it didn't expect."""
    threads, processes = set(threading.enumerate()), set(multiprocessing.active_children())
    # As in the application, Qt's objects are collected only in the window's thread.
    gc.disable()
    yield
    qapp.processEvents()
    qapp.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.enable()
    gc.collect()
    ours = [w for w in QApplication.allWidgets() if type(w).__module__.startswith("layerwright_app")]
    assert not ours
    assert not [t for t in set(threading.enumerate()) - threads if t.name.startswith("window")]
    assert set(multiprocessing.active_children()) <= processes
    assert not [record for record in caplog.get_records("call") if record.name == "layerwright_app"]


@pytest.fixture
def answers(monkeypatch):
    """What the user will say in dialogs."""
    answers = Answers()
    monkeypatch.setattr(dialogs, "ask", answers.ask)
    monkeypatch.setattr(dialogs, "file_to_open", answers.file)
    monkeypatch.setattr(dialogs, "file_to_save", answers.file)
    monkeypatch.setattr(dialogs, "folder_to_open", answers.file)
    return answers


@pytest.fixture
def new_user(no_leaks, qtbot, home, answers):
    """Opens a window each time that it is called."""
    users = []

    def start():
        users.append(User(Window(home), qtbot, answers))
        return users[-1]

    yield start
    for user in users:
        user.leave()


@pytest.fixture
def user(new_user):
    return new_user()


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "parts.csv")


@pytest.fixture
def opened(user, table):
    """A user who has dropped a table on the window."""
    user.drop(table)
    return user


@pytest.fixture
def shown(no_leaks):
    """Shows a lone widget, and deletes it afterwards."""
    widgets: list[QWidget] = []

    def show(widget):
        widgets.append(widget)
        widget.show()
        return widget

    yield show
    for widget in widgets:
        widget.deleteLater()
