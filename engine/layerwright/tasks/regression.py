"""Predicting one or more numbers from the other columns of a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from layerwright.core.shapes import ceil_div
from layerwright.data import Column, Table
from layerwright.data.variables import NumberVariable, checked_values, read_variables
from layerwright.network import Network
from layerwright.tasks.base import Rows
from layerwright.tasks.diagnostics.mistakes import MOST_SHOWN, show_rows
from layerwright.tasks.numeric_targets import FEWEST_ERRORS, margin_for, require_varied
from layerwright.tasks.results import error_scores
from layerwright.tasks.tables.recipe import Recipe
from layerwright.tasks.tabular import TableTask
from layerwright.tasks.views import MAX_POINTS, Scatter, View

_COVERAGE = 0.9


class Regression(TableTask):
    """The network learns targets with mean 0 and deviation 1; predictions and scores are in the targets' own units."""

    name = "regression"
    title = "Regression"
    aliases = ("approximation",)
    several_targets = True
    losses = ("mse", "normalized_squared_error", "mae", "huber", "minkowski")
    recipe = Recipe(frequency=2.0, dropout=0.05, weight_decay=0.3, epochs=100)
    target_kind = "number"
    constant_baseline = "mean"
    curve_metric = "r2"
    sensitive_metric = "r2"

    def curve_score(self, preprocessing: Any, network: Network, held_out: Any) -> float:
        x, y = held_out
        with np.errstate(all="ignore"):
            return float(np.mean(1 - np.square(network.predict(x) - y).mean(axis=0) / y.var(axis=0)))

    def suits(self, table: Table, targets: Sequence[Column]) -> bool:
        return all(target.kind == "number" for target in targets)

    def usable_rows(self, table: Table, targets: Sequence[Column]) -> tuple[np.ndarray, None]:
        values = [checked_values(table, target.name, "number").values for target in targets]
        return np.logical_and.reduce(np.isfinite(values)), None

    def fit_target(self, table: Table, column: Column, rows: np.ndarray, notes: list[str]) -> NumberVariable:
        return require_varied(NumberVariable.fit(table, column.replace(kind="number"), rows, notes))

    def read_targets(self, targets: Sequence[Any], table: Table, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
        actual = np.column_stack(read_variables(table, targets, notes))
        return actual, np.isfinite(actual).all(axis=1)

    def encode_targets(self, targets: Sequence[Any], actual: np.ndarray) -> np.ndarray:
        columns = [target.standardise(values) for target, values in zip(targets, actual.T, strict=True)]
        return np.column_stack(columns).clip(-1e15, 1e15).astype(np.float32)

    def decode(self, targets: Sequence[Any], outputs: np.ndarray) -> dict[str, np.ndarray]:
        names = ("prediction" + f"_{target.name}" * (len(targets) > 1) for target in targets)
        return dict(zip(names, self.output_values(targets, outputs).T, strict=True))

    def output_ranges(self, targets: Sequence[Any]) -> dict[str, tuple[float, float]]:
        return {target.name: (target.minimum, target.maximum) for target in targets}

    def output_values(self, targets: Sequence[Any], outputs: np.ndarray) -> np.ndarray:
        return outputs * [target.scale for target in targets] + [target.centre for target in targets]

    def score(self, targets: Sequence[Any], actual: np.ndarray, outputs: np.ndarray) -> dict[str, float]:
        each = error_scores(self.output_values(targets, outputs) - actual, actual)
        scores = {name: values.mean() for name, values in each.items()}
        if len(targets) > 1:
            scores |= {f"{name}_{t.name}": each[name][index] for index, t in enumerate(targets) for name in each}
        return scores

    def calibrated(self, preprocessing: Any, network: Network, training: Rows, held_out: Rows | None) -> Any:
        """Errors on the training rows would be too small, so without held-out rows there are no intervals."""
        margins: list[float] = []
        if held_out:
            outputs, actual = self.outputs_and_answers(preprocessing, network, held_out)
            if len(errors := self.output_values(preprocessing.targets, outputs) - actual) >= FEWEST_ERRORS:
                margins = margin_for(errors, _COVERAGE).tolist()
        return preprocessing.model_copy(update={"margins": tuple(margins)})

    def views(
        self, targets: Sequence[Any], table: Table, rows: np.ndarray, actual: np.ndarray, outputs: np.ndarray
    ) -> list[View]:
        step, predicted = ceil_div(len(actual), MAX_POINTS), self.output_values(targets, outputs)
        pairs = list(zip((target.name for target in targets), actual.T, predicted.T, strict=True))
        misses = np.abs(outputs - self.encode_targets(targets, actual)).max(axis=1)
        worst = np.argsort(-misses, kind="stable")[:MOST_SHOWN]
        said = {
            what + f" {name}" * (len(targets) > 1): [f"{value:.7g}" for value in values]
            for name, a, p in pairs
            for what, values in (("actual", a[worst]), ("predicted", p[worst]), ("residual", a[worst] - p[worst]))
        }
        return [
            *(Scatter(name, a[::step].copy(), p[::step].copy()) for name, a, p in pairs),
            show_rows("Worst rows", table, rows[worst], said, [target.name for target in targets]),
        ]

    def fit_constant(self, y: np.ndarray, outputs: int) -> np.ndarray:
        return y.mean(axis=0, dtype=np.float64)

    def fit_linear(self, x: np.ndarray, y: np.ndarray, outputs: int) -> tuple[np.ndarray, np.ndarray]:
        from sklearn.linear_model import Ridge

        ridge = Ridge().fit(x, y)
        return ridge.coef_.reshape(outputs, -1), np.reshape(ridge.intercept_, outputs)
