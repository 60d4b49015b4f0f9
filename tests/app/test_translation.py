"""Translation in the window."""

from tests.data.samples import write_columns
from tests.tasks.test_translation import pairs


def test_a_table_of_pairs_trains_and_a_text_can_be_tried(user, tmp_path):
    user.drop(write_columns(tmp_path / "pairs.csv", pairs(200)))
    assert (user.project.task, user.project.targets) == ("translation", ("spanish",))
    user.train(epochs=6)
    assert user.go("evaluate").views.tabText(0) == "Some translations"
    trial = user.go("predict").trial
    trial.text.setPlainText("red cat")
    user.click("Try")
    user.finish_jobs()
    assert set(trial.answer.toPlainText().split()) & set(" ".join(pairs(20)["spanish"]).split())
