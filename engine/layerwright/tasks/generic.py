"""Any graph on the arrays of an .npz file, with a chosen loss."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import Field

from layerwright.core.errors import DataError, GraphError
from layerwright.core.properties import prop
from layerwright.core.shapes import MAX_SAMPLE_RANK
from layerwright.data import Column, SplitSettings, Table
from layerwright.data.arrays import Arrays as ArrayFile
from layerwright.data.images import naming
from layerwright.data.options import counted, option, shown
from layerwright.data.table_splits import split_table
from layerwright.data.variables import Fitted
from layerwright.graph import Graph, Problem
from layerwright.network import Network
from layerwright.network.arrays import by_label
from layerwright.tasks.arrays.recipe import starter_graph
from layerwright.tasks.arrays.variables import ArrayTarget, ArrayVariable, Meaning, arrays_of, guess_meaning
from layerwright.tasks.base import Arrays, Prepared, Task, TaskSettings, require_finite_outputs, with_role
from layerwright.tasks.graphs import shape_problems
from layerwright.tasks.regression import Regression
from layerwright.tasks.results import Evaluation, Predictions, defined
from layerwright.tasks.tables.recipe import one_cycle_training
from layerwright.tasks.targets import MIN_ROWS
from layerwright.tasks.views import MAX_POINTS, Chart, Confusion, Scatter, Trace, View
from layerwright.training import TrainingSettings

LOSSES: dict[Meaning, tuple[str, ...]] = {
    "numbers": Regression.losses,
    "labels": ("cross_entropy",),
    "flags": ("binary_cross_entropy", "weighted_squared_error"),
}

_EPOCHS, _WEIGHT_DECAY = 60, 0.05
_PREVIEWED, _MOST_PREVIEWS = 3, 6
_MOST_IDS = 2**20


class GenericSettings(TaskSettings):
    targets_are: Literal["auto", Meaning] = prop(
        "auto", "Numbers to approximate; class labels from 0, or one-hot rows; or independent flags of 0 and 1."
    )
    ids: bool = prop(False, "Take inputs that are rows of whole numbers as sequences of ids, to be embedded.")


class ArrayPreprocessing(Fitted):
    """Values reach the network as they are: any scaling is one of its layers."""

    inputs: tuple[ArrayVariable, ...] = Field(min_length=1)
    targets: tuple[ArrayTarget, ...] = Field(min_length=1)


class Generic(Task):
    """Input and output layers take the arrays of their labels' names, or else take them in order."""

    name = "generic"
    title = "Generic"
    several_targets = True
    settings = GenericSettings()
    losses = tuple(loss for family in LOSSES.values() for loss in family)

    def suits(self, table: Table, targets: Sequence[Column]) -> bool:
        return isinstance(table, ArrayFile)

    def settings_for_loss(self, settings: Any, loss: str) -> TaskSettings:
        meanings = (meaning for meaning, family in LOSSES.items() if loss in family and settings.targets_are == "auto")
        return settings.replace(targets_are=next(meanings, settings.targets_are))

    def losses_for(self, prepared: Prepared) -> tuple[str, ...]:
        return LOSSES[prepared.preprocessing.targets[0].meaning]

    def prepare(
        self,
        table: Table,
        columns: Sequence[Column],
        split: SplitSettings,
        seed: int,
        preprocessing: Any = None,
        settings: Any = None,
    ) -> Prepared:
        arrays, settings, notes = arrays_of(table), settings or self.settings, []
        inputs, targets = ([c.name for c in with_role(table, columns, role)] for role in ("input", "target"))
        if not inputs or not targets:
            fault = f"Training needs an input and a target, and {table.source} has {', '.join(arrays)}."
            raise DataError(" ".join([fault, *table.notes]))
        for name in (*inputs, *targets):
            if (axes := arrays[name].ndim - 1) > MAX_SAMPLE_RANK:
                raise DataError(
                    f"{table.source}: each sample of {shown(name)} has {axes} axes,"
                    f" above the limit of {MAX_SAMPLE_RANK}. Join some with reshape."
                )
        if table.row_count < MIN_ROWS:
            raise DataError(f"{table.source} has {counted(table.row_count, 'sample')}; training needs {MIN_ROWS}.")
        meaning = preprocessing.targets[0].meaning if preprocessing else settings.targets_are
        if meaning == "auto":
            guesses = {guess_meaning(arrays[name]) for name in targets}
            meaning = guesses.pop() if len(guesses) == 1 else "numbers"
            notes.append(
                f"The targets, in {naming(list(map(shown, targets)))}, are taken as {meaning};"
                f" {option('loss')} or targets_are changes that."
            )
        first = arrays[targets[0]]
        strata = first.ravel() if meaning == "labels" and first.size == len(first) else None
        parts = split_table(table, columns, np.arange(table.row_count), split, seed, strata)
        preprocessing = preprocessing or ArrayPreprocessing(
            inputs=tuple(_input(name, arrays[name], settings.ids) for name in inputs),
            targets=tuple(ArrayTarget.fit(table, name, parts.training, meaning) for name in targets),
        )
        shapes = preprocessing.inputs[0].shape or (1,), preprocessing.targets[0].output_shape
        return Prepared(table, preprocessing, parts, *shapes, tuple(notes))

    def samples(self, preprocessing: Any, table: Table, rows: np.ndarray | None, notes: list[str]) -> Arrays:
        table = _to_score(table, rows)
        answers = [target.answers(table) for target in preprocessing.targets]
        return _taken([variable.read(table) for variable in preprocessing.inputs], rows), _taken(answers, rows)

    def inputs(self, preprocessing: Any, table: Table, notes: list[str]) -> Any:
        return _taken([variable.read(table) for variable in preprocessing.inputs], None)

    def starter_graph(self, prepared: Prepared) -> Graph:
        return starter_graph(prepared.preprocessing.inputs, prepared.preprocessing.targets)

    def adapt_graph(self, graph: Graph, prepared: Prepared) -> Graph:
        fitted = prepared.preprocessing
        inputs, targets = [each.name for each in fitted.inputs], [each.name for each in fitted.targets]
        if set(inputs) == set(graph.inputs) and tuple(inputs) != graph.inputs:
            graph = replace(
                graph, nodes=(*map(graph.__getitem__, inputs), *(n for n in graph if n.label not in inputs))
            )
        if set(targets) == set(graph.outputs) and tuple(targets) != graph.outputs:
            graph = graph.with_outputs(targets)
        return super().adapt_graph(graph, prepared) if len(inputs) == len(targets) == 1 else graph

    def problems(self, graph: Graph, prepared: Prepared) -> tuple[Problem, ...]:
        return _problems(graph, prepared.preprocessing)

    def starter_training(self, prepared: Prepared) -> TrainingSettings:
        products = max(sum(info.flops for info in self.starter_graph(prepared).info.values()) // 2, 1)
        rows, loss = len(prepared.split.training), self.losses_for(prepared)[0]
        return one_cycle_training(rows, products, loss, _EPOCHS, _WEIGHT_DECAY)

    def curve_metric_for(self, preprocessing: Any) -> str:
        return "r2" if preprocessing.targets[0].meaning == "numbers" else "accuracy"

    def curve_score(self, preprocessing: Any, network: Network, held_out: Any) -> float:
        metric, parts = self.curve_metric_for(preprocessing), _beside_outputs(preprocessing, network, held_out)
        with warnings.catch_warnings(action="ignore"):
            return float(np.mean([target.score(actual, outputs)[metric] for target, actual, outputs in parts]))

    def preview(self, prepared: Prepared) -> tuple[View, ...]:
        """The first samples of each array that isn't one number a sample, laid out along a line."""
        charts = []
        for name, values in arrays_of(prepared.table).items():
            if 1 < values[0].size <= MAX_POINTS:
                lines = np.nan_to_num(values[:_PREVIEWED].astype(float), posinf=0, neginf=0)
                traces = (
                    Trace(f"sample {index + 1}", list(range(line.size)), line.ravel().tolist(), index)
                    for index, line in enumerate(lines)
                )
                charts.append(Chart(name, "position", name, tuple(traces)))
        return tuple(charts[:_MOST_PREVIEWS])

    def predict(self, preprocessing: Any, network: Network, table: Table) -> Predictions:
        table = _to_score(table, None)
        outputs = _outputs(preprocessing, network, self.inputs(preprocessing, table, []))
        columns = _by_target(preprocessing, [t.decode(o) for t, o in zip(preprocessing.targets, outputs, strict=True)])
        return Predictions(table, columns, table.notes)

    def evaluate(self, preprocessing: Any, network: Network, table: Table, rows: np.ndarray | None) -> Evaluation:
        table = _to_score(table, rows)
        parts = _beside_outputs(preprocessing, network, self.samples(preprocessing, table, rows, []))
        with warnings.catch_warnings(action="ignore"):
            scores = [target.score(actual, outputs) for target, actual, outputs in parts]
            constant = [t.score(actual, np.broadcast_to(t.constant, outputs.shape)) for t, actual, outputs in parts]
        baseline = "mean" if preprocessing.targets[0].meaning == "numbers" else "majority"
        return Evaluation(
            _overall(preprocessing, scores),
            {baseline: _overall(preprocessing, constant)},
            counted(len(parts[0][1]), "sample"),
            tuple(_view(*part) for part in parts),
            table.notes,
        )

    def columns(self, preprocessing: Any) -> tuple[Column, ...]:
        return (
            *(Column(name=each.name, kind="array", role="input") for each in preprocessing.inputs),
            *(Column(name=each.name, kind="array", role="target") for each in preprocessing.targets),
        )

    def load_preprocessing(self, saved: Any, graph: Graph) -> ArrayPreprocessing:
        loaded = ArrayPreprocessing.model_validate(saved)
        if problems := _problems(graph, loaded):
            raise GraphError(str(problems[0]))
        return loaded


def _to_score(table: Table, rows: np.ndarray | None) -> Table:
    return table.held_out() if rows is None and isinstance(table, ArrayFile) else table


def _input(name: str, values: np.ndarray, embeds: bool) -> ArrayVariable:
    holds_ids = embeds and values.ndim <= 2 and values.dtype.kind in "iu"
    if holds_ids and not 0 <= values.min() <= values.max() < _MOST_IDS:
        raise DataError(f"The ids in {shown(name)} must be from 0 to {_MOST_IDS - 1:,}.")
    return ArrayVariable(name=name, shape=values.shape[1:], ids=int(values.max()) + 1 if holds_ids else 0)


def _problems(graph: Graph, preprocessing: ArrayPreprocessing) -> tuple[Problem, ...]:
    inputs = [each.shape or (1,) for each in preprocessing.inputs]
    return shape_problems(graph, inputs, [each.output_shape for each in preprocessing.targets])


def _taken(arrays: list[np.ndarray], rows: np.ndarray | None) -> Any:
    arrays = arrays if rows is None else [each[rows] for each in arrays]
    return arrays if len(arrays) > 1 else arrays[0]


def _outputs(preprocessing: ArrayPreprocessing, network: Network, x: Any) -> list[np.ndarray]:
    results = network.predict(x, logits=preprocessing.targets[0].meaning != "numbers")
    return list(map(require_finite_outputs, by_label(results, network.graph.outputs, "outputs")))


def _beside_outputs(
    preprocessing: ArrayPreprocessing, network: Network, samples: Arrays
) -> list[tuple[ArrayTarget, np.ndarray, np.ndarray]]:
    """Each target, its actual answers, and the network's outputs."""
    x, y = samples
    answers = y if isinstance(y, list) else [y]
    return list(zip(preprocessing.targets, answers, _outputs(preprocessing, network, x), strict=True))


def _by_target(preprocessing: ArrayPreprocessing, each: list[dict[str, Any]]) -> dict[str, Any]:
    pairs = zip(preprocessing.targets, each, strict=True)
    return {name + f"_{t.name}" * (len(each) > 1): value for t, values in pairs for name, value in values.items()}


def _overall(preprocessing: ArrayPreprocessing, scores: list[dict[str, float]]) -> Any:
    means = {name: float(np.mean([each[name] for each in scores])) for name in scores[0]}
    return defined(means | _by_target(preprocessing, scores))


def _view(target: ArrayTarget, actual: np.ndarray, outputs: np.ndarray) -> View:
    actual, predicted = actual.ravel(), target.decode(outputs)["prediction"].ravel()
    if target.meaning == "numbers":
        some = np.random.default_rng(0).choice(len(actual), min(len(actual), MAX_POINTS), replace=False)
        return Scatter(target.name, actual[some].astype(float), predicted[some].astype(float))
    classes = target.classes or 2
    counts = np.bincount(np.round(actual).astype(int) * classes + predicted, minlength=classes**2)
    return Confusion(target.name, tuple(map(str, range(classes))), counts.reshape(classes, classes))
