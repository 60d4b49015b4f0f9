"""What there is to draw of a result. A task picks from these, and the window and the report can draw each."""

from base64 import b64decode, b64encode
from dataclasses import asdict, dataclass, field
from io import BytesIO
from typing import Any, Literal

import numpy as np
from pydantic import TypeAdapter

MAX_POINTS = 5000

PALETTE = ("#2f8fd6", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8c7ae6", "#999933")
"""After Okabe and Ito's: told apart with any colour vision, on a light or a dark background."""

Style = Literal["line", "dashed", "dots", "joined", "mark"]
"""`joined` is a line through dots, and `mark` a large dot."""

_EXACT_SIDE = 64


@dataclass(frozen=True, eq=False)
class Scatter:
    """Predicted against actual values of one target, in its own units, for at most 5,000 rows."""

    target: str
    actual: np.ndarray
    predicted: np.ndarray

    @property
    def title(self) -> str:
        return f"Fit of {self.target}"


@dataclass(frozen=True, eq=False)
class Confusion:
    """`counts[actual, predicted]`, in the order of `labels`.

    `samples` has three rows: the actual class, the predicted class and the table's row of some samples of each cell.
    """

    target: str
    labels: tuple[str, ...]
    counts: np.ndarray
    samples: np.ndarray = field(default_factory=lambda: np.empty((3, 0), np.int64))

    @property
    def title(self) -> str:
        return "Confusion"

    def rows(self, actual: int, predicted: int) -> np.ndarray:
        """The kept rows of one cell, from 0, with the surest prediction first."""
        return self.samples[2, (self.samples[0] == actual) & (self.samples[1] == predicted)]


@dataclass(frozen=True)
class Ranking:
    """How well a score picks out one class. A row is flagged if its score reaches the threshold.

    `thresholds` rise, from one that flags every row. For probabilities, `predicted` is the mean in each tenth of the
    scale and `observed` the class's share there.
    """

    label: str
    thresholds: list[float]
    hits: list[int]
    false_alarms: list[int]
    usual: float
    roc_auc: float
    average_precision: float
    predicted: list[float]
    observed: list[float]


@dataclass(frozen=True)
class Thresholds:
    """A ranking for each class that the rows hold."""

    title: str
    rankings: tuple[Ranking, ...]

    @property
    def rarest(self) -> Ranking:
        """The one that is most often of interest; of equals, the last, as in no and yes."""
        return min(self.rankings[::-1], key=lambda ranking: ranking.hits[0])


@dataclass(frozen=True)
class Trace:
    """Finite points of a chart. `colour` is a place in the palette."""

    name: str
    x: list[float]
    y: list[float]
    colour: int
    style: Style = "line"


@dataclass(frozen=True)
class Chart:
    """With `dated`, x is in seconds since 1970."""

    title: str
    x_title: str
    y_title: str
    traces: tuple[Trace, ...]
    dated: bool = False
    logarithmic: bool = False


@dataclass(frozen=True)
class Bars:
    """A value for each name, perhaps give or take its spread."""

    title: str
    value_title: str
    names: tuple[str, ...]
    values: tuple[float, ...]
    spreads: tuple[float, ...] = ()


@dataclass(frozen=True)
class Listing:
    """A few rows of text."""

    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Picture:
    """`encoded` is a small PNG or JPEG file in base 64."""

    encoded: str
    caption: str

    @classmethod
    def of(cls, image: Any, caption: str) -> "Picture":
        """From a Pillow image. Tiny ones are kept exactly, as they are shown enlarged."""
        file = BytesIO()
        image.convert("RGB").save(file, "PNG" if max(image.size) <= _EXACT_SIDE else "JPEG", quality=85)
        return cls(b64encode(file.getvalue()).decode(), caption)

    @property
    def content(self) -> bytes:
        return b64decode(self.encoded)


@dataclass(frozen=True)
class Gallery:
    title: str
    pictures: tuple[Picture, ...]


View = Scatter | Confusion | Thresholds | Chart | Bars | Listing | Gallery


def view_to_json(view: View) -> dict[str, Any]:
    fields = asdict(view)
    if isinstance(view, Confusion):
        # With many classes, nearly every cell is empty.
        fields |= {"cells": np.flatnonzero(view.counts), "counts": view.counts[view.counts != 0]}
    listed = {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in fields.items()}
    return {"kind": type(view).__name__.lower(), **listed}


def view_from_json(view: dict[str, Any]) -> View:
    match view["kind"]:
        case "scatter":
            points = np.array([view["actual"], view["predicted"]], np.float64).reshape(2, -1)
            return Scatter(str(view["target"]), *points)
        case "confusion":
            labels = tuple(map(str, view["labels"]))
            counts = np.zeros((len(labels), len(labels)), np.int64)
            cells = np.array(view.get("cells", range(counts.size)), np.int64)
            counts[np.unravel_index(cells, counts.shape)] = np.ravel(view["counts"])
            samples = np.array(view.get("samples", ()), np.int64).reshape(3, -1)
            return Confusion(str(view["target"]), labels, counts, samples)
    return TypeAdapter(Thresholds | Chart | Bars | Listing | Gallery).validate_python(view)
