"""What there is to draw of a result. A task picks from these, and the window and the report can draw each."""

from base64 import b64decode, b64encode
from dataclasses import asdict, dataclass
from io import BytesIO
from typing import Any, Literal

import numpy as np
from pydantic import TypeAdapter

MAX_POINTS = 5000

_EXACT_SIDE = 64


@dataclass(frozen=True, eq=False)
class Scatter:
    """Predicted against actual values of one target, in its own units, for at most 5,000 rows."""

    target: str
    actual: np.ndarray
    predicted: np.ndarray

    @property
    def title(self) -> str:
        return self.target


@dataclass(frozen=True, eq=False)
class Confusion:
    """`counts[actual, predicted]`, in the order of `labels`."""

    target: str
    labels: tuple[str, ...]
    counts: np.ndarray

    @property
    def title(self) -> str:
        return self.target


@dataclass(frozen=True)
class Trace:
    """Finite points of a chart. `colour` is a place in the palette."""

    name: str
    x: list[float]
    y: list[float]
    colour: int
    style: Literal["line", "dashed", "dots"] = "line"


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


View = Scatter | Confusion | Chart | Listing | Gallery


def view_to_json(view: View) -> dict[str, Any]:
    fields = {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in asdict(view).items()}
    return {"kind": type(view).__name__.lower(), **fields}


def view_from_json(view: dict[str, Any]) -> View:
    match view["kind"]:
        case "scatter":
            points = np.array([view["actual"], view["predicted"]], np.float64).reshape(2, -1)
            return Scatter(str(view["target"]), *points)
        case "confusion":
            labels = tuple(map(str, view["labels"]))
            counts = np.array(view["counts"], np.int64).reshape(len(labels), len(labels))
            return Confusion(str(view["target"]), labels, counts)
    return TypeAdapter(Chart | Listing | Gallery).validate_python(view)
