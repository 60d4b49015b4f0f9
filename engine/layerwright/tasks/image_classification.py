"""Predicting which class an image belongs to, from a folder of images for each class."""

import logging
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from layerwright.core.errors import DataError, PropertyError
from layerwright.core.properties import prop
from layerwright.core.shapes import format_shape
from layerwright.data import Column, SplitSettings, Table
from layerwright.data.augmentation import Mirror
from layerwright.data.categories import match_levels
from layerwright.data.folders import LABEL, ClassFolders, training_notes
from layerwright.data.image_splits import leak_note, rows_to_score, split_images
from layerwright.data.image_table import FILE, ImageTable, require_images
from layerwright.data.images import Crop
from layerwright.data.options import counted, option, shown
from layerwright.data.variables import CategoryVariable
from layerwright.graph import Graph
from layerwright.network import Network
from layerwright.pretrained import Pretrained, open_pretrained
from layerwright.tasks.base import Prepared, PretrainedSettings, Task, blocks, finite_outputs
from layerwright.tasks.graphs import require_ends
from layerwright.tasks.images import galleries
from layerwright.tasks.images.recipe import MAX_SIDE, convolutional_graph, image_size, image_training, with_head
from layerwright.tasks.images.samples import ImagePreprocessing, LabelledImages, typical_rows
from layerwright.tasks.labels import Labels
from layerwright.tasks.results import Evaluation, Predictions
from layerwright.tasks.tabular import LinearMap
from layerwright.tasks.views import View
from layerwright.training import TrainingSettings
from layerwright.training.streams import spread_rows

_BASELINE_ROWS = 4000


class ImageSettings(PretrainedSettings):
    image_size: tuple[int, ...] = prop(
        (), "The longer side in pixels, or height and width. Empty suits it to the data.", ge=1, le=MAX_SIDE
    )
    augmentation: float = prop(
        1.0, "How far training images are turned, zoomed, moved and relit at random; 0 leaves them alone.", ge=0, le=3
    )
    mirror: Mirror = prop("never", "Mirror training images at random. It helps with photographs, and harms writing.")

    def check(self) -> None:
        if len(self.image_size) > 2:
            raise PropertyError("image_size is one number, the longer side, or two: height and width.")


class ImageClassification(Labels, Task):
    """The network reads an image of one size, and gives a logit for each class."""

    name = "image_classification"
    title = "Image classification"
    losses = ("cross_entropy",)
    settings = ImageSettings()

    def suits(self, table: Table, targets: Sequence[Column]) -> bool:
        return isinstance(table, ImageTable) and "boxes" not in table.kinds.values()

    def arranged(self, table: Table, columns: Sequence[Column]) -> tuple[Column, ...]:
        if not isinstance(table, ImageTable):
            return tuple(columns)
        return tuple(c.replace(role="ignore") if c.role == "input" and c.name != FILE else c for c in columns)

    def prepare(
        self,
        table: Table,
        columns: Sequence[Column],
        split: SplitSettings,
        seed: int,
        preprocessing: Any = None,
        settings: Any = None,
    ) -> Prepared:
        images = _with_classes(table)
        notes = training_notes(images, bool(split.group_by))
        if [table.find(column.name) for column in columns if column.role == "target"] != [LABEL]:
            raise DataError(f"{self.title} learns the folders' names, so the target must be {shown(LABEL)}.")
        labels = images.categories(LABEL)
        rows = np.flatnonzero(np.array(labels.levels)[labels.codes] != "")
        parts = split_images(images, rows, labels.codes, split, seed, notes)
        if preprocessing is None:
            preprocessing = self._fitted(images, parts.training, settings or self.settings, notes)
        elif preprocessing.crop and (match_levels(labels, preprocessing.target.levels)[rows] < 0).any():
            raise DataError(
                f"That model was imported with its own classes. To teach it those of {table.source},"
                f" give {preprocessing.pretrained} to {option('pretrained')} instead."
            )
        return Prepared(table, preprocessing, parts, preprocessing.shape, (preprocessing.classes,), tuple(notes))

    def _fitted(self, table: ImageTable, rows: np.ndarray, settings: Any, notes: list[str]) -> ImagePreprocessing:
        files = [table.files[row] for row in rows]
        side = min(self._open(settings.pretrained).image.size) if settings.pretrained else None
        height, width = image_size(files, settings.image_size, side)
        if not settings.image_size and (resized := sum((f.height, f.width) != (height, width) for f in files)):
            notes.append(
                f"Resized {counted(resized, 'training image')} to {width} by {height} pixels;"
                f" {option('image_size')} changes that."
            )
        return ImagePreprocessing(
            height=height,
            width=width,
            channels=1 if all(file.grey for file in files) and not settings.pretrained else 3,
            target=self.fit_target(table, Column(name=LABEL, kind="category"), rows, notes),
            augmentation=settings.augmentation,
            mirror=settings.mirror,
            pretrained=settings.pretrained or None,
        )

    def check_validation(self, prepared: Prepared, validation: Table) -> None:
        other = _with_classes(validation)
        rows, _ = self._labelled(prepared.preprocessing, other, None, [])
        for note in leak_note(require_images(prepared.table), prepared.split.training, other, rows):
            logging.getLogger("layerwright").warning("%s", note)

    def samples(self, preprocessing: Any, table: Table, rows: np.ndarray | None, notes: list[str]) -> LabelledImages:
        images = _with_classes(table)
        notes += table.notes
        rows, actual = self._labelled(preprocessing, images, rows, notes)
        labels = self.encode_targets([preprocessing.target], actual)
        return LabelledImages(preprocessing, [images.files[row] for row in rows], labels)

    def inputs(self, preprocessing: Any, table: Table, notes: list[str]) -> np.ndarray:
        notes += table.notes
        pixels = preprocessing.pixels(require_images(table).files)
        return pixels.take(typical_rows(len(pixels), pixels.shape))

    def preview(self, prepared: Prepared) -> tuple[View, ...]:
        return galleries.previews(prepared.preprocessing, require_images(prepared.table), prepared.split.training)

    def starter_graph(self, prepared: Prepared) -> Graph:
        fitted = prepared.preprocessing
        if fitted.pretrained:
            return with_head(self._open(fitted.pretrained).backbone(fitted.shape), fitted.classes)
        return convolutional_graph(fitted.shape, fitted.classes, len(prepared.split.training))

    def adapt_graph(self, graph: Graph, prepared: Prepared) -> Graph:
        for label in graph.inputs:
            graph = graph.with_properties(label, layout="nhwc")
        return super().adapt_graph(graph, prepared)

    def start(self, network: Network, prepared: Prepared) -> None:
        if prepared.preprocessing.pretrained:
            self._open(prepared.preprocessing.pretrained).load_into(network)

    def imported(self, pretrained: Any) -> ImagePreprocessing:
        facts, counts = pretrained.image, Counter(pretrained.image.labels)
        if not facts.labels:
            raise DataError(f"{pretrained.source} has no classes of its own. Fine-tune it with {option('pretrained')}.")
        levels = tuple(name if counts[name] == 1 else f"{name} ({index})" for index, name in enumerate(facts.labels))
        return ImagePreprocessing(
            height=facts.size[0],
            width=facts.size[1],
            channels=3,
            target=CategoryVariable(name=LABEL, levels=levels),
            crop=Crop(facts.crop, facts.interpolation),
            pretrained=pretrained.source,
        )

    def starter_training(self, prepared: Prepared) -> TrainingSettings:
        return image_training(len(prepared.split.training), bool(prepared.preprocessing.pretrained))

    def with_baselines(self, preprocessing: Any, training: Any) -> ImagePreprocessing:
        rows, classes = spread_rows(len(training), _BASELINE_ROWS), preprocessing.classes
        parts = (training.pixels.take(rows[block]) for block in blocks(len(rows), prod(preprocessing.shape)))
        coarse = np.concatenate(list(map(preprocessing.coarse, parts)))
        with warnings.catch_warnings(action="ignore"):
            weights, bias = self.fit_linear(coarse, training.labels[rows], classes)
        baselines = {
            "linear": LinearMap(weights=weights.round(5).tolist(), bias=bias.tolist()),
            self.constant_baseline: LinearMap(bias=self.fit_constant(training.labels, classes).tolist()),
        }
        return preprocessing.model_copy(update={"baselines": baselines})

    def predict(self, preprocessing: Any, network: Network, table: Table) -> Predictions:
        images = require_images(table)
        (outputs,) = _run(preprocessing, network, (), images, np.arange(table.row_count))
        decoded = self.decode([preprocessing.target], outputs)
        gallery = galleries.answers(preprocessing, images, decoded)
        return Predictions(images.without_labels(), decoded, table.notes, (gallery,))

    def evaluate(self, preprocessing: Any, network: Network, table: Table, rows: np.ndarray | None) -> Evaluation:
        images, targets, notes = _with_classes(table), [preprocessing.target], list(table.notes)
        rows, actual = self._labelled(preprocessing, images, rows, notes)
        outputs, *simple = _run(preprocessing, network, list(preprocessing.baselines.values()), images, rows)
        baselines = dict(zip(preprocessing.baselines, simple, strict=True))
        return self.evaluation(targets, table, rows, actual, outputs, baselines, notes)

    def columns(self, preprocessing: Any) -> tuple[Column, ...]:
        return Column(name=FILE, kind="image"), Column(name=preprocessing.target.name, kind="category", role="target")

    def facts(self, preprocessing: Any) -> dict[str, Any]:
        pretrained = {"pretrained": preprocessing.pretrained} if preprocessing.pretrained else {}
        return {"image_shape": format_shape(preprocessing.shape), "classes": preprocessing.classes, **pretrained}

    def load_preprocessing(self, saved: Any, graph: Graph) -> ImagePreprocessing:
        loaded = ImagePreprocessing.model_validate(saved)
        require_ends(graph, loaded.shape, (loaded.classes,))
        return loaded

    def _labelled(
        self, preprocessing: ImagePreprocessing, table: ImageTable, rows: np.ndarray | None, notes: list[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Without `rows`, all that have a class; of a folder in parts, those of the part furthest from training."""
        if rows is None:
            rows = rows_to_score(table, self.answered([preprocessing.target], table, None, notes)[0], notes)
        return self.answered([preprocessing.target], table, rows, notes)

    def _open(self, source: str) -> Pretrained:
        return open_pretrained(source, self.name)


def _with_classes(table: Table) -> ClassFolders:
    images = require_images(table)
    if "boxes" in images.kinds.values():
        raise DataError(f"{table.source} has box labels. To go by its class folders, use a copy without those files.")
    if not isinstance(images, ClassFolders):
        raise DataError(
            f"{table.source} has no class folders. Put each image in a folder that is named for its class,"
            " as in pets/cat/1.jpg and pets/dog/2.jpg, and choose the folder that holds those."
            " Boxes around objects are read only from YOLO (.txt), COCO (.json) and Pascal VOC (.xml) labels."
        )
    return images


def _run(
    preprocessing: ImagePreprocessing,
    network: Network,
    baselines: Sequence[Callable[[np.ndarray], np.ndarray]],
    table: ImageTable,
    rows: np.ndarray,
) -> list[np.ndarray]:
    """The network's outputs, then each baseline's. Only a block of images is in memory at a time."""
    pixels, outputs = preprocessing.pixels(table.files), []
    for block in blocks(len(rows), prod(pixels.shape)):
        images = pixels.take(rows[block])
        coarse = preprocessing.coarse(images) if baselines else images
        outputs.append([finite_outputs(network, images, logits=True), *(baseline(coarse) for baseline in baselines)])
    return [np.concatenate(each, dtype=np.float64) for each in zip(*outputs, strict=True)]
