import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.engine.standins import cupy
from tests.engine.standins.install import install


def pytest_configure(config):
    """Only `pytest -m gpu` uses a GPU; otherwise `auto` must mean the CPU, as the tests expect."""
    if config.option.markexpr != "gpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_ignore_collect(collection_path, config):
    """The GPU's tests need neither Qt nor the table readers."""
    outside = collection_path.parent == Path(__file__).parent and collection_path.name != "engine"
    return True if config.option.markexpr == "gpu" and outside else None


@pytest.fixture
def stand_ins(monkeypatch):
    if not shutil.which("g++") or sys.platform != "linux":
        pytest.skip("the stand-in for a GPU needs g++ on Linux")
    install(monkeypatch)
    yield cupy
    cupy.check_guards()
