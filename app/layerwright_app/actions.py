"""Everything that the user can ask for, as one table that feeds menus, buttons, shortcuts and tests."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtGui import QAction, QKeySequence

from layerwright.workflows import Project
from layerwright_app.pages.model import ModelPage
from layerwright_app.theme import THEME, icon
from layerwright_app.widgets.basics import Field

if TYPE_CHECKING:
    from layerwright_app.window import Window

Condition = Callable[["Window"], object]


@dataclass(frozen=True)
class Action:
    key: str
    text: str
    run: Callable[["Window"], object]
    enabled: Condition = lambda w: True
    shortcut: str = ""
    icon: str = ""
    checked: Condition | None = None


def _open(w: "Window") -> bool:
    return w.document.is_open


def _editing(w: "Window") -> bool:
    return w.page_name == "network"


def _selection(w: "Window") -> bool:
    return _editing(w) and bool(w.network.canvas.scene().selectedItems())


def _idle(w: "Window") -> bool:
    return _open(w) and not w.trainer.is_active


def _model(w: "Window") -> bool:
    return w.document.model_run is not None


def _run(w: "Window") -> bool:
    return _idle(w) and w.document.run is not None


def _page(name: str, number: int, symbol: str) -> Action:
    return Action(
        f"show_{name}",
        name.capitalize(),
        lambda w: w.show_page(name),
        lambda w: _open(w) or (_model(w) and isinstance(w.pages[name], ModelPage)),
        f"Ctrl+{number}",
        symbol,
        lambda w: w.page_name == name,
    )


def _theme(name: str) -> Action:
    return Action(
        f"theme_{name}",
        f"{name.capitalize()} theme",
        lambda w: w.choose_theme(name),
        checked=lambda w: THEME.choice == name,
    )


PAGE_ICONS = {
    "data": "table",
    "network": "graph-outline",
    "train": "chart-line",
    "evaluate": "bullseye-arrow",
    "predict": "lightbulb-on-outline",
    "precision": "scale-balance",
    "explore": "tune-variant",
    "search": "magnify",
    "export": "export-variant",
}

# fmt: off
MENUS: dict[str, list[Action | None]] = {
    "&File": [
        Action("open", "&Open…", lambda w: w.files.choose_and_open(), shortcut="Ctrl+O", icon="folder-open-outline"),
        Action("open_folder", "Open &folder…", lambda w: w.files.choose_and_open_folder(), shortcut="Ctrl+Shift+O",
               icon="folder-multiple-image"),
        Action("locate", "Change &data file…", lambda w: w.files.locate_data(), _open),
        None,
        Action("save", "&Save project", lambda w: w.files.save(), _open, "Ctrl+S", "content-save-outline"),
        Action("save_as", "Save project &as…", lambda w: w.files.save_as(), _idle, "Ctrl+Shift+S"),
        Action("save_model", "Save &model…", lambda w: w.files.save_model(), _model, icon="package-down"),
        Action("save_predictions", "Save &predictions…", lambda w: w.predict.save(),
               lambda w: w.predict.predictions is not None),
        Action("save_report", "Save &report…", lambda w: w.do_on("evaluate", w.evaluate.save_report),
               lambda w: w.evaluate.has_scores, icon="file-document-outline"),
        Action("export", "&Export model…", lambda w: w.do_on("export", w.export.export), _model, icon="export-variant"),
        Action("save_plot", "Save p&lot…", lambda w: w.save_plot(), lambda w: w.plot, icon="image-outline"),
        None,
        Action("close", "&Close project", lambda w: w.files.close_project(), lambda w: _open(w) or _model(w),
               "Ctrl+W"),
        Action("quit", "&Quit", lambda w: w.close(), shortcut="Ctrl+Q"),
    ],
    "&Edit": [
        Action("undo", "&Undo", lambda w: w.document.undo(), lambda w: w.document.history.canUndo(),
               "Ctrl+Z", "undo"),
        Action("redo", "&Redo", lambda w: w.document.redo(), lambda w: w.document.history.canRedo(),
               "Ctrl+Shift+Z; Ctrl+Y", "redo"),
        None,
        Action("cut", "Cu&t", lambda w: w.network.canvas.cut(), _selection, "Ctrl+X"),
        Action("copy", "&Copy", lambda w: w.network.canvas.copy(), _selection, "Ctrl+C"),
        Action("paste", "&Paste", lambda w: w.network.canvas.paste(), _editing, "Ctrl+V"),
        Action("duplicate", "D&uplicate", lambda w: w.network.canvas.duplicate(), _selection, "Ctrl+D",
               "content-duplicate"),
        Action("delete", "&Delete", lambda w: w.network.canvas.delete(), _selection, "Del; Backspace",
               "trash-can-outline"),
        Action("select_all", "Select &all", lambda w: w.network.canvas.select(w.network.canvas.cards), _editing,
               "Ctrl+A"),
        None,
        Action("find_layer", "Add &layer…", lambda w: w.network.layers.begin_search(), _editing, "Ctrl+F"),
        Action("arrange", "Arrange layers", lambda w: w.network.canvas.arrange(), _editing, "Ctrl+L",
               "sitemap-outline"),
        Action("starter", "Reset to the &starter network",
               lambda w: w.document.edit_with_table("Reset the network", Project.with_starter),
               lambda w: w.document.table, icon="backup-restore"),
        Action("ensemble", "Make an &ensemble of five",
               lambda w: w.document.edit_with_table("Make an ensemble", lambda project, _: project.as_ensemble()),
               lambda w: w.document.table, icon="call-split"),
        Action("copy_python", "Copy as P&ython", lambda w: w.copy_as_python(), _open, "Ctrl+Shift+C",
               "language-python"),
    ],
    "&View": [
        *(_page(name, number, symbol) for number, (name, symbol) in enumerate(PAGE_ICONS.items(), 1)),
        None,
        Action("zoom_in", "Zoom &in", lambda w: w.network.canvas.zoom(1.25), _editing, "Ctrl++; Ctrl+=",
               "magnify-plus-outline"),
        Action("zoom_out", "Zoom &out", lambda w: w.network.canvas.zoom(0.8), _editing, "Ctrl+-",
               "magnify-minus-outline"),
        Action("fit", "&Fit", lambda w: w.network.canvas.fit(), _editing, "Ctrl+0", "fit-to-screen-outline"),
        None,
        *map(_theme, ("system", "light", "dark")),
    ],
    "&Run": [
        Action("train", "&Train", lambda w: w.start_training(), _idle, "F5; Ctrl+R", "play"),
        Action("pause", "&Pause", lambda w: w.trainer.pause(), lambda w: w.trainer.phase in ("running", "paused"),
               "F6", "pause", lambda w: w.trainer.phase == "paused"),
        Action("stop", "&Stop", lambda w: w.trainer.stop(), lambda w: w.trainer.is_active, "Shift+F5", "stop"),
        Action("resume", "&Resume", lambda w: w.start_training(resume=True),
               lambda w: _idle(w) and w.trainer.resumable, icon="play-outline"),
        None,
        Action("restore_run", "Rest&ore run", lambda w: w.document.restore_run(), _run,
               icon="history"),
        Action("delete_run", "&Delete run", lambda w: w.train.delete_run(), _run, icon="trash-can-outline"),
        None,
        Action("evaluate_file", "&Evaluate on a file…", lambda w: w.do_on("evaluate", w.evaluate.choose_file),
               _model, icon="file-table-outline"),
        Action("predict_file", "Predict on a &file…", lambda w: w.do_on("predict", w.predict.choose_file),
               _model, icon="file-table-outline"),
        Action("compare", "&Compare precisions", lambda w: w.do_on("precision", w.precision.compare), _model,
               icon="scale-balance"),
        None,
        Action("start_search", "Start searc&h", lambda w: w.do_on("search", w.search.start),
               lambda w: w.document.table and not (w.document.is_busy or w.document.is_searching), icon="magnify"),
        Action("stop_search", "Stop se&arch", lambda w: w.search.searcher.stop(), lambda w: w.document.is_searching),
        None,
        Action("devices", "De&vices…", lambda w: w.show_devices(), icon="expansion-card-variant"),
    ],
    "&Help": [
        Action("log", "Show &log", lambda w: w.show_log()),
        Action("about", "&About", lambda w: w.show_about()),
    ],
}
# fmt: on

ACTIONS = {action.key: action for actions in MENUS.values() for action in actions if action}


def create_actions(window: "Window") -> dict[str, QAction]:
    created = {}
    for title, rows in MENUS.items():
        menu = window.menuBar().addMenu(title)
        for row in rows:
            if row is None:
                menu.addSeparator()
                continue
            action = created[row.key] = menu.addAction(row.text)
            action.setCheckable(row.checked is not None)
            action.setShortcuts(QKeySequence.listFromString(row.shortcut))
            keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
            action.setToolTip(action.iconText() + f" ({keys})" * bool(keys))
            if row.icon:
                action.setIcon(icon(row.icon))
                action.setData(row.icon)
            action.triggered.connect(partial(_trigger, window, row))
    return created


def update_actions(window: "Window") -> None:
    for key, row in ACTIONS.items():
        window.commands[key].setEnabled(bool(row.enabled(window)))
        if row.checked:
            window.commands[key].setChecked(bool(row.checked(window)))
    history = window.document.history
    window.commands["undo"].setText(f"&Undo {history.undoText()}".strip())
    window.commands["redo"].setText(f"&Redo {history.redoText()}".strip())


def _trigger(window: "Window", row: Action, checked: bool = False) -> None:
    # A value that is typed but not yet entered counts: buttons and shortcuts don't take the focus from its field.
    if isinstance(field := window.focusWidget(), Field):
        field.enter()
    row.run(window)
    update_actions(window)
