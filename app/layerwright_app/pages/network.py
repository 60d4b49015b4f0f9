"""The Network page: palette, canvas and inspector."""

from functools import partial

from PySide6.QtCore import Qt

from layerwright.graph.drawing import Drawing
from layerwright.workflows.fixes import fixes
from layerwright_app.canvas.inspector import Inspector
from layerwright_app.canvas.palette import Palette
from layerwright_app.canvas.view import Canvas
from layerwright_app.pages.base import Context, Page
from layerwright_app.widgets.basics import Notice, card, column, row, scrolling, splitter


class NetworkPage(Page):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.layers, self.canvas = Palette(), Canvas()
        self.inspector, self.notice = Inspector(self.canvas), Notice()
        self.layers.chosen.connect(self.canvas.add_layer)
        self.canvas.edited.connect(self._edit)
        self.canvas.refused.connect(self.notice.say)
        self.canvas.selected.connect(self._inspect)
        self.document.opened.connect(self.canvas.reset_view)
        self.canvas.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.canvas.addActions(
            [context.actions[key] for key in ("cut", "copy", "paste", "duplicate", "delete", "copy_python")]
        )
        edits = map(context.button, ("undo", "redo", "duplicate", "delete"))
        views = map(context.button, ("starter", "ensemble", "copy_python", "arrange", "zoom_out", "zoom_in", "fit"))
        middle = card(row(*edits, None, *views, spacing=2), self.canvas, self.notice, grow=self.canvas, margin=6)
        parts = {card(self.layers): 210, middle: 650, card(scrolling(self.inspector)): 310}
        self.setLayout(column(splitter("network", parts)))

    def redraw(self) -> None:
        project, problems = self.document.project, self.document.problems
        self.canvas.show_drawing(Drawing(project.graph, project.positions), problems)
        loading = self.document.is_busy and not len(project.graph)
        more = f" ({len(problems) - 1} more after this.)" if len(problems) > 1 else ""
        offers = {"Show": partial(self.canvas.select, [problems[0].label])} if problems and problems[0].label else {}
        self.notice.say(f"{problems[0]}{more}" if problems and not loading else "", offers=offers)

    def show_first_problem(self) -> None:
        self.canvas.select([problem.label for problem in self.document.problems[:1]])

    def _edit(self, text: str, drawing: Drawing) -> None:
        self.document.edit(text, graph=drawing.graph, positions=drawing.positions)

    def _inspect(self) -> None:
        selection, document = self.canvas.selection, self.document
        label = selection[0] if len(selection) == 1 else None
        problem = self.canvas.cards[label].problem if label else ""
        found = (
            fixes(self.canvas.drawing.graph, label, document.project.task, document.prepared)
            if label and problem
            else {}
        )
        self.inspector.show_layer(label, problem, found)
