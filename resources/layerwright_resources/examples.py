"""Example tables: made by a formula, or shipped inside scikit-learn. The last column is the target."""

import csv
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Example:
    title: str
    description: str
    icon: str
    columns: Callable[[], Columns]

    def write(self, path: Path) -> None:
        columns = self.columns()
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


def _beams(count: int = 3000) -> Columns:
    """The tip deflection of a cantilever, F L³ / (3 E I), measured with 2% noise."""
    random = np.random.default_rng(0)
    moduli = {"steel": 200e3, "titanium": 115e3, "aluminium": 69e3}
    material = random.choice(list(moduli), count)
    length, width, height, load = random.uniform([600, 30, 40, 200], [1500, 60, 70, 1200], (count, 4)).round().T
    stiffness = np.array([moduli[name] for name in material]) * width * height**3 / 12
    deflection = load * length**3 / (3 * stiffness) * random.normal(1, 0.02, count)
    return {
        "material": material,
        "length (mm)": length,
        "width (mm)": width,
        "height (mm)": height,
        "load (N)": load,
        "deflection (mm)": deflection.round(3),
    }


def _spirals(count: int = 2400) -> Columns:
    random = np.random.default_rng(0)
    arm, radius = random.integers(3, size=count), random.uniform(0.1, 1, count)
    angle = 2 * np.pi * (arm / 3 + radius) + random.normal(0, 0.25, count)
    x, y = (radius * [np.cos(angle), np.sin(angle)]).round(4)
    return {"x": x, "y": y, "arm": np.array(["first", "second", "third"])[arm]}


def _bundled(name: str, target: str) -> Columns:
    from sklearn import datasets

    data = getattr(datasets, f"load_{name}")()
    return {**dict(zip(data.feature_names, data.data.T, strict=True)), target: data.target_names[data.target]}


EXAMPLES = (
    Example("Beam deflection", "Regression: how far a loaded cantilever bends.", "ruler-square", _beams),
    Example("Spirals", "Classification that no straight line can do.", "weather-hurricane", _spirals),
    Example(
        "Wines",
        "Classification: the cultivar, from 13 measurements.",
        "glass-wine",
        partial(_bundled, "wine", "cultivar"),
    ),
    Example(
        "Digits", "Classification: handwriting, as 64 pixels a row.", "numeric", partial(_bundled, "digits", "digit")
    ),
)
