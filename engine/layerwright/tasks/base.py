"""The one interface through which the rest of Layerwright knows a task."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from layerwright.core.shapes import Shape
from layerwright.data import Column, Split, SplitSettings, Table
from layerwright.data.variables import Fitted
from layerwright.graph import Graph
from layerwright.network import Network
from layerwright.tasks.graphs import with_ends
from layerwright.tasks.results import Evaluation, Predictions
from layerwright.training import TrainingSettings

Samples = tuple[np.ndarray, np.ndarray]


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
    losses: ClassVar[tuple[str, ...]]
    """The kinds of loss that fit this task's outputs."""

    @abstractmethod
    def suits(self, table: Table, targets: Sequence[Column]) -> bool:
        """Whether this is a likely task for these targets."""

    @abstractmethod
    def prepare(
        self, table: Table, columns: Sequence[Column], split: SplitSettings, seed: int, preprocessing: Any = None
    ) -> Prepared:
        """Splits the rows and fits the preprocessing, unless an earlier model's is given."""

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

    @abstractmethod
    def with_baselines(self, preprocessing: Any, training: Samples) -> Any:
        """The preprocessing with simple models added, so that they can be scored on any later data."""

    @abstractmethod
    def predict(self, preprocessing: Any, network: Network, table: Table) -> Predictions: ...

    @abstractmethod
    def evaluate(self, preprocessing: Any, network: Network, table: Table, rows: np.ndarray | None) -> Evaluation:
        """Scores these rows, or all that have a target."""

    @abstractmethod
    def columns(self, preprocessing: Any) -> tuple[Column, ...]:
        """The inputs and targets that a model reads."""

    @abstractmethod
    def load_preprocessing(self, saved: Any, graph: Graph) -> Fitted:
        """Reads it from model.json; raises a ValueError if it is damaged or doesn't fit the graph."""
