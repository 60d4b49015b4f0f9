"""Where a model goes wrong: confusion of classes, residuals, and the samples themselves."""

from collections.abc import Mapping, Sequence

import numpy as np

from layerwright.core.shapes import ceil_div
from layerwright.data import Table
from layerwright.data.image_table import ImageTable
from layerwright.data.options import counted
from layerwright.tasks.results import defined, format_score
from layerwright.tasks.views import Chart, Confusion, Gallery, Listing, Picture, Ranking, Scatter, Trace

MOST_SHOWN = 50

_KEPT_SAMPLES = 5000
_SHOWN_COLUMNS, _SHOWN_LETTERS = 100, 300
_PICTURE_SIDE = 128


def count_cells(actual: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """An actual class of -1 is the last."""
    return np.bincount(actual % classes * classes + predicted, minlength=classes**2).reshape(classes, classes)


def class_scores(counts: np.ndarray) -> dict[str, np.ndarray]:
    """NaN where a class is never predicted, never there, or neither."""
    hits, actual, predicted = np.diag(counts), counts.sum(axis=1), counts.sum(axis=0)
    with np.errstate(invalid="ignore"):
        return {"precision": hits / predicted, "recall": hits / actual, "f1": 2 * hits / (actual + predicted)}


def confusion(
    target: str,
    labels: tuple[str, ...],
    rows: np.ndarray,
    actual: np.ndarray,
    predicted: np.ndarray,
    sureness: np.ndarray,
) -> Confusion:
    """Keeps the surest samples of each cell: 50, or fewer where so many cells would make a run large."""
    counts, actual = count_cells(actual, predicted, len(labels)), actual % len(labels)
    cells = actual * len(labels) + predicted
    order = np.lexsort((-sureness, cells))
    sizes = counts.ravel()
    places = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[cells[order]]
    order, places = order[places < MOST_SHOWN], places[places < MOST_SHOWN]
    kept = order[np.lexsort((-sizes[cells[order]], places))[:_KEPT_SAMPLES]]
    return Confusion(target, labels, counts, np.array([actual[kept], predicted[kept], rows[kept]], np.int64))


def class_listing(matrix: Confusion, rankings: Sequence[Ranking] = ()) -> Listing:
    scores, ranked = class_scores(matrix.counts), {ranking.label: ranking for ranking in rankings}
    rows = []
    for index, (label, count) in enumerate(zip(matrix.labels, matrix.counts.sum(axis=1), strict=True)):
        own = defined({name: values[index] for name, values in scores.items()})
        areas = (ranked[label].roc_auc, ranked[label].average_precision) if label in ranked else (None, None)
        rows.append((label, f"{count:,}", *map(format_score, (*own.values(), *areas))))
    return Listing("Classes", ("class", "rows", *scores, "roc_auc", "average_precision"), tuple(rows))


def commonest_mistakes(matrix: Confusion, most: int) -> list[tuple[int, int]]:
    """Cells, as actual and predicted class."""
    cells = np.argwhere(matrix.counts)
    cells = cells[cells[:, 0] != cells[:, 1]]
    order = np.argsort(-matrix.counts[tuple(cells.T)], kind="stable")[:most]
    return [(actual, predicted) for actual, predicted in cells[order].tolist()]


def cell_title(matrix: Confusion, actual: int, predicted: int, shown: int) -> str:
    count = int(matrix.counts[actual, predicted])
    title = f"{counted(count, 'sample')} of {matrix.labels[actual]} predicted as {matrix.labels[predicted]}"
    return title + f": the surest {shown:,}" * (0 < shown < count)


def show_cell(
    table: Table, matrix: Confusion, actual: int, predicted: int, most: int = MOST_SHOWN
) -> Listing | Gallery:
    """The samples of one cell, from the table that was scored."""
    rows = matrix.rows(actual, predicted)[:most]
    return show_rows(cell_title(matrix, actual, predicted, len(rows)), table, rows, {}, [matrix.target])


def show_rows(
    title: str, table: Table, rows: np.ndarray, said: Mapping[str, Sequence[str]], targets: Sequence[str]
) -> Listing | Gallery:
    """Images as pictures, and anything else as its cells, after what is `said` of each row."""
    remarks = [[texts[index] for texts in said.values()] for index in range(len(rows))]
    if isinstance(table, ImageTable):
        pictures = []
        for row, remark, (file,) in zip(rows.tolist(), remarks, table.rows_at(rows, table.names[:1]), strict=True):
            caption = "{} as {} ({})\n".format(*remark) if remark else ""
            pictures.append(Picture.of(table.picture(row, _PICTURE_SIDE), caption + file))
        return Gallery(title, tuple(pictures))
    answers = set(map(table.find, targets))
    names = [name for name in table.names if name not in answers][:_SHOWN_COLUMNS]
    lines = (
        (f"{row + 1:,}", *remark, *(" ".join(cell[:_SHOWN_LETTERS].splitlines()) for cell in cells))
        for row, remark, cells in zip(rows.tolist(), remarks, table.rows_at(rows, names), strict=True)
    )
    return Listing(title, ("data row", *said, *names), tuple(lines))


def fit_charts(scatter: Scatter) -> dict[str, Chart]:
    """By title. A residual is the actual value less the predicted one."""
    actual, predicted, name = scatter.actual, scatter.predicted, scatter.target
    residuals, residual = actual - predicted, f"Actual less predicted {name}"
    span, across = ([float(values.min()), float(values.max())] for values in (actual, predicted))
    # The bins get a range of their own, as NumPy can't make any for huge residuals that are all alike.
    reach = float(np.abs(residuals).max()) or 1.0
    counts, edges = np.histogram(residuals, min(61, 2 * ceil_div(len(actual), 25) + 9), (-reach, reach))
    outline = Trace("Rows", np.repeat(edges, 2).tolist(), [0, *np.repeat(counts, 2).tolist(), 0], 0)

    def against(x: np.ndarray, y: np.ndarray, ends: list[float], perfect: list[float]) -> tuple[Trace, ...]:
        return Trace("Rows", x.tolist(), y.tolist(), 0, "dots"), Trace("Perfect prediction", ends, perfect, 1, "dashed")

    charts = (
        Chart(
            "Predicted against actual", f"Actual {name}", f"Predicted {name}", against(actual, predicted, span, span)
        ),
        Chart("Residuals", f"Predicted {name}", residual, against(predicted, residuals, across, [0, 0])),
        Chart("Spread of residuals", residual, "Rows", (outline,)),
    )
    return {chart.title: chart for chart in charts}
