"""The selected layer's label, sources and properties, and what is wrong with it."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtWidgets import QCheckBox, QWidget

from layerwright.graph import Graph
from layerwright.layers import Layer
from layerwright_app.canvas.palette import description
from layerwright_app.canvas.view import Canvas
from layerwright_app.widgets.basics import Choice, Field, Notice, button, column, holding, in_words, label, row
from layerwright_app.widgets.forms import RecordForm

_HINTS = """Select a layer to change its properties.

Drag from the dot under a layer to another layer to connect them.

Ctrl and the wheel zoom; the middle button pans."""

_PRECISION = ("engine", "weight_dtype", "tensor_dtype")


class Inspector(QWidget):
    def __init__(self, canvas: Canvas) -> None:
        super().__init__()
        self._canvas, self._label = canvas, ""
        self.heading, self._about = label("", "figure"), label("", "muted", wrap=True)
        self.problem = Notice(stacked=True)
        self.name = Field("Label")
        self.name.entered.connect(self._rename)
        self.source = Choice("Source")
        self.source.setToolTip("Connect another layer to this one")
        self.source.picked.connect(self._connect)
        self.form = RecordForm(with_help=True, folded=_PRECISION)
        self.more = QCheckBox("Show precision and engine")
        self.more.toggled.connect(self.form.unfold)
        self.form.edited.connect(self._change)
        rows = row(label("Label"), self.name), row(label("Source"), self.source)
        for each in rows:
            each.setStretch(0, 4)
            each.setStretch(1, 5)
        freeze = button("Freeze up to here", lambda: self._freeze("Freeze", self._label))
        freeze.setToolTip("Train only the layers that come after this one")
        self._thaw = button("Unfreeze all", lambda: self._freeze("Unfreeze", None))
        self._fields = holding(column(*rows, row(freeze, self._thaw), self.form, self.more))
        self.setLayout(column(self.heading, self._about, self.problem, self._fields))

    def show_layer(self, selected: str | None, problem: str, fixes: Mapping[str, Graph]) -> None:
        graph, self._label = self._canvas.drawing.graph, selected or ""
        offers = {name: partial(self._apply, name, fixed) for name, fixed in fixes.items()}
        self.problem.say(problem, offers=offers)
        self._fields.setVisible(selected is not None)
        if selected is None:
            self.heading.setText("Network")
            self._about.setText(f"{len(graph):,} layers, {graph.parameter_count:,} parameters.\n\n{_HINTS}")
            return
        node = graph[selected]
        self.heading.setText(in_words(node.layer.kind))
        self._about.setText(description(type(node.layer)))
        self.name.show_text(selected)
        others = {each.label: each.label for each in graph if each.label not in (selected, *node.sources)}
        self.source.offer({None: ", ".join(node.sources) or "none", **others}, None)
        self.source.setEnabled(node.layer.max_sources != 0)
        self._thaw.setEnabled(any(getattr(each.layer, "frozen", False) for each in graph))
        self.form.show_record(node.layer)

    def _apply(self, text: str, graph: Graph) -> None:
        self._canvas.change(text, lambda old: old.with_graph(graph))

    def _change(self, layer: Layer, name: str) -> None:
        self._apply(f"Change {name}", self._canvas.drawing.graph.with_layer(self._label, layer))

    def _freeze(self, text: str, label: str | None) -> None:
        self._apply(text, self._canvas.drawing.graph.frozen_up_to(label))

    def _connect(self, source: str | None) -> None:
        self.source.select(None)
        if source is not None:
            self._canvas.change("Connect", lambda old: old.connected(source, self._label))

    def _rename(self, text: str) -> None:
        self.name.show_text(self._label)
        self._canvas.change("Rename", lambda old: old.renamed(self._label, text.strip()))
