"""Naming a pretrained model in the window."""

from layerwright_app.worker.client import Worker
from tests.app.user import type_into
from tests.pretrained.checkpoints import write_bert, write_labelled_texts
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
