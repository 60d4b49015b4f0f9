"""A widget for each kind of view that an evaluation holds."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import singledispatch

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QButtonGroup, QSlider, QToolButton, QWidget

from layerwright.tasks.diagnostics.mistakes import fit_charts
from layerwright.tasks.diagnostics.thresholds import counts_at, curves, nearest, scores_at
from layerwright.tasks.results import format_score
from layerwright.tasks.views import Bars, Chart, Confusion, Gallery, Listing, Ranking, Scatter, Thresholds
from layerwright_app.widgets.basics import Choice, Field, Figure, column, in_words, label, row
from layerwright_app.widgets.confusion import ConfusionView
from layerwright_app.widgets.gallery import GalleryView
from layerwright_app.widgets.plots import BarPlot, Plot
from layerwright_app.widgets.tables import RowsView

_MOST_WRAPPED_ROWS = 100


class _Switch(QWidget):
    """A row of buttons, one of which is down."""

    changed = Signal()

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self._names, self._group = names, QButtonGroup(self)
        buttons = [QToolButton() for _ in names]
        for index, each in enumerate(buttons):
            each.setText(names[index])
            each.setCheckable(True)
            each.setChecked(not index)
            self._group.addButton(each, index)
        self._group.idClicked.connect(self.changed)
        self.setLayout(row(*buttons, spacing=2))

    @property
    def name(self) -> str:
        return self._names[self._group.checkedId()]


class ChartsView(QWidget):
    """Several charts, one at a time."""

    def __init__(self, charts: Mapping[str, Chart]) -> None:
        super().__init__()
        self._charts, self._switch, self.plot = charts, _Switch(list(charts)), Plot("", "", "")
        self._switch.changed.connect(self._draw)
        self.setLayout(column(row(self._switch, None), self.plot, grow=self.plot, margin=6))
        self._draw()

    def _draw(self) -> None:
        self.plot.show_chart(self._charts[self._switch.name])
        self.plot.enableAutoRange()


class ThresholdsView(QWidget):
    """One class's curves, with a threshold to move and the counts and scores that it gives."""

    def __init__(self, view: Thresholds) -> None:
        super().__init__()
        self._rankings, self.ranking = view.rankings, view.rarest
        self._switch, self.plot = _Switch(list(curves(self.ranking, 0))), Plot("", "", "")
        self.label = Choice("Class", {index: each.label[:60] for index, each in enumerate(view.rankings)})
        self.label.setMinimumContentsLength(14)
        self.label.select(view.rankings.index(self.ranking))
        self.slider, self.field = QSlider(Qt.Orientation.Horizontal), Field("Threshold")
        self.slider.setAccessibleName("Threshold")
        self.field.setFixedWidth(90)
        self.figures = {name: Figure(in_words(name)) for name in scores_at(self.ranking, 0)}
        self.counts = label("", "help", wrap=True)
        heading = row(self._switch, None, label("Class"), self.label)
        moving = row(label("Threshold"), self.slider, self.field, grow=self.slider)
        parts = (heading, self.plot, moving, row(*self.figures.values()), self.counts)
        self.setLayout(column(*parts, grow=self.plot, margin=6, spacing=4))
        self._switch.changed.connect(self._change_chart)
        self.label.picked.connect(self._choose)
        self.slider.valueChanged.connect(self._draw)
        self.field.entered.connect(self._type)
        self._show(self.ranking)

    def _choose(self, index: int) -> None:
        self._show(self._rankings[index])

    def _show(self, ranking: Ranking) -> None:
        self.ranking = ranking
        self.slider.setMaximum(len(ranking.thresholds) - 1)
        self.slider.setValue(nearest(ranking))
        self._change_chart()

    def _change_chart(self) -> None:
        self._draw()
        self.plot.enableAutoRange()

    def _type(self, text: str) -> None:
        """An empty field gives the usual threshold."""
        with suppress(ValueError):
            self.slider.setValue(nearest(self.ranking, float(text.replace(",", ".")) if text.strip() else None))
        self._draw()

    def _draw(self) -> None:
        ranking, place = self.ranking, self.slider.value()
        self.plot.show_chart(curves(ranking, place)[self._switch.name])
        self.field.setText(f"{ranking.thresholds[place]:.6g}")
        for name, score in scores_at(ranking, place).items():
            self.figures[name].value.setText(format_score(score))
        hits, false_alarms, misses, rejections = counts_at(ranking, place).values()
        self.counts.setText(
            f"Flagged as {ranking.label}: {hits:,} rightly and {false_alarms:,} wrongly."
            f" Not flagged: {rejections:,} rightly and {misses:,} wrongly."
        )


@singledispatch
def view_widget(view: object) -> QWidget:
    return label(f"The window can't draw a {type(view).__name__}.", "muted")


view_widget.register(Thresholds, ThresholdsView)
view_widget.register(Confusion, ConfusionView)
view_widget.register(Gallery, GalleryView)
view_widget.register(Bars, BarPlot)


@view_widget.register
def _scatter(view: Scatter) -> QWidget:
    return ChartsView(fit_charts(view))


@view_widget.register
def _chart(view: Chart) -> QWidget:
    plot = Plot(view.title, view.x_title, view.y_title, dated=view.dated)
    plot.set_logarithmic(view.logarithmic)
    plot.show_chart(view)
    return plot


@view_widget.register
def _listing(view: Listing) -> QWidget:
    rows = RowsView(view.title, numbered=False)
    rows.show_text(view.header, view.rows)
    if len(view.rows) <= _MOST_WRAPPED_ROWS:
        rows.wrap_long_cells()
    return rows
