import configparser
import os
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the script is for Linux desktops")


@pytest.mark.parametrize("taken", [False, True])
def test_the_bundle_joins_and_leaves_the_desktop(tmp_path, taken):
    bundle, local = tmp_path / "my $apps", tmp_path / ".local"
    shutil.copytree(Path(__file__).parents[2] / "packaging" / "linux", bundle)
    shutil.copy(str(files("layerwright_resources") / "icon.svg"), bundle / "layerwright.svg")
    (bundle / "layerwright").write_text("ours")
    (command := local / "bin" / "layerwright").parent.mkdir(parents=True)
    if taken:
        command.write_text("another")

    def install(*arguments):
        environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
        subprocess.run(["sh", bundle / "install.sh", *arguments], env=environment, check=True, capture_output=True)

    install()
    entry = configparser.ConfigParser(interpolation=None)
    entry.read(local / "share" / "applications" / "layerwright.desktop")
    assert entry["Desktop Entry"]["Exec"] == rf'"{tmp_path}/my \\$apps/layerwright" %f'
    described = (local / "share" / "mime" / "packages" / "layerwright.xml").read_text()
    assert entry["Desktop Entry"]["MimeType"].rstrip(";") in described and "*.lwproj" in described
    assert command.read_text() == ("another" if taken else "ours")
    install("--remove")
    assert list(local.rglob("layerwright*")) == [command] * taken
