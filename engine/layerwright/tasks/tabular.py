"""What regression and classification on tables share."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from layerwright.core.errors import DataError
from layerwright.core.shapes import ceil_div
from layerwright.data import Column, SplitSettings, Table, guess_columns
from layerwright.data.columns import is_free_text, why_useless
from layerwright.data.options import option, shown
from layerwright.data.variables import Fitted, Variable, encode_rows, fit_variable, read_variables
from layerwright.graph import Graph
from layerwright.layers import Periodic
from layerwright.network import Network
from layerwright.tasks.base import Arrays, Prepared, Rows, blocks, check_features, finite_outputs, with_role
from layerwright.tasks.diagnostics.shuffling import Scorer, Shuffles, affordable, feature_places, shuffled
from layerwright.tasks.graphs import require_ends
from layerwright.tasks.results import Evaluation, Predictions, Scores, defined
from layerwright.tasks.tables.cautions import giveaways, outside_range, repeats
from layerwright.tasks.tables.recipe import Recipe
from layerwright.tasks.targets import Targets
from layerwright.training import TrainingSettings

Forward = Callable[[np.ndarray], np.ndarray]

_BASELINE_ELEMENTS = 4_000_000
_BASELINE_WEIGHTS = 200_000


class LinearMap(Fitted):
    """A baseline: `outputs = weights @ features + bias`, or just the bias where there are no weights."""

    bias: tuple[float, ...]
    weights: tuple[tuple[float, ...], ...] = ()

    def __call__(self, features: np.ndarray) -> np.ndarray:
        product = features @ np.array(self.weights, np.float32).T if self.weights else np.zeros((len(features), 1))
        return product + np.array(self.bias)


class TablePreprocessing(Fitted):
    """How a table's columns become a network's inputs and targets."""

    inputs: tuple[Variable, ...] = Field(min_length=1)
    targets: tuple[Variable, ...] = Field(min_length=1)
    baselines: dict[str, LinearMap] = Field(default_factory=dict)
    margins: tuple[float, ...] = ()
    """Half the width of each target's interval, if it has one."""

    @property
    def input_width(self) -> int:
        return sum(variable.width for variable in self.inputs)

    @property
    def number_width(self) -> int:
        """How many features, all at the start, come from numbers and dates."""
        return sum(variable.width for variable in self.inputs if variable.kind != "category")

    @property
    def output_width(self) -> int:
        return sum(variable.width for variable in self.targets)

    @model_validator(mode="after")
    def _check_baselines(self) -> Self:
        if len(self.margins) not in (0, len(self.targets)):
            raise ValueError("the intervals don't fit the targets")
        shape = [self.input_width] * self.output_width
        for name, baseline in self.baselines.items():
            if len(baseline.bias) != self.output_width or list(map(len, baseline.weights)) not in ([], shape):
                raise ValueError(f"the baseline {name!r} doesn't fit the columns")
        return self


class TableTask(Targets, Shuffles):
    """A subclass says only what its targets are, and how outputs are decoded and scored."""

    adds_uncertainty = True
    recipe: ClassVar[Recipe]

    def prepare(
        self,
        table: Table,
        columns: Sequence[Column],
        split: SplitSettings,
        seed: int,
        preprocessing: Any = None,
        settings: Any = None,
    ) -> Prepared:
        inputs, targets = with_role(table, columns, "input"), with_role(table, columns, "target")
        if not targets:
            raise DataError("No column is the target. Choose the column to predict.")
        if len(targets) > 1 and not self.several_targets:
            raise DataError(f"{self.title} takes one target, not {len(targets)}. Train a model for each.")
        if not inputs:
            hint = _why_no_input(table, [column.name for column in columns if column.role == "ignore"])
            raise DataError(f"{table.source} has no column to use as an input, only {shown(targets[0].name)}.{hint}")
        notes: list[str] = []
        parts = self.split_answered(table, columns, split, seed, notes)
        if preprocessing is None:
            inputs.sort(key=lambda column: column.kind == "category")
            preprocessing = TablePreprocessing(
                inputs=tuple(fit_variable(table, column, parts.training, notes) for column in inputs),
                targets=tuple(self.fit_target(table, column, parts.training, notes) for column in targets),
            )
            notes += giveaways(table, inputs, targets)
            notes += repeats(table, [*preprocessing.inputs, *preprocessing.targets], parts)
        check_features(width := preprocessing.input_width)
        return Prepared(table, preprocessing, parts, (width,), (preprocessing.output_width,), tuple(notes))

    def samples(self, preprocessing: Any, table: Table, rows: np.ndarray | None, notes: list[str]) -> Arrays:
        rows, actual = self.answered(preprocessing.targets, table, rows, notes)
        raw = read_variables(table, preprocessing.inputs, notes, rows)
        return encode_rows(preprocessing.inputs, raw, rows), self.encode_targets(preprocessing.targets, actual)

    def inputs(self, preprocessing: Any, table: Table, notes: list[str]) -> np.ndarray:
        rows = np.arange(table.row_count)
        return encode_rows(preprocessing.inputs, read_variables(table, preprocessing.inputs, notes, rows), rows)

    def starter_graph(self, prepared: Prepared) -> Graph:
        return self.recipe.graph(prepared)

    def adapt_graph(self, graph: Graph, prepared: Prepared) -> Graph:
        adapted = super().adapt_graph(graph, prepared)
        resized = tuple(label for label in graph.inputs if adapted[label] != graph[label])
        for node in adapted:
            if isinstance(node.layer, Periodic) and node.layer.features and resized and node.sources == resized:
                adapted = adapted.with_properties(node.label, features=prepared.preprocessing.number_width)
        return adapted

    def starter_training(self, prepared: Prepared) -> TrainingSettings:
        return self.recipe.training(prepared, self.losses[0])

    def with_baselines(self, preprocessing: Any, training: Any) -> TablePreprocessing:
        x, y = training
        outputs, baselines = preprocessing.output_width, {}
        if x.shape[1] * outputs <= _BASELINE_WEIGHTS:
            step = ceil_div(x.size, _BASELINE_ELEMENTS)
            some = np.random.default_rng(0).permutation(len(x))[::step]
            with warnings.catch_warnings(action="ignore"):
                weights, bias = self.fit_linear(x[some].astype(np.float64), y[some], outputs)
            baselines["linear"] = LinearMap(weights=weights.tolist(), bias=bias.tolist())
        baselines[self.constant_baseline] = LinearMap(bias=self.fit_constant(y, outputs).tolist())
        return preprocessing.model_copy(update={"baselines": baselines})

    def predict(self, preprocessing: Any, network: Network, table: Table) -> Predictions:
        notes = list(table.notes)
        (outputs,) = _run([self.forward(network)], preprocessing, table, np.arange(table.row_count), notes)
        flags = {"outside_range": outside_range(table, preprocessing.inputs, notes)}
        return Predictions(table, self.decode(preprocessing.targets, outputs), tuple(notes), flags=flags)

    def with_uncertainty(self, preprocessing: Any, predictions: Predictions) -> Predictions:
        columns = dict(predictions.columns)
        for (name, values), margin in zip(predictions.columns.items(), preprocessing.margins, strict=False):
            suffix = name.removeprefix("prediction")
            columns |= {f"lower{suffix}": values - margin, f"upper{suffix}": values + margin}
        return replace(predictions, columns={**columns, **predictions.flags})

    def outputs_and_answers(self, preprocessing: Any, network: Network, part: Rows) -> tuple[np.ndarray, np.ndarray]:
        rows, actual = self.answered(preprocessing.targets, *part, [])
        return _run([self.forward(network)], preprocessing, part[0], rows, [])[0], actual

    def evaluate(self, preprocessing: Any, network: Network, table: Table, rows: np.ndarray | None) -> Evaluation:
        notes, targets = list(table.notes), preprocessing.targets
        rows, actual = self.answered(preprocessing.targets, table, rows, notes)
        outputs = _run([self.forward(network), *preprocessing.baselines.values()], preprocessing, table, rows, notes)
        baselines = dict(zip(preprocessing.baselines, outputs[1:], strict=True))
        return self.evaluation(targets, table, rows, actual, outputs[0], baselines, notes)

    def scorer(
        self, preprocessing: Any, network: Network, table: Table, rows: np.ndarray | None, notes: list[str]
    ) -> Scorer:
        inputs, targets = preprocessing.inputs, preprocessing.targets
        rows, actual = self.answered(targets, table, rows, notes)
        some = affordable(len(rows), preprocessing.input_width + preprocessing.output_width)
        features = encode_rows(inputs, read_variables(table, inputs, notes, rows), rows[some])
        places, forward = feature_places(inputs), self.forward(network)

        def score(index: int, order: np.ndarray) -> Scores:
            with shuffled(features, places[index], order):
                return defined(self.score(targets, actual[some], forward(features).astype(np.float64)))

        return Scorer([each.name for each in inputs], len(some), self.sensitive_metric, score)

    def columns(self, preprocessing: Any) -> tuple[Column, ...]:
        return (
            *(Column(name=each.name, kind=each.kind, role="input") for each in preprocessing.inputs),
            *(Column(name=each.name, kind=each.kind, role="target") for each in preprocessing.targets),
        )

    def load_preprocessing(self, saved: Any, graph: Graph) -> TablePreprocessing:
        loaded = TablePreprocessing.model_validate(saved)
        kinds = [target.kind for target in loaded.targets]
        if set(kinds) != {self.target_kind} or (len(kinds) > 1 and not self.several_targets):
            raise ValueError(f"its targets don't suit {self.name}")
        require_ends(graph, (loaded.input_width,), (loaded.output_width,))
        return loaded

    def forward(self, network: Network) -> Forward:
        return partial(finite_outputs, network, logits=self.decodes_logits)


def _run(
    models: Sequence[Forward], preprocessing: TablePreprocessing, table: Table, rows: np.ndarray, notes: list[str]
) -> list[np.ndarray]:
    """Each model's outputs. Rows are encoded a block at a time, since one-hot features can dwarf the table."""
    raw = read_variables(table, preprocessing.inputs, notes, rows)
    outputs = [np.empty((len(rows), preprocessing.output_width)) for _ in models]
    for block in blocks(len(rows), preprocessing.input_width):
        features = encode_rows(preprocessing.inputs, raw, rows[block])
        for model, output in zip(models, outputs, strict=True):
            output[block] = model(features)
    return outputs


def _why_no_input(table: Table, ignored: Sequence[str]) -> str:
    if len(table.names) == 1:
        return f" If it has more columns, see {option('separator')}. To learn its text, use the task language_modeling."
    if texts := [name for name in ignored if is_free_text(table, name)]:
        return (
            f" {shown(texts[0])} is free text, which only the tasks text_classification and translation read."
            " To predict a number from text, group the numbers into a few classes."
        )
    reasons = (why_useless(table, each.name, each.kind) for each in guess_columns(table) if each.name in ignored)
    return next((f" {reason}" for reason in reasons if reason), "")
