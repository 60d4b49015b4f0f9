"""Tasks with settings and results of their own, in the window."""

from tests.app.user import pick, type_into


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
