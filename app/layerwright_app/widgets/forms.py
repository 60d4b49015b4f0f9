"""A form for any record, generated from its properties."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QCheckBox, QGridLayout, QLabel, QWidget

from layerwright.core.errors import LayerwrightError
from layerwright.core.properties import Property, Record
from layerwright.data import ReadOptions
from layerwright_app.widgets.basics import Choice, Field, as_html, clear, in_words, label

_ROWS_PER_FIELD = 4


class RecordForm(QWidget):
    """Shows a record and emits a changed copy. A value that the record refuses is explained under its field."""

    edited = Signal(object, str)
    """The new record, and the name of the property that changed."""

    def __init__(
        self,
        *,
        with_help: bool = False,
        leave_out: Collection[str] = (),
        first: Sequence[str] = (),
        unset: str = "none",
        folded: Collection[str] = (),
    ) -> None:
        """`first` names properties that go to the top, here and in nested forms.

        Those in `folded` are hidden while they have their defaults, until `unfold` shows them.
        """
        super().__init__()
        self.editors: dict[str, QWidget] = {}
        self.errors: dict[str, QLabel] = {}
        self.subforms: dict[str, RecordForm] = {}
        self.allowed: dict[str, Sequence[str]] = {}
        """Narrows the choices of some properties."""
        self.hints: dict[str, str] = {}
        """What an empty field means, for properties where `unset` doesn't say it."""
        self.idle: Collection[str] = ()
        """Properties that make no difference just now. They are hidden while they have their defaults."""
        self._record: Record | None = None
        self._with_help, self._leave_out, self._first, self._unset = with_help, leave_out, first, unset
        self._folded, self._unfolded = folded, False
        self._rows: dict[str, list[QWidget]] = {}
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setVerticalSpacing(4)
        self._grid.setColumnStretch(0, 4)
        self._grid.setColumnStretch(1, 5)

    def show_record(self, record: Record, decided: Record | None = None) -> None:
        """`decided` holds what was worked out for the properties that `record` leaves as none."""
        if type(record) is not type(self._record):
            self._build(record)
        self._record = record
        for name, editor in self.editors.items():
            field, value = record.properties()[name], getattr(record, name)
            worked_out = getattr(decided, name, None)
            unset = self._unset if worked_out is None else f"{self._unset}: {field.format(worked_out)}"
            self.errors[name].hide()
            hidden = value == field.default and (name in self.idle or (name in self._folded and not self._unfolded))
            for widget in self._rows[name]:
                widget.setHidden(hidden)
            if isinstance(editor, QCheckBox):
                editor.setChecked(value)
            elif isinstance(editor, Choice):
                names = self.allowed.get(name) or field.registry or field.choices
                options = ({None: unset} if field.optional else {}) | {each: each for each in names}
                editor.offer(options, value.kind if field.registry and value else value)
            elif isinstance(editor, Field):
                editor.setPlaceholderText(self.hints.get(name, unset if field.optional else ""))
                editor.show_text("" if value is None else field.format(value))
            if name in self.subforms:
                self.subforms[name].setVisible(bool(value and value.properties()))
                if value:
                    self.subforms[name].show_record(value)

    def unfold(self, unfolded: bool) -> None:
        self._unfolded = unfolded
        if self._record is not None:
            self.show_record(self._record)

    def _build(self, record: Record) -> None:
        # An editor that loses the focus as it goes must not write into the new record.
        for editor in self.editors.values():
            editor.blockSignals(True)
        clear(self._grid)
        self.editors, self.errors, self.subforms, self._rows = {}, {}, {}, {}
        names = dict.fromkeys([*self._first, *record.properties()])
        fields = [field for name in names if (field := record.properties().get(name)) and name not in self._leave_out]
        for index, field in enumerate(fields):
            top, name = index * _ROWS_PER_FIELD, field.name
            caption, editor = label(in_words(name)), self._editor(field)
            editor.setAccessibleName(in_words(name))
            editor.setAccessibleDescription(field.help)
            for widget in (caption, editor):
                widget.setToolTip(as_html(f"{field.help}\nAllowed: {field.allowed}."))
            self.editors[name], self.errors[name] = editor, label("", "error", wrap=True)
            self._rows[name] = [caption, editor]
            self._grid.addWidget(caption, top, 0)
            self._grid.addWidget(editor, top, 1)
            self._grid.addWidget(self.errors[name], top + 1, 0, 1, 2)
            if self._with_help:
                help_text = label(field.help, "help", wrap=True)
                self._rows[name].append(help_text)
                help_text.setContentsMargins(0, 0, 0, 6)
                self._grid.addWidget(help_text, top + 2, 0, 1, 2, Qt.AlignmentFlag.AlignTop)
            if field.registry:
                subform = self.subforms[name] = RecordForm(with_help=self._with_help, first=self._first)
                subform.setContentsMargins(12, 0, 0, 4)
                subform.edited.connect(lambda value, _, name=name: self._change(name, value))
                self._grid.addWidget(subform, top + 3, 0, 1, 2)

    def _editor(self, field: Property) -> QWidget:
        change = partial(self._change, field.name)
        if field.kind == "bool" and not field.optional:
            box = QCheckBox()
            box.clicked.connect(lambda: change(box.isChecked()))
            return box
        if field.kind in ("choice", "component"):
            choice = Choice(field.name)
            choice.picked.connect(change)
            return choice
        line = Field(field.name)
        line.entered.connect(lambda text: change(None if field.optional and not text.strip() else text))
        return line

    def _change(self, name: str, value: Any) -> None:
        assert self._record is not None
        if name in self.subforms and value == getattr(getattr(self._record, name), "kind", None):
            return
        try:
            record = self._record.replace(**{name: value})
        except LayerwrightError as error:
            if not isinstance(self.editors[name], Field):
                self.show_record(self._record)
            self.errors[name].setText(str(error))
            self.errors[name].show()
            return
        self.errors[name].hide()
        if record != self._record:
            self.edited.emit(record, name)


class ReadingForm(RecordForm):
    """Leaves out the options that don't apply to the file as it was read."""

    def __init__(self) -> None:
        super().__init__(unset="auto")

    def show_record(self, record: Record, decided: Record | None = None) -> None:
        self.idle = decided.idle if isinstance(decided, ReadOptions) else ()
        super().show_record(record, decided)
