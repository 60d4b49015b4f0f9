"""Layerwright's own files. They are no data, and they leave a folder of data as it was when they are saved in it."""

from pathlib import Path

from layerwright.core.errors import DataError

PROJECT_SUFFIX = ".lwproj"


def is_model(folder: Path) -> bool:
    return (folder / "model.json").is_file() and any(folder.glob("parameters-*.safetensors"))


def is_own_folder(folder: Path) -> bool:
    """A model, a checkpoint, or a project's runs or searches. A class may have such a name, but not such content."""
    marks = {".checkpoint": ["checkpoint.safetensors"], ".runs": ["*/run.json"], ".search": ["*/search.json"]}
    return is_model(folder) or any(any(folder.glob(mark)) for mark in marks.get(folder.suffix, ()))


def refuse_own(path: Path) -> None:
    if path.suffix.lower() == PROJECT_SUFFIX:
        raise DataError(f"{path} is a project, not data. Open it in the window, or train it with `layerwright run`.")
    folder = path.parent if path.name == "model.json" or path.suffix == ".safetensors" else path
    if is_model(folder):
        raise DataError(
            f"{folder} is a trained model, not data. To use it, run `layerwright predict MODEL DATA --out FILE.csv`;"
            " to go on training it, `layerwright train DATA --from MODEL --out NEW`."
        )
