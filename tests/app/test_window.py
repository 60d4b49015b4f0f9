"""What holds for the whole window: actions, text, themes, layout and starting."""

import os
import subprocess
import sys

import pytest
from PySide6.QtCore import QEvent, Qt, QTimer
from PySide6.QtGui import QKeySequence, QTextDocument
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QApplication,
    QComboBox,
    QGraphicsTextItem,
    QHeaderView,
    QLabel,
    QLineEdit,
    QSplitter,
    QWidget,
)

from layerwright.training import Progress
from layerwright_app import dialogs, system
from layerwright_app.actions import ACTIONS
from layerwright_app.theme import COLOURS, THEME
from layerwright_app.worker.jobs import Report
from tests.app.user import pick, type_into, write_table

linux_only = pytest.mark.skipif(not sys.platform.startswith("linux"), reason="Other systems ship what Qt needs.")


def rendered(html):
    document = QTextDocument()
    document.setHtml(html)
    return document.toPlainText()


def test_no_two_actions_share_a_shortcut(user):
    keys = [
        key.toString() for action in user.window.commands.values() for key in action.shortcuts() if not key.isEmpty()
    ]
    assert len(keys) == len(set(keys)) == sum(len(row.shortcut.split("; ")) for row in ACTIONS.values() if row.shortcut)
    assert QKeySequence("Ctrl+S") in user.window.commands["save"].shortcuts()


@pytest.mark.parametrize("page", ["start", "data", "network"])
def test_every_enabled_action_can_be_triggered_and_cancelled(user, table, page):
    if page != "start":
        user.drop(table)
    user.answers.give(*[None] * len(ACTIONS))
    before = user.project
    for key in ACTIONS.keys() - {"quit", "close", "train", "start_search"}:
        user.window.show_page(page)
        user.window.network.canvas.select(["input"])
        user.window.commands[key].trigger()
        user.settle()
        while user.document.history.canUndo():
            user.document.undo()
        user.settle()
    assert user.project == before


def test_names_that_look_like_html_stay_text(user, tmp_path):
    names = ("<b>x", 'a"b &c', "=1+1", "<i>grade", "<u>mass")
    user.drop(write_table(tmp_path / "a&b.csv", names=names))
    network = user.go("network")
    network.canvas.select(["input"])
    type_into(network.inspector.name, "<s>in")
    user.train(epochs=2)
    user.go("predict")
    user.drop(write_table(tmp_path / "other.csv"))
    user.finish_jobs()
    assert "<b>x" in user.window.predict.notice.text
    for page in user.window.tabs:
        user.go(page)
        assert all(label.textFormat() == Qt.TextFormat.PlainText for label in user.window.findChildren(QLabel))
    columns = user.window.data.columns.model()
    assert rendered(columns.index(0, 0).data(Qt.ItemDataRole.ToolTipRole)).startswith("<b>x")
    assert rendered(network.canvas.cards["<s>in"].toolTip()).startswith("<s>in")
    drawn = user.window.evaluate.plot.scene().items()
    assert "Actual <u>mass" in [item.toPlainText().strip() for item in drawn if isinstance(item, QGraphicsTextItem)]


@pytest.mark.parametrize(("key", "answer"), [(Qt.Key.Key_Return, "Save"), (Qt.Key.Key_Escape, None)])
def test_a_question_is_plain_text_and_its_keys_give_safe_answers(shown, key, answer):
    seen = []

    def reply():
        box = QApplication.activeModalWidget()
        seen.append((box.textFormat(), box.text().splitlines()[0]))
        QTest.keyClick(box, key)

    QTimer.singleShot(0, reply)
    assert dialogs.ask(shown(QWidget()), "<b>x?", "Detail.", "Save", "Discard") == answer
    assert seen == [(Qt.TextFormat.PlainText, "<b>x?")]


@pytest.mark.parametrize(
    ("typed", "kind", "saved"), [("a", "B (*.b)", "a.b"), ("a.a", "B (*.b)", "a.a"), ("v1.2", "A (*.a)", "v1.2.a")]
)
def test_a_file_to_save_gets_its_suffix_and_is_not_replaced_unasked(monkeypatch, tmp_path, typed, kind, saved):
    monkeypatch.setattr(dialogs.QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / typed), kind))
    monkeypatch.setattr(dialogs, "ask", lambda *_: None)
    assert dialogs.file_to_save(None, "", tmp_path, "A (*.a);;B (*.b)") == tmp_path / saved
    (tmp_path / saved).touch()
    assert dialogs.file_to_save(None, "", tmp_path, "A (*.a);;B (*.b)") == (
        tmp_path / saved if typed == saved else None
    )


def test_every_page_fits_a_small_screen_and_names_its_controls(opened):
    window = opened.window
    window.network.canvas.select(["input"])
    for page in window.tabs:
        opened.go(page)
        assert window.minimumSizeHint().boundedTo(window.size()) == window.minimumSizeHint()
        assert (window.width(), window.height()) == (1280, 720)
        for kind in (QAbstractButton, QLineEdit, QComboBox, QAbstractItemView):
            for control in window.findChildren(kind):
                if control.isVisible() and not isinstance(control, QHeaderView):
                    assert control.accessibleName() or (kind is QAbstractButton and control.text()), control


def contrast(first, second):
    def luminance(colour):
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in colour.getRgbF()[:3]]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    low, high = sorted(luminance(COLOURS[name]) + 0.05 for name in (first, second))
    return high / low


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_a_theme_is_legible_reaches_the_plots_and_is_remembered_with_the_layout(opened, new_user, table, theme):
    opened.window.commands[f"theme_{theme}"].trigger()
    pairs = [
        (ink, paper) for ink in ("text", "muted", "error") for paper in ("window", "panel", "accent_soft", "error_soft")
    ]
    assert all(contrast(*pair) >= 4.5 for pair in [*pairs, ("on_accent", "accent")])
    assert (opened.go("train").plot.grab().toImage().pixelColor(1, 1).lightness() > 128) == (theme == "light")
    splitter = opened.go("network").findChild(QSplitter)
    splitter.moveSplitter(300, 1)
    sizes = splitter.sizes()
    opened.leave()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    THEME.choose("system")
    user = new_user()
    user.drop(table)
    assert THEME.name == theme and user.go("network").findChild(QSplitter).sizes()[0] == sizes[0] == 300


@linux_only
def test_missing_system_libraries_are_named_by_package(monkeypatch):
    monkeypatch.setattr(system, "can_load", lambda library: library not in ("libEGL.so.1", "libxcb-cursor.so.0"))
    message = system.obstacle({"DISPLAY": ":0"})
    assert (
        "apt-get install libegl1 libxcb-cursor0\n" in message
        and "dnf install libglvnd-egl xcb-util-cursor\n" in message
    )
    assert "libxcb-cursor0" not in system.obstacle({"QT_QPA_PLATFORM": "offscreen"})


@linux_only
def test_without_a_display_the_command_says_so_instead_of_aborting():
    bare = {name: value for name, value in os.environ.items() if "DISPLAY" not in name and name != "QT_QPA_PLATFORM"}
    command = [sys.executable, "-c", "from layerwright.cli import main; raise SystemExit(main([]))"]
    result = subprocess.run(command, env=bare, capture_output=True, text=True)
    assert result.returncode == 2 and "There is no display" in result.stderr and "Traceback" not in result.stderr


def test_a_long_notice_does_not_enlarge_the_window(opened):
    opened.window.files.notice.say("Something went wrong. " * 40)
    opened.settle()
    assert (opened.window.width(), opened.window.height()) == (1280, 720)


def test_looking_through_the_tasks_leaves_the_project_as_it_was(opened):
    before, choice = opened.project, opened.window.header.task
    for title in ("Language modelling", "Object detection", "Anomaly detection", choice.currentText()):
        pick(choice, title)
        opened.settle()
    assert opened.project == before


def test_a_wide_table_shows_its_last_cell(user, tmp_path):
    rows = [
        [f"c{column}" for column in range(130)],
        *([str(row * column) for column in range(130)] for row in range(120)),
    ]
    (tmp_path / "wide.csv").write_text("\n".join(map(",".join, rows)))
    user.drop(tmp_path / "wide.csv")
    assert user.window.data.preview.rows.index(119, 129).data() == str(119 * 129)


def test_the_running_loss_is_drawn_before_an_epoch_ends(opened, monkeypatch):
    window, submitted = opened.window, []
    monkeypatch.setattr(window.worker, "submit", submitted.append)
    opened.start_training()
    assert window.train.plot.placeholder.isVisible()
    for share, mean in ((0.25, 4.0), (0.5, 3.0)):
        submitted[0].report(Report(Progress("step", epoch=1, loss=mean, epoch_share=share)))
    (steps,) = window.train.plot.series
    submitted[0].done(None)
    assert (steps.x.tolist(), steps.y.tolist()) == ([0.25, 0.5], [4.0, 2.0])
