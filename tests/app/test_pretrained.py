"""Naming a pretrained model in the window."""

from layerwright.pretrained import open_pretrained
from layerwright_app.worker.client import Worker
from tests.app.user import type_into
from tests.pretrained.checkpoints import changed_layers, write_bert, write_labelled_texts
from tests.pretrained.hub import Hub


def test_a_named_model_is_downloaded_only_by_its_button(user, tmp_path, monkeypatch):
    hub = Hub(tmp_path, monkeypatch)
    user.drop(write_labelled_texts(tmp_path / "texts.csv"))
    user.finish_jobs()

    def work_here(worker):
        """The worker's process wouldn't have the stand-in for the hub."""
        if worker._jobs:
            try:
                answer = ("done", worker._jobs[0].work(None))
            except ValueError as error:
                answer = ("failed", str(error))
            worker._received.emit(worker._connection, *answer)

    monkeypatch.setattr(Worker, "_send_first", work_here)
    page = user.go("data")
    type_into(page.task_settings.editors["pretrained"], "owner/bert")
    user.settle()
    assert "hasn't been downloaded" in page.notice.text
    assert not hub.requests

    user.click("Download from Hugging Face")
    user.finish_jobs()
    assert "can't be downloaded" in page.download.notice.text
    write_bert(hub.models / "owner/bert")
    user.click("Try again")
    user.finish_jobs()
    assert not page.notice.text
    assert not page.download.notice.text
    assert "block_2" in user.project.graph


def test_layers_are_frozen_up_to_one_and_keep_their_pretrained_weights(user, tmp_path):
    write_bert(tmp_path / "bert")
    user.drop(write_labelled_texts(tmp_path / "texts.csv"))
    type_into(user.go("data").task_settings.editors["pretrained"], str(tmp_path / "bert"))
    user.settle()
    user.go("network").canvas.select(["block_2"])
    user.click("Freeze up to here")
    user.click("Unfreeze all")
    assert not any(getattr(node.layer, "frozen", False) for node in user.project.graph)
    user.go("network").canvas.select(["block_1"])
    user.click("Freeze up to here")
    tuned, original = user.train(epochs=1).model().network, open_pretrained(tmp_path / "bert").network()
    assert changed_layers(original, tuned) == {"block_2"}
