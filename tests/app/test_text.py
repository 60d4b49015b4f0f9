"""Text in the window: from a dropped file to the box that tries the model."""

import pytest

from layerwright_app.pages.trying import TextTrial
from layerwright_resources.examples.texts import requests, write_fables
from tests.data.samples import write_columns


@pytest.mark.parametrize("task", ["text_classification", "language_modeling"])
def test_a_dropped_file_trains_and_answers(user, tmp_path, task):
    if task == "language_modeling":
        write_fables(path := tmp_path / "fables.txt", 30)
    else:
        path = write_columns(tmp_path / "messages.csv", requests(150))
    user.drop(path)
    assert user.project.task == task
    tabs = user.go("data").tabs
    user.wait(lambda: "Texts as tokens" in map(tabs.tabText, range(tabs.count())))
    user.train(epochs=2)
    trial = user.go("predict").findChild(TextTrial)
    trial.text.setPlainText("Zażółć 🙂 my parcel")
    user.click("Try")
    user.finish_jobs()
    assert trial.answer.toPlainText() and not trial.notice.text
