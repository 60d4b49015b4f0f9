"""A chart as SVG, for reports."""

from html import escape

import numpy as np

from layerwright.tasks.views import Chart

_SIZE = np.array([800, 320])
_COLOURS = ("#2563eb", "#ea580c", "#059669", "#9333ea")


def chart_html(chart: Chart) -> str:
    traces = [np.column_stack([trace.x, trace.y]).astype(np.float64) for trace in chart.traces]
    if chart.logarithmic:
        traces = [points[points[:, 1] > 0] for points in traces]
    everything = np.concatenate(traces)
    ends = np.array([everything.min(axis=0), everything.max(axis=0)])

    def scaled(points: np.ndarray) -> np.ndarray:
        return np.column_stack([points[:, 0], -(np.log(points[:, 1]) if chart.logarithmic else points[:, 1])])

    corner, extent = scaled(ends).min(axis=0), np.ptp(scaled(ends), axis=0)
    shapes, legend = [], []
    for trace, points in zip(chart.traces, traces, strict=True):
        places = (scaled(points) - corner) / np.where(extent > 0, extent, 1) * _SIZE
        colour, dots = _COLOURS[trace.colour % len(_COLOURS)], trace.style == "dots" or len(places) == 1
        steps = "".join(f"{'M' if dots or not i else 'L'}{x:.1f} {y:.1f}h0" for i, (x, y) in enumerate(places))
        look = 'stroke-width="5" opacity=".6"' if dots else 'stroke-dasharray="5"' * (trace.style == "dashed")
        shapes.append(f'<path d="{steps}" fill="none" stroke="{colour}" stroke-linecap="round" {look}/>')
        legend.append(f'<span style="color: {colour}">{escape(trace.name)}</span>')
    left, right = (str(np.datetime64(int(x), "s")) if chart.dated else f"{x:.6g}" for x in ends[:, 0])
    axes = (
        f"{chart.y_title} (up{', logarithmic' * chart.logarithmic}) from {ends[0, 1]:.6g} to {ends[1, 1]:.6g},"
        f" against {chart.x_title} (across) from {left} to {right}."
    )
    width, height = _SIZE
    return (
        f"<h2>{escape(chart.title)}</h2><p>{escape(axes)}</p><p>{' · '.join(legend)}</p>"
        f'<svg width="{width}" viewBox="-5 -5 {width + 10} {height + 10}" role="img">'
        f'<path d="M0 0V{height}H{width}" fill="none" stroke="#888"/>{"".join(shapes)}</svg>'
    )
