"""An evaluation as one HTML file that needs nothing else, and holds no script."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from layerwright.core.errors import DataError
from layerwright.core.files import PathLike, replacing
from layerwright.data import Table, TableSource, summarise
from layerwright.data.options import counted
from layerwright.data.outputs import check_output
from layerwright.model import Model
from layerwright.tasks import Evaluation
from layerwright.tasks.diagnostics.mistakes import commonest_mistakes, fit_charts, show_cell
from layerwright.tasks.diagnostics.shuffling import Shuffles
from layerwright.tasks.diagnostics.thresholds import curves, nearest, threshold_listing
from layerwright.tasks.views import Bars, Chart, Confusion, Gallery, Listing, Scatter, Thresholds, Trace, View
from layerwright.training import History
from layerwright.workflows.analysis.permutation import shuffle_inputs
from layerwright.workflows.charts import svg

HTML_SUFFIXES = (".html", ".htm")

_WIDE, _NARROW = 940, 460
_MATRIX_LABELS = 40
_OPENED_CELLS, _OPENED_SAMPLES = 20, 12
_RANKINGS = 10
_SUMMARISED_COLUMNS = 200
_RANKED_INPUTS, _SHUFFLES = 100, 3
_CURVE_POINTS = 1000
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; background: #fff; max-width: 960px; margin: 2em auto;
  padding: 0 1em }
h2 { margin-top: 1.8em; border-bottom: 1px solid #d9dde5 } p, figcaption, th { color: #5c6678 }
svg { max-width: 100%; height: auto; vertical-align: top; margin: .5em 0 } summary { cursor: pointer }
.rows { overflow: auto; max-height: 34em } table { border-collapse: collapse; font-size: 13px }
th, td { border-bottom: 1px solid #e8ebf1; padding: .2em .7em; text-align: left; white-space: nowrap }
th { position: sticky; top: 0; background: #fff }
.matrix td + td, .matrix th { text-align: center } .matrix a { color: inherit }
.many th { writing-mode: vertical-rl; text-align: end } .many td, .many th { padding: .1em .3em }
figure { display: inline-block; margin: .4em; font-size: 12px; vertical-align: top; white-space: pre-line }
img { min-width: 96px; image-rendering: pixelated } .open { max-height: none }
"""


def write_report(
    path: PathLike,
    model: Model,
    evaluation: Evaluation | None = None,
    data: TableSource = None,
    rows: np.ndarray | None = None,
    **reading: Any,
) -> None:
    """Writes scores, baselines, plots, the importance of inputs, a summary of the data, and the network.

    `data` is the file, frame or open table that was scored, and `rows` those of its rows, if not all. Without an
    evaluation, the data is scored here, or else the model's own from training is used.
    """
    table = None if data is None else model.read(data, **reading)
    check_output(path, HTML_SUFFIXES, table.path if table else None)
    if evaluation is None and table is not None:
        evaluation = model.require_task().evaluate(model.preprocessing, model.network, table, rows)
    if (evaluation := evaluation or model.evaluation) is None:
        raise DataError("A report needs data to score the model on.")
    targets = ", ".join(column.name for column in model.columns if column.role == "target")
    title = model.require_task().title + f" of {targets}" * bool(targets)
    parts = [
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8">{_tag("title", title)}<style>{_STYLE}</style>',
        _tag("h1", title),
        _tag("h2", f"Scores on {evaluation.scored_on}" + (f" of {Path(table.source).name}" if table else "")),
        _table(evaluation.score_table()),
        _tag("p", "The simple models beside the network were fitted on the same training rows.")
        * bool(evaluation.baselines),
        *(_tag("p", note) for note in evaluation.notes),
        *(_tag("h2", view.title) + _view(view, table) for view in evaluation.views),
        *(_importance(model, table, rows) if table else ()),
        *(_training(model.history) if model.history and model.history.epochs else ()),
        *_data(model, table),
        *_network(model),
        "</html>\n",
    ]
    with replacing(path) as temporary:
        temporary.write_text("\n".join(parts), encoding="utf-8", errors="replace")


def _tag(name: str, text: object) -> str:
    return f"<{name}>{escape(str(text))}</{name}>"


def _table(rows: Iterable[Sequence[object]], look: str = "") -> str:
    lines = ("".join(_tag("td" if index else "th", cell) for cell in row) for index, row in enumerate(rows))
    return f'<div class="rows {look}"><table>' + "\n".join(f"<tr>{line}</tr>" for line in lines) + "</table></div>"


def _folded(summary: str, content: str, *, opened: bool = False, anchor: str = "") -> str:
    """A link to `anchor` opens it."""
    inside = f'<div id="{anchor}">{content}</div>' if anchor else content
    return f"<details{' open' * opened}>{_tag('summary', summary)}{inside}</details>"


def _view(view: View, table: Table | None = None) -> str:
    match view:
        case Scatter():
            return "".join(svg(chart, _NARROW) for chart in fit_charts(view).values())
        case Confusion():
            return _confusion(view, table)
        case Thresholds():
            return "".join(_thresholds(view))
        case Chart() | Bars():
            return svg(view, _WIDE)
        case Listing():
            return _table([view.header, *view.rows])
        case Gallery():
            return "".join(
                f'<figure><img alt="" src="data:image;base64,{escape(picture.encoded)}">'
                f"{_tag('figcaption', picture.caption)}</figure>"
                for picture in view.pictures
            )


def _confusion(view: Confusion, table: Table | None) -> str:
    """The commonest mistakes link to their samples."""
    mistakes = view.counts.sum(axis=1) + view.counts.sum(axis=0) - 2 * np.diag(view.counts)
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:_MATRIX_LABELS]).tolist()
    opened = {
        cell: show_cell(table, view, *cell, _OPENED_SAMPLES)
        for cell in commonest_mistakes(view, _OPENED_CELLS)
        if table and view.rows(*cell).size
    }

    def cell(actual: int, predicted: int) -> str:
        if not (count := view.counts[actual, predicted]):
            return "<td></td>"
        colour = "47,143,214" if actual == predicted else "230,159,0"
        text = f'<a href="#cell-{actual}-{predicted}">{count:,}</a>' if (actual, predicted) in opened else f"{count:,}"
        return (
            f'<td style="background: rgba({colour},{0.15 + 0.5 * count / view.counts[actual].sum():.2f})">{text}</td>'
        )

    lines = ["".join(_tag("th", label) for label in ("", *(view.labels[index] for index in shown)))]
    lines += [_tag("td", view.labels[actual]) + "".join(cell(actual, each) for each in shown) for actual in shown]
    partial = f" These are the {len(shown)} classes with the most mistakes." * (len(shown) < len(view.labels))
    return (
        _tag("p", f"{view.target}: actual (rows) against predicted (columns).{partial}")
        + f'<div class="rows open"><table class="matrix{" many" * (len(shown) > 10)}">'
        + "\n".join(f"<tr>{line}</tr>" for line in lines)
        + "</table></div><p></p>"
        + "".join(_folded(each.title, _view(each), anchor=f"cell-{a}-{p}") for (a, p), each in opened.items())
    )


def _thresholds(view: Thresholds) -> Iterator[str]:
    rankings = sorted(view.rankings, key=lambda ranking: ranking.average_precision)[:_RANKINGS]
    if len(rankings) < len(view.rankings):
        yield _tag("p", f"For the {len(rankings)} classes with the lowest average precision.")
    for ranking in rankings:
        listing = threshold_listing(ranking)
        charts = "".join(svg(chart, _NARROW) for chart in curves(ranking, nearest(ranking)).values())
        yield _folded(listing.title, charts + _view(listing), opened=ranking is rankings[0])


def _importance(model: Model, table: Table, rows: np.ndarray | None) -> Iterator[str]:
    if isinstance(model.task, Shuffles) and len(model.columns) <= _RANKED_INPUTS:
        yield _tag("h2", "What the model depends on")
        try:
            yield svg(shuffle_inputs(model, table, rows, _SHUFFLES).view(), _WIDE)
        except DataError as refusal:
            yield _tag("p", refusal)


def _training(history: History) -> Iterator[str]:
    traces = []
    for colour, (name, curve) in enumerate({"Training": history.loss, "Validation": history.validation_loss}.items()):
        epochs = np.flatnonzero(np.isfinite(curve))
        if (epochs := epochs[:: len(epochs) // _CURVE_POINTS + 1]).size:
            traces.append(Trace(name, (epochs + 1.0).tolist(), np.array(curve)[epochs].tolist(), colour))
    yield _tag("h2", "Training") + _tag("p", history.message)
    yield svg(Chart("Loss by epoch", "Epoch", "Loss", tuple(traces), logarithmic=True), _WIDE)


def _data(model: Model, table: Table | None) -> Iterator[str]:
    """Targets come first, so that those of a wide table are listed too."""
    columns = sorted(model.columns, key=lambda column: column.role != "target")[:_SUMMARISED_COLUMNS]
    lines: list[tuple[object, ...]] = [("column", "role", "kind", *(("missing", "values") if table else ()))]
    for column in columns:
        name = table and table.find(column.name)
        summary = summarise(table, column.replace(name=name)) if table and name else None
        found = (f"{summary.missing:,}", summary.text) if summary else ()
        lines.append((column.name, column.role, column.kind, *found))
    yield _tag("h2", "Data")
    if table:
        yield _tag("p", f"{Path(table.source).name} has {counted(table.row_count, 'row')} in all.")
    if len(columns) < len(model.columns):
        yield _tag("p", f"These are {len(columns)} of the model's {len(model.columns):,} columns.")
    yield _table(lines, "open")


def _network(model: Model) -> Iterator[str]:
    yield _tag("h2", "Network")
    yield f'<div class="rows open">{_tag("pre", model.network.summary())}</div>'
