"""The one interface through which the rest of Layerwright knows a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from layerwright.core.errors import DataError, GraphError
from layerwright.core.properties import Record, prop
from layerwright.core.shapes import Shape, ceil_div
from layerwright.data import Column, ReadOptions, Role, Split, SplitSettings, Table, TableSource
from layerwright.data.variables import MAX_FEATURES, Fitted
from layerwright.graph import Graph, Problem
from layerwright.network import Network
from layerwright.pretrained import Pretrained
from layerwright.tasks.graphs import end_problems, with_ends
from layerwright.tasks.results import Evaluation, Predictions
from layerwright.tasks.views import View
from layerwright.training import Stream, TrainingSettings

Arrays = tuple[Any, Any]
"""x and y as `fit` takes them."""
Samples = Arrays | Stream
Rows = tuple[Table, np.ndarray | None]
"""Some rows of a table, or all of them."""

_BLOCK_ELEMENTS = 2**24
_SCORING_BATCH = 64


class TaskSettings(Record):
    """What can be chosen about a task. Each property is an option of `train` and a field in the window."""


class PretrainedSettings(TaskSettings):
    pretrained: str | None = prop(None, "A model to fine-tune: a folder, or owner/model on Hugging Face.")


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
    trains: ClassVar[bool] = True
    """False where models only come from `import`."""
    reads_text: ClassVar[bool] = False
    """Whether it has a `reply`."""
    sampling: ClassVar[Record | None] = None
    """The options of its `reply`, with their defaults."""
    curve_metric: str = ""
    """The name of its `curve_score`, if it has one."""
    settings: ClassVar[TaskSettings] = TaskSettings()
    """The defaults."""
    losses: ClassVar[tuple[str, ...]]
    """The kinds of loss that fit this task's outputs."""

    def reading(self, options: ReadOptions, source: TableSource) -> ReadOptions:
        """The options with which this task's data is read, given the user's."""
        return options

    def settings_for_loss(self, settings: Any, loss: str) -> TaskSettings:
        """The task's settings, with whatever follows from the loss that the user chose."""
        return settings

    def losses_for(self, prepared: Prepared) -> tuple[str, ...]:
        """Those of `losses` that fit this data."""
        return self.losses

    def arranged(self, table: Table, columns: Sequence[Column]) -> tuple[Column, ...]:
        """Guessed columns, with the kinds and roles that they have once this task is chosen. Most ignore text."""
        return tuple(
            column.replace(kind="category", role="ignore" if column.role == "input" else column.role)
            if column.kind == "text" and column.name not in table.kinds
            else column
            for column in columns
        )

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

    def inputs(self, preprocessing: Any, table: Table, notes: list[str]) -> Any:
        """What the network reads for a table, as for calibration."""
        return typical(self.samples(preprocessing, table, None, notes))[0]

    def preview(self, prepared: Prepared) -> tuple[View, ...]:
        """The data as the network will see it, where the rows don't show that."""
        return ()

    @abstractmethod
    def starter_graph(self, prepared: Prepared) -> Graph:
        """A network sized to the data."""

    def adapt_graph(self, graph: Graph, prepared: Prepared) -> Graph:
        """Someone's own network, with its ends changed to fit the data as far as that is possible."""
        return with_ends(graph, prepared.input_shape, prepared.output_shape)

    def problems(self, graph: Graph, prepared: Prepared) -> tuple[Problem, ...]:
        """The graph's own problems, or else why it doesn't fit the data."""
        return end_problems(graph, prepared.input_shape, prepared.output_shape)

    def require_fit(self, graph: Graph, prepared: Prepared) -> None:
        if problems := self.problems(graph, prepared):
            raise GraphError("\n".join(map(str, problems)))

    def start(self, network: Network, prepared: Prepared) -> None:
        """Gives a new, compiled network any first weights that aren't random."""
        return

    def imported(self, pretrained: Pretrained) -> Fitted:
        """The preprocessing of a whole pretrained model."""
        raise DataError(f"{self.title} has no pretrained models.")

    @abstractmethod
    def starter_training(self, prepared: Prepared) -> TrainingSettings:
        """Settings that train the starter network well."""

    def curve_metric_for(self, preprocessing: Any) -> str:
        return self.curve_metric

    def curve_score(self, preprocessing: Any, network: Network, held_out: Samples) -> float:
        """The `curve_metric`, quickly: it is worked out between epochs."""
        raise NotImplementedError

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

    def reply(self, preprocessing: Any, network: Network, text: str, **sampling: Any) -> Iterator[str]:
        """The model's answer to one text, in pieces as they come, if the task `reads_text`."""
        raise DataError(f"This model is for {self.name}, and doesn't read text.")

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


def with_role(table: Table, columns: Sequence[Column], role: Role) -> list[Column]:
    """Named as this table spells them."""
    return [column.replace(name=table.require(column.name)) for column in columns if column.role == role]


def pretrained_in(choices: TaskSettings | Fitted | None) -> str | None:
    """The pretrained model that a task's settings or its preprocessing name. Only some tasks take one."""
    return getattr(choices, "pretrained", None)


def typical(samples: Samples) -> Arrays:
    """All the arrays, or a few samples of a stream."""
    return samples.typical() if isinstance(samples, Stream) else samples


def batches_of(samples: Samples) -> Iterator[Arrays]:
    if isinstance(samples, Stream):
        return (samples.load(rows, None) for rows in samples.batches(_SCORING_BATCH, None))
    return iter([samples])


def sample_count(samples: Samples) -> int:
    if isinstance(samples, Stream):
        return len(samples)
    x = samples[0]
    return len(next(iter(x.values())) if isinstance(x, dict) else x[0] if isinstance(x, list) else x)


def check_features(count: int) -> None:
    if count > MAX_FEATURES:
        raise DataError(f"The inputs make {count:,} features, above the limit of {MAX_FEATURES:,}. Ignore some.")


def blocks(rows: int, features: int) -> Iterator[slice]:
    """Runs of rows whose features take little memory."""
    size = ceil_div(_BLOCK_ELEMENTS, features)
    return (slice(start, start + size) for start in range(0, rows, size))


def finite_outputs(network: Network, features: np.ndarray, logits: bool = False) -> np.ndarray:
    return require_finite_outputs(np.asarray(network.predict(features, logits=logits)))


def require_finite_outputs(outputs: np.ndarray) -> np.ndarray:
    if not np.isfinite(outputs).all():
        raise DataError("The network's outputs aren't finite. Train it again with a lower learning rate.")
    return outputs
