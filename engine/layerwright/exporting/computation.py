"""The one description that every format is written from: raw inputs to answers, in the engine's unfused operations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from layerwright.compiler.requests import input_buffer, trace_for
from layerwright.core.errors import LayerwrightError
from layerwright.model import Model
from layerwright.ops import Expr, Tensor
from layerwright.ops.activations import without_final
from layerwright.ops.formula import argument, substitute
from layerwright.ops.recurrence import Recurrence
from layerwright.ops.tensor import Call, calls_behind

SIGNATURE = "Layerwright export"
"""Near the start of every exported file, so that a later export knows what it may replace."""
BATCH = "batch"
TRIED_BATCHES = (1, 2, 17)

Arrays = Mapping[str, np.ndarray]
Sizes = Mapping[str, int]


class ExportError(LayerwrightError):
    """A model that a format can't hold, or an export that disagrees with the engine."""


class Unsupported(Exception):
    """A step that a format can't express. Whoever knows the layer turns it into an ExportError."""


@dataclass(frozen=True)
class Input:
    """A category arrives as text, and its tensor holds the index of its level or -1. A date is in Unix seconds."""

    name: str
    tensor: Tensor
    kind: Literal["number", "date", "category", "array", "ids", "pixels"]
    levels: tuple[str, ...] = ()
    spellings: Mapping[str, int] = field(default_factory=dict)
    style: str | None = None
    """The decimal mark, or the order of day and month, that the column's text had in training."""
    unit: str = ""


@dataclass(frozen=True)
class Output:
    """`names`, if any, are those along the last axis. A `label` is the name, or else the index, of the largest."""

    name: str
    tensor: Tensor
    kind: Literal["number", "label", "whole"] = "number"
    names: tuple[str, ...] = ()
    scale: float | None = None
    """What a difference is relative to, if not to the largest value."""


@dataclass(frozen=True)
class Trial:
    """Raw inputs, and the engine's value of each output, in order."""

    inputs: Arrays
    expected: Sequence[np.ndarray]
    margins: np.ndarray | None = None
    """How far each row is from another label or flag, as a share. Rounding may decide a row that is very near."""

    def first(self, rows: int) -> "Trial":
        inputs = {name: values[:rows] for name, values in self.inputs.items()}
        margins = None if self.margins is None else self.margins[:rows]
        return Trial(inputs, [values[:rows] for values in self.expected], margins)

    def in_batches(self) -> list["Trial"]:
        return [self.first(rows) for rows in TRIED_BATCHES]


Run = Callable[..., list[Tensor]]
"""The network's outputs from a tensor for each of its inputs, or those of `layers`. It takes `logits` too."""


@dataclass(frozen=True)
class Ends(ABC):
    """What a task puts before and after its network."""

    model: Model
    plain: bool = False
    """For a formula: nothing is looked up by a value, so the rows of a series follow one another with no gap."""

    tabular: ClassVar[bool] = False
    """Whether the inputs are columns. Their arithmetic outside the network is then in float64, as the engine's is."""

    @property
    def fitted(self) -> Any:
        return self.model.preprocessing

    @property
    def lengths(self) -> Sizes:
        """The usual size of each axis of the inputs that may vary, apart from the batch."""
        return {}

    @property
    def longest(self) -> Sizes:
        """For the axes that have a limit."""
        return self.lengths

    @property
    def facts(self) -> dict[str, Any]:
        """What users of the file need to know, as JSON."""
        task = self.model.task
        return {"task": task.name, **task.facts(self.fitted)} if task else {}

    def companions(self, varying: bool) -> dict[str, str]:
        """Text files that go beside the export, by the ending of their names."""
        return {}

    @abstractmethod
    def describe(self, run: Run, sizes: Sizes) -> tuple[Sequence[Input], Sequence[Output]]: ...

    @abstractmethod
    def trials(self, varying: bool) -> list[Trial]:
        """Made-up inputs at each of the tried batch sizes, and if `varying` at several lengths."""

    def completed(self, trial: Trial, result: Sequence[np.ndarray]) -> Trial:
        """For outputs whose right values follow from another output of the export."""
        return trial


class Computation:
    """A model's inputs, calls and outputs at one batch size and length."""

    def __init__(self, ends: Ends, sizes: Sizes) -> None:
        self.ends, self.sizes, self.network = ends, sizes, ends.model.network
        self.layers: dict[Call, str] = {}
        """The label of each call that belongs to the network."""
        self.inputs, self.outputs = ends.describe(self._run, sizes)
        self.calls = calls_behind(output.tensor for output in self.outputs)

    def _run(self, *sources: Tensor, logits: bool = False, layers: Sequence[str] = ()) -> list[Tensor]:
        graph = self.network.graph
        fed = dict(zip(graph.inputs, sources, strict=True))
        buffers = {input_buffer(label): tensor for label, tensor in fed.items()}
        shapes = tuple((label, tensor.shape[1:]) for label, tensor in fed.items())
        layout = self.network.runtime.store.layout
        traced = trace_for(graph, layout, shapes, self.sizes[BATCH], feed=lambda tensor: buffers[tensor.name])
        known = set(sources)
        for label, result in traced.results.items():
            for call in calls_behind([result], known):
                self.layers[call] = label
                known.update(call.outputs)
        results = [traced.results[label] for label in layers or graph.outputs]
        return [without_final(result, "softmax", "sigmoid") for result in results] if logits else results

    @cached_property
    def _stored(self) -> dict[str, Arrays]:
        return {"parameter": self.network.parameters, "state": self.network.states}

    def values_of(self, leaf: Tensor) -> np.ndarray:
        """Of a weight or a constant, where a single value may stand for all."""
        if leaf.role in self._stored:
            return self._stored[leaf.role][leaf.name]
        if leaf.make is not None:
            return np.asarray(leaf.make(), leaf.dtype).reshape(leaf.shape)
        assert leaf.data is not None, f"{leaf} has no values"
        return leaf.data

    def refusal(self, call: Call, format: str, cause: object) -> ExportError:
        culprit = f"Layer {self.layers[call]}" if call in self.layers else "The preprocessing"
        return ExportError(f"{culprit} can't be exported as {format}: it uses {cause}.")


def exact(values: ArrayLike) -> Tensor:
    """A constant that keeps all of float64's digits."""
    array = np.asarray(values, np.float64)
    return Tensor(array.shape, role="constant", data=array)


def distinct_name(wanted: str, taken: Iterable[str]) -> str:
    names = set(taken)
    while wanted in names:
        wanted += "_"
    return wanted


def cell_formulas(recurrence: Recurrence) -> tuple[Expr, ...]:
    """The new states from each gate of the input's product and of the state's, the biases, the states and the mask."""
    cell = recurrence.cell
    if not cell.merged:
        return recurrence.new_states()
    later = range(cell.gates, cell.gates + cell.biases + cell.states + 1)
    sums = {argument(gate): argument(gate) + argument(cell.gates + gate) for gate in range(cell.gates)}
    return substitute(recurrence.new_states(), sums | {argument(i): argument(i + cell.gates) for i in later})
