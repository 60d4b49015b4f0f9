"""How a model's outputs follow one input while the others stay as they are."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from layerwright.core.errors import PropertyError
from layerwright.data import TableSource
from layerwright.data.options import counted, shown
from layerwright.data.timeline import DAY
from layerwright.data.variables import Variable
from layerwright.model import Model
from layerwright.model.model import log_notes
from layerwright.tasks.diagnostics.shuffling import some_of
from layerwright.tasks.views import Bars, Chart, Trace
from layerwright.workflows.analysis.findings import Cell, Finding, check_count
from layerwright.workflows.analysis.surface import Surface, cell_of, find_name, value_of

_ROWS = 200
_CURVES = 8
_BAND = (10, 90)


@dataclass(frozen=True, eq=False, repr=False)
class Response(Finding):
    """For each output, its mean over the rows at each of `grid`, and in `bands` the 10th and 90th percentiles."""

    variable: Variable
    grid: np.ndarray
    means: dict[str, np.ndarray]
    bands: dict[str, np.ndarray]
    over: str

    def __getitem__(self, output: str) -> np.ndarray:
        return self.means[output]

    @property
    def values(self) -> list[Cell]:
        """The grid as numbers, dates or categories."""
        return [cell_of(self.variable, value) for value in self.grid]

    @property
    def title(self) -> str:
        return f"Response to {self.variable.name}, {self.over}"

    def table(self) -> tuple[tuple[str, ...], list[tuple[Cell, ...]]]:
        columns = dict(self.means)
        for name, band in self.bands.items() if len(self.means) == 1 else ():
            columns |= {f"{name}_p{percent}": values for percent, values in zip(_BAND, band, strict=True)}
        rows = zip(self.values, *(values.tolist() for values in columns.values()), strict=True)
        return (self.variable.name, *columns), list(rows)

    def view(self) -> Chart | Bars:
        """Of many outputs, those that move most; for categories, the one that does."""
        moving = sorted(self.means, key=lambda name: -np.ptp(self.means[name]))
        if self.variable.kind == "category":
            levels = tuple(level or "(missing)" for level in self.variable.levels)
            return Bars(self.title, moving[0], levels, tuple(self.means[moving[0]].tolist()))
        dated, names = self.variable.kind == "date", [name for name in self.means if name in moving[:_CURVES]]
        x = (self.grid * (DAY if dated else 1)).tolist()
        traces = [Trace(name, x, self.means[name].tolist(), colour) for colour, name in enumerate(names)]
        if len(names) == 1 and self.bands:
            band = zip(_BAND, self.bands[names[0]], strict=True)
            traces += [Trace(f"{percent}th percentile", x, y.tolist(), 0, "dashed") for percent, y in band]
        return Chart(self.title, self.variable.name, names[0] if len(names) == 1 else "Output", tuple(traces), dated)


def response_curve(
    model: Model,
    data: TableSource,
    input: str,
    *,
    output: str | None = None,
    fixed: Mapping[str, object] | None = None,
    row: int | None = None,
    points: int = 50,
    rows: np.ndarray | None = None,
    **reading: Any,
) -> Response:
    """Moves one input through its training range, or its categories, in up to 200 rows of the data.

    `row` takes that data row alone, counted from 1. `fixed` sets other inputs in every row.
    """
    check_count("points", points, 2, 1000)
    surface, notes = Surface(model), list[str]()
    index, names = surface.index(input), list(surface.outputs)
    chosen = range(len(names)) if output is None else [find_name("output", output, names)]
    table, variable = model.read(data, **reading), surface.inputs[index]
    if row is None:
        rows = np.arange(table.row_count) if rows is None else rows
        base = surface.points(table, rows[some_of(len(rows), _ROWS)], notes)
    else:
        base = surface.point(table, row)[None]
    for name, cell in (fixed or {}).items():
        if (other := surface.index(name)) == index:
            raise PropertyError(f"{shown(name)} is the input that moves, so it can't be fixed.")
        base[:, other] = value_of(surface.inputs[other], cell)
    grid, found = _grid(variable, points), []
    for value in grid:
        base[:, index] = value
        outputs = surface(base)[:, chosen]
        found.append([outputs.mean(axis=0), *np.percentile(outputs, _BAND, axis=0)])
    curves = dict(zip((names[each] for each in chosen), np.transpose(found), strict=True))
    log_notes(notes)
    return Response(
        variable,
        grid,
        {name: curve[0] for name, curve in curves.items()},
        {name: curve[1:] for name, curve in curves.items() if len(base) > 1},
        f"as a mean over {counted(len(base), 'row')}" if row is None else f"in data row {row:,}",
        notes=tuple(notes),
        source=table.path,
    )


def _grid(variable: Variable, points: int) -> np.ndarray:
    if variable.kind == "category":
        return np.arange(len(variable.levels), dtype=np.float64)
    grid = np.linspace(variable.minimum, variable.maximum, points)
    return np.unique(grid.round() if variable.whole else grid)
