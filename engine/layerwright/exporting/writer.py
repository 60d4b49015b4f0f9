"""What each format provides."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

import numpy as np

from layerwright.exporting.computation import Arrays, Computation, Ends


class Writer(ABC):
    """Making one raises an ExportError if the format can't hold the model."""

    runtime: ClassVar[str]
    """What runs the file when it is checked."""
    computation: Computation
    varying = False
    """Whether the file takes inputs of other lengths than the usual ones."""
    notes: tuple[str, ...] = ()

    @abstractmethod
    def __init__(self, ends: Ends) -> None: ...

    @abstractmethod
    def write(self, path: Path) -> None: ...

    @abstractmethod
    def run(self, path: Path, batches: list[Arrays]) -> list[list[np.ndarray]]:
        """The written file's outputs for each batch of raw inputs."""

    def missing_runtime(self) -> str:
        """Why the file can't be run here, if it can't."""
        return ""

    def signature(self) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
        """The name and type of each input, and of each output."""
        inputs, outputs = self.computation.inputs, self.computation.outputs
        return [(each.name, each.kind) for each in inputs], [
            (each.name, each.kind if each.kind == "label" or each.tensor.size == 1 else f"{each.tensor.size} numbers")
            for each in outputs
        ]
