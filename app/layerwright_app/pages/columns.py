"""The table of columns on the Data page: roles and types to change in place, beside what each column holds."""

from functools import partial
from typing import Any, get_args

from PySide6.QtCore import QAbstractItemModel, QPoint, QRectF, Qt
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QHeaderView, QMenu, QStyledItemDelegate, QStyleOptionViewItem, QTableView, QWidget

from layerwright.data import Column, ColumnSummary, Table, summarise
from layerwright.data import Role as ColumnRole
from layerwright.data.relations import correlation
from layerwright.workflows import Project
from layerwright_app.document import Document
from layerwright_app.theme import COLOURS, SERIES, icon
from layerwright_app.widgets.basics import Choice, as_html
from layerwright_app.widgets.tables import BACKGROUND, DISPLAY, Index, Role, TextModel, plain_view

NAME, ROLE, KIND, MISSING, BARS, CORRELATION, SUMMARY = range(7)
_CHOICES: dict[int, tuple[str, tuple[str, ...]]] = {
    ROLE: ("role", get_args(ColumnRole)),
    KIND: ("kind", ("number", "category", "date", "text")),
}
_ABOUT_CORRELATION = (
    "With the target: Pearson's r for two numbers, the correlation ratio for a number and a category,"
    " and Cramér's V for two categories."
)
_BATCH_CELLS = 300_000

Description = tuple[ColumnSummary, float | None]


def _describe(table: Table, columns: list[Column], target: Column | None) -> list[Description]:
    return [
        (summarise(table, column), correlation(table, column, target) if target and column != target else None)
        for column in columns
    ]


class ColumnsModel(TextModel):
    names = ("Column", "Role", "Type", "Missing", "Distribution", "Correlation", "Values")

    def __init__(self, parent: QWidget, document: Document) -> None:
        super().__init__(parent)
        self._document = document
        self.columns: tuple[Column, ...] = ()
        self._subject: tuple[Table | None, Column | None] = (None, None)
        self._descriptions: dict[tuple[str, str], Description] = {}
        self._describing = False
        document.changed.connect(self._refresh)

    def description(self, column: Column) -> Description | None:
        return self._descriptions.get((column.name, column.kind))

    def _refresh(self) -> None:
        document = self._document
        columns = document.project.columns if document.table else ()
        subject = (document.table, next((column for column in columns if column.role == "target"), None))
        if subject != self._subject:
            self._subject, self._descriptions = subject, {}
        if len(columns) != len(self.columns):
            self.beginResetModel()
            self.columns, self.row_count = columns, len(columns)
            self.endResetModel()
        elif columns != self.columns:
            self.columns = columns
            self._announce()
        self._describe_next()

    def _announce(self) -> None:
        self.dataChanged.emit(self.index(0, 0), self.index(self.row_count - 1, SUMMARY))

    def _describe_next(self) -> None:
        """A few columns at a time, so that an edit never waits for them all."""
        table, target = self._subject
        if self._describing or table is None or self._document.is_busy:
            return
        batch = [column for column in self.columns if not self.description(column)]
        if batch := batch[: max(1, min(100, _BATCH_CELLS // table.row_count))]:
            self._describing = True
            keep = partial(self._keep, self._descriptions, batch)

            def fail(message: str) -> None:
                keep([(ColumnSummary(0, message, (), (), ()), None)] * len(batch))

            self._document.background.run(partial(_describe, table, batch, target), keep, fail)

    def _keep(self, store: dict[tuple[str, str], Description], batch: list[Column], found: list[Description]) -> None:
        self._describing = False
        store.update(zip(((column.name, column.kind) for column in batch), found, strict=True))
        self._announce()
        self._describe_next()

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = DISPLAY) -> Any:
        if role == Role.ToolTipRole and section == CORRELATION:
            return as_html(_ABOUT_CORRELATION)
        return super().headerData(section, orientation, role)

    def offers_choice(self, index: Index) -> bool:
        table = self._subject[0]
        fixed = index.column() == KIND and table is not None and self.columns[index.row()].name in table.kinds
        return index.column() in _CHOICES and not fixed

    def flags(self, index: Index) -> Qt.ItemFlag:
        flags = super().flags(index)
        return flags | Qt.ItemFlag.ItemIsEditable if self.offers_choice(index) else flags

    def data(self, index: Index, role: int = DISPLAY) -> Any:
        column, part = self.columns[index.row()], index.column()
        summary, strength = self.description(column) or (None, None)
        if role == DISPLAY:
            missing = f"{summary.missing:,}" if summary and summary.missing else ""
            related = "" if strength is None else f"{strength:.2f}"
            return (column.name, column.role, column.kind, missing, "", related, summary.text if summary else "…")[part]
        if role == BACKGROUND:
            return COLOURS["accent_soft"] if column.role == "target" else None
        if role == Role.ForegroundRole:
            return COLOURS["muted" if column.role == "ignore" or part == SUMMARY else "text"]
        if role == Role.ToolTipRole and summary:
            bars = [f"{name}: {count:,}" for name, count in zip(summary.bar_labels, summary.bars, strict=True)]
            return as_html("\n".join(bars if part == BARS else [column.name, summary.text, *summary.notes]))
        return None

    def decide(self, rows: list[int], field: str, value: str) -> None:
        names = [self.columns[row].name for row in rows]
        choice: dict[str, Any] = {field: value}

        def change(project: Project, table: Table) -> Project:
            for name in names:
                project = project.with_column(table, name, **choice)
            return project

        self._document.edit_with_table(f"Change {field} to {value}", change)


class _Cells(QStyledItemDelegate):
    def __init__(self, view: "ColumnsView") -> None:
        super().__init__(view)
        self._model = view.columns
        self._chevron = icon("chevron-down")

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        area = option.rect
        if self._model.offers_choice(index):
            self._chevron.paint(painter, area.right() - 20, area.center().y() - 6, 14, 14)
        elif index.column() == BARS and (found := self._model.description(self._model.columns[index.row()])):
            bars = found[0].bars
            for position, count in enumerate(bars):
                width, height = (area.width() - 16) / len(bars), (area.height() - 8) * count / max(bars)
                bar = QRectF(area.left() + 6 + position * width, area.bottom() - 3, width - 1, -max(height, count > 0))
                painter.fillRect(bar.normalized(), SERIES[0])

    def createEditor(self, parent: QWidget, option: QStyleOptionViewItem, index: Index) -> QWidget:
        field, values = _CHOICES[index.column()]
        editor, row = Choice(field, {value: value for value in values}), index.row()
        editor.setParent(parent)
        editor.picked.connect(partial(self._model.decide, [row], field))
        editor.picked.connect(lambda: self.closeEditor.emit(editor))
        return editor

    def setEditorData(self, editor: QWidget, index: Index) -> None:
        assert isinstance(editor, Choice)
        editor.select(index.data())

    def setModelData(self, editor: QWidget, model: QAbstractItemModel, index: Index) -> None:
        """The edit was made when the value was picked."""


class ColumnsView(QTableView):
    def __init__(self, document: Document) -> None:
        super().__init__()
        plain_view(self, "Columns")
        self.columns = ColumnsModel(self, document)
        self.setModel(self.columns)
        self.setItemDelegate(_Cells(self))
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 14)
        self.horizontalHeader().setSectionResizeMode(SUMMARY, QHeaderView.ResizeMode.Stretch)
        for part, letters in enumerate((27, 11, 13, 9, 14, 12)):
            self.setColumnWidth(part, letters * self.fontMetrics().horizontalAdvance("x"))
        self.setEditTriggers(QTableView.EditTrigger.EditKeyPressed | QTableView.EditTrigger.AnyKeyPressed)
        self.clicked.connect(self._open_choices)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.customContextMenuRequested.connect(self._offer_for_selection)

    def _open_choices(self, index: Index) -> None:
        if self.columns.offers_choice(index) and len(self.selectedIndexes()) == 1:
            self.edit(index)
            if isinstance(editor := self.indexWidget(index), Choice):
                editor.showPopup()

    def _offer_for_selection(self, position: QPoint) -> None:
        if rows := sorted({index.row() for index in self.selectedIndexes()}):
            menu = QMenu(self)
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            for field, values in _CHOICES.values():
                for value in values:
                    menu.addAction(f"Set to {value}", partial(self.columns.decide, rows, field, value))
                menu.addSeparator()
            menu.popup(self.viewport().mapToGlobal(position))
