"""An evaluation as one HTML file that needs nothing else."""

from collections.abc import Iterable, Sequence
from html import escape

import numpy as np

from layerwright.core.files import PathLike, replacing
from layerwright.core.shapes import ceil_div
from layerwright.data.outputs import check_output
from layerwright.model import Model
from layerwright.tasks import Chart, Confusion, Evaluation, Gallery, Listing, Scatter, View
from layerwright.workflows.charts import chart_html

HTML_SUFFIXES = (".html", ".htm")

_PLOT_SIZE = 400
_PLOT_POINTS = 4000
_MATRIX_LABELS = 100
_STYLE = """body { font: 15px/1.5 system-ui, sans-serif; max-width: 60em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse } th, td { border-bottom: 1px solid #ccc; padding: .25em .8em; text-align: left }
figure { display: inline-block; margin: .4em; font-size: small; vertical-align: top } img { min-width: 96px }"""


def write_report(path: PathLike, model: Model, evaluation: Evaluation, data: PathLike) -> None:
    """Writes scores, plots, notes and the network. `data` is the file that was scored."""
    check_output(path, HTML_SUFFIXES, data)
    layers = [
        (node.label, node.layer, f"{model.network.graph.info[node.label].parameters:,}") for node in model.network.graph
    ]
    parts = [
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>Evaluation</title><style>{_STYLE}</style>',
        _tag("h1", f"Evaluation on {data}"),
        _tag("h2", f"Scores on {evaluation.scored_on}"),
        _table(evaluation.score_table()),
        *(_tag("p", note) for note in evaluation.notes),
        *map(_view, evaluation.views),
        _tag("h2", "Network"),
        _table([("label", "layer", "parameters"), *layers]),
        _tag("h2", "Columns"),
        _table([("name", "kind", "role"), *((column.name, column.kind, column.role) for column in model.columns)]),
        "</html>\n",
    ]
    with replacing(path) as temporary:
        temporary.write_text("\n".join(parts), encoding="utf-8", errors="replace")


def _tag(name: str, text: object) -> str:
    return f"<{name}>{escape(str(text))}</{name}>"


def _table(rows: Iterable[Sequence[object]]) -> str:
    lines = ("".join(_tag("td" if index else "th", cell) for cell in row) for index, row in enumerate(rows))
    return "<table>" + "\n".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def _view(view: View) -> str:
    match view:
        case Scatter():
            return _scatter(view)
        case Confusion():
            return _confusion(view)
        case Chart():
            return chart_html(view)
        case Listing():
            return _tag("h2", view.title) + _table([view.header, *view.rows])
        case Gallery():
            return _tag("h2", view.title) + "".join(
                f'<figure><img alt="" src="data:image;base64,{escape(picture.encoded)}">'
                f"{_tag('figcaption', picture.caption)}</figure>"
                for picture in view.pictures
            )


def _confusion(view: Confusion) -> str:
    shown = np.sort(np.argsort(-view.counts.sum(axis=1), kind="stable")[:_MATRIX_LABELS])
    rows = [(view.labels[actual], *view.counts[actual, shown]) for actual in shown]
    partial = f", for the {len(shown)} commonest labels" if len(shown) < len(view.labels) else ""
    title = _tag("h2", f"{view.target}: actual (rows) against predicted (columns){partial}")
    return title + _table([("", *(view.labels[index] for index in shown)), *rows])


def _scatter(view: Scatter) -> str:
    points = np.column_stack([view.actual, view.predicted])
    low, high = points.min(), points.max()
    places = (points[:: ceil_div(len(points), _PLOT_POINTS)] - low) / (high - low or 1) * _PLOT_SIZE
    dots = "".join(f'<circle cx="{x:.1f}" cy="{_PLOT_SIZE - y:.1f}" r="2.5"/>' for x, y in places)
    return (
        _tag("h2", f"{view.target}: predicted (up) against actual (across), both from {low:.6g} to {high:.6g}")
        + f'<svg width="{_PLOT_SIZE}" viewBox="-5 -5 {_PLOT_SIZE + 10} {_PLOT_SIZE + 10}" role="img">'
        + f'<path d="M0 0V{_PLOT_SIZE}H{_PLOT_SIZE}M0 {_PLOT_SIZE}L{_PLOT_SIZE} 0" fill="none" stroke="#888"/>'
        + f'<g fill="#2563eb" fill-opacity=".45">{dots}</g></svg>'
    )
