"""Targets that are one of several labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from layerwright.core.errors import DataError
from layerwright.data import Column, Table
from layerwright.data.categories import learn_levels, match_levels
from layerwright.data.cells import is_missing
from layerwright.data.options import counted, option, shown
from layerwright.data.variables import CategoryVariable, read_variables
from layerwright.graph import Graph
from layerwright.network import Network
from layerwright.tasks.base import Prepared, Samples, batches_of
from layerwright.tasks.diagnostics.mistakes import (
    MOST_SHOWN,
    class_listing,
    class_scores,
    confusion,
    count_cells,
    show_rows,
)
from layerwright.tasks.diagnostics.thresholds import MOST_THRESHOLDS, rank, roc_area
from layerwright.tasks.targets import Targets
from layerwright.tasks.views import Thresholds, View

MAX_CLASSES = 1000

_UNSEEN = "(unseen)"
_THRESHOLDS_IN_ALL, _FEWEST_THRESHOLDS = 6000, 12


class Labels(Targets):
    """A mixin for the tasks whose network gives a logit for each class."""

    target_kind = "category"
    constant_baseline = "majority"
    decodes_logits = True
    curve_metric = "accuracy"
    sensitive_metric = "log_loss"

    def adapt_graph(self, graph: Graph, prepared: Prepared) -> Graph:
        # With an output for each class, a final sigmoid's job falls to softmax.
        for label in graph.outputs:
            if getattr(graph[label].layer, "activation", None) == "sigmoid":
                graph = graph.with_properties(label, activation="softmax")
        return super().adapt_graph(graph, prepared)

    def curve_score(self, preprocessing: Any, network: Network, held_out: Samples) -> float:
        hits = [network.predict(x, logits=True).argmax(axis=1) == y.ravel() for x, y in batches_of(held_out)]
        return float(np.concatenate(hits).mean())

    def usable_rows(self, table: Table, targets: Sequence[Column]) -> tuple[np.ndarray, np.ndarray]:
        (target,) = targets
        column = table.categories(target.name)
        if len(column.levels) > 10 * MAX_CLASSES:
            raise _too_many_classes(target.name, len(column.levels))
        labelled = np.array([not is_missing(level, among_numbers=target.kind == "number") for level in column.levels])
        usable = labelled[column.codes]
        return usable, match_levels(column, list(learn_levels(target.name, column, np.flatnonzero(usable), [])))

    def fit_target(self, table: Table, column: Column, rows: np.ndarray, notes: list[str]) -> CategoryVariable:
        counts = learn_levels(column.name, table.categories(column.name), rows, notes)
        if len(counts) > MAX_CLASSES:
            raise _too_many_classes(column.name, len(counts))
        if len(counts) < 2:
            raise DataError(f"The target {shown(column.name)} has only one class, {shown(next(iter(counts)))}.")
        if single := [label for label, count in counts.items() if count == 1]:
            notes.append(f"{counted(len(single), 'label')} in just one training row, such as {shown(single[0])}.")
        notes += [
            f"{shown(label)} in {shown(column.name)} is a class of its own. Empty those cells if it means missing."
            for label in counts
            if is_missing(label, among_numbers=True) and column.name not in table.kinds
        ]
        return CategoryVariable(name=column.name, levels=tuple(counts))

    def read_targets(self, targets: Sequence[Any], table: Table, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """A label that training never saw has the index -1, and counts as a mistake."""
        (codes,) = read_variables(table, targets, [])
        column = table.categories(table.require(targets[0].name))
        missing = np.array([is_missing(level, among_numbers=True) for level in column.levels])[column.codes]
        present = ~missing | ((codes >= 0) & np.array(list(map(bool, column.levels)))[column.codes])
        if (unseen := np.flatnonzero(present & (codes < 0))).size:
            first = f"{shown(column.levels[column.codes[unseen[0]]])} in data row {unseen[0] + 1}"
            found = f"{shown(targets[0].name)} has an unseen label in {counted(unseen.size, 'row')} (first {first})"
            if unseen.size == present.sum():
                raise DataError(f"{table.source}: {found}, and none that the model knows.")
            notes.append(f"{found}; those count as mistakes.")
        return codes, present

    def encode_targets(self, targets: Sequence[Any], actual: np.ndarray) -> np.ndarray:
        if (actual < 0).any():
            raise DataError(
                f"{shown(targets[0].name)} has labels other than the model's, which are"
                f" {', '.join(map(shown, targets[0].levels[:20]))}. Remove those rows, or train a new model."
            )
        return actual

    def decode(self, targets: Sequence[Any], outputs: np.ndarray) -> dict[str, np.ndarray]:
        labels = targets[0].levels
        probabilities = _softmax(outputs).astype(np.float32)
        return {
            "prediction": np.array(labels, object)[outputs.argmax(axis=1)],
            **dict(zip(self.output_ranges(targets), probabilities.T, strict=True)),
        }

    def score(self, targets: Sequence[Any], actual: np.ndarray, outputs: np.ndarray) -> dict[str, float]:
        predicted, probabilities = outputs.argmax(axis=1), _softmax(outputs)
        of_actual = np.where(actual >= 0, probabilities[np.arange(len(actual)), actual], 0)
        each = class_scores(count_cells(actual, predicted, outputs.shape[1] + 1))
        areas = [roc_area(probabilities[:, k], actual == k) for k in _comparable(actual)]
        return {
            "accuracy": np.mean(predicted == actual),
            "balanced_accuracy": np.nanmean(each["recall"]),
            "f1_macro": np.nanmean(each["f1"]),
            "roc_auc": float(np.mean(areas)),
            "log_loss": -np.log(of_actual.clip(1e-15)).mean(),
        }

    def views(
        self, targets: Sequence[Any], table: Table, rows: np.ndarray, actual: np.ndarray, outputs: np.ndarray
    ) -> list[View]:
        labels = (*targets[0].levels, *[_UNSEEN] * bool((actual < 0).any()))
        predicted, probabilities = outputs.argmax(axis=1), _softmax(outputs)
        sureness, classes = probabilities.max(axis=1), _comparable(actual)
        matrix = confusion(targets[0].name, labels, rows, actual, predicted, sureness)
        most = int(np.clip(_THRESHOLDS_IN_ALL // max(len(classes), 1), _FEWEST_THRESHOLDS, MOST_THRESHOLDS))
        rankings = tuple(rank(labels[k], probabilities[:, k], actual == k, 0.5, most, True) for k in classes)
        views: list[View] = [matrix, class_listing(matrix, rankings)]
        if rankings:
            views.append(Thresholds("Curves", rankings))
        if (wrong := np.flatnonzero(predicted != actual)).size:
            worst = wrong[np.argsort(-sureness[wrong], kind="stable")[:MOST_SHOWN]]
            said = {
                "actual": [labels[k] for k in actual[worst]],
                "predicted": [labels[k] for k in predicted[worst]],
                "probability": [f"{each:.1%}" for each in sureness[worst]],
            }
            views.append(show_rows("Surest mistakes", table, rows[worst], said, [targets[0].name]))
        return views

    def output_ranges(self, targets: Sequence[Any]) -> dict[str, tuple[float, float]]:
        return {f"probability_{label}": (0.0, 1.0) for label in targets[0].levels}

    def output_values(self, targets: Sequence[Any], outputs: np.ndarray) -> np.ndarray:
        return _softmax(outputs)

    def fit_constant(self, y: np.ndarray, outputs: int) -> np.ndarray:
        return np.log(np.bincount(y, minlength=outputs).clip(1e-6) / len(y))

    def fit_linear(self, x: np.ndarray, y: np.ndarray, outputs: int) -> tuple[np.ndarray, np.ndarray]:
        from sklearn.linear_model import LogisticRegression
        from threadpoolctl import threadpool_limits

        weights, bias = np.zeros((outputs, x.shape[1])), np.full(outputs, -30.0)
        present = np.unique(y)
        bias[present] = 0
        if len(present) > 1:
            # NumPy's and SciPy's pools of threads would take the cores from each other at every iteration.
            with threadpool_limits(1, "blas"):
                fitted = LogisticRegression(max_iter=200).fit(x, y)
            # For two classes there is one row of weights: the second class's, against zeros for the first.
            rows = present[-len(fitted.coef_) :]
            weights[rows], bias[rows] = fitted.coef_, fitted.intercept_
        return weights, bias


def _comparable(actual: np.ndarray) -> list[int]:
    """The known classes that some of the rows have, and some don't."""
    present = np.unique(actual)
    return present[present >= 0].tolist() if len(present) > 1 else []


def _softmax(logits: np.ndarray) -> np.ndarray:
    from scipy.special import softmax

    return softmax(logits, axis=1)


def _too_many_classes(name: str, count: int) -> DataError:
    return DataError(
        f"The target {shown(name)} has {count:,} different values, above the limit of {MAX_CLASSES:,} classes."
        f" Choose another with {option('target')}, or regression with {option('task')}."
    )
