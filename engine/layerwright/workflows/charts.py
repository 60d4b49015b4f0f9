"""Charts and bars as SVG, for reports and for files of their own."""

from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from math import ceil, floor, log10

import numpy as np

from layerwright.data.timeline import DAY
from layerwright.tasks.views import PALETTE, Bars, Chart, Trace

_HEIGHT, _TOP, _RIGHT, _BOTTOM = 250, 32, 22, 44
_LINE, _LETTER = 20, 6.8
_MOST_BARS = 40
_LOOKS = {
    "line": 'stroke-width="2"',
    "joined": 'stroke-width="2"',
    "dashed": 'stroke-dasharray="5"',
    "dots": 'stroke-width="6" opacity=".55"',
    "mark": 'stroke-width="11"',
}


@dataclass(frozen=True)
class _Axis:
    """Maps values from `low` to `high` onto pixels."""

    low: float
    high: float
    spell: Callable[[float], str]
    unit: float = 1.0
    """Ticks are round multiples of this."""

    @classmethod
    def around(cls, values: np.ndarray, *, dated: bool = False, logarithmic: bool = False) -> "_Axis":
        low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)
        margin = 0.03 * (high - low or abs(high) or 1)
        low, high = low - margin, high + margin
        if dated and high - low > 5 * DAY:
            return cls(low, high, lambda x: str(np.datetime64(round(x / DAY), "D")), DAY)
        if dated:
            return cls(low, high, lambda x: str(np.datetime64(round(x), "s"))[5:16].replace("T", " "), 3600)
        return cls(low, high, (lambda x: f"{10**x:.3g}") if logarithmic else lambda x: f"{x:,.10g}")

    def ticks(self) -> dict[float, str]:
        rough = (self.high - self.low) / self.unit / 6
        power = 10.0 ** floor(log10(rough))
        step = self.unit * power * next(factor for factor in (1, 2, 5, 10) if factor * power >= rough)
        return {n * step: self.spell(n * step) for n in range(ceil(self.low / step), floor(self.high / step) + 1)}

    def share(self, values: np.ndarray | float) -> np.ndarray:
        return (np.asarray(values) - self.low) / (self.high - self.low)


def svg(view: Chart | Bars, width: int = 640) -> str:
    """Legends go below the axes, where they cover nothing."""
    parts, height = _chart(view, width) if isinstance(view, Chart) else _bars(view, width)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        f' role="img" font-family="sans-serif" font-size="12" fill="#1c2330"><title>{_plain(view.title)}</title>'
        f'<rect width="{width}" height="{height}" fill="#fff"/>'
        + _text(width / 2, 18, _clipped(view.title, int(width / 8)), more='font-weight="bold" font-size="13"')
        + f"{''.join(parts)}</svg>"
    )


def _chart(chart: Chart, width: int) -> tuple[list[str], int]:
    traces = [np.array([trace.x, trace.y], np.float64) for trace in chart.traces]
    if chart.logarithmic:
        traces = [np.array([x[y > 0], np.log10(y[y > 0])]) for x, y in traces]
    all_x, all_y = np.hstack([np.empty((2, 0)), *traces])
    across, up = _Axis.around(all_x, dated=chart.dated), _Axis.around(all_y, logarithmic=chart.logarithmic)
    left = 30 + _LETTER * max(map(len, up.ticks().values()))
    extent, bottom = width - _RIGHT - left, _TOP + _HEIGHT
    parts = _frame(across, chart.x_title, left, extent, bottom)
    for tick, text in up.ticks().items():
        y = float(bottom - _HEIGHT * up.share(tick))
        parts += [_grid(f"M{left:.1f} {y:.1f}h{extent:.1f}"), _text(left - 6, y + 4, text, "end")]
    parts.append(_text(-_TOP - _HEIGHT / 2, 14, _clipped(chart.y_title, 40), more='transform="rotate(-90)"'))
    pen_x, pen_y = left, bottom + _BOTTOM + 10
    for trace, (xs, ys) in zip(chart.traces, traces, strict=True):
        parts.append(_trace(trace, left + extent * across.share(xs), bottom - _HEIGHT * up.share(ys)))
        name = _clipped(trace.name, 40)
        room = 38 + _LETTER * len(name)
        if pen_x + room > width and pen_x > left:
            pen_x, pen_y = left, pen_y + _LINE
        ends = np.array([9] if trace.style in ("dots", "mark") else [0, 18])
        parts += [_trace(trace, pen_x + ends, pen_y - 4 + 0 * ends), _text(pen_x + 24, pen_y, name, "start")]
        pen_x += room
    return parts, pen_y + 10


def _trace(trace: Trace, xs: np.ndarray, ys: np.ndarray) -> str:
    """A dot is a line of no length with round ends."""
    places = [f"{x:.1f} {y:.1f}" for x, y in zip(xs, ys, strict=True)]
    dots = "".join(f"M{place}h.01" for place in dict.fromkeys(places))
    if trace.style in ("dots", "mark") or len(places) < 2:
        paths = {dots: _LOOKS["mark" if trace.style == "mark" else "dots"]}
    else:
        paths = {f"M{'L'.join(places)}": _LOOKS[trace.style]}
        paths |= {dots: 'stroke-width="7"'} if trace.style == "joined" else {}
    pen = f'fill="none" stroke="{PALETTE[trace.colour % len(PALETTE)]}" stroke-linecap="round" stroke-linejoin="round"'
    return "".join(f'<path d="{steps}" {pen} {look}/>' for steps, look in paths.items())


def _bars(bars: Bars, width: int) -> tuple[list[str], int]:
    names, values = [_clipped(name, 32) for name in bars.names[:_MOST_BARS]], np.array(bars.values[:_MOST_BARS])
    spreads = np.array(bars.spreads[:_MOST_BARS] or 0 * values)
    across = _Axis.around(np.concatenate([values - spreads, values + spreads, [0]]))
    left, bottom = 14 + _LETTER * max(map(len, names)), _TOP + _LINE * len(names)
    extent, more = width - _RIGHT - left, f" (the first {len(names)} of {len(bars.names):,})"
    parts = _frame(across, bars.value_title + more * (len(bars.names) > len(names)), left, extent, bottom)
    for index, (name, value, spread) in enumerate(zip(names, values, spreads, strict=True)):
        zero, end, low, high = left + extent * across.share(np.array([0, value, value - spread, value + spread]))
        y = _TOP + _LINE * (index + 0.5)
        parts += [
            _text(left - 6, y + 4, name, "end"),
            f'<path d="M{zero:.1f} {y}H{end:.1f}" stroke="{PALETTE[0]}" stroke-width="{_LINE - 6}"/>',
            f'<path d="M{low:.1f} {y}H{high:.1f}" stroke="#1c2330"/>',
        ]
    return parts, bottom + _BOTTOM


def _frame(across: _Axis, title: str, left: float, extent: float, bottom: int) -> list[str]:
    parts = [_text(left + extent / 2, bottom + 34, _clipped(title, int(extent / _LETTER)))]
    for tick, text in across.ticks().items():
        x = float(left + extent * across.share(tick))
        parts += [_grid(f"M{x:.1f} {_TOP}V{bottom}"), _text(x, bottom + 16, text)]
    return [*parts, f'<path d="M{left:.1f} {_TOP}V{bottom}h{extent:.1f}" fill="none" stroke="#a3abb9"/>']


def _grid(steps: str) -> str:
    return f'<path d="{steps}" stroke="#e8ebf1"/>'


def _text(x: float, y: float, text: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {more}>{_plain(text)}</text>'


def _plain(text: str) -> str:
    """XML allows no control characters."""
    return escape("".join(letter if letter.isprintable() else " " for letter in text))


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
