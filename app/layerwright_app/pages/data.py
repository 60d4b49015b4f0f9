"""The Data page: the table, what was decided about it, and the means to decide otherwise."""

from functools import partial

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QTabWidget

from layerwright.core.properties import Record, prop
from layerwright.core.seeds import SEED_LIMIT
from layerwright.data import ReadOptions, Table
from layerwright.data.options import counted
from layerwright.data.readers import has_reading_options
from layerwright.tasks import TASKS, Gallery, Prepared, View
from layerwright_app.pages.base import Context, Page
from layerwright_app.pages.columns import ColumnsView
from layerwright_app.pages.download import DownloadOffer
from layerwright_app.widgets.basics import Notice, as_html, card, column, label, row, scrolling, splitter
from layerwright_app.widgets.forms import ReadingForm, RecordForm
from layerwright_app.widgets.results import view_widget
from layerwright_app.widgets.tables import RowsView

_MAX_NOTES = 60
_OWN_TABS = 2


class _Chance(Record):
    seed: int = prop(0, "Decides the split and the network's first weights.", ge=0, lt=SEED_LIMIT)


def _cells(table: Table, start: int, count: int, columns: slice) -> list[tuple[str, ...]]:
    """Fetching all of many thousand columns would take seconds."""
    if (names := table.names[columns]) == table.names:
        return table.rows(start, count)
    return table.rows_at(np.arange(start, min(start + count, table.row_count)), names)


class DataPage(Page):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._shown_table: Table | None = None
        self.title, self.extent = label("", "figure"), label("", "muted")
        self.title.setMinimumWidth(40)
        self.notice = Notice()
        self.columns, self.preview = ColumnsView(self.document), RowsView("Rows")
        self.columns.columns.dataChanged.connect(self._show_notes)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.columns, "Columns")
        self.tabs.addTab(self.preview, "Rows")
        self._previewed: Prepared | None = None
        self.document.opened.connect(lambda: self._show_previews(()))
        heading = row(self.title, self.extent, None, spacing=12)
        table = card(heading, self.notice, self.tabs, grow=self.tabs)

        self.reading, self.split, self.chance = ReadingForm(), RecordForm(), RecordForm()
        self.reading.edited.connect(self._read_again)
        self.split.edited.connect(lambda split, _: self._split_again(split=split))
        self.chance.edited.connect(lambda chance, _: self._split_again(seed=chance.seed))
        self.parts, self.notes = label("", "help", wrap=True), label("", wrap=True)
        self.notes.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.task_settings, self._task_title = RecordForm(unset="auto"), label("", "heading")
        self.task_settings.hints = {"pretrained": "none", "image_size": "auto"}
        self.task_settings.edited.connect(self._change_task_settings)
        self.download = DownloadOffer(context)
        self._task_card = card(self._task_title, self.task_settings, self.download)
        self._reading_card = card(label("Reading", "heading"), self.reading)
        side = scrolling(
            self._task_card,
            self._reading_card,
            card(label("Split", "heading"), self.split, self.chance, self.parts),
            card(label("Decided and skipped", "heading"), self.notes),
        )
        self.setLayout(column(splitter("data", {table: 860, side: 310})))

    def redraw(self) -> None:
        document, project, table = self.document, self.document.project, self.document.table
        self.title.setText(project.data.path.name if project.data else "No data")
        self.title.setToolTip(as_html(str(project.data.path)) if project.data else "")
        reading = "Reading…" if document.is_busy else ""
        self.extent.setText(
            f"{counted(table.row_count, 'row')}, {counted(len(table.names), 'column')}" if table else reading
        )
        if table is not self._shown_table:
            self._shown_table = table
            if table:
                self.preview.show_blocks(table.names, table.row_count, partial(_cells, table))
            else:
                self.preview.show_text((), [])
        self.preview.stress(project.targets)
        for form in (self.task_settings, self.split, self.chance):
            form.setEnabled(table is not None)
        offers = {} if table else {"Locate…": self.context.files.locate_data}
        self.notice.say(document.data_error, offers=offers)
        self.reading.show_record(
            project.data.reading if project.data else ReadOptions(), table.options if table else None
        )
        self._task_title.setText(TASKS[project.task].title)
        self._task_card.setVisible(bool(project.task_settings.properties()))
        self.task_settings.show_record(project.task_settings)
        self.split.show_record(project.split)
        self.chance.show_record(_Chance(seed=project.seed))
        parts = vars(document.prepared.split) if document.prepared else {}
        self.parts.setText(
            ", ".join(f"{len(rows):,} {name}" for name, rows in parts.items() if len(rows)) + " rows" * bool(parts)
        )
        self._reading_card.setVisible(project.data is None or has_reading_options(project.data.path))
        self._show_notes()
        if (prepared := document.prepared) is not self._previewed and not document.is_busy:
            self._previewed = prepared
            views = partial(TASKS[project.task].preview, prepared) if prepared else tuple
            document.background.run(views, self._show_previews, lambda _: self._show_previews(()))

    def _show_previews(self, views: tuple[View, ...]) -> None:
        """Pictures and tokens say more than a list of files or a lone column, so new ones come to the front."""
        shown, had_any = self.tabs.currentIndex(), self.tabs.count() > _OWN_TABS
        while old := self.tabs.widget(_OWN_TABS):
            self.tabs.removeTab(_OWN_TABS)
            old.deleteLater()
        for view in views:
            self.tabs.addTab(view_widget(view), view.title.replace("&", "&&"))
        is_new = not had_any and views and (isinstance(views[0], Gallery) or len(self.document.project.columns) == 1)
        self.tabs.setCurrentIndex(_OWN_TABS if is_new else shown if shown < self.tabs.count() else 0)

    def _show_notes(self) -> None:
        table, prepared, model = self.document.table, self.document.prepared, self.columns.columns
        of_columns = (note for each in model.columns if (found := model.description(each)) for note in found[0].notes)
        notes = list(
            dict.fromkeys([*(table.notes if table else ()), *of_columns, *(prepared.notes if prepared else ())])
        )
        notes[_MAX_NOTES:] = [f"And {len(notes) - _MAX_NOTES:,} more."] if len(notes) > _MAX_NOTES else []
        self.notes.setText(
            "\n\n".join(notes) or ("The file was read as it stands; nothing was skipped." if table else "")
        )

    def _read_again(self, options: ReadOptions, name: str) -> None:
        self.document.read_data(f"Change {name}", reading=options)

    def _change_task_settings(self, settings: Record, name: str) -> None:
        change = {name: getattr(settings, name)}
        self.document.edit_with_table(
            f"Change {name}", lambda project, table: project.with_task(table, project.task, **change)
        )

    def _split_again(self, **changes: object) -> None:
        self.document.edit_with_table(
            "Change the split", lambda project, table: project.replace(**changes).in_step(table)
        )
