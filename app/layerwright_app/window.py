"""The main window: it puts the parts together, and holds the commands that span several of them."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

from PySide6.QtCore import QByteArray, QSettings, QSize, Qt, QTimer, QUrl
from PySide6.QtGui import QAction, QCloseEvent, QDesktopServices, QDragEnterEvent, QDropEvent, QIcon
from PySide6.QtWidgets import QApplication, QMainWindow, QSizePolicy, QSplitter, QStackedWidget, QToolButton

from layerwright.graph.script import as_python
from layerwright.workflows import PROJECT_SUFFIX
from layerwright.workflows.saved_models import model_folder_at
from layerwright_app import dialogs
from layerwright_app.actions import PAGE_ICONS, create_actions, update_actions
from layerwright_app.bars import Footer, Header
from layerwright_app.devices import Devices
from layerwright_app.document import Document
from layerwright_app.errors import LOG_NAME
from layerwright_app.files import Files
from layerwright_app.pages.base import Context, Page
from layerwright_app.pages.data import DataPage
from layerwright_app.pages.evaluate import EvaluatePage
from layerwright_app.pages.explore import ExplorePage
from layerwright_app.pages.export import ExportPage
from layerwright_app.pages.model import ModelPage
from layerwright_app.pages.network import NetworkPage
from layerwright_app.pages.precision import PrecisionPage
from layerwright_app.pages.predict import PredictPage
from layerwright_app.pages.search import SearchPage
from layerwright_app.pages.start import StartPage
from layerwright_app.pages.train import TrainPage
from layerwright_app.theme import RESOURCES, THEME
from layerwright_app.trainer import Trainer
from layerwright_app.widgets.basics import column, holding, row
from layerwright_app.widgets.plots import SAVE_FILTER, Plot
from layerwright_app.worker.client import Worker

_MESSAGE_MILLISECONDS = 4000
_LEAST_PAGE_SIZE, _LEAST_TAB_HEIGHT = QSize(960, 440), 44


class Window(QMainWindow):
    """`home` is the folder for settings, autosaves and the log."""

    document: Document
    trainer: Trainer
    files: Files
    commands: dict[str, QAction]
    network: NetworkPage
    train: TrainPage
    evaluate: EvaluatePage
    predict: PredictPage
    precision: PrecisionPage
    search: SearchPage
    export: ExportPage

    def __init__(self, home: Path) -> None:
        super().__init__()
        self.settings = QSettings(str(home / "settings.ini"), QSettings.Format.IniFormat, self)
        THEME.choose(str(self.settings.value("theme", "system")))
        self.document = Document(self, home)
        self.worker = Worker(self, home / LOG_NAME)
        self.devices = Devices(self)
        self.trainer = Trainer(self.document, self.worker, self.devices)
        self.files = Files(self, self.document, self.trainer, self.worker, self.settings)
        self.commands = create_actions(self)
        self.page_name = ""
        self._build(Context(self.document, self.trainer, self.worker, self.files, self.commands))

        self.document.opened.connect(self._show_first_page)
        self.trainer.refused.connect(self._show_obstacle)
        signals = (self.document.changed, self.document.runs_changed, self.trainer.changed)
        of_pages = (self.network.canvas.selected, self.evaluate.views.currentChanged, self.search.searcher.changed)
        for signal in (*signals, *of_pages):
            signal.connect(self._refresh)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setAcceptDrops(True)
        self.setWindowIcon(QIcon(str(RESOURCES / "icon.svg")))
        self._restore_layout()
        self._show_first_page()
        self.files.offer_recovery()

    def _build(self, context: Context) -> None:
        self.start, self.data, self.network = StartPage(context), DataPage(context), NetworkPage(context)
        self.train, self.evaluate, self.predict = TrainPage(context), EvaluatePage(context), PredictPage(context)
        self.precision = PrecisionPage(context)
        self.header, self.footer = Header(context), Footer(context)
        self.explore, self.search, self.export = ExplorePage(context), SearchPage(context), ExportPage(context)
        names = ("start", *PAGE_ICONS)
        self.pages: dict[str, Page] = {name: getattr(self, name) for name in names}
        self._stack = QStackedWidget()
        for page in self.pages.values():
            self._stack.addWidget(page)
        self.tabs: dict[str, QToolButton] = {name: context.button(f"show_{name}", "page") for name in names[1:]}
        for tab in self.tabs.values():
            tab.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
            tab.setIconSize(QSize(24, 24))
            tab.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
            tab.setMinimumHeight(_LEAST_TAB_HEIGHT)
        # A long notice or a crowded page squeezes what is there, and never makes the window outgrow the screen.
        self._stack.setMinimumSize(_LEAST_PAGE_SIZE)
        self._rail = holding(column(*self.tabs.values(), None, spacing=4))
        body = row(self._rail, self._stack, grow=self._stack)
        notices = (self.files.recovery_notice, self.files.notice)
        self.setCentralWidget(holding(column(self.header, *notices, body, grow=body, margin=8)))
        self.setStatusBar(self.footer)

    # Pages.

    def show_page(self, name: str) -> None:
        self.page_name = name
        self._stack.setCurrentWidget(self.pages[name])
        for part in (self.header, self._rail, self.footer):
            part.setVisible(name != "start")
        if name == "network":
            self.network.canvas.setFocus()
        self._refresh()

    def _show_first_page(self) -> None:
        self.show_page("predict" if self.document.saved_model else "data" if self.document.is_open else "start")

    def _show_obstacle(self, page: str) -> None:
        self.show_page(page)
        if page == "network":
            self.network.show_first_problem()

    def _refresh(self) -> None:
        document = self.document
        name = document.name.replace("[*]", "[*][*]")
        self.setWindowTitle(
            f"{name}[*] – Layerwright" if document.is_open or document.saved_model else "Layerwright[*]"
        )
        self.setWindowModified(document.is_modified)
        update_actions(self)

    # Commands.

    def start_training(self, *, resume: bool = False) -> None:
        self.show_page("train")
        self.trainer.start(resume=resume)

    def do_on(self, page: str, command: Callable[[], object]) -> None:
        """Shows the page first, which brings it up to date."""
        self.show_page(page)
        command()

    def show_devices(self) -> None:
        dialogs.ask(self, "Devices", self.devices.description, cancel="Close")

    @property
    def plot(self) -> Plot | None:
        """The one on the page that is shown."""
        return getattr(self.pages[self.page_name], "plot", None)

    def save_plot(self) -> None:
        plot, suggestion = self.plot, self.files.folder / f"{self.document.name}-{self.page_name}.png"
        if plot and (path := dialogs.file_to_save(self, "Save the plot", suggestion, SAVE_FILTER)):
            self.files.attempt(partial(plot.save, path))

    def copy_as_python(self) -> None:
        QApplication.clipboard().setText(as_python(self.document.project.graph))
        self.footer.showMessage("Copied a script that builds this network.", _MESSAGE_MILLISECONDS)

    def choose_theme(self, name: str) -> None:
        self.settings.setValue("theme", name)
        THEME.choose(name)

    def show_log(self) -> None:
        path = self.document.home / LOG_NAME
        if not path.exists():
            self.files.notice.say("The log is empty: nothing unexpected has happened.", "info")
        elif not QDesktopServices.openUrl(QUrl.fromLocalFile(path)):
            self.files.notice.say(f"The log is {path}.", "info")

    def show_about(self) -> None:
        detail = f"Compose, train and use neural networks.\nSettings and autosaves are in {self.document.home}."
        dialogs.ask(self, f"Layerwright {version('layerwright')}", detail, cancel="Close")

    # Dropping and closing.

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dropEvent(self, event: QDropEvent) -> None:
        """A table dropped on Evaluate or Predict goes to the model; anywhere else it starts a project."""
        path = next(Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile())
        page = self.pages[self.page_name]
        is_data = path.suffix.lower() != PROJECT_SUFFIX and not model_folder_at(path)
        use = page.use_file if isinstance(page, ModelPage) and page.run and is_data else self.files.open
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        # Later, so that a question doesn't hold up the program that the file was dragged from.
        QTimer.singleShot(0, self, partial(use, path))

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self.files.confirm_leaving():
            event.ignore()
            return
        self.settings.setValue("layout/window", self.saveGeometry())
        self.settings.sync()
        self.hide()
        self.worker.close()
        self.devices.search.close()
        self.files.close()
        self.document.close()

    def _restore_layout(self) -> None:
        self.resize(QSize(1280, 760).boundedTo(self.screen().availableSize()))
        if isinstance(geometry := self.settings.value("layout/window"), QByteArray):
            self.restoreGeometry(geometry)
        for splitter in self.findChildren(QSplitter):
            if isinstance(state := self.settings.value(f"layout/{splitter.objectName()}"), QByteArray):
                splitter.restoreState(state)
            splitter.splitterMoved.connect(self._remember_splitter)

    def _remember_splitter(self) -> None:
        if isinstance(splitter := self.sender(), QSplitter):
            self.settings.setValue(f"layout/{splitter.objectName()}", splitter.saveState())
