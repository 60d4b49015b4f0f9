"""What is said when Hugging Face doesn't give a model."""

from unittest.mock import Mock

import huggingface_hub
import pytest
from huggingface_hub.errors import GatedRepoError, LocalEntryNotFoundError, RepositoryNotFoundError

from layerwright.cli import main


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (GatedRepoError("401", response=Mock(headers={})), "is gated. Accept its terms"),
        (RepositoryNotFoundError("404", response=Mock(headers={})), "no public model of that name"),
        (LocalEntryNotFoundError("No connection.\nMore detail"), "from Hugging Face: No connection.\n"),
    ],
)
def test_the_cause_is_named_and_nothing_is_written(tmp_path, monkeypatch, capsys, error, advice):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", Mock(side_effect=error))
    assert main(["import", "someone/model", "--out", "model"]) == 2
    message = capsys.readouterr().err
    assert "someone/model" in message and advice in message
    assert not list(tmp_path.iterdir())
