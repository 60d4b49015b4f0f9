"""The first screen: a place to drop a file, examples and recent projects."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QPushButton

from layerwright_app.pages.base import Context, Page
from layerwright_app.theme import THEME, icon
from layerwright_app.widgets.basics import as_html, button, clear, column, holding, label, row, scrolling
from layerwright_resources.examples import EXAMPLES

_WIDTH, _COLUMNS = 1140, 3
_TEXT_WIDTH = _WIDTH // _COLUMNS - 70


def _tile(title: str, detail: str, symbol: str, pressed: Callable[[], object]) -> QPushButton:
    tile, picture = button("", pressed), label()
    picture.setPixmap(icon(symbol, "accent").pixmap(26))
    texts = column(
        label(title, "heading"),
        label(tile.fontMetrics().elidedText(detail, Qt.TextElideMode.ElideMiddle, _TEXT_WIDTH), "help"),
        spacing=2,
    )
    tile.setLayout(row(picture, texts, grow=texts, margin=10, spacing=12))
    tile.setProperty("role", "tile")
    tile.setMinimumHeight(tile.fontMetrics().height() * 2 + 26)
    tile.setAccessibleName(title)
    tile.setToolTip(as_html(detail))
    return tile


def _fill(grid: QGridLayout, tiles: list[QPushButton]) -> None:
    clear(grid)
    for index, tile in enumerate(tiles):
        grid.addWidget(tile, *divmod(index, _COLUMNS))
    grid.setSpacing(8)
    for index in range(_COLUMNS):
        grid.setColumnStretch(index, 1)


class StartPage(Page):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        for signal in (context.files.recent_changed, THEME.changed):
            signal.connect(self.refresh)
        texts = (
            label("Drop a file or folder here", "figure"),
            label("A table (CSV, Excel, Parquet), text, a folder of images, arrays, a project or a model", "muted"),
        )
        buttons = row(context.button("open", "primary"), context.button("open_folder", "plain"))
        lines = [row(None, part, None) for part in (*texts, buttons)]
        drop = holding(column(*lines, margin=28), "drop")
        self._example_grid, self._recent_grid = QGridLayout(), QGridLayout()
        self._recent_heading = label("Recent projects", "heading")
        self.examples: list[QPushButton] = []
        self.recent: list[QPushButton] = []
        heading = column(label("Layerwright", "title"), label("Open your data and press Train.", "muted"), spacing=2)
        lists = (label("Examples", "heading"), self._example_grid, self._recent_heading, self._recent_grid)
        content = holding(column(None, heading, drop, *lists, None, spacing=12))
        content.setFixedWidth(_WIDTH)
        self.setLayout(column(scrolling(None, holding(row(None, content, None)))))

    def redraw(self) -> None:
        files = self.context.files
        self.examples = [_tile(e.title, e.description, e.icon, partial(files.open_example, e)) for e in EXAMPLES]
        self.recent = [
            _tile(path.stem, str(path.parent), "file-outline", partial(files.open, path)) for path in files.recent
        ]
        _fill(self._example_grid, self.examples)
        _fill(self._recent_grid, self.recent)
        self._recent_heading.setVisible(bool(self.recent))
