"""Finding the rows of a table that are unlike the rest, by how badly an autoencoder copies them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from layerwright.core.errors import DataError
from layerwright.core.properties import prop
from layerwright.core.shapes import ceil_div
from layerwright.data import Column, SplitSettings, Table
from layerwright.data.categories import learn_levels, match_levels
from layerwright.data.cells import is_missing, loose_name
from layerwright.data.options import counted, option, shown
from layerwright.data.table_splits import split_table
from layerwright.data.variables import SOFT_LIMIT, Fitted, Variable, encode_rows, fit_variable, read_variables
from layerwright.graph import Graph
from layerwright.layers import Dense
from layerwright.network import Network
from layerwright.tasks.base import Arrays, Prepared, Rows, Task, TaskSettings, blocks, check_features, finite_outputs
from layerwright.tasks.diagnostics.mistakes import confusion
from layerwright.tasks.diagnostics.shuffling import Scorer, Shuffles, affordable
from layerwright.tasks.diagnostics.thresholds import rank
from layerwright.tasks.graphs import require_ends
from layerwright.tasks.results import Evaluation, Predictions, Scores, defined, format_score
from layerwright.tasks.tables.outliers import alarm_threshold, central_rows
from layerwright.tasks.tables.recipe import one_cycle_training
from layerwright.tasks.views import MAX_POINTS, Chart, Listing, Thresholds, Trace, View
from layerwright.training import TrainingSettings

MIN_ROWS = 20
MAX_LABELS = 20

_LABEL_NAMES = ("anomaly", "isanomaly", "outlier", "isoutlier", "label", "target")
_NAMED_COLUMNS = 3
_NAMED_SHARE = 0.1
_LISTED_ROWS = 100
_ALARMS_TO_CALIBRATE = 3
# Where a few columns are copied almost perfectly, the error alone would be noise and miss extreme values.
DISTANCE_WEIGHT = 0.02


class AnomalySettings(TaskSettings):
    false_alarm_rate: float = prop(0.01, "The share of normal rows that may be flagged.", gt=0, le=0.5)
    contamination: float = prop(
        0.1, "The largest share of anomalies that the training rows may hold; 0 if all are normal.", ge=0, le=0.4
    )


class Label(Fitted):
    """A column that says which rows are anomalies. It is read only for scoring."""

    name: str
    levels: tuple[str, ...] = Field(min_length=1)
    """The first means normal, and any other value an anomaly."""

    @classmethod
    def fit(cls, table: Table, name: str, rows: np.ndarray, notes: list[str]) -> "Label":
        counts = learn_levels(name, table.categories(name), rows, notes)
        levels = sorted((each for each in counts if not _is_blank(each)), key=lambda level: -counts[level])
        if not 0 < len(levels) <= MAX_LABELS:
            raise DataError(
                f"{shown(name)} has {counted(len(levels), 'different value')}, so it can't be a label of anomalies."
                f" Anomaly detection needs no target: leave out {option('target')}."
            )
        notes.append(f"{shown(name)} is used only for scoring. Its commonest value, {shown(levels[0])}, means normal.")
        return cls(name=name, levels=tuple(levels))

    def read(self, table: Table) -> np.ndarray:
        """1 for an anomaly, 0 for a normal row and -1 where the label is missing."""
        column = table.categories(table.require(self.name))
        blank = np.array(list(map(_is_blank, column.levels)))[column.codes]
        return np.where(blank, -1, match_levels(column, self.levels) != 0)


class AnomalyPreprocessing(Fitted):
    inputs: tuple[Variable, ...] = Field(min_length=1)
    label: Label | None
    false_alarm_rate: float = Field(gt=0, lt=1)
    contamination: float = Field(ge=0, lt=1)
    threshold: float = 0.0
    distance_threshold: float = 0.0
    """The baseline's."""

    @property
    def width(self) -> int:
        return sum(variable.width for variable in self.inputs)


@dataclass(frozen=True)
class _Strangeness:
    """Of some rows. `errors` has a column for each input, and each of its rows adds up to that row's score."""

    errors: np.ndarray
    of_numbers: np.ndarray
    """The squared errors of numbers alone, which a rare category or a missing value adds nothing to."""
    distances: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        return self.errors.sum(axis=1, dtype=np.float64)

    def reason(self, row: int, inputs: Sequence[Variable]) -> str:
        shares = self.errors[row] / (self.errors[row].sum() or 1)
        first, *others = np.argsort(-shares)[:_NAMED_COLUMNS]
        named = [first, *(index for index in others if shares[index] >= _NAMED_SHARE)]
        return ", ".join(f"{inputs[index].name} ({shares[index]:.0%})" for index in named)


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
            _score(actual, found.scores, preprocessing.threshold),
            {"distance": _score(actual, found.distances, preprocessing.distance_threshold)},
            counted(len(rows), "row"),
            _views(preprocessing, rows, actual, found),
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
            found = _strangeness(preprocessing, network, [*raw[:index], raw[index][order], *raw[index + 1 :]])
            return _score(actual, found.scores, preprocessing.threshold)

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
    used = [column.replace(name=table.require(column.name)) for column in columns if column.role != "ignore"]
    labels = [column.name for column in used if column.role == "target"]
    if len(labels) > 1:
        raise DataError(f"Anomaly detection takes one label at most, not {len(labels)}.")
    inputs = []
    for column in (column for column in used if column.role == "input"):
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


def _is_blank(level: str) -> bool:
    return level == "NA" or is_missing(level, among_numbers=False)


def _or_all(rows: np.ndarray | None, table: Table) -> np.ndarray:
    return np.arange(table.row_count) if rows is None else rows


def _labels(fitted: AnomalyPreprocessing, table: Table, rows: np.ndarray) -> np.ndarray:
    label = fitted.label
    return label.read(table)[rows] if label and table.find(label.name) else np.full(len(rows), -1)


def _can_calibrate(rows: int, fitted: AnomalyPreprocessing) -> bool:
    return rows * fitted.false_alarm_rate >= _ALARMS_TO_CALIBRATE


def _measure(
    fitted: AnomalyPreprocessing, network: Network, table: Table, rows: np.ndarray | None, notes: list[str]
) -> _Strangeness:
    rows = _or_all(rows, table)
    return _strangeness(fitted, network, [values[rows] for values in read_variables(table, fitted.inputs, notes, rows)])


def _strangeness(fitted: AnomalyPreprocessing, network: Network, raw: Sequence[np.ndarray]) -> _Strangeness:
    count, widths = len(raw[0]), [variable.width for variable in fitted.inputs]
    starts, numbers = np.cumsum([0, *widths[:-1]]), np.zeros(fitted.width, bool)
    numbers[starts] = [variable.kind != "category" for variable in fitted.inputs]
    errors, (of_numbers, distances) = np.empty((count, len(widths)), np.float32), np.empty((2, count))
    for block in blocks(count, fitted.width):
        features = encode_rows(fitted.inputs, raw, block)
        from_median = (features * numbers) ** 2
        squares = (finite_outputs(network, features) - features) ** 2 + DISTANCE_WEIGHT * from_median
        errors[block], distances[block] = np.add.reduceat(squares, starts, axis=1), from_median.sum(axis=1)
        of_numbers[block] = squares[:, numbers].sum(axis=1)
    # Features can't show a new category or a change in a constant, so those count as the largest error of a number.
    for index, (variable, values) in enumerate(zip(fitted.inputs, raw, strict=True)):
        if variable.kind == "category":
            errors[values < 0, index] += SOFT_LIMIT**2
        elif variable.minimum == variable.maximum:
            errors[np.abs(values - variable.minimum) > 0, index] += SOFT_LIMIT**2
    return _Strangeness(errors / fitted.width, of_numbers, distances)


def _score(actual: np.ndarray, scores: np.ndarray, threshold: float) -> Scores:
    flagged, known = scores > threshold, actual >= 0
    if not known.any():
        return defined({"flagged": flagged.mean()})
    from sklearn.metrics import average_precision_score, roc_auc_score

    def share(hits: np.ndarray) -> float:
        return hits.mean() if hits.size else np.nan

    both = len(np.unique(actual[known])) == 2
    return defined(
        {
            "roc_auc": roc_auc_score(actual[known], scores[known]) if both else np.nan,
            "recall": share(flagged[actual == 1]),
            "false_alarm_rate": share(flagged[actual == 0]),
            "precision": share(actual[flagged & known]),
            "average_precision": average_precision_score(actual[known], scores[known]) if both else np.nan,
            "flagged": flagged.mean(),
        }
    )


def _views(fitted: AnomalyPreprocessing, rows: np.ndarray, actual: np.ndarray, found: _Strangeness) -> tuple[View, ...]:
    scores, known = found.scores, actual >= 0
    flagged = scores > fitted.threshold
    groups = {"Not flagged": ~flagged, "Flagged": flagged}
    if known.any():
        groups = {"Labelled normal": actual == 0, "Labelled anomaly": actual == 1, "No label": ~known}
    traces = []
    for colour, (name, members) in enumerate(groups.items()):
        if (some := np.flatnonzero(members)).size:
            some = some[:: ceil_div(some.size, MAX_POINTS)]
            traces.append(Trace(name, (rows[some] + 1).tolist(), scores[some].tolist(), colour, "dots"))
    traces.append(Trace("Threshold", (rows[[0, -1]] + 1).tolist(), [fitted.threshold] * 2, 3, "dashed"))
    strangest = tuple(
        (f"{rows[at] + 1:,}", format_score(scores[at]), "yes" if flagged[at] else "no", found.reason(at, fitted.inputs))
        for at in np.argsort(-scores, kind="stable")[:_LISTED_ROWS].tolist()
    )
    views: list[View] = [
        Chart("Anomaly scores", "Data row", "Anomaly score", tuple(traces), logarithmic=True),
        Listing("Strangest rows", ("Data row", "Score", "Flagged", "Share of the score, by column"), strangest),
    ]
    if fitted.label and known.any():
        sureness = np.where(flagged, scores, -scores)
        cells = (rows[known], actual[known], flagged[known], sureness[known])
        views.append(confusion(fitted.label.name, ("normal", "anomaly"), *cells))
    if (actual == 0).any() and (actual == 1).any():
        ranking = rank("anomaly", scores[known], actual[known] == 1, float(np.nextafter(fitted.threshold, np.inf)))
        views.append(Thresholds("Curves", (ranking,)))
    return tuple(views)
