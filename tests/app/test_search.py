"""The Search page."""

import psutil
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from tests.app.user import CONTROL, LEFT, pick, type_into


def test_searching_stopping_adopting_and_undoing(opened, new_user, tmp_path):
    user, path = opened, tmp_path / "parts.lwproj"
    user.set_training(epochs=3)
    page, before = user.go("search"), user.project
    searcher = page.searcher
    assert page.vary.toPlainText().startswith("width=0.25..2\ndepth=1..5")
    page.vary.setPlainText("widht=0.1..0.5")
    assert "Did you mean 'width'" in page.problem.text()
    page.vary.setPlainText("width=0.1..0.5")
    pick(page.more, "optimizer.rate")
    type_into(page.form.editors["workers"], "1")
    type_into(page.form.editors["trials"], "1000")
    user.click("Start search")
    user.wait(lambda: not searcher.is_active or (searcher.shown and len(searcher.shown.ended) >= 3))
    helpers = psutil.Process(searcher.worker.pid).children()
    user.click("Stop search")
    user.wait(lambda: not searcher.is_active)
    found = searcher.shown
    assert helpers and not any(each.is_running() for each in helpers)
    assert not searcher.error and "Start again to go on" in page.notice.text
    assert page.trials.rows.row_count == len(found.trials) and len(page.plot.series[0].x) == len(found.scored)

    trial = found.trial(3)
    cell = page.trials.visualRect(page.trials.rows.index(found.ranked.index(trial), 0))
    QTest.mouseClick(page.trials.viewport(), LEFT, pos=cell.center())
    user.click("Adopt this one")
    user.settle()
    assert user.project.training.optimizer.rate == trial.values["optimizer.rate"]
    assert user.project.graph.parameter_count == trial.parameters
    assert "is now trial 3" in page.notice.text
    user.press(Qt.Key.Key_Z, CONTROL)
    assert user.project == before and user.document.is_modified
    user.save_as(path)
    assert not user.document.is_modified and searcher.shown.trials == found.trials
    user.leave()

    again = new_user()
    again.drop(path)
    page = again.go("search")
    again.settle()
    assert page.searcher.shown.trials == found.trials
    assert page.vary.toPlainText().splitlines() == list(found.settings.vary)
    # The window may be closed in the middle of a search, and leaves no process.
    again.click("Start search")
    again.wait(lambda: page.searcher.has_begun)
    assert page.searcher.shown.folder == path.with_suffix(".search") / found.name
