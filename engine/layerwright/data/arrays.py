"""The arrays of an .npz file, as the columns of a table."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from layerwright.core.errors import DataError
from layerwright.core.shapes import format_bytes, format_shape
from layerwright.data.listed import Listed
from layerwright.data.options import ReadOptions, check_width, shown

ARRAYS_SUFFIX = ".npz"

_PARTS = ("train", "val", "valid", "validation", "test")
_PART = re.compile("(?i)^({0})_|_({0})$".format("|".join(_PARTS)))
_TARGET_NAMES = ("y", "target", "targets", "label", "labels", "output", "outputs")


class Arrays(Listed):
    """An array's first axis counts the samples. A cell shows a single number, and else the sample's shape."""

    def __init__(self, path: Path, options: ReadOptions, wanted_parts: Sequence[str] = _PARTS) -> None:
        found, notes = _one_part(_load(path), wanted_parts)
        self._has_parts = bool(notes) and wanted_parts == _PARTS
        usable = {name: array for name, array in found.items() if array.ndim and array.dtype.kind in "fiub"}
        lengths = [len(array) for array in usable.values() if array.size]
        if not lengths:
            raise DataError(f"{path} has no array of numbers with a row for each sample.")
        count = max(lengths, key=lambda length: (lengths.count(length), length))
        self.arrays = {name: array for name, array in usable.items() if len(array) == count and array.size}
        check_width(str(path), len(self.arrays))
        notes += [
            f"Left out {shown(name)}: it isn't an array of numbers with {count:,} rows, as the others are."
            for name in found
            if name not in self.arrays
        ]
        cells = {name: _cells(array) for name, array in self.arrays.items()}
        named = (name for name in cells if name.lower().split("_")[0] in _TARGET_NAMES)
        target = next(named, list(cells)[-1])
        super().__init__(path, cells, dict.fromkeys(cells, "array"), target, options, notes)

    def held_out(self) -> "Arrays":
        """Of a file in parts, the one furthest from training."""
        return Arrays(self.path, self.options, _PARTS[::-1]) if self.path and self._has_parts else self


def _load(path: Path) -> dict[str, np.ndarray]:
    import psutil

    try:
        with zipfile.ZipFile(path) as archive:
            members = [each for each in archive.infolist() if each.filename.endswith(".npy")]
            if (size := sum(each.file_size for each in members)) > psutil.virtual_memory().available:
                raise DataError(f"{path} unpacks to {format_bytes(size)}, more than the free memory.")
            return {each.filename.removesuffix(".npy"): _member(archive, each) for each in members}
    except DataError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError) as error:
        raise DataError(f"Can't read {path} as NumPy arrays: {error}. Save it with numpy.savez.") from None


def _one_part(arrays: dict[str, np.ndarray], wanted: Sequence[str]) -> tuple[dict[str, np.ndarray], list[str]]:
    """Of x_train, x_test and the like, those of the first wanted part that there is, under the name x."""
    matches = {name: _PART.search(name) for name in arrays}
    parts = {name: (match[1] or match[2]).lower() for name, match in matches.items() if match}
    chosen = min(parts.values(), key=wanted.index, default="")
    others = [name for name, part in parts.items() if part != chosen]
    kept = {_PART.sub("", name): array for name, array in arrays.items() if name not in others}
    if len(kept) + len(others) < len(arrays):
        return arrays, []
    return kept, [f"Only the {chosen} arrays are read, not {', '.join(map(shown, others))}."] * bool(others)


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def _cells(array: np.ndarray) -> list[str]:
    if array.size == len(array):
        return array.ravel().astype(str).tolist()
    return [f"{format_shape(array.shape[1:])} {array.dtype.name}"] * len(array)
