"""Object detection in the window."""

from layerwright_resources.examples.boxes import write_shapes
from tests.data.samples import read_rows


def test_from_a_dropped_folder_to_saved_boxes(user, tmp_path):
    write_shapes(folder := tmp_path / "shapes", 40)
    user.drop(folder)
    assert user.project.task == "object_detection"
    assert [node.layer.kind for node in user.project.graph][-2:] == ["detection", "non_max_suppression"]
    user.train(epochs=2)
    views = user.go("evaluate").views
    assert [views.tabText(index) for index in range(views.count())][:2] == ["Worst images", "Scores by class"]
    page = user.go("predict")
    user.drop(folder / "images" / "000.png")
    user.wait(lambda: page.predictions is not None)
    user.answers.give(tmp_path / "boxes.csv")
    user.click("Save predictions")
    user.settle()
    assert read_rows(tmp_path / "boxes.csv")[0][:3] == ["file", "prediction", "confidence"]
