"""An example folder of images, drawn at random."""

from pathlib import Path

import numpy as np

from layerwright_resources.examples.base import Example

_SIDE, _FINER = 32, 3


def _outline(corners: int, inner: float = 1.0) -> np.ndarray:
    """As complex numbers. Every other corner is at the radius `inner`."""
    return np.resize([1, inner], corners) * np.exp(2j * np.pi * np.arange(corners) / corners)


_SHAPES = {
    "circle": 0.85 * _outline(40),
    "cross": np.outer([1, 1j, -1, -1j], [1 - 0.3j, 1 + 0.3j, 0.3 + 0.3j]).ravel(),
    "square": _outline(4),
    "star": _outline(10, 0.45),
    "triangle": _outline(3),
}


def write_shapes(folder: Path, each: int = 400) -> None:
    """A shape of any colour, size, place and angle, on a mottled ground."""
    from PIL import Image, ImageDraw

    random, side = np.random.default_rng(0), _SIDE * _FINER
    for name, outline in _SHAPES.items():
        (folder / name).mkdir(parents=True)
        for number in range(1, each + 1):
            ground, ink = random.permutation([random.integers(20, 110, 3), random.integers(140, 235, 3)])
            mottled = (ground + random.integers(-20, 21, (5, 5, 3))).astype(np.uint8)
            image = Image.fromarray(mottled).resize((side, side))
            radius = random.uniform(0.25, 0.42) * side
            centre = complex(*random.uniform(radius, side - radius, 2))
            corners = centre + radius * outline * np.exp(2j * np.pi * random.random())
            ImageDraw.Draw(image).polygon([(z.real, z.imag) for z in corners], tuple(ink.tolist()))
            image.reduce(_FINER).save(folder / name / f"{number}.png")


EXAMPLES = (
    Example(
        "Shapes",
        "Image classification: five shapes, in any colour.",
        "shape",
        write_shapes,
        "image_classification",
        suffix="",
    ),
)
