"""A saved or imported model, for use wherever a run's model is."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NoReturn

from layerwright.core.errors import DataError, FileError
from layerwright.data import Column
from layerwright.model import Model, load
from layerwright.network.folder import DOCUMENT
from layerwright.training import TrainingSettings
from layerwright.workflows.runs import Run


def model_folder_at(path: Path) -> Path | None:
    """The model folder that this is, or whose document it is."""
    folder = path.parent if path.name == DOCUMENT else path
    return folder.resolve() if (folder / DOCUMENT).is_file() else None


@dataclass(frozen=True)
class SavedModel(Run):
    """`folder` is the model's own. It belongs to no project, so it has neither data nor scores."""

    columns: tuple[Column, ...] = ()

    @classmethod
    def at(cls, folder: Path) -> "SavedModel":
        """Loads the model, so that what is wrong with it shows at once."""
        model = load(folder, device="cpu")
        targets = tuple(column.name for column in model.columns if column.role == "target")
        task, parameters = model.require_task().name, model.network.graph.parameter_count
        return cls(folder, datetime.now(UTC), task, targets, TrainingSettings(), parameters, "", columns=model.columns)

    @property
    def has_model(self) -> bool:
        return True

    @property
    def model_folder(self) -> Path:
        return self.folder

    def model(self, **compute: Any) -> Model:
        return load(self.folder, **compute)

    def input_names(self) -> list[str]:
        return [column.name for column in self.columns if column.role == "input"]

    def held_out_rows(self) -> NoReturn:
        raise DataError("A saved model has no held-out rows. Drop data on this page.")

    def delete(self) -> NoReturn:
        raise FileError(f"{self.folder} is a saved model, not a run.")
