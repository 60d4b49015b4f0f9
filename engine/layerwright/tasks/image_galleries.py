"""Pictures of what an image classifier reads and answers."""

from collections.abc import Iterable

import numpy as np

from layerwright.data.augmentation import augment
from layerwright.data.image_table import ImageTable
from layerwright.data.images import as_picture
from layerwright.data.options import counted
from layerwright.tasks.image_samples import ImagePreprocessing, spread_rows
from layerwright.tasks.views import Gallery, Picture

_SHOWN = 24
_MISTAKES_SHOWN = 48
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
    captions = (f"{_answer(decoded, row)}\n{table.file_names[row]}" for row in rows)
    return _gallery(_title("Predictions", len(rows), table.row_count), _images(preprocessing, table, rows), captions)


def mistakes(
    preprocessing: ImagePreprocessing,
    table: ImageTable,
    rows: np.ndarray,
    wrong: np.ndarray,
    decoded: dict[str, np.ndarray],
) -> tuple[Gallery, ...]:
    """The surest come first: they are the likeliest to be in the wrong folder. `wrong` and `decoded` follow `rows`."""
    places = sorted(np.flatnonzero(wrong), key=lambda place: -_confidence(decoded, place))[:_MISTAKES_SHOWN]
    if not places:
        return ()
    labels = table.texts(table.require(preprocessing.target.name))
    captions = (f"{labels[rows[i]]}, taken for {_answer(decoded, i)}\n{table.file_names[rows[i]]}" for i in places)
    title = _title("Mistakes", len(places), int(wrong.sum()))
    return (_gallery(title, _images(preprocessing, table, rows[places]), captions),)


def _title(name: str, shown: int, count: int) -> str:
    return f"{name}: {f'{shown} of ' * (shown < count)}{counted(count, 'image')}"


def _confidence(decoded: dict[str, np.ndarray], place: int) -> float:
    return float(decoded[f"probability_{decoded['prediction'][place]}"][place])


def _answer(decoded: dict[str, np.ndarray], place: int) -> str:
    return f"{decoded['prediction'][place]} ({_confidence(decoded, place):.0%})"


def _images(preprocessing: ImagePreprocessing, table: ImageTable, rows: np.ndarray) -> np.ndarray:
    return preprocessing.pixels([table.files[row] for row in rows]).take(np.arange(len(rows)))


def _gallery(title: str, images: np.ndarray, captions: Iterable[str]) -> Gallery:
    pictures = list(map(as_picture, images))
    for picture in pictures:
        picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return Gallery(title, tuple(map(Picture.of, pictures, captions)))
