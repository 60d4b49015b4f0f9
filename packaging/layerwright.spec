"""A folder that runs without Python: `pyinstaller packaging/layerwright.spec`. See docs/installing.md."""

import shutil
import sys
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata
from PySide6.QtCore import QSize
from PySide6.QtGui import QImageReader

PACKAGES = ("layerwright", "layerwright_app", "layerwright_resources")
# These load modules by name, which PyInstaller can't follow.
BY_NAME = (*PACKAGES, "optuna", "sacrebleu.tokenizers")
# What a developer's environment may hold, and the dependencies would pull in.
UNUSED = ("IPython", "jax", "matplotlib", "mypy", "pandas", "polars", "pytest", "tkinter", "torch", "transformers")

here, drawing = Path(SPECPATH), files("layerwright_resources") / "icon.svg"
icon = str(Path(workpath, "layerwright.png"))
reader = QImageReader(str(drawing))
reader.setScaledSize(QSize(512, 512))
if not reader.read().save(icon):
    raise SystemExit(f"Can't draw the icon: {reader.errorString()}")

analysis = Analysis(
    [str(here / "launcher.py")],
    hiddenimports=[module for package in BY_NAME for module in collect_submodules(package)],
    datas=[*(each for package in PACKAGES for each in collect_data_files(package)), *copy_metadata("layerwright")],
    excludes=list(UNUSED),
    # Sources too: the kernel cache is keyed by those of the generators.
    module_collection_mode=dict.fromkeys(PACKAGES, "pyz+py"),
)
archive = PYZ(analysis.pure)


def executable(name, console):
    options = {"icon": None if sys.platform == "linux" else icon, "argv_emulation": not console}
    return EXE(archive, analysis.scripts, exclude_binaries=True, name=name, console=console, upx=False, **options)


# Windows and macOS decide by the executable whether a program has a console.
executables = [executable("layerwright", console=True)]
if sys.platform != "linux":
    executables.insert(0, executable("layerwright-window", console=False))
folder = COLLECT(*executables, analysis.binaries, analysis.datas, name="layerwright", upx=False)

if sys.platform == "darwin":
    project = {"CFBundleTypeName": "Layerwright project", "CFBundleTypeExtensions": ["lwproj"], "CFBundleTypeRole": "Editor"}
    plist = {"CFBundleDocumentTypes": [project], "LSBackgroundOnly": False, "NSHighResolutionCapable": True}
    BUNDLE(folder, name="Layerwright.app", icon=icon, version=version("layerwright"), info_plist=plist)
elif sys.platform == "win32":
    shutil.copytree(here / "windows", folder.name, dirs_exist_ok=True)
else:
    shutil.copytree(here / "linux", folder.name, dirs_exist_ok=True)
    shutil.copy(drawing, Path(folder.name, "layerwright.svg"))
