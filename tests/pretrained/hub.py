"""Stands in for Hugging Face's client: a folder of models, a cache, and a list of what was asked over the network."""

import shutil

import huggingface_hub
from huggingface_hub.errors import LocalEntryNotFoundError


class Hub:
    def __init__(self, folder, monkeypatch):
        self.models, self.cache, self.requests = folder / "hub", folder / "cache", []
        monkeypatch.setattr(huggingface_hub, "snapshot_download", self.snapshot_download)

    def snapshot_download(self, name, allow_patterns, local_files_only=False):
        if not local_files_only:
            self.requests.append(name)
            for file in (each for each in allow_patterns if (self.models / name / each).is_file()):
                (self.cache / name / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(self.models / name / file, self.cache / name / file)
        if not (self.cache / name).is_dir():
            raise LocalEntryNotFoundError("no such model")
        return str(self.cache / name)

    def cached(self, name):
        return {path.name for path in (self.cache / name).iterdir()}
