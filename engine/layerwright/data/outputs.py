"""Where results may be written."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from layerwright.core.errors import FileError
from layerwright.core.files import PathLike

CSV_SUFFIXES = (".csv",)


def check_output(path: PathLike, suffixes: Sequence[str], source: PathLike | None) -> None:
    """Refuses to write over the data that a result came from, or over any file of another kind."""
    target = Path(path).resolve()
    same = False
    with suppress(OSError):
        same = source is not None and target.samefile(source)
    if same:
        raise FileError(f"{path} is the input itself, and won't be overwritten. Choose another name.")
    if target.suffix.lower() not in suffixes or target.is_dir():
        raise FileError(f"Can't write {path}: choose the name of a file that ends in {suffixes[0]}.")
