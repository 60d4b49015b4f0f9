"""What an example is."""

import csv
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Example:
    title: str
    description: str
    icon: str
    write: Callable[[Path], None]
    """Makes the file, or the folder, at a path that doesn't exist yet."""
    task: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    suffix: str = ".csv"
    """Empty for a folder."""


def as_csv(make: Callable[[], Columns]) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        columns = make()
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])

    return write
