"""The worker's job of running a search."""

from pathlib import Path

from layerwright.workflows import Project
from layerwright.workflows.searching import Search, SearchSettings, Trial, search
from layerwright_app.worker.process import Link


def run_search(project: Project, settings: SearchSettings, folder: Path, link: Link) -> None:
    """Reports the whole search once, and then only each trial that changes."""

    def report(found: Search, trial: Trial | None) -> None:
        link.report(trial or found)

    search(project, **dict(settings), folder=folder, on_trial=report, should_stop=link.stopped.is_set)
