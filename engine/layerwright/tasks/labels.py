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
from layerwright.network import Network
from layerwright.tasks.base import Samples, batches_of
from layerwright.tasks.targets import Targets
from layerwright.tasks.views import Confusion, View

MAX_CLASSES = 1000

_UNSEEN = "(unseen)"


class Labels(Targets):
    """A mixin for the tasks whose network gives a logit for each class."""

    target_kind = "category"
    constant_baseline = "majority"
    decodes_logits = True
    curve_metric = "accuracy"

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
            if is_missing(label, among_numbers=True)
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
            **{f"probability_{label}": values for label, values in zip(labels, probabilities.T, strict=True)},
        }

    def score(self, targets: Sequence[Any], actual: np.ndarray, outputs: np.ndarray) -> dict[str, float]:
        from sklearn import metrics

        predicted, probabilities = outputs.argmax(axis=1), _softmax(outputs)
        of_actual = np.where(actual >= 0, probabilities[np.arange(len(actual)), actual], 0)
        present = np.unique(actual)
        areas = [
            metrics.roc_auc_score(actual == k, probabilities[:, k]) for k in present if k >= 0 and len(present) > 1
        ]
        return {
            "accuracy": np.mean(predicted == actual),
            "balanced_accuracy": metrics.balanced_accuracy_score(actual, predicted),
            "f1_macro": metrics.f1_score(actual, predicted, average="macro", zero_division=0),
            "roc_auc": float(np.mean(areas)),
            "log_loss": -np.log(of_actual.clip(1e-15)).mean(),
        }

    def views(self, targets: Sequence[Any], actual: np.ndarray, outputs: np.ndarray) -> list[View]:
        labels = (*targets[0].levels, *[_UNSEEN] * bool((actual < 0).any()))
        counts = np.zeros((len(labels), len(labels)), np.int64)
        np.add.at(counts, (actual, outputs.argmax(axis=1)), 1)
        return [Confusion(targets[0].name, labels, counts)]

    def fit_constant(self, y: np.ndarray, outputs: int) -> np.ndarray:
        return np.log(np.bincount(y, minlength=outputs).clip(1e-6) / len(y))

    def fit_linear(self, x: np.ndarray, y: np.ndarray, outputs: int) -> tuple[np.ndarray, np.ndarray]:
        from sklearn.linear_model import LogisticRegression

        weights, bias = np.zeros((outputs, x.shape[1])), np.full(outputs, -30.0)
        present = np.unique(y)
        bias[present] = 0
        if len(present) > 1:
            fitted = LogisticRegression(max_iter=200).fit(x, y)
            # For two classes there is one row of weights: the second class's, against zeros for the first.
            rows = present[-len(fitted.coef_) :]
            weights[rows], bias[rows] = fitted.coef_, fitted.intercept_
        return weights, bias


def _softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def _too_many_classes(name: str, count: int) -> DataError:
    return DataError(
        f"The target {shown(name)} has {count:,} different values, above the limit of {MAX_CLASSES:,} classes."
        f" Choose another with {option('target')}, or regression with {option('task')}."
    )
