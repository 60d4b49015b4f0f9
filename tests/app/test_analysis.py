"""The views of the Evaluate page, and the Explore page."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from layerwright_app.theme import SERIES
from layerwright_app.widgets.freedoms import HELD, HIGH
from layerwright_app.widgets.plots import Plot, Series
from tests.app.user import LEFT, pick, type_into, write_table
from tests.data.samples import read_rows


def show_tab(tabs, text):
    index = [tabs.tabText(index) for index in range(tabs.count())].index(text)
    QTest.mouseClick(tabs.tabBar(), LEFT, pos=tabs.tabBar().tabRect(index).center())
    QApplication.processEvents()
    return tabs.currentWidget()


def click_cell(view, row, column):
    QTest.mouseClick(view.viewport(), LEFT, pos=view.visualRect(view.model().index(row, column)).center())


def test_cells_thresholds_and_the_report(opened, tmp_path):
    user = opened
    pick(user.window.header.target, "grade")
    user.settle()
    user.train(epochs=5)
    page = user.go("evaluate")
    for other in (None, write_table(tmp_path / "other.csv", rows=60, seed=1)):
        if other:
            user.drop(other)
            user.finish_jobs()
        matrix = show_tab(page.views, "Confusion")
        click_cell(matrix.cells, 1, 1)
        user.settle()
        data, shown = read_rows(other or user.project.data.path), matrix.samples.rows.block(0, 0)
        assert len(shown) == matrix.matrix.counts[1, 1] and matrix.caption.text().endswith("wide predicted as wide")
        assert all(data[int(row[0])][3] == "wide" and data[int(row[0])][0] == row[1] for row in shown)
    for suffix in ("svg", "csv"):
        user.answers.give(tmp_path / f"matrix.{suffix}")
        user.click("Save plot")
    assert read_rows(tmp_path / "matrix.csv")[-1] == ["wide", "wide", str(len(shown))]
    assert "wide" in (tmp_path / "matrix.svg").read_text("utf-8")

    curves = show_tab(page.views, "Curves")
    assert curves.field.text() == "0.5"
    QTest.keyClick(curves.slider, Qt.Key.Key_Home)
    assert (curves.figures["recall"].value.text(), *page.plot.series[-1].x) == ("1", 1)
    type_into(curves.field, "0.9")
    user.click("Calibration")
    assert page.plot.series[-1].x.tolist() == [0.9, 0.9]
    user.answers.give(tmp_path / "report.html")
    user.click("Save report")
    user.finish_jobs()
    assert all(part in (tmp_path / "report.html").read_text("utf-8") for part in ("60 rows of other.csv", "by epoch"))


def test_exploring_a_model(opened, tmp_path):
    user = opened
    user.train(epochs=15)
    page = user.go("explore")
    user.click("Measure")
    user.finish_jobs()
    assert list(page.importance.finding.losses)[-1] == "grade"
    for suffix in ("png", "svg", "csv"):
        user.answers.give(tmp_path / f"bars.{suffix}")
        user.click("Save plot")
    assert read_rows(tmp_path / "bars.csv")[-1][0] == "grade" and (tmp_path / "bars.png").stat().st_size

    pick(show_tab(page.tabs, "Response").input, "width")
    user.finish_jobs()
    assert page.plot.series[0].y[-1] > 2 * page.plot.series[0].y[0]

    panel = show_tab(page.tabs, "Optimise")
    for row, column, text in ((0, HIGH, "3"), (1, HELD, "2")):
        click_cell(panel.inputs, row, column)
        type_into(user.window.focusWidget(), text)
        QApplication.processEvents()
    user.click("Optimise")
    user.finish_jobs()
    assert [panel.finding[name] for name in ("length", "width", "material")] == [3, 2, "steel"]
    user.click("Add goal")
    pick(panel.goals[1].aim, "Minimise")
    user.click("Optimise")
    user.finish_jobs()
    user.answers.give(tmp_path / "front.csv")
    user.click("Save table…")
    assert len(read_rows(tmp_path / "front.csv")) - 1 == len(page.plot.series[0].x) > 10
    QTest.keyClicks(panel.constraints, "length + width >= 6")
    user.click("Optimise")
    user.finish_jobs()
    assert "No inputs satisfy" in panel.notice.text and panel.finding is None

    panel = show_tab(page.tabs, "Cross-validation")
    panel.folds.setValue(100)
    user.click("Cross-validate")
    user.wait(lambda: panel.finding)
    user.click("Stop the analysis")
    assert not user.window.worker.busy and "of 100 folds" in panel.title.text()


def test_the_legend_covers_no_point(shown):
    plot, x = shown(Plot("Curves", "x", "y")), np.arange(3.0)
    plot.resize(420, 300)
    plot.show_series([Series(f"A rather long name {index}", x, x, SERIES[0]) for index in range(5)])
    QApplication.processEvents()
    area = plot.getViewBox().sceneBoundingRect()
    for _, text in plot.getPlotItem().legend.items:
        name = text.item.sceneBoundingRect()
        assert name.bottom() <= area.top() + 2 and name.right() <= plot.width()
