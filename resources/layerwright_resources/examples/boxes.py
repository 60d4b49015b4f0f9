"""An example for object detection: shapes drawn by a formula, with YOLO labels."""

from pathlib import Path

import numpy as np

from layerwright_resources.examples.base import Example

SHAPES = {"triangle": 3, "square": 4, "disc": 40}
"""The number of corners of each."""

_SIZE = (96, 64)
_SMOOTHING = 3


def write_shapes(folder: Path, count: int = 400, seed: int = 0) -> None:
    """Up to four shapes of any colour and angle on a mottled background."""
    from PIL import Image, ImageDraw

    random = np.random.default_rng(seed)
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True)
    (folder / "classes.txt").write_text("\n".join(SHAPES), encoding="utf-8")
    large = (_SIZE[0] * _SMOOTHING, _SIZE[1] * _SMOOTHING)
    for number in range(count):
        image = Image.fromarray(random.integers(20, 110, (4, 6, 3), np.uint8)).resize(large)
        placed: list[tuple[np.ndarray, float]] = []
        lines = []
        for label in random.integers(len(SHAPES), size=4):
            radius = random.uniform(9, 16)
            centre = random.uniform(radius, np.subtract(_SIZE, radius))
            if any(np.linalg.norm(centre - other) < 0.9 * (radius + reach) for other, reach in placed):
                continue
            placed.append((centre, radius))
            angles = 2 * np.pi * (random.random() + np.linspace(0, 1, list(SHAPES.values())[label], endpoint=False))
            points = (centre + radius * np.column_stack([np.cos(angles), np.sin(angles)])) / _SIZE
            ImageDraw.Draw(image).polygon((points * large).ravel().tolist(), tuple(random.integers(120, 256, 3)))
            box = (*(points.min(0) + points.max(0)) / 2, *np.ptp(points, 0))
            lines.append(f"{label} {' '.join(f'{value:.4f}' for value in box)}\n")
        image.reduce(_SMOOTHING).save(folder / "images" / f"{number:03}.png")
        (folder / "labels" / f"{number:03}.txt").write_text("".join(lines), encoding="utf-8")


EXAMPLES = (
    Example(
        "Find the shapes",
        "Object detection: a box around each shape.",
        "vector-square",
        write_shapes,
        "object_detection",
        suffix="",
    ),
)
