"""Finding image files, checking them, and decoding them as a viewer shows them: upright, and over white."""

import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NoReturn, TypeVar

import numpy as np

from layerwright.core.errors import DataError
from layerwright.core.files import reading, sha256_of
from layerwright.data.options import counted
from layerwright.data.own_files import PROJECT_SUFFIX, is_own_folder

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 120_000_000

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".pgm", ".ppm", ".pbm"}
)

# A file's content decides among these. Pillow's other formats include some that start programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
_ORIENTATION_TAG = 0x0112
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}
_NAMES_SHOWN = 10
# Below this size a file's time goes to Python, where threads only wait for each other.
_THREADED_BYTES = 8_000

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class ImageFile:
    """A file that decodes. Its width and height are those of the upright image."""

    path: Path
    width: int
    height: int
    orientation: int
    grey: bool
    deep: bool
    """Whether it has more than 8 bits a channel."""
    checksum: str


@dataclass(frozen=True)
class Crop:
    """The middle of an image, with this share of its shorter side, as a pretrained model may expect it."""

    share: float
    interpolation: Literal["bilinear", "bicubic"]

    def box(self, image: tuple[int, int], size: tuple[int, int]) -> tuple[float, float, float, float]:
        """On the whole pixels of the image resized, which is where such models were measured."""
        scale = max(int(wanted / self.share) / side for wanted, side in zip(size, image, strict=True))
        resized = np.maximum(np.floor(np.multiply(image, scale) + 1e-9), size)
        start = np.rint((resized - size) / 2)
        left, top, right, bottom = (np.array([start, start + size]) * image / resized).ravel().tolist()
        return left, top, right, bottom


@dataclass(frozen=True)
class Listing:
    """All that lies below a folder, in natural order, but for Layerwright's own files."""

    images: list[Path]
    others: list[Path]
    hidden: list[Path]
    """Hidden files, and the folders that systems and archivers leave behind."""
    empty: list[Path]


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A key that sorts 2 before 10."""
    return [int(part) if i % 2 else part.casefold() for i, part in enumerate(re.split(r"(\d+)", name))], name


def list_folder(folder: Path) -> Listing:
    listing = Listing([], [], [], [])

    def visit(current: Path, above: set[Path]) -> None:
        with reading(current), os.scandir(current) as found:
            entries = sorted(found, key=lambda entry: natural_order(entry.name))
        if not entries:
            listing.empty.append(current)
        for entry in entries:
            path = current / entry.name
            if PROJECT_SUFFIX in entry.name.lower():  # With its lock.
                continue
            if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
                listing.hidden.append(path)
            elif not os.path.isdir(entry):  # noqa: PTH112 (unlike the entry's own test, it survives a loop of links)
                (listing.images if is_image(path) else listing.others).append(path)
            elif (real := path.resolve()) not in above and not is_own_folder(path):
                visit(path, above | {real})

    visit(folder, {folder.resolve()})
    return listing


def relative_name(path: Path, folder: Path) -> str:
    """A path as tables and messages give it, the same on every system and always valid text."""
    return os.fsencode(path.relative_to(folder).as_posix()).decode(errors="backslashreplace")


def naming(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


def skipped_note(paths: Sequence[Path], folder: Path) -> list[str]:
    """The note, if one is needed, on what was passed over for not being an image."""
    names = [relative_name(path, folder) for path in paths]
    return [f"Skipped {counted(len(names), 'item')} that can't be used as images: {naming(names)}."] if names else []


def check_image(path: Path) -> ImageFile:
    """Decodes the whole file, since only that shows one that was cut short."""
    with _opened(path) as image:
        orientation = _orientation(image)
        # Pillow turns a TIFF itself, and reports its size as turned.
        turned = orientation >= 5 and image.format != "TIFF"
        width, height = image.size[::-1] if turned else image.size
        image.draft(None, (1, 1))
        image.load()
        deep = _is_deep(image)
        if deep:
            _white_level(image)
        grey = deep or image.mode in ("1", "L", "LA")
    return ImageFile(path, width, height, orientation, grey, deep, sha256_of(path))


def check_images(paths: Sequence[Path], folder: Path) -> tuple[list[ImageFile], list[str]]:
    """The files that decode, and a note that names the others. It is an error if there are files and none does."""

    def attempt(path: Path) -> ImageFile | str:
        try:
            return check_image(path)
        except _UnreadableError as error:
            return f"{relative_name(path, folder)} ({error.reason})"

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        outcomes = for_each_file(attempt, paths)
    files = [outcome for outcome in outcomes if isinstance(outcome, ImageFile)]
    faults = [outcome for outcome in outcomes if isinstance(outcome, str)]
    if faults and not files:
        raise DataError(f"No image in {folder} can be read: {naming(faults)}.")
    return files, [f"Skipped {counted(len(faults), 'image')} that can't be read: {naming(faults)}."] if faults else []


def for_each_file(work: Callable[[Path], T], paths: Sequence[Path]) -> list[T]:
    """Works on several files at once where that pays."""
    sizes = [path.stat().st_size for path in paths[:: len(paths) // 8 + 1] if path.is_file()]
    if len(paths) < 2 or max(sizes, default=0) < _THREADED_BYTES:
        return [work(path) for path in paths]
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        return list(pool.map(work, paths))


def decode(
    path: Path,
    size: tuple[int, int] | None = None,
    channels: int = 3,
    dtype: type[np.unsignedinteger] = np.uint8,
    crop: Crop | None = None,
) -> np.ndarray:
    """Pixels as (height, width, channels), stretched or cropped to `size` (width, height). White is `dtype`'s most."""
    from PIL.Image import Resampling, Transpose

    white = np.iinfo(dtype).max
    with _opened(path) as opened:
        if size and not crop:
            opened.draft(None, size[::-1] if _orientation(opened) >= 5 else size)
        opened.load()
        deep, turn = _is_deep(opened), _TURNS.get(_orientation(opened))
        level = _white_level(opened) if deep else 255
        image = opened.convert("F") if deep else _opaque(opened).convert("L" if channels == 1 else "RGB")
    if turn:
        image = image.transpose(Transpose[turn])
    if size and crop:
        image = image.resize(size, Resampling[crop.interpolation.upper()], crop.box(image.size, size))
    elif size and size != image.size:
        image = image.resize(size, Resampling.BILINEAR, reducing_gap=3.0)
    pixels = np.atleast_3d(np.asarray(image))
    if deep or level != white:
        pixels = np.rint(pixels * (white / level)).clip(0, white).astype(dtype)
    return pixels if pixels.shape[2] == channels else pixels.repeat(channels, axis=2)


def as_picture(pixels: np.ndarray) -> "Image":
    """From (height, width, channels) of bytes, or of floats from 0 to 1."""
    from PIL.Image import fromarray

    levels = pixels if pixels.dtype == np.uint8 else np.rint(pixels * 255).astype(np.uint8)
    return fromarray(levels[..., 0] if levels.shape[2] == 1 else levels)


class _UnreadableError(DataError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"Can't read the image {self.path}: {self.reason}."


@contextmanager
def _opened(path: Path) -> Iterator["Image"]:
    from PIL import Image, UnidentifiedImageError

    def refuse(reason: str) -> NoReturn:
        raise _UnreadableError(path, reason) from None

    too_large = f"above the limit of {MAX_PIXELS // 10**6} million pixels"
    if not path.is_file():
        refuse("it is missing, or no ordinary file")
    try:
        # Given a name, Pillow maps an uncompressed TIFF into memory and then turns it wrongly.
        with path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise DataError(f"{image.width:,} by {image.height:,} is {too_large}")
            yield image
    except Image.DecompressionBombError:
        refuse(f"it is {too_large}")
    except UnidentifiedImageError:
        refuse("it is damaged, or no image")
    except DataError as error:
        refuse(str(error))
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise errors of a dozen kinds.
        refuse(getattr(error, "strerror", None) or "it is damaged or cut short")


def _orientation(image: "Image") -> int:
    try:
        orientation = image.getexif().get(_ORIENTATION_TAG)
    except (SyntaxError, ValueError):
        # Damaged EXIF data leaves the pixels usable.
        return 1
    return int(orientation) if orientation in _TURNS else 1


def _is_deep(image: "Image") -> bool:
    return image.mode[0] in "IF"


def _white_level(image: "Image") -> int:
    """What white is in a deep image. Floating-point files don't say, so theirs is the first usual level that fits."""
    values = np.asarray(image)
    if not 0 <= values.min() <= values.max() <= 65535:
        raise DataError("it has values outside 0 to 65,535")
    return next(level for level in (1, 255, 65535) if values.max() <= level) if image.mode == "F" else 65535


def _opaque(image: "Image") -> "Image":
    from PIL import Image

    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
