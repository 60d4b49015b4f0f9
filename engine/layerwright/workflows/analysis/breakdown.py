"""An evaluation's details as tables of text."""

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite
from typing import Any

import numpy as np

from layerwright.core.errors import DataError, PropertyError
from layerwright.data import TableSource
from layerwright.model import Model
from layerwright.model.model import log_notes
from layerwright.tasks.diagnostics.mistakes import commonest_mistakes, show_cell
from layerwright.tasks.diagnostics.thresholds import threshold_listing
from layerwright.tasks.results import format_score
from layerwright.tasks.views import Confusion, Gallery, Listing, Scatter, Thresholds, View
from layerwright.workflows.analysis.findings import check_count
from layerwright.workflows.analysis.surface import find_name

_PERCENTILES = (0, 5, 25, 50, 75, 95, 100)
_MATRIX_LABELS = 12


def analyze(
    model: Model,
    data: TableSource,
    *,
    label: str | None = None,
    thresholds: Sequence[float] = (),
    cell: tuple[str, str] | None = None,
    top: int = 20,
    **reading: Any,
) -> list[Listing]:
    """Worst rows, confusion, and scores by class and by threshold, in at most `top` rows each.

    `cell` gives just the samples of one actual and predicted label. `label` or `thresholds` give just one class's
    counts and scores; the class is by default the rarest.
    """
    check_count("top", top, 1, 1000)
    if not all(map(isfinite, thresholds)):
        raise PropertyError("A threshold must be a finite number.")
    table = model.read(data, **reading)
    evaluation = model.require_task().evaluate(model.preprocessing, model.network, table, None)
    log_notes(evaluation.notes)
    views: list[View] = []
    if cell is not None:
        matrix = _view_of(evaluation.views, Confusion)
        actual, predicted = (find_name("label", name, matrix.labels) for name in cell)
        views.append(show_cell(table, matrix, actual, predicted, top))
    if label is not None or thresholds:
        ranked = _view_of(evaluation.views, Thresholds)
        labels = [ranking.label for ranking in ranked.rankings]
        ranking = ranked.rarest if label is None else ranked.rankings[find_name("label", label, labels)]
        views.append(threshold_listing(ranking, thresholds))
    if not views:
        header, *scores = map(tuple, evaluation.score_table())
        views = [Listing(f"Scores on {evaluation.scored_on}", header, tuple(scores)), *evaluation.views]
    return [_first_rows(listing, top) for view in views if (listing := as_listing(view, top))]


def as_listing(view: View, most: int) -> Listing | None:
    """None for what can only be drawn."""
    match view:
        case Listing():
            return view
        case Gallery():
            captions = tuple((", ".join(picture.caption.splitlines()),) for picture in view.pictures)
            return Listing(view.title, ("picture",), captions)
        case Thresholds():
            return threshold_listing(view.rarest)
        case Scatter():
            values = tuple(map(format_score, np.percentile(view.actual - view.predicted, _PERCENTILES)))
            header = tuple(f"{percent}%" for percent in _PERCENTILES)
            return Listing(f"Percentiles of actual less predicted {view.target}", header, (values,))
        case Confusion() if len(view.labels) <= _MATRIX_LABELS:
            rows = zip(view.labels, view.counts.tolist(), strict=True)
            lines = tuple((label, *(f"{count:,}" for count in counts)) for label, counts in rows)
            return Listing("Actual (rows) against predicted (columns)", ("", *view.labels), lines)
        case Confusion():
            cells = commonest_mistakes(view, most)
            lines = tuple((view.labels[a], view.labels[p], f"{view.counts[a, p]:,}") for a, p in cells)
            return Listing("Commonest mistakes", ("actual", "predicted", "rows"), lines)
    return None


def _view_of(views: Sequence[View], kind: type) -> Any:
    for view in views:
        if isinstance(view, kind):
            return view
    raise DataError("Cells and thresholds need a model of classes or anomalies, and rows of at least two labels.")


def _first_rows(listing: Listing, most: int) -> Listing:
    if len(listing.rows) <= most:
        return listing
    return replace(listing, title=f"{listing.title} (the first {most:,})", rows=listing.rows[:most])
