"""Editing a network on the canvas."""

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from layerwright.graph import Graph
from layerwright.graph.drawing import COLUMN_PITCH, Drawing
from layerwright.layers import Add, Concatenate, Dense
from tests.app.user import CONTROL, LEFT, pick, send_drop, type_into

SHIFT = Qt.KeyboardModifier.ShiftModifier


class Editor:
    """The Network page, showing input → first → second → last."""

    def __init__(self, user):
        self.user, self.page = user, user.go("network")
        self.canvas, self.inspector = self.page.canvas, self.page.inspector
        graph = Graph.with_input(user.document.prepared.input_shape)
        for label, units in (("first", 8), ("second", 8), ("last", 1)):
            graph = graph.add(Dense(units=units), label=label)
        user.document.edit("Set up", graph=graph)

    @property
    def graph(self):
        return self.user.project.graph

    def middle(self, label):
        card = self.canvas.cards[label]
        return self.canvas.mapFromScene((card.inlet + card.outlet) / 2)

    def click(self, position, modifiers=Qt.KeyboardModifier.NoModifier):
        QTest.mouseClick(self.canvas.viewport(), LEFT, modifiers, position)
        QApplication.processEvents()

    def drag(self, start, end):
        QTest.mousePress(self.canvas.viewport(), LEFT, pos=start)
        QTest.mouseMove(self.canvas.viewport(), end)
        QTest.mouseRelease(self.canvas.viewport(), LEFT, pos=end)

    def wire(self, source, reader):
        self.drag(self.canvas.mapFromScene(self.canvas.cards[source].outlet), self.middle(reader))

    def on_wire(self, source, reader):
        return self.canvas.mapFromScene(self.canvas.wires[source, reader].path.pointAtPercent(0.6))

    def drop(self, kind, position):
        layers = self.page.layers
        send_drop(self.canvas.viewport(), layers.tree.mimeData([layers.items[kind]]), position)


@pytest.fixture
def editor(opened):
    return Editor(opened)


def test_a_property_is_edited_with_undo_and_a_bad_value_is_explained_in_place(editor):
    editor.click(editor.middle("first"))
    form = editor.inspector.form
    type_into(form.editors["units"], "0")
    assert form.errors["units"].isVisible() and "at least 1" in form.errors["units"].text()
    type_into(form.editors["units"], "12")
    pick(form.editors["activation"], "tanh")
    assert editor.graph["first"].layer == Dense(units=12, activation="tanh")
    assert editor.canvas.cards["first"].shape_text == "12"
    editor.user.click("Undo Change activation")
    editor.user.click("Undo Change units")
    editor.user.settle()
    assert form.editors["units"].text() == "8"


def test_a_typed_value_goes_to_its_own_layer_and_counts_without_enter(editor, tmp_path):
    for label, text in (("first", "21"), ("second", "22")):
        editor.click(editor.middle(label))
        field = editor.inspector.form.editors["units"]
        field.setFocus()
        field.selectAll()
        QTest.keyClicks(field, text)
    saved = editor.user.project.open(editor.user.save_as(tmp_path / "p.lwproj")).graph
    assert (saved["first"].layer.units, saved["second"].layer.units) == (21, 22)


def test_a_layer_dropped_on_a_wire_is_inserted_and_a_skip_can_be_wired(editor):
    editor.drop("add", editor.on_wire("second", "last"))
    assert editor.graph["last"].sources == ("add_1",)
    assert "at least 2" in editor.canvas.cards["add_1"].problem
    editor.wire("first", "add_1")
    assert editor.graph["add_1"].sources == ("second", "first") and not editor.user.document.problems
    editor.wire("last", "first")
    assert "loop" in editor.page.notice.text and editor.graph["first"].sources == ("input",)
    editor.click(editor.on_wire("input", "first"))
    editor.user.press(Qt.Key.Key_Delete)
    assert editor.graph["first"].sources == ()


def test_evident_problems_have_one_click_fixes(editor):
    editor.drop("dropout", QPoint(40, 40))
    editor.user.click("Insert it before last")
    assert editor.graph["last"].sources == ("dropout_1",)
    editor.click(editor.middle("last"))
    type_into(editor.inspector.form.editors["units"], "5")
    assert "the data needs 1" in editor.canvas.cards["last"].problem
    editor.user.click("Fit it to the data")
    assert editor.graph["last"].layer.units == 1
    editor.drop("lstm", editor.on_wire("first", "second"))
    editor.user.click("Read its source as a sequence")
    assert not editor.user.document.problems


def test_several_layers_are_copied_pasted_and_deleted_with_the_keys(editor):
    before = editor.graph
    editor.click(editor.middle("input"))
    editor.user.press(Qt.Key.Key_Down)
    editor.user.press(Qt.Key.Key_Down, SHIFT)
    assert editor.canvas.selection == ["first", "second"]
    editor.user.press(Qt.Key.Key_C, CONTROL)
    editor.user.press(Qt.Key.Key_V, CONTROL)
    assert [node.sources for node in editor.graph][3:] == [("second",), ("dense_1",), ("dense_2",)]
    editor.user.press(Qt.Key.Key_D, CONTROL)
    assert len(editor.graph) == 8 and not editor.user.document.problems
    editor.canvas.select(set(editor.canvas.cards) - {node.label for node in before})
    editor.user.press(Qt.Key.Key_Delete)
    assert editor.graph == before
    QApplication.clipboard().setText("hello")
    editor.user.press(Qt.Key.Key_V, CONTROL)
    assert "no layers" in editor.page.notice.text


def test_a_moved_layer_stays_put_until_the_network_is_arranged(editor):
    card = editor.canvas.cards["second"]
    start = card.pos()
    editor.drag(editor.middle("second"), editor.middle("second") + QPoint(90, 0))
    moved = QPointF(*editor.user.project.positions["second"])
    assert moved.x() > start.x() + 50
    type_into(editor.inspector.name, "hidden")
    assert editor.canvas.cards["hidden"].pos() == moved and editor.canvas.selection == ["hidden"]
    type_into(editor.inspector.name, "first")
    assert "already" in editor.page.notice.text
    editor.user.click("Arrange layers")
    assert editor.canvas.cards["hidden"].pos() == start


def branching_graph():
    graph = Graph.with_input(4).add(Dense(units=4, activation="relu"), label="it's")
    graph = graph.add(Dense(units=4), label="left").add(Dense(units=4), ["it's"], "right")
    return graph.add(Add(), ["left", "right", "it's"]).add(Concatenate(), ["add_1", "input"])


def test_the_automatic_layout_flows_down_and_keeps_lanes_for_skips():
    graph = branching_graph()
    places = Drawing(graph).places
    for node in graph:
        for source in node.sources:
            (x, top), bottom = places[source], places[node.label][1]
            assert top < bottom
            assert all(abs(other - x) >= COLUMN_PITCH for other, y in places.values() if top < y < bottom)
    assert abs(places["left"][0] - places["right"][0]) >= COLUMN_PITCH


def test_copy_as_python_builds_the_same_network(editor):
    graph = branching_graph().with_outputs(["concatenate_1", "left"])
    editor.user.document.edit("Set up", graph=graph)
    editor.user.click("Copy as Python")
    script = {}
    exec(QApplication.clipboard().text(), script)
    assert script["net"].graph == graph


def test_fit_shows_all_of_a_deep_network(editor):
    graph = editor.graph
    for _ in range(100):
        graph = graph.add(Dense(units=1))
    editor.user.document.edit("Set up", graph=graph)
    labels, room = ("input", "dense_100"), editor.canvas.viewport().rect()
    assert not all(room.contains(editor.middle(label)) for label in labels)
    editor.user.press(Qt.Key.Key_0, CONTROL)
    assert all(room.contains(editor.middle(label)) for label in labels)
