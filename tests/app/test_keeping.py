"""Nothing is lost: asking, autosave and recovery, two windows, and data that moves or changes."""

import subprocess
import sys

import psutil
import pytest
from PySide6.QtCore import Qt

from layerwright.workflows import Project
from tests.app.user import CONTROL, PATIENCE, write_table

# With no `if __name__ == "__main__"`, as a user may well write it.
WINDOW_THAT_TRAINS = """
import sys
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication
from layerwright_app.main import main

def step():
    window = next(w for w in QApplication.topLevelWidgets() if hasattr(w, "trainer"))
    document, trainer = window.document, window.trainer
    if not document.is_busy and not trainer.is_active and not document.runs:
        document.edit("Change", training=document.project.training.replace(epochs=10**7, patience=None))
        window.start_training()
    elif trainer.phase == "running" and not document.runs:
        trainer.stop()
    elif not trainer.is_active and document.runs:
        window.start_training(resume=True)
    elif trainer.phase == "running":
        print("training", flush=True)

application = QApplication([])
timer = QTimer(interval=50, timeout=step)
timer.start()
QTimer.singleShot(int(sys.argv[2]), lambda: application.exit(1))
main(sys.argv[1])
"""


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_window_leaves_no_process_and_its_work_is_recovered(new_user, qtbot, table, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(WINDOW_THAT_TRAINS)
    with subprocess.Popen([sys.executable, script, table, str(PATIENCE)], stdout=subprocess.PIPE, text=True) as window:
        try:
            assert window.stdout.readline() == "training\n"
            children = psutil.Process(window.pid).children(recursive=True)
            bystander = new_user()
            assert not bystander.window.files.recovery_notice.isVisible()
        finally:
            window.kill()
    assert children
    qtbot.waitUntil(lambda: all(map(has_ended, children)), timeout=PATIENCE)

    new_user().leave()
    user = new_user()
    assert "parts.csv" in user.window.files.recovery_notice.text
    user.click("Recover")
    user.settle()
    assert user.project.training.epochs == 10**7 and user.window.isWindowModified()
    assert user.window.commands["resume"].isEnabled()
    assert Project.open(user.save_as(tmp_path / "kept.lwproj")).runs()[0].can_resume
    user.leave()
    assert not new_user().window.files.recovery_notice.isVisible()


def test_edits_are_autosaved_and_recovered_into_their_own_file(opened, new_user, tmp_path):
    path = opened.save_as(tmp_path / "parts.lwproj")
    opened.set_training(epochs=7)
    autosave = opened.document.autosave
    opened.wait((autosave.folder / "autosave.json").exists)
    autosave.release()  # As the system does when a process dies.
    user = new_user()
    user.click("Recover")
    user.settle()
    assert Project.open(path).training.epochs != 7
    user.press(Qt.Key.Key_S, CONTROL)
    assert Project.open(path).training.epochs == 7


@pytest.mark.parametrize("leaving", ["close", "drop", "quit"])
def test_unsaved_edits_are_asked_about(opened, tmp_path, leaving):
    other, path = write_table(tmp_path / "other.csv"), tmp_path / "parts.lwproj"
    leave = {
        "close": lambda: opened.press(Qt.Key.Key_W, CONTROL),
        "drop": lambda: opened.drop(other),
        "quit": opened.window.close,
    }[leaving]
    opened.set_training(epochs=7)
    for refusal in ([None], ["Save", None], ["Save", other / "not a folder.lwproj"]):
        opened.answers.give(*refusal)
        leave()
        assert opened.window.isVisible() and opened.project.training.epochs == 7
    assert "Can't write" in opened.window.files.notice.text
    opened.answers.give("Save", path)
    leave()
    assert Project.open(path).training.epochs == 7
    assert not opened.window.isVisible() or opened.project.path is None


def test_two_windows_on_one_project_do_not_overwrite_each_other(opened, new_user, tmp_path):
    path, other = opened.save_as(tmp_path / "parts.lwproj"), new_user()
    other.drop(path)
    other.set_training(epochs=11)
    other.press(Qt.Key.Key_S, CONTROL)
    opened.activate()
    opened.set_training(epochs=22)
    opened.answers.give(None)
    opened.press(Qt.Key.Key_S, CONTROL)
    assert Project.open(path).training.epochs == 11 and opened.window.isWindowModified()
    opened.answers.give("Save as…", tmp_path / "mine.lwproj")
    opened.press(Qt.Key.Key_S, CONTROL)
    assert [Project.open(each).training.epochs for each in (path, tmp_path / "mine.lwproj")] == [11, 22]
    opened.press(Qt.Key.Key_Z, CONTROL)
    assert opened.project.path.name == "mine.lwproj"


def test_missing_data_is_noticed_and_located_again(user, table, tmp_path):
    saved = Project.from_data(table, "grade").save(tmp_path / "parts.lwproj")
    moved = table.rename(tmp_path / "moved.csv")
    user.drop(saved.path)
    assert "is missing" in user.window.data.notice.text
    user.answers.give(moved)
    user.click("Locate…")
    user.settle()
    assert user.project.data.path == moved and user.project.fingerprint == saved.fingerprint
    assert not user.window.data.notice.isVisible()


def test_changed_data_is_noticed_on_opening_and_while_open(user, table, tmp_path):
    saved = Project.from_data(table, "grade").save(tmp_path / "parts.lwproj")
    write_table(table, rows=200)
    user.drop(saved.path)
    notice = user.window.files.notice
    assert "has changed" in notice.text and user.window.isWindowModified()
    write_table(table, rows=100)
    user.wait(lambda: "since it was read" in notice.text)
    user.settle()
    user.click("Reload")
    user.settle()
    assert user.document.table.row_count == 100 and user.project.targets == ("grade",)


def test_a_damaged_project_is_refused_and_the_open_one_stays(opened, tmp_path):
    before, path = opened.project, tmp_path / "damaged.lwproj"
    path.write_text('{"format": "layerwright-project", "vers')
    opened.drop(path)
    assert "damaged" in opened.window.files.notice.text and opened.project == before
