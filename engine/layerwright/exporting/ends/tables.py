"""Models that answer each row of a table."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from layerwright import ops
from layerwright.data import read_table
from layerwright.data.variables import SOFT_LIMIT
from layerwright.exporting.computation import (
    BATCH,
    TRIED_BATCHES,
    Arrays,
    Ends,
    Input,
    Output,
    Run,
    Sizes,
    Trial,
    exact,
)
from layerwright.exporting.ends import columns
from layerwright.exporting.ends.labels import label_outputs, label_trial
from layerwright.ops import Expr, Tensor
from layerwright.tasks.anomalies.strangeness import DISTANCE_WEIGHT


class _RowEnds(Ends):
    tabular = True

    @abstractmethod
    def outputs(self, run: Run, features: Tensor, cells: Sequence[Tensor]) -> list[Output]: ...

    @abstractmethod
    def trial(self, inputs: Arrays, predicted: Arrays) -> Trial: ...

    def describe(self, run: Run, sizes: Sizes) -> tuple[Sequence[Input], Sequence[Output]]:
        inputs = [columns.column_input(variable, (sizes[BATCH],)) for variable in self.fitted.inputs]
        cells = [each.tensor for each in inputs]
        features = columns.columns_last(columns.features(self.fitted.inputs, columns.stacked(cells)))
        return inputs, self.outputs(run, features, cells)

    def trials(self, varying: bool) -> list[Trial]:
        random, variables = np.random.default_rng(0), self.fitted.inputs
        inputs = {each.name: columns.made_up(each, max(TRIED_BATCHES), random) for each in variables}
        table = read_table({each.name: columns.as_cells(each.kind, inputs[each.name]) for each in variables})
        predictions = self.model.require_task().predict(self.fitted, self.model.network, table)
        return self.trial(inputs, predictions.columns).in_batches()


class RegressionEnds(_RowEnds):
    def outputs(self, run: Run, features: Tensor, cells: Sequence[Tensor]) -> list[Output]:
        targets = self.fitted.targets
        scales, centres = exact([each.scale for each in targets]), exact([each.centre for each in targets])
        values = ops.apply(lambda y, scale, centre: y * scale + centre, *run(features), scales, centres)
        if len(targets) == 1:
            return [Output("prediction", ops.reshape(values, values.shape[:1]))]
        return [Output("prediction", values, names=tuple(each.name for each in targets))]

    def trial(self, inputs: Arrays, predicted: Arrays) -> Trial:
        return Trial(inputs, [np.column_stack(list(predicted.values())).squeeze()])


class ClassificationEnds(_RowEnds):
    def outputs(self, run: Run, features: Tensor, cells: Sequence[Tensor]) -> list[Output]:
        return label_outputs(run(features, logits=True)[0], self.fitted.targets[0].levels)

    def trial(self, inputs: Arrays, predicted: Arrays) -> Trial:
        return label_trial(inputs, predicted, self.fitted.targets[0].levels)


class AnomalyEnds(_RowEnds):
    def outputs(self, run: Run, features: Tensor, cells: Sequence[Tensor]) -> list[Output]:
        fitted = self.fitted
        distance_weights = [
            DISTANCE_WEIGHT * (index == 0 and variable.kind != "category")
            for variable in fitted.inputs
            for index in range(variable.width)
        ]
        squares = ops.apply(
            lambda copy, x, weight: (copy - x) ** 2 + weight * x * x, *run(features), features, exact(distance_weights)
        )
        total = ops.reduce_sum(squares, 1)
        for variable, cell in zip(fitted.inputs, cells, strict=True):
            if variable.kind == "category":
                total = ops.apply(_with_unseen, total, cell)
            elif variable.minimum == variable.maximum:
                total = ops.apply(_with_changed, total, cell, exact([variable.minimum]))
        score = total / fitted.width
        flagged = ops.apply(lambda score: columns.flag(score > fitted.threshold), score)
        return [Output("prediction", flagged, "whole"), Output("anomaly_score", score)]

    def trial(self, inputs: Arrays, predicted: Arrays) -> Trial:
        scores = predicted["anomaly_score"]
        return Trial(inputs, [predicted["prediction"], scores], np.abs(scores - self.fitted.threshold) / scores.max())


def _with_unseen(total: Expr, code: Expr) -> Expr:
    return total + SOFT_LIMIT**2 * columns.flag(ops.equal(code, -1))


def _with_changed(total: Expr, x: Expr, constant: Expr) -> Expr:
    return total + SOFT_LIMIT**2 * columns.flag(columns.known(x) & (abs(x - constant) > 0))
