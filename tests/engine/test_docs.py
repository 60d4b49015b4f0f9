import re
from pathlib import Path

import numpy as np

from docs import generate


def test_the_layer_reference_is_current():
    assert generate.PAGE.read_text(encoding="utf-8") == generate.page(), "run: python -m docs.generate"


def test_the_python_pages_examples_run(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    names = {"x": np.ones((4, 28, 28, 1)), "y": np.arange(4), "array": np.empty((4, 10), np.float32)}
    for page in ("python.md", "precision.md"):
        for example in re.findall(
            r"```python\n(.*?)```", Path(generate.__file__).with_name(page).read_text("utf-8"), re.S
        ):
            exec(example, names)
    assert names["again"].predict(names["x"]).shape == (4, 10)
    assert "snake" in names["lw"].Layer.registry
