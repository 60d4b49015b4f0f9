"""Arguments and standard output, in a process of their own."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import layerwright as lw

NOISY_SOLVER = """
import ctypes, sys, scipy.optimize
from layerwright.cli import main

def milp(*arguments, solve=scipy.optimize.milp, **options):
    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).puts(b"stray line")
    return solve(*arguments, **options)

scipy.optimize.milp = milp
sys.exit(main())
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, (heat, size) = tmp_path_factory.mktemp("streams"), np.random.default_rng(0).uniform(0, 10, (2, 60))
    lw.train({"T (°C)": heat, "size": size, "y": heat + size}, "y", epochs=1, threads=1, out=folder / "model")
    return folder


def test_what_a_compiled_library_prints_stays_out_of_json(folder):
    command = [sys.executable, "-c", NOISY_SOLVER, "optimize", "model", "--maximize=y", "--where=size <= 4", "--json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
    assert json.loads(done.stdout)["rows"][0]["size"] <= 4.001 and b"stray line" in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no C locale for arguments")
def test_names_and_paths_work_in_an_ascii_locale(folder):
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    options = ["--maximize", "y", "--fix", "T (°C)=3", "--out", "żółw.csv"]
    command = [sys.executable, "-m", "layerwright", "optimize", "model", *options]
    done = subprocess.run(command, cwd=folder, env=plain, capture_output=True, check=True)
    assert "T (°C)" in done.stdout.decode() and "T (°C)" in (folder / "żółw.csv").read_text("utf-8")
