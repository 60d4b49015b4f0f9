"""Models that read images, which an export takes as bytes of any height and width."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from layerwright import ops
from layerwright.core.shapes import Shape
from layerwright.data.images import Crop, as_picture
from layerwright.exporting.computation import BATCH, TRIED_BATCHES, Ends, Input, Output, Run, Sizes, Trial
from layerwright.exporting.ends.columns import flag
from layerwright.exporting.ends.labels import label_outputs, label_trial
from layerwright.layers import NonMaxSuppression
from layerwright.layers.scope import Recording, Scope
from layerwright.ops import Tensor
from layerwright.ops.boxes import CONFIDENCE, CORNERS, FIRST_LOGIT
from layerwright.ops.tensor import Operation

IMAGE = "image"
WHITE = 255
MOST_BOXES = 1000

_PATCH = 6


@dataclass(frozen=True)
class Resized(Operation):
    """From images of any size: the pixels at the network's size, and the given width and height."""

    crop: Crop | None


@dataclass(frozen=True)
class Largest(Operation):
    """Of each sample's rows, those with the most in one column, from the largest down. A tie goes to the earlier."""

    column: int


def uncropped(shape: Shape, crop: Crop | None) -> Shape:
    """The shape of an image that needs no resizing."""
    return (*(int(side / crop.share) for side in shape[:2]), shape[2]) if crop else shape


def _image_input(shape: Shape, crop: Crop | None, batch: int) -> tuple[Input, Tensor, Tensor]:
    """With the values from 0 to 1 that the network reads, and the given width and height."""
    given = Tensor((batch, *uncropped(shape, crop)), role="input")
    pixels, size = Resized(crop)([given], (batch, *shape), (2,))
    return Input(IMAGE, given, "pixels"), pixels / WHITE, size


def _made_up(shape: Shape) -> np.ndarray:
    """Patches of colour with some noise, which move a network's outputs more than noise alone does."""
    random, (height, width, channels) = np.random.default_rng(0), shape
    patches = random.integers(0, WHITE - 15, (max(TRIED_BATCHES), height // _PATCH + 1, width // _PATCH + 1, channels))
    images = patches.repeat(_PATCH, 1).repeat(_PATCH, 2)[:, :height, :width]
    return (images + random.integers(0, 16, images.shape)).astype(np.uint8)


class ImageClassificationEnds(Ends):
    def describe(self, run: Run, sizes: Sizes) -> tuple[Sequence[Input], Sequence[Output]]:
        given, pixels, _ = _image_input(self.fitted.shape, self.fitted.crop, sizes[BATCH])
        return [given], label_outputs(run(pixels, logits=True)[0], self.fitted.target.levels)

    def trials(self, varying: bool) -> list[Trial]:
        model, images = self.model, _made_up(uncropped(self.fitted.shape, self.fitted.crop))
        with TemporaryDirectory() as folder:
            for number, pixels in enumerate(images):
                as_picture(pixels).save(Path(folder, f"{number:02}.png"), compress_level=0)
            predicted = model.require_task().predict(self.fitted, model.network, model.read(folder)).columns
        return label_trial({IMAGE: images}, predicted, self.fitted.target.levels).in_batches()


class DetectionEnds(Ends):
    """Only a more confident box can suppress another, so the most confident ones are compared among themselves."""

    @property
    def _stages(self) -> tuple[str, NonMaxSuppression | None]:
        """The layer that gives the candidates, and the suppression that follows it."""
        graph = self.model.network.graph
        last = graph[graph.outputs[0]]
        return (last.sources[0], last.layer) if isinstance(last.layer, NonMaxSuppression) else (last.label, None)

    def describe(self, run: Run, sizes: Sizes) -> tuple[Sequence[Input], Sequence[Output]]:
        (source, suppression), batch = self._stages, sizes[BATCH]
        given, pixels, size = _image_input(self.fitted.shape, None, batch)
        (grid,) = run(pixels, layers=[source])
        _, down, across, channels = grid.shape
        shape = (batch, min(down * across, MOST_BOXES), channels)
        (found,) = Largest(CONFIDENCE)([ops.reshape(grid, (batch, down * across, channels))], shape)
        if suppression:
            kept = Scope(Recording(False), "", "").run(suppression, ops.reshape(found, (batch, 1, *shape[1:])))
            (found,) = Largest(CONFIDENCE)([ops.reshape(kept, shape)], shape)
        confidence = ops.reshape(ops.take_slice(found, 2, CONFIDENCE, FIRST_LOGIT), shape[:2])
        corners = ops.minimum(ops.maximum(ops.take_slice(found, 2, 0, CORNERS), 0), 1)
        count = ops.reduce_sum(ops.apply(lambda each: flag(each >= self.fitted.min_confidence), confidence), 1)
        return [given], [
            Output("prediction", ops.take_slice(found, 2, FIRST_LOGIT, channels), "label", self.fitted.classes),
            Output("confidence", confidence),
            Output("boxes", corners * ops.concatenate([size, size])),
            Output("count", count, "whole"),
            Output("grid", grid),
        ]

    def trials(self, varying: bool) -> list[Trial]:
        images = _made_up(self.fitted.shape)
        grid = self.model.network.predict(images / np.float32(WHITE), layer=self._stages[0])
        return Trial({IMAGE: images}, [grid]).in_batches()

    def completed(self, trial: Trial, result: Sequence[np.ndarray]) -> Trial:
        """Rounding can swap two boxes. So the engine chooses them from the export's own grid, which is checked too."""
        (source, suppression), grid = self._stages, result[-1]
        kept = self.model.network.predict(grid, start=source) if suppression else grid
        order = _most_confident(grid.reshape(len(grid), -1, grid.shape[-1]))
        found = np.take_along_axis(kept.reshape(len(grid), -1, grid.shape[-1]), order, 1)
        found = np.take_along_axis(found, _most_confident(found), 1)
        labels = np.array(self.fitted.classes, object)[found[..., FIRST_LOGIT:].argmax(axis=-1)]
        boxes = found[..., :CORNERS].clip(0, 1) * ([self.fitted.width, self.fitted.height] * 2)
        count = (found[..., CONFIDENCE] >= self.fitted.min_confidence).sum(axis=1)
        return Trial(trial.inputs, [labels, found[..., CONFIDENCE], boxes, count, *trial.expected])


def _most_confident(cells: np.ndarray) -> np.ndarray:
    return np.argsort(-cells[..., CONFIDENCE:FIRST_LOGIT], axis=1, kind="stable")[:, :MOST_BOXES]
