"""Finding the objects in an image, each with its class and a box around it."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from layerwright.core.errors import DataError
from layerwright.core.shapes import Shape, format_shape
from layerwright.data import Column, SplitSettings, Table
from layerwright.data.boxes import BOXES, Boxes, BoxTable
from layerwright.data.image_splits import leak_note, rows_to_score, split_images
from layerwright.data.image_table import FILE, require_images
from layerwright.data.images import as_picture, naming
from layerwright.data.options import counted, shown
from layerwright.data.pixels import Pixels
from layerwright.graph import Graph, Problem
from layerwright.layers import Detection
from layerwright.network import Network
from layerwright.ops.boxes import FIRST_LOGIT
from layerwright.tasks.base import Prepared, Rows, Task
from layerwright.tasks.detection import starter
from layerwright.tasks.detection.fitted import CELL, DetectionPreprocessing, DetectionSettings
from layerwright.tasks.detection.pictures import PICTURES, SIDE, class_scores, drawn, precision_curves
from layerwright.tasks.detection.samples import SCORED_CONFIDENCE, BoxStream, detect
from layerwright.tasks.detection.scores import best_confidence, match_classes, mistakes, scores_of
from layerwright.tasks.graphs import end_problems
from layerwright.tasks.results import Evaluation, Predictions, defined
from layerwright.tasks.targets import MIN_ROWS
from layerwright.tasks.views import Gallery, View
from layerwright.training import TrainingSettings
from layerwright.training.streams import spread_rows

_CURVE_IMAGES = 64
_CALIBRATION_IMAGES = 64


class ObjectDetection(Task):
    """The network gives a box, its confidence and its classes' logits at each cell of a grid."""

    name = "object_detection"
    title = "Object detection"
    losses = ("detection",)
    settings = DetectionSettings()
    curve_metric = "map50"

    def suits(self, table: Table, targets: Sequence[Column]) -> bool:
        return isinstance(table, BoxTable)

    def prepare(
        self,
        table: Table,
        columns: Sequence[Column],
        split: SplitSettings,
        seed: int,
        preprocessing: Any = None,
        settings: Any = None,
    ) -> Prepared:
        table, rows = _labelled(table)
        if len(rows) < MIN_ROWS:
            raise DataError(f"{table.source} has {counted(len(rows), 'labelled image')}; training needs {MIN_ROWS}.")
        notes: list[str] = []
        parts = split_images(table, rows, _rarest_classes(table), split, seed, notes)
        fitted = preprocessing or DetectionPreprocessing.fit(table, parts.training, settings or self.settings, notes)
        new = fitted.true_boxes(table, rows)[1][len(fitted.classes) :]
        if new and preprocessing:
            raise DataError(
                f"{table.source} has classes that the model lacks: {naming(list(map(shown, new)))}."
                " Remove their boxes, or train a new model."
            )
        notes += _unseen_note(new)
        grid = (fitted.height // CELL, fitted.width // CELL, FIRST_LOGIT + len(fitted.classes))
        return Prepared(table, fitted, parts, fitted.shape, grid, tuple(notes))

    def check_validation(self, prepared: Prepared, validation: Table) -> None:
        for note in leak_note(require_images(prepared.table), prepared.split.training, *_chosen(validation, None, [])):
            logging.getLogger("layerwright").warning("%s", note)

    def samples(self, preprocessing: Any, table: Table, rows: np.ndarray | None, notes: list[str]) -> BoxStream:
        notes += table.notes
        table, rows = _chosen(table, rows, notes)
        return BoxStream(preprocessing, [table.files[row] for row in rows], preprocessing.true_boxes(table, rows)[0])

    def inputs(self, preprocessing: Any, table: Table, notes: list[str]) -> np.ndarray:
        pixels = Pixels(require_images(table).files, preprocessing.shape, keep=False)
        return pixels.take(spread_rows(len(pixels), _CALIBRATION_IMAGES))

    def preview(self, prepared: Prepared) -> tuple[View, ...]:
        fitted, training = prepared.preprocessing, prepared.split.training
        rows = training[spread_rows(len(training), PICTURES)]
        stream, names = self.samples(fitted, prepared.table, rows, []), prepared.table.texts(FILE)

        def gallery(title: str, random: np.random.Generator | None) -> Gallery:
            images, targets = stream.load(np.arange(len(rows)), random)
            boxes = (Boxes.of(used[:, :-1], used[:, -1]) for used in (each[each[:, -1] >= 0] for each in targets))
            samples = zip(map(as_picture, images), boxes, rows, strict=True)
            return Gallery(title, tuple(drawn(image, each, fitted.classes, names[row]) for image, each, row in samples))

        return (
            gallery(f"As the network sees them, at {fitted.width} × {fitted.height}", None),
            gallery("Changed at random for training", np.random.default_rng(0)),
        )

    def starter_graph(self, prepared: Prepared) -> Graph:
        return starter.starter_graph(prepared)

    def starter_training(self, prepared: Prepared) -> TrainingSettings:
        return starter.starter_training(prepared)

    def adapt_graph(self, graph: Graph, prepared: Prepared) -> Graph:
        for label in graph.find(Detection.kind):
            graph = graph.with_properties(label, classes=len(prepared.preprocessing.classes))
        return super().adapt_graph(graph, prepared)

    def problems(self, graph: Graph, prepared: Prepared) -> tuple[Problem, ...]:
        return _problems(graph, prepared.preprocessing)

    def curve_score(self, preprocessing: Any, network: Network, held_out: Any) -> float:
        rows = spread_rows(len(held_out), _CURVE_IMAGES)
        found, true = detect(network, held_out.pixels, SCORED_CONFIDENCE, rows), [held_out.true[row] for row in rows]
        return scores_of(match_classes(found, true, len(preprocessing.classes)), 1)["map50"]

    def with_baselines(self, preprocessing: Any, training: Any) -> Any:
        return preprocessing.with_usual_boxes(training.true)

    def calibrated(self, preprocessing: Any, network: Network, training: Rows, held_out: Rows | None) -> Any:
        if not preprocessing.chooses_confidence or held_out is None:
            return preprocessing
        stream = self.samples(preprocessing, *held_out, [])
        found = detect(network, stream.pixels, SCORED_CONFIDENCE)
        best = best_confidence(match_classes(found, stream.true, len(preprocessing.classes)))
        return preprocessing.model_copy(update={"min_confidence": best or preprocessing.min_confidence})

    def predict(self, preprocessing: Any, network: Network, table: Table) -> Predictions:
        table = require_images(table)
        files, names, classes = table.files, table.file_names, preprocessing.classes
        found = detect(network, Pixels(files, preprocessing.shape, keep=False), preprocessing.min_confidence)
        boxes = Boxes.joined([each.scaled((file.width, file.height)) for each, file in zip(found, files, strict=True)])
        columns = {
            FILE: np.array(names, object).repeat(list(map(len, found))),
            "prediction": np.array(classes, object)[boxes.labels],
            "confidence": boxes.confidences.astype(np.float32),
            **dict(zip(("x_min", "y_min", "x_max", "y_max"), boxes.corners.T.round(2), strict=True)),
        }
        notes = list(table.notes)
        if empty := [name for name, each in zip(names, found, strict=True) if not len(each)]:
            notes.append(f"Nothing was found in {counted(len(empty), 'image')}: {naming(empty)}.")
        first = range(min(len(files), PICTURES))
        pictures = tuple(drawn(table.picture(row, SIDE), found[row], classes, names[row]) for row in first)
        return Predictions(table, columns, tuple(notes), (Gallery("Objects found", pictures),), per_row=False)

    def evaluate(self, preprocessing: Any, network: Network, table: Table, rows: np.ndarray | None) -> Evaluation:
        notes, least = list(table.notes), preprocessing.min_confidence
        table, rows = _chosen(table, rows, notes)
        files, (true, classes) = [table.files[row] for row in rows], preprocessing.true_boxes(table, rows)
        notes += _unseen_note(classes[len(preprocessing.classes) :])
        found = detect(network, Pixels(files, preprocessing.shape, keep=False), min(least, SCORED_CONFIDENCE))
        matches = match_classes(found, true, len(classes))
        usual = match_classes([preprocessing.baseline] * len(rows), true, len(classes))
        confident, names = [each[each.confidences >= least] for each in found], table.file_names
        faults = list(map(mistakes, confident, true))
        pictures = tuple(
            drawn(table.picture(rows[i], SIDE), confident[i], classes, _caption(names[rows[i]], *faults[i]), true[i])
            for i in sorted(range(len(rows)), key=lambda i: -sum(faults[i]))[:PICTURES]
        )
        views = (
            Gallery("Worst images", pictures),
            class_scores(classes, matches, least),
            precision_curves(classes, matches),
        )
        baselines = {"usual_boxes": defined(scores_of(usual, 0))}
        return Evaluation(
            defined(scores_of(matches, least)), baselines, counted(len(rows), "image"), views, tuple(notes)
        )

    def columns(self, preprocessing: Any) -> tuple[Column, ...]:
        return Column(name=FILE, kind="image"), Column(name=BOXES, kind="boxes", role="target")

    def facts(self, preprocessing: Any) -> dict[str, Any]:
        return {
            "classes": list(preprocessing.classes),
            "image_shape": format_shape(preprocessing.shape),
            "min_confidence": preprocessing.min_confidence,
        }

    def load_preprocessing(self, saved: Any, graph: Graph) -> DetectionPreprocessing:
        loaded = DetectionPreprocessing.model_validate(saved)
        if problems := _problems(graph, loaded):
            raise ValueError(str(problems[0]))
        return loaded


def _chosen(table: Table, rows: np.ndarray | None, notes: list[str]) -> tuple[BoxTable, np.ndarray]:
    """These rows, or else those with labels that are to be scored."""
    table, labelled = _labelled(table)
    return table, rows_to_score(table, labelled, notes) if rows is None else rows


def _labelled(table: Table) -> tuple[BoxTable, np.ndarray]:
    if not isinstance(require_images(table), BoxTable):
        raise DataError(
            f"{table.source} has no boxes. Give a folder whose images have YOLO (.txt), COCO (.json) or Pascal VOC"
            " (.xml) labels."
        )
    assert isinstance(table, BoxTable)
    rows = np.flatnonzero([boxes is not None for boxes in table.boxes])
    if not len(rows):
        raise DataError(" ".join([f"No image of {table.source} has usable labels.", *table.notes]))
    return table, rows


def _unseen_note(classes: Sequence[str]) -> list[str]:
    return [f"Training saw no {naming(list(map(shown, classes)))}, so those boxes count as missed."] if classes else []


def _rarest_classes(table: BoxTable) -> np.ndarray:
    """Each image's rarest class, or -1. As strata, they share out rare classes and keep each in training."""
    present = [set(boxes.labels.tolist() if boxes else ()) for boxes in table.boxes]
    images = Counter(label for labels in present for label in labels)
    return np.array([min(sorted(labels), key=images.__getitem__, default=-1) for labels in present])


def _problems(graph: Graph, fitted: DetectionPreprocessing) -> tuple[Problem, ...]:
    """Any grid will do."""
    if not graph.problems and not graph.find(Detection.kind):
        return (Problem(graph.outputs[-1], "A detector ends in a detection layer and then non_max_suppression."),)
    grid: Shape = () if graph.problems else graph.shape(graph.outputs[0])
    return end_problems(graph, fitted.shape, (*(*grid, 1, 1)[:2], FIRST_LOGIT + len(fitted.classes)))


def _caption(name: str, missed: int, wrong: int) -> str:
    return f"{name}\n{missed} missed, {wrong} wrong"
