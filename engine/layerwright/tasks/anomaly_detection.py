"""Finding the rows of a table that are unlike the rest, by how badly an autoencoder copies them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from layerwright.core.errors import DataError
from layerwright.core.properties import prop
from layerwright.core.shapes import ceil_div
from layerwright.data import Column, SplitSettings, Table
from layerwright.data.cells import loose_name
from layerwright.data.options import counted, shown
from layerwright.data.table_splits import split_table
from layerwright.data.variables import encode_rows, fit_variable, read_variables
from layerwright.graph import Graph
from layerwright.layers import Dense
from layerwright.network import Network
from layerwright.tasks.anomalies.outliers import alarm_threshold, central_rows
from layerwright.tasks.anomalies.scores import anomaly_scores, anomaly_views
from layerwright.tasks.anomalies.strangeness import MAX_LABELS, AnomalyPreprocessing, Label, Strangeness, strangeness
from layerwright.tasks.base import (
    Arrays,
    Prepared,
    Rows,
    Task,
    TaskSettings,
    check_features,
    with_role,
)
from layerwright.tasks.diagnostics.shuffling import Scorer, Shuffles, affordable
from layerwright.tasks.graphs import require_ends
from layerwright.tasks.results import Evaluation, Predictions, Scores
from layerwright.tasks.tables.recipe import one_cycle_training
from layerwright.training import TrainingSettings

MIN_ROWS = 20

_LABEL_NAMES = ("anomaly", "isanomaly", "outlier", "isoutlier", "label", "target")
_ALARMS_TO_CALIBRATE = 3


class AnomalySettings(TaskSettings):
    false_alarm_rate: float = prop(0.01, "The share of normal rows that may be flagged.", gt=0, le=0.5)
    contamination: float = prop(
        0.1, "The largest share of anomalies that the training rows may hold; 0 if all are normal.", ge=0, le=0.4
    )


class AnomalyDetection(Shuffles, Task):
    """The network's targets are its own inputs. A row's score is mainly the squared error of its copy."""

    name = "anomaly_detection"
    title = "Anomaly detection"
    losses = ("mse", "mae", "huber", "minkowski")
    settings = AnomalySettings()
    needs_target = False
    chosen_by_user = True

    def suits(self, table: Table, targets: Sequence[Column]) -> bool:
        return all(len(table.categories(target.name).levels) <= MAX_LABELS for target in targets)

    def prepare(
        self,
        table: Table,
        columns: Sequence[Column],
        split: SplitSettings,
        seed: int,
        preprocessing: Any = None,
        settings: Any = None,
    ) -> Prepared:
        if table.row_count < MIN_ROWS:
            raise DataError(f"{table.source} has {counted(table.row_count, 'row')}; this task needs {MIN_ROWS}.")
        # Not stratified, so that labels have no effect on the model.
        parts = split_table(table, columns, np.arange(table.row_count), split, seed)
        notes: list[str] = []
        fitted = preprocessing or _fit(table, columns, parts.training, settings or self.settings, notes)
        check_features(fitted.width)
        if len(parts.validation) and not _can_calibrate(len(parts.validation), fitted):
            notes.append(
                "The validation rows are too few to set the threshold alone, so the training rows count too."
                " New rows may raise more false alarms than were asked for."
            )
        return Prepared(table, fitted, parts, (fitted.width,), (fitted.width,), tuple(notes))

    def samples(self, preprocessing: Any, table: Table, rows: np.ndarray | None, notes: list[str]) -> Arrays:
        rows = _or_all(rows, table)
        features = encode_rows(preprocessing.inputs, read_variables(table, preprocessing.inputs, notes, rows), rows)
        features = features[central_rows(features, preprocessing.contamination)]
        return features, features

    def starter_graph(self, prepared: Prepared) -> Graph:
        (width,) = prepared.input_shape
        hidden = Dense(units=64 if width <= 32 else 128 if width <= 256 else 256, activation="silu")
        # The code is bounded, so that a row far along the usual pattern can't be copied either.
        code = Dense(units=min(ceil_div(width, 3), 32), activation="tanh")
        graph = Graph.with_input(prepared.input_shape).add(hidden, label="encoder").add(code, label="code")
        return graph.add(hidden, label="decoder").add(Dense(units=width), label="output")

    def starter_training(self, prepared: Prepared) -> TrainingSettings:
        parameters = self.starter_graph(prepared).parameter_count
        return one_cycle_training(len(prepared.split.training), parameters, "mse", epochs=30, weight_decay=0.01)

    def calibrated(self, preprocessing: Any, network: Network, training: Rows, held_out: Rows | None) -> Any:
        found = [_measure(preprocessing, network, *held_out, [])] if held_out else []
        if not found or not _can_calibrate(len(found[0].distances), preprocessing):
            found.append(_measure(preprocessing, network, *training, []))
        rates = (preprocessing.false_alarm_rate, preprocessing.contamination)
        scores, of_numbers, distances = np.hstack([[each.scores, each.of_numbers, each.distances] for each in found])
        thresholds = {
            "threshold": alarm_threshold(scores, of_numbers, *rates),
            "distance_threshold": alarm_threshold(distances, distances, *rates),
        }
        return preprocessing.model_copy(update=thresholds)

    def predict(self, preprocessing: Any, network: Network, table: Table) -> Predictions:
        notes = list(table.notes)
        found = _measure(preprocessing, network, table, None, notes)
        flagged, reasons = found.scores > preprocessing.threshold, np.full(table.row_count, "", object)
        reasons[flagged] = [found.reason(int(row), preprocessing.inputs) for row in np.flatnonzero(flagged)]
        columns = {"anomaly_score": found.scores, "prediction": flagged.astype(np.int64), "strange_columns": reasons}
        return Predictions(table, columns, tuple(notes))

    def evaluate(self, preprocessing: Any, network: Network, table: Table, rows: np.ndarray | None) -> Evaluation:
        notes, rows, label = list(table.notes), _or_all(rows, table), preprocessing.label
        found = _measure(preprocessing, network, table, rows, notes)
        actual = _labels(preprocessing, table, rows)
        if label and (unlabelled := int((actual < 0).sum())):
            notes.append(
                f"{shown(label.name)} is missing in {counted(unlabelled, 'row')}; those count only in flagged."
            )
        return Evaluation(
            anomaly_scores(actual, found.scores, preprocessing.threshold),
            {"distance": anomaly_scores(actual, found.distances, preprocessing.distance_threshold)},
            counted(len(rows), "row"),
            anomaly_views(preprocessing, rows, actual, found),
            tuple(notes),
        )

    def scorer(
        self, preprocessing: Any, network: Network, table: Table, rows: np.ndarray | None, notes: list[str]
    ) -> Scorer:
        """Without labels, an input matters as far as shuffling it makes rows look strange."""
        rows = _or_all(rows, table)
        rows = rows[affordable(len(rows), preprocessing.width)]
        raw = [values[rows] for values in read_variables(table, preprocessing.inputs, notes, rows)]
        actual = _labels(preprocessing, table, rows)

        def score(index: int, order: np.ndarray) -> Scores:
            found = strangeness(preprocessing, network, [*raw[:index], raw[index][order], *raw[index + 1 :]])
            return anomaly_scores(actual, found.scores, preprocessing.threshold)

        metric = "roc_auc" if {0, 1} <= set(actual.tolist()) else "flagged"
        return Scorer([each.name for each in preprocessing.inputs], len(rows), metric, score)

    def columns(self, preprocessing: Any) -> tuple[Column, ...]:
        label = preprocessing.label
        return (
            *(Column(name=each.name, kind=each.kind) for each in preprocessing.inputs),
            *([Column(name=label.name, kind="category", role="target")] if label else []),
        )

    def facts(self, preprocessing: Any) -> dict[str, Any]:
        return {"false_alarm_rate": preprocessing.false_alarm_rate, "threshold": preprocessing.threshold}

    def load_preprocessing(self, saved: Any, graph: Graph) -> AnomalyPreprocessing:
        loaded = AnomalyPreprocessing.model_validate(saved)
        require_ends(graph, (loaded.width,), (loaded.width,))
        return loaded


def _fit(
    table: Table, columns: Sequence[Column], rows: np.ndarray, settings: Any, notes: list[str]
) -> AnomalyPreprocessing:
    labels = [column.name for column in with_role(table, columns, "target")]
    if len(labels) > 1:
        raise DataError(f"Anomaly detection takes one label at most, not {len(labels)}.")
    inputs = []
    for column in with_role(table, columns, "input"):
        if column.kind == "date":
            notes.append(f"{shown(column.name)} is left out, since every later date would look strange.")
            continue
        if loose_name(column.name) in _LABEL_NAMES:
            notes.append(f"{shown(column.name)} is an input. If it marks the anomalies, make it the target.")
        inputs.append(fit_variable(table, column, rows, []))
    if not inputs:
        raise DataError(f"{table.source} has no column of numbers or categories to use as an input.")
    notes += [
        f"{shown(variable.name)} is constant in the training rows, so any other value is strange."
        for variable in inputs
        if (len(variable.levels) == 1 if variable.kind == "category" else variable.minimum == variable.maximum)
    ]
    label = Label.fit(table, labels[0], rows, notes) if labels else None
    return AnomalyPreprocessing(inputs=tuple(inputs), label=label, **dict(settings))


def _or_all(rows: np.ndarray | None, table: Table) -> np.ndarray:
    return np.arange(table.row_count) if rows is None else rows


def _labels(fitted: AnomalyPreprocessing, table: Table, rows: np.ndarray) -> np.ndarray:
    label = fitted.label
    return label.read(table)[rows] if label and table.find(label.name) else np.full(len(rows), -1)


def _can_calibrate(rows: int, fitted: AnomalyPreprocessing) -> bool:
    return rows * fitted.false_alarm_rate >= _ALARMS_TO_CALIBRATE


def _measure(
    fitted: AnomalyPreprocessing, network: Network, table: Table, rows: np.ndarray | None, notes: list[str]
) -> Strangeness:
    rows = _or_all(rows, table)
    return strangeness(fitted, network, [values[rows] for values in read_variables(table, fitted.inputs, notes, rows)])
