"""A table that says of each input whether it varies, and between which bounds, or else where it is held."""

from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QAbstractItemModel, Qt
from PySide6.QtWidgets import QAbstractItemView, QHeaderView, QStyledItemDelegate, QTableView, QWidget

from layerwright.data.variables import Variable
from layerwright.workflows.analysis.region import MAX_FREE_INPUTS
from layerwright.workflows.analysis.surface import Outline, cell_of
from layerwright_app.theme import COLOURS
from layerwright_app.widgets.basics import Choice, as_html
from layerwright_app.widgets.tables import DISPLAY, Index, Role, TextModel, plain_view

NAME, LOW, HIGH, WHOLE, HELD = range(5)

_Flag = Qt.ItemFlag


@dataclass
class _Freedom:
    """Empty bounds mean the training range. A category's `low` lists its allowed values."""

    variable: Variable
    varies: bool
    whole: bool
    held: Any
    low: str = ""
    high: str = ""

    def usual(self, part: int) -> object:
        if self.variable.kind == "category":
            return "any" if part == LOW else ""
        return cell_of(self.variable, self.variable.minimum if part == LOW else self.variable.maximum)


_FIELDS = {NAME: "varies", LOW: "low", HIGH: "high", WHOLE: "whole", HELD: "held"}


class _Model(TextModel):
    names = ("Varies", "From", "To", "Whole", "Held at")
    rows: tuple[_Freedom, ...] = ()

    def flags(self, index: Index) -> Qt.ItemFlag:
        flags, part = _Flag.ItemIsEnabled | _Flag.ItemIsSelectable, index.column()
        if part in (HIGH, WHOLE) and self.rows[index.row()].variable.kind == "category":
            return flags
        return flags | (_Flag.ItemIsUserCheckable if part in (NAME, WHOLE) else _Flag.ItemIsEditable)

    def data(self, index: Index, role: int = DISPLAY) -> Any:
        row, part = self.rows[index.row()], index.column()
        value = getattr(row, _FIELDS[part])
        if role == Role.CheckStateRole and self.flags(index) & _Flag.ItemIsUserCheckable:
            return Qt.CheckState.Checked if value else Qt.CheckState.Unchecked
        if role == DISPLAY and part != WHOLE:
            shown = row.variable.name if part == NAME else value if part == HELD else value or row.usual(part)
            return (
                f"{shown:.6g}"
                if isinstance(shown, float)
                else "(missing)"
                if part == HELD and shown in ("", None)
                else str(shown)
            )
        if role == Role.EditRole:
            return "" if value is None else str(value)
        if role == Role.ForegroundRole and part != NAME:
            return COLOURS["text" if row.varies == (part != HELD) else "faint"]
        if role == Role.ToolTipRole and part == LOW and row.variable.kind == "category":
            return as_html(f"The allowed values, with | between them: {'|'.join(row.variable.levels[:30])}")
        return as_html(row.variable.name) if role == Role.ToolTipRole else None

    def setData(self, index: Index, value: Any, role: int = Role.EditRole) -> bool:
        """Typing a bound lets the input vary, and typing a value holds it."""
        row, part = self.rows[index.row()], index.column()
        if role == Role.CheckStateRole:
            setattr(row, _FIELDS[part], Qt.CheckState(value) == Qt.CheckState.Checked)
        elif value != self.data(index, Role.EditRole):
            setattr(row, _FIELDS[part], value.strip())
            row.varies = part != HELD
        self.dataChanged.emit(self.index(index.row(), NAME), self.index(index.row(), HELD))
        return True


class _Cells(QStyledItemDelegate):
    """A category's value is picked from its list."""

    def createEditor(self, parent: QWidget, option: Any, index: Index) -> QWidget:
        model = index.model()
        assert isinstance(model, _Model)
        variable = model.rows[index.row()].variable
        if index.column() != HELD or variable.kind != "category":
            return super().createEditor(parent, option, index)
        choice = Choice(variable.name, {level: level for level in variable.levels})
        choice.setParent(parent)
        choice.activated.connect(lambda: self.commitData.emit(choice))
        return choice

    def setModelData(self, editor: QWidget, model: QAbstractItemModel, index: Index) -> None:
        if not isinstance(editor, Choice) or editor.currentIndex() >= 0:
            super().setModelData(editor, model, index)


class Freedoms(QTableView):
    def __init__(self) -> None:
        super().__init__()
        plain_view(self, "Inputs")
        self._model = _Model(self)
        self.setModel(self._model)
        self.setItemDelegate(_Cells(self))
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setEditTriggers(QAbstractItemView.EditTrigger.AllEditTriggers)
        self.verticalHeader().hide()
        self.horizontalHeader().setSectionResizeMode(NAME, QHeaderView.ResizeMode.Stretch)
        for part, width in {LOW: 86, HIGH: 86, WHOLE: 52, HELD: 92}.items():
            self.setColumnWidth(part, width)

    def offer(self, outline: Outline) -> None:
        """Inputs that were there before keep what was chosen for them."""
        earlier = {(row.variable.name, row.variable.kind): vars(row) for row in self._model.rows}
        rows = []
        for variable, value in zip(outline.inputs, outline.values, strict=True):
            whole, varies = variable.kind != "category" and variable.whole, len(outline.inputs) <= MAX_FREE_INPUTS
            chosen: dict[str, Any] = earlier.get(
                (variable.name, variable.kind), {"varies": varies, "whole": whole, "held": value}
            )
            chosen["variable"] = variable
            rows.append(_Freedom(**chosen))
        self._model.beginResetModel()
        self._model.rows, self._model.row_count = tuple(rows), len(rows)
        self._model.endResetModel()

    def hold_at(self, outline: Outline) -> None:
        for row, value in zip(self._model.rows, outline.values, strict=False):
            row.held = value
        self.viewport().update()

    def vary_all(self, varies: bool) -> None:
        for row in self._model.rows:
            row.varies = varies
        self.viewport().update()

    def choices(self) -> dict[str, Any]:
        """As `optimize` takes them."""
        free = {row.variable.name: row for row in self._model.rows if row.varies}
        return {
            "fixed": {row.variable.name: row.held for row in self._model.rows if not row.varies},
            "bounds": {
                name: row.low if row.variable.kind == "category" else (row.low, row.high)
                for name, row in free.items()
                if row.low or row.high
            },
            "whole": [name for name, row in free.items() if row.whole],
            "continuous": [name for name, row in free.items() if not row.whole],
        }
