"""The Data page."""

import threading

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from layerwright.data import Column, Table, read_table
from layerwright.data.relations import correlation
from layerwright.tasks import TASKS
from layerwright_app import document
from layerwright_app.pages.columns import CORRELATION, KIND, MISSING, ROLE
from layerwright_resources.examples import EXAMPLES
from tests.app.user import CONTROL, LEFT, pick, type_into


def choose_in_cell(user, row, part, text):
    view = user.window.data.columns
    index = view.model().index(row, part)
    QTest.mouseClick(view.viewport(), LEFT, pos=view.visualRect(index).center())
    pick(view.indexWidget(index), text)
    user.settle()


def test_roles_and_types_are_changed_in_place_and_the_network_follows(opened):
    before = opened.project
    choose_in_cell(opened, 0, ROLE, "ignore")
    assert opened.project.columns[0].role == "ignore"
    assert opened.project.graph.shape("input")[0] == before.graph.shape("input")[0] - 1
    choose_in_cell(opened, 1, KIND, "category")
    assert opened.project.columns[1].kind == "category"
    for _ in range(2):
        opened.press(Qt.Key.Key_Z, CONTROL)
    assert opened.project == before and not opened.window.isWindowModified()


def test_what_the_reader_decided_and_skipped_is_shown_and_can_be_changed(user, tmp_path):
    lines = [f"{row},5;{row % 7};{2 * row},25" for row in range(1, 40)]
    lines[3] = "4,5;;8,25"
    path = tmp_path / "export.csv"
    path.write_text("\n".join(["Measurements of May", "", "x;k;y", *lines]), "cp1252")
    user.drop(path)
    page, cells = user.window.data, user.window.data.columns.model()
    assert page.reading.editors["separator"].currentText() == "auto: semicolon"
    assert page.reading.editors["header_row"].placeholderText() == "auto: 3"
    assert "decimal comma" in page.notes.text() and all(note in page.notes.text() for note in user.document.table.notes)
    assert (cells.index(1, MISSING).data(), cells.index(0, CORRELATION).data()) == ("1", "1.00")

    type_into(page.reading.editors["footer_rows"], "9")
    user.settle()
    assert user.document.table.row_count == 30
    assert user.project.open(user.save_as(tmp_path / "p.lwproj")).read_table().row_count == 30
    user.press(Qt.Key.Key_Z, CONTROL)
    assert page.preview.model().rowCount() == 39


def test_the_split_and_its_seed_are_changed(opened):
    page, before = opened.window.data, opened.document.prepared.split
    type_into(page.chance.editors["seed"], "3")
    opened.settle()
    assert set(opened.document.prepared.split.validation) != set(before.validation)
    type_into(page.split.editors["test"], "0.2")
    opened.settle()
    assert page.parts.text() == "195 training, 45 validation, 60 test rows"


def test_a_file_that_cannot_be_read_says_why_and_its_options_can_be_put_right(opened):
    page = opened.window.data
    type_into(page.reading.editors["sheet"], "2")
    opened.settle()
    assert "isn't a workbook" in page.notice.text
    opened.start_training()
    assert opened.window.page_name == "data" and not opened.window.trainer.is_active
    type_into(page.reading.editors["sheet"], "")
    opened.settle()
    assert not page.notice.isVisible() and opened.project.targets == ("mass",)


def test_a_million_rows_are_read_off_the_event_loop_and_fetched_as_they_are_seen(user, tmp_path, monkeypatch):
    path = tmp_path / "large.csv"
    path.write_text("x,y\n" + "".join(f"{row % 1000}.5,{row % 77}.25\n" for row in range(1000)) * 1000)
    gate, fetched, rows = threading.Event(), [], Table.rows
    monkeypatch.setattr(document, "read_table", lambda *arguments: gate.wait(60) and read_table(*arguments))
    monkeypatch.setattr(Table, "rows", lambda *arguments: fetched.append(arguments[-1]) or rows(*arguments))
    user.window.files.open(path)
    user.go("train")
    assert user.document.is_busy and "Reading" in user.window.footer.activity.text()
    gate.set()
    user.settle()
    page = user.go("data")
    page.tabs.setCurrentWidget(page.preview)
    page.preview.scrollToBottom()
    page.preview.grab()
    assert page.preview.model().index(999_999, 0).data() == "999.5"
    assert sum(fetched) < 1000


def test_editing_and_saving_while_an_edit_is_worked_out_loses_nothing(opened, tmp_path):
    pick(opened.window.header.target, "grade")
    opened.document.edit("Change the seed", seed=7)
    opened.answers.give(tmp_path / "p.lwproj")
    opened.window.commands["save"].trigger()
    saved = opened.project.open(tmp_path / "p.lwproj")
    assert (saved.targets, saved.seed) == (("grade",), 7)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.title)
def test_each_example_opens_ready_to_train(user, example):
    user.click(example.title)
    user.wait(lambda: user.document.table)
    user.settle()
    assert example.description.startswith(TASKS[user.project.task].title) and user.project.task == example.task
    assert dict(user.project.task_settings).items() >= example.settings.items()
    assert user.document.prepared and not user.document.problems


def test_correlations_agree_with_scipy():
    from scipy import stats

    random = np.random.default_rng(0)
    x = random.normal(size=500)
    y, group, side = -x + random.normal(size=500), np.digitize(x, [-1, 0.5]), x + random.normal(size=500) > 0
    table = read_table({"x": x.tolist(), "y": y.tolist(), "group": group.tolist(), "side": side.tolist()})
    columns = {name: Column(name=name, kind="number" if name in "xy" else "category") for name in table.names}
    f = stats.f_oneway(*(y[group == each] for each in range(3))).statistic
    expected = {
        ("x", "y"): stats.pearsonr(x, y).statistic,
        ("y", "group"): np.sqrt(2 * f / (2 * f + 497)),
        ("group", "side"): stats.contingency.association(stats.contingency.crosstab(group, side).count),
    }
    for (first, second), value in expected.items():
        assert correlation(table, columns[first], columns[second]) == pytest.approx(value)
