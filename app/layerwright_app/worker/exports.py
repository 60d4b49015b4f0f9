"""The worker's job for the Export page."""

from pathlib import Path

from layerwright.exporting import Exported, export
from layerwright.workflows import Run
from layerwright_app.worker.process import Link


def export_run(run: Run, format: str, precision: str, path: Path, link: Link) -> Exported:
    """The dialog has already asked about replacing the file."""
    return export(run.model(device="cpu", inference_precision=precision), path, format, overwrite=True)
