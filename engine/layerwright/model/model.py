"""A trained network together with all that it needs to work on raw data."""

import hashlib
import json
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from layerwright.core.devices import INFERENCE_ONLY, ComputeSettings
from layerwright.core.errors import DataError, FileError
from layerwright.core.files import PathLike
from layerwright.network import Network
from layerwright.network.folder import load_network, save_network
from layerwright.training.history import MOST_EPOCHS_IN_JSON, History

if TYPE_CHECKING:
    from layerwright.data import Column, Table, TableSource
    from layerwright.data.tokenizer import Tokenizer
    from layerwright.tasks import Evaluation, Task

logger = logging.getLogger("layerwright")


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `train` and `load` give. Several threads may predict from one model at once.

    A folder saved by `Network.save` gives a model with no task, which predicts from arrays.
    `evaluation`, on the held-out rows, is there straight after training, and isn't saved. Nor are `history`'s times.
    """

    network: Network
    task: "Task | None" = None
    preprocessing: Any = None
    history: History | None = None
    evaluation: "Evaluation | None" = None

    def __repr__(self) -> str:
        task = self.task.name if self.task else "arrays"
        return f"<Model for {task}, {self.network.graph.parameter_count:,} parameters>"

    @property
    def columns(self) -> "tuple[Column, ...]":
        """The inputs that it reads, then its targets."""
        return self.task.columns(self.preprocessing) if self.task else ()

    @property
    def tokenizer(self) -> "Tokenizer | None":
        return getattr(self.preprocessing, "tokenizer", None)

    def predict(self, data: "TableSource", *, backtest: bool = False, uncertainty: bool = False, **reading: Any) -> Any:
        """`Predictions` for a file or frame, whose columns are matched by name. `reading` takes `ReadOptions`.

        With `backtest`, a forecasting model predicts each row from the earlier ones, in place of the steps to come.
        `uncertainty` adds intervals, and a flag on rows beyond the training range.
        """
        if self.task is None and not backtest and not isinstance(data, str | os.PathLike):
            return self.network.predict(data)
        task = self.require_task()
        predictions = (task.backtest if backtest else task.predict)(
            self.preprocessing, self.network, self.read(data, **reading)
        )
        log_notes(predictions.notes)
        return task.with_uncertainty(self.preprocessing, predictions) if uncertainty else predictions

    def evaluate(self, data: "TableSource", **reading: Any) -> "Evaluation":
        """Scores on the rows of a file or frame that have a target, beside the baselines' scores."""
        evaluation = self.require_task().evaluate(self.preprocessing, self.network, self.read(data, **reading), None)
        log_notes(evaluation.notes)
        return evaluation

    def with_min_confidence(self, least: float | None) -> "Model":
        """A detector that keeps the boxes from this confidence on. None leaves the model as it is."""
        if least is None:
            return self
        from layerwright.tasks import task_for_options

        task = self.require_task()
        task_for_options(["min_confidence"], task)
        checked = dict(task.settings.replace(min_confidence=least))["min_confidence"]
        changed = self.preprocessing.model_copy(update={"min_confidence": checked, "chooses_confidence": False})
        return replace(self, preprocessing=changed, evaluation=None)

    def stream(self, text: str = "", **sampling: Any) -> Iterator[str]:
        """The answer to a text, in pieces as they come: its continuation, its translation or its labels."""
        return self.require_task().reply(self.preprocessing, self.network, text, **sampling)

    def generate(self, text: str = "", **sampling: Any) -> str:
        return "".join(self.stream(text, **sampling))

    def quantize(self, format: str, calibrate: "TableSource" = None, **reading: Any) -> "Model":
        """A compact model, for prediction only, with its weights in this format. This one keeps its master.

        `calibrate` holds typical rows, which need no target; they fix the scales of int8's activations.
        """
        notes: list[str] = []
        if calibrate is not None and (self.task or isinstance(calibrate, str | os.PathLike)):
            calibrate = self.require_task().inputs(self.preprocessing, self.read(calibrate, **reading), notes)
        if not self.network.storage.trains:
            notes.append("The model is already compact, so its weights are rounded twice. Prefer its original.")
        network = self.network.compact(format, calibrate)
        log_notes([*notes, *network.storage.notes])
        return replace(self, network=network, history=None, evaluation=None)

    def expand(self) -> "Model":
        """A model that can be trained. From a compact one, it has the rounded weights."""
        return replace(self, network=self.network.expand(), history=None, evaluation=None)

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Writes a model folder. A failure at any point leaves the old version or the new one whole."""
        extra: dict[str, Any] = {}
        if self.task is not None:
            fitted = self.preprocessing.model_dump(mode="json")
            extra = {"task": self.task.name, "preprocessing": fitted, "preprocessing_sha256": _checksum(fitted)}
        if self.history and self.history.epochs <= MOST_EPOCHS_IN_JSON:
            extra["history"] = replace(self.history, seconds=0.0).to_json()
        save_network(self.network, folder, extra=extra, overwrite=overwrite)

    def info(self) -> dict[str, Any]:
        """A description that can be written as JSON."""
        storage = self.network.storage
        return {
            "task": self.task.name if self.task else None,
            "parameters": self.network.graph.parameter_count,
            "storage": storage.state,
            "parameter_bytes": storage.parameter_bytes,
            "precision": self.network.placement.inference_precision,
            "formats": storage.formats,
            "layers": len(self.network.graph),
            "inputs": [column.name for column in self.columns if column.role == "input"],
            "targets": [column.name for column in self.columns if column.role == "target"],
            **(self.task.facts(self.preprocessing) if self.task else {}),
        }

    def require_task(self) -> "Task":
        if self.task is None:
            raise DataError(
                "This model is a bare network: it takes arrays, from Python, and knows no columns."
                " To use it on tables, train it with lw.train(data, network=...) or --from."
            )
        return self.task

    def read(self, data: "TableSource", **reading: Any) -> "Table":
        """Opens a file or frame, looking for a header with this model's columns."""
        from layerwright.data import ReadOptions, Table, read_table

        if isinstance(data, Table):
            return data
        options = self.require_task().reading(ReadOptions(**reading), data)
        return read_table(data, options, [column.name for column in self.columns if column.role == "input"])


def load(
    folder: PathLike,
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    inference_precision: str = "auto",
) -> Model:
    """Opens a model folder, or raises a FileError that says what is wrong with it.

    It predicts in `precision`, which may be any weight format. `inference_precision` sets that apart from training's.
    """
    predicting = precision if inference_precision == "auto" else inference_precision
    compute = ComputeSettings().replace(device=device, inference_precision=predicting, threads=threads)
    if precision.lower() not in INFERENCE_ONLY:
        compute = compute.replace(precision=precision)
    network, extra = load_network(folder, compute)
    if "task" not in extra and "preprocessing" not in extra:
        return Model(network)
    from layerwright.tasks import find_task

    try:
        task = find_task(extra.get("task", ""))
        preprocessing = task.load_preprocessing(extra.get("preprocessing"), network.graph)
        if _checksum(extra["preprocessing"]) != extra.get("preprocessing_sha256"):
            raise ValueError("its preprocessing is damaged or was changed, as its checksum doesn't match.")
        history = History.from_json(extra["history"]) if "history" in extra else None
        return Model(network, task, preprocessing, history)
    except (ValueError, TypeError, OverflowError) as error:
        raise FileError(f"The model {folder} can't be used: {first_fault(error)}") from None


def _checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def first_fault(error: Exception) -> str:
    """One line on why a saved document was refused."""
    if isinstance(error, ValidationError):
        detail = error.errors()[0]
        return f"{'.'.join(map(str, detail['loc'])) or 'its content'} is damaged ({detail['msg']})."
    return str(error)


def log_notes(notes: tuple[str, ...] | list[str]) -> None:
    """Notes reach standard error unless the program sets up the `layerwright` logger."""
    for note in dict.fromkeys(notes):
        logger.warning("%s", note)
