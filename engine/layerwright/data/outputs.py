"""Where results may be written."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from layerwright.core.errors import FileError
from layerwright.core.files import PathLike, replacing
from layerwright.data.readers import read_table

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


def write_rows(path: PathLike, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Writes a small CSV file, whole or not at all, with no cell that a spreadsheet would run as a formula."""
    texts = [["" if row[index] is None else str(row[index]) for row in rows] for index in range(len(header))]
    table = read_table(dict(enumerate(texts[:-1])))
    with replacing(path) as temporary:
        table.write_csv(temporary, header, [np.array(texts[-1], object)])
