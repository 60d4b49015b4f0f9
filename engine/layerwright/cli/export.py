"""The export command."""

from pathlib import Path
from typing import Annotated

from layerwright.cli.options import MinConfidence, ModelFolder, Threads, app, flag, valued


@app.command()
def export(
    model: ModelFolder,
    out: Annotated[Path, valued("FILE", "The file to write.")],
    format: Annotated[str | None, valued("NAME", "onnx, python, c, javascript or formula; or as FILE ends.")] = None,
    unchecked: Annotated[bool, flag("--no-check", "Don't run the export to compare it with the engine.")] = False,
    overwrite: Annotated[bool, flag("--overwrite", "Replace FILE even if it isn't an earlier export.")] = False,
    threads: Threads = None,
    min_confidence: MinConfidence = None,
) -> None:
    """Write a model as a file that takes raw inputs and needs no Layerwright."""
    from layerwright import exporting
    from layerwright.model import load

    loaded = load(model, "cpu", threads=threads).with_min_confidence(min_confidence)
    print(exporting.export(loaded, out, format, check=not unchecked, overwrite=overwrite))
