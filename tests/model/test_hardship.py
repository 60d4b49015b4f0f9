"""Real processes that are killed while saving, or have little memory."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import layerwright as lw
from tests.data.samples import write_xlsx
from tests.model.test_model import FIXTURES


def run_module(name, *arguments):
    command = [sys.executable, "-m", f"tests.model.{name}", *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Needs a cheap process for each file operation.")
def test_a_save_killed_at_any_operation_leaves_whole_files_that_can_be_saved_over(tmp_path):
    old, new = lw.load(FIXTURES / "model"), lw.load(FIXTURES / "compact").expand()
    new.save(tmp_path / "new")
    run_module("dying", FIXTURES, tmp_path / "new", tmp_path / "copies")
    versions = {model.network.parameters.vector().tobytes(): name for name, model in {"old": old, "new": new}.items()}
    found = set()
    for folder in (tmp_path / "copies").iterdir():
        project = lw.Project.open(folder / "houses.lwproj")
        found.add((versions[lw.load(folder / "model").network.parameters.vector().tobytes()], project.seed))
        old.save(folder / "model", overwrite=True)
        project.replace(seed=2).save()
    assert found == {("old", 0), ("new", 0), ("new", 1)}


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems don't enforce the cap.")
def test_each_stated_limit_is_refused_by_name_under_a_memory_cap(tmp_path):
    far_cell = b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row></sheetData>'
    near = write_xlsx(tmp_path / "near.xlsx", {"Data": [["a", "b"], [1, 2]]})
    with zipfile.ZipFile(near) as source, zipfile.ZipFile(tmp_path / "far.xlsx", "w") as far:
        for name in source.namelist():
            far.writestr(name, source.read(name).replace(b"</sheetData>", far_cell))
    refusals = json.loads(run_module("capped", FIXTURES / "model", tmp_path))
    limits = {
        "layers": "10,000",
        "tensor": "2,147,483,647",
        "json": "64 MiB",
        "columns": "10,000",
        "line": "2,000,000",
        "classes": "1,000",
        "features": "65,536",
        "sheet": "100000000",
    }
    assert {name: refusals[name] for name, limit in limits.items() if limit not in refusals[name]} == {}
