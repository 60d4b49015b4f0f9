"""The one interface through which the rest of Layerwright knows a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from layerwright.core.errors import DataError
from layerwright.core.properties import Record
from layerwright.core.shapes import Shape, ceil_div
from layerwright.data import Column, Split, SplitSettings, Table
from layerwright.data.variables import MAX_FEATURES, Fitted
from layerwright.graph import Graph
from layerwright.network import Network
from layerwright.tasks.graphs import with_ends
from layerwright.tasks.results import Evaluation, Predictions
from layerwright.training import TrainingSettings

Samples = tuple[np.ndarray, np.ndarray]
Rows = tuple[Table, np.ndarray | None]
"""Some rows of a table, or all of them."""

_BLOCK_ELEMENTS = 2**24


class TaskSettings(Record):
    """What can be chosen about a task. Each property is an option of `train` and a field in the window."""


@dataclass(frozen=True)
class Prepared:
    """Data that is ready to train on. `preprocessing` was fitted on the training rows alone; it goes into the model."""

    table: Table
    preprocessing: Any
    split: Split
    input_shape: Shape
    output_shape: Shape
    notes: tuple[str, ...]


class Task(ABC):
    """How data becomes samples, which network to start from, and what that network's outputs mean. Holds no state."""

    name: ClassVar[str]
    title: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    several_targets: ClassVar[bool] = False
    needs_target: ClassVar[bool] = True
    chosen_by_user: ClassVar[bool] = False
    """Targets alone never suggest such a task, and a project keeps it when they change."""
    has_backtest: ClassVar[bool] = False
    adds_uncertainty: ClassVar[bool] = False
    settings: ClassVar[TaskSettings] = TaskSettings()
    """The defaults."""
    losses: ClassVar[tuple[str, ...]]
    """The kinds of loss that fit this task's outputs."""

    @abstractmethod
    def suits(self, table: Table, targets: Sequence[Column]) -> bool:
        """Whether this is a likely task for these targets."""

    @abstractmethod
    def prepare(
        self,
        table: Table,
        columns: Sequence[Column],
        split: SplitSettings,
        seed: int,
        preprocessing: Any = None,
        settings: Any = None,
    ) -> Prepared:
        """Splits the rows and fits the preprocessing, unless an earlier model's is given.

        `settings` is of the type of the task's own, which are used without it.
        """

    def check_validation(self, prepared: Prepared, validation: Table) -> None:
        """Raises a DataError if these rows of the user's can't fairly validate training on the prepared ones."""
        return

    @abstractmethod
    def samples(self, preprocessing: Any, table: Table, rows: np.ndarray | None, notes: list[str]) -> Samples:
        """Inputs and targets for these rows, or for all that have a target."""

    def inputs(self, preprocessing: Any, table: Table, notes: list[str]) -> np.ndarray:
        """What the network reads for a whole table, as for calibration."""
        return self.samples(preprocessing, table, None, notes)[0]

    @abstractmethod
    def starter_graph(self, prepared: Prepared) -> Graph:
        """A network sized to the data."""

    def adapt_graph(self, graph: Graph, prepared: Prepared) -> Graph:
        """Someone's own network, with its ends changed to fit the data as far as that is possible."""
        return with_ends(graph, prepared.input_shape, prepared.output_shape)

    @abstractmethod
    def starter_training(self, prepared: Prepared) -> TrainingSettings:
        """Settings that train the starter network well."""

    def with_baselines(self, preprocessing: Any, training: Samples) -> Any:
        """The preprocessing with simple models added, so that they can be scored on any later data."""
        return preprocessing

    def calibrated(self, preprocessing: Any, network: Network, training: Rows, held_out: Rows | None) -> Any:
        """The preprocessing with what is measured on the trained network, such as a threshold."""
        return preprocessing

    @abstractmethod
    def predict(self, preprocessing: Any, network: Network, table: Table) -> Predictions: ...

    def with_uncertainty(self, preprocessing: Any, predictions: Predictions) -> Predictions:
        """With columns that say how far to trust each row, if the task `adds_uncertainty`."""
        return predictions

    def backtest(self, preprocessing: Any, network: Network, table: Table) -> Predictions:
        """Each row's prediction from the rows before it, if the task `has_backtest`."""
        raise DataError(f"A backtest is for forecasting, and this model is for {self.name}.")

    @abstractmethod
    def evaluate(self, preprocessing: Any, network: Network, table: Table, rows: np.ndarray | None) -> Evaluation:
        """Scores these rows, or all that have a target."""

    @abstractmethod
    def columns(self, preprocessing: Any) -> tuple[Column, ...]:
        """The inputs and targets that a model reads."""

    def facts(self, preprocessing: Any) -> dict[str, Any]:
        """What `info` adds for this task."""
        return {}

    @abstractmethod
    def load_preprocessing(self, saved: Any, graph: Graph) -> Fitted:
        """Reads it from model.json; raises a ValueError if it is damaged or doesn't fit the graph."""


def check_features(count: int) -> None:
    if count > MAX_FEATURES:
        raise DataError(f"The inputs make {count:,} features, above the limit of {MAX_FEATURES:,}. Ignore some.")


def blocks(rows: int, features: int) -> Iterator[slice]:
    """Runs of rows whose features take little memory."""
    size = ceil_div(_BLOCK_ELEMENTS, features)
    return (slice(start, start + size) for start in range(0, rows, size))


def finite_outputs(network: Network, features: np.ndarray, logits: bool = False) -> np.ndarray:
    outputs = np.asarray(network.predict(features, logits=logits))
    if not np.isfinite(outputs).all():
        raise DataError("The network's outputs aren't finite. Train it again with a lower learning rate.")
    return outputs
