"""The offer to download a pretrained model that the project names. Nothing is downloaded until it is taken."""

from functools import partial

from layerwright.pretrained import NotDownloaded, download
from layerwright.tasks.base import pretrained_in
from layerwright_app.pages.base import Context, Page
from layerwright_app.widgets.basics import Notice, column
from layerwright_app.worker.client import Job
from layerwright_app.worker.process import Link


def _download(name: str, link: Link) -> None:
    download(name)


class DownloadOffer(Page):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.notice = Notice(stacked=True)
        self._job: Job | None = None
        self._failure = ("", "")
        """The name that couldn't be downloaded, and why."""
        self.setLayout(column(self.notice))

    @property
    def _name(self) -> str:
        return pretrained_in(self.document.project.task_settings) or ""

    def redraw(self) -> None:
        name, (failed, why) = self._name, self._failure
        if self.context.worker.holds(self._job):
            self.notice.say("Downloading from Hugging Face…", "info", {"Cancel": self._cancel})
        elif self.document.data_error != str(NotDownloaded(name)):
            self.notice.dismiss()
        elif failed == name:
            self.notice.say(why, "error", {"Try again": self._start})
        else:
            self.notice.say("This model isn't on this computer.", "info", {"Download from Hugging Face": self._start})

    def _start(self) -> None:
        name, self._failure = self._name, ("", "")
        self._job = Job(partial(_download, name), partial(self._arrived, name), partial(self._failed, name))
        self.context.worker.submit(self._job)
        self.refresh()

    def _cancel(self) -> None:
        if self._job and self.context.worker.holds(self._job):
            self.context.worker.cancel(self._job)
        self.refresh()

    def _arrived(self, name: str, _: None) -> None:
        if name == self._name:
            self.document.read_data(f"Use {name}")
        self.refresh()

    def _failed(self, name: str, why: str) -> None:
        self._failure = (name, why)
        self.refresh()
