import os
from pathlib import Path


def pytest_configure(config):
    """Only `pytest -m gpu` uses a GPU; otherwise `auto` must mean the CPU, as the tests expect."""
    if config.option.markexpr != "gpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_ignore_collect(collection_path, config):
    """The GPU's tests need neither Qt nor the table readers."""
    outside = collection_path.parent == Path(__file__).parent and collection_path.name != "engine"
    return True if config.option.markexpr == "gpu" and outside else None
