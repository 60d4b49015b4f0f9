"""Image classification in the window."""

from tests.data.pictures import write_classes


def test_a_dropped_folder_trains_and_predicts(user, tmp_path):
    user.drop(folder := write_classes(tmp_path / "stripes"))
    assert user.project.task == "image_classification" and not user.document.data_error
    assert user.train(epochs=12, batch_size=8).evaluation.metrics["accuracy"] == 1
    page = user.go("predict")
    user.drop(folder / "level")
    user.finish_jobs()
    user.wait(lambda: page.predictions)
    assert list(page.predictions["prediction"]) == ["level"] * 20
