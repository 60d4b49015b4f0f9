"""Pictures of what an image classifier reads and answers."""

from collections.abc import Iterable

import numpy as np

from layerwright.data.augmentation import augment
from layerwright.data.image_table import ImageTable
from layerwright.data.images import as_picture
from layerwright.tasks.images.samples import ImagePreprocessing
from layerwright.tasks.views import Gallery, Picture
from layerwright.training.streams import spread_rows

_SHOWN = 24
_LONGEST_SIDE = 160


def previews(preprocessing: ImagePreprocessing, table: ImageTable, rows: np.ndarray) -> tuple[Gallery, ...]:
    rows, labels = rows[spread_rows(len(rows), _SHOWN)], table.texts(table.require(preprocessing.target.name))
    images, captions = _images(preprocessing, table, rows), [labels[row] for row in rows]
    altered = augment(images, preprocessing.augmentation, preprocessing.mirror, np.random.default_rng(0))
    size = f"{preprocessing.width} by {preprocessing.height}, {'grey' if preprocessing.channels == 1 else 'colour'}"
    plain = _gallery(f"As the network sees them: {size}", images, captions)
    return (plain,) if altered is images else (plain, _gallery("With augmentation, in training", altered, captions))


def answers(preprocessing: ImagePreprocessing, table: ImageTable, decoded: dict[str, np.ndarray]) -> Gallery:
    rows = spread_rows(table.row_count, _SHOWN)
    captions = (
        f"{label} ({decoded[f'probability_{label}'][row]:.0%})\n{table.file_names[row]}"
        for row, label in zip(rows, decoded["prediction"][rows], strict=True)
    )
    title = f"{len(rows)} of {table.row_count:,} images" if len(rows) < table.row_count else "Images"
    return _gallery(title, _images(preprocessing, table, rows), captions)


def _images(preprocessing: ImagePreprocessing, table: ImageTable, rows: np.ndarray) -> np.ndarray:
    return preprocessing.pixels([table.files[row] for row in rows]).take(np.arange(len(rows)))


def _gallery(title: str, images: np.ndarray, captions: Iterable[str]) -> Gallery:
    pictures = list(map(as_picture, images))
    for picture in pictures:
        picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return Gallery(title, tuple(map(Picture.of, pictures, captions)))
