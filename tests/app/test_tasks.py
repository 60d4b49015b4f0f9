"""Tasks with settings and results of their own, in the window."""

from tests.app.user import pick, type_into
from tests.data.samples import read_rows, write_columns
from tests.tasks.test_forecasting import demand


def test_anomaly_detection(opened, table):
    user, header = opened, opened.window.header
    pick(header.task, "Anomaly detection")
    user.settle()
    assert header.target.currentText() == "(none)" and not user.document.data_error
    type_into(user.go("data").task_settings.editors["false_alarm_rate"], "0.2")
    user.settle()
    user.train(epochs=2)
    views = user.go("evaluate").views
    assert [views.tabText(index) for index in range(views.count())] == ["Anomaly scores", "Strangest rows"]
    page = user.go("predict")
    user.drop(table)
    user.finish_jobs()
    user.wait(lambda: page.predictions)
    assert 0.05 < page.predictions["prediction"].mean() < 0.4


def test_forecasting(user, tmp_path):
    user.drop(table := write_columns(tmp_path / "demand.csv", demand()))
    pick(user.window.header.task, "Forecasting")
    user.settle()
    type_into(user.go("data").task_settings.editors["horizon"], "4")
    user.settle()
    assert user.project.graph.shape("output") == (4,)
    user.train(epochs=1)
    assert [each.name for each in user.go("evaluate").plot.series] == ["Actual", "Forecast"]
    page = user.go("predict")
    user.drop(table)
    user.wait(lambda: page.predictions)
    user.answers.give(tmp_path / "next.csv")
    user.click("Save predictions")
    user.settle()
    assert len(read_rows(tmp_path / "next.csv")) == 1 + 4
    user.click("Backtest")
    user.wait(lambda: page.predictions)
    assert len(page.predictions) == 300


def test_uncertainty_is_added_on_request(opened, table):
    opened.train(epochs=1)
    page = opened.go("predict")
    opened.click("Uncertainty")
    opened.drop(table)
    opened.wait(lambda: page.predictions)
    assert list(page.predictions.columns) == ["prediction", "lower", "upper", "outside_range"]
