"""The export command."""

from pathlib import Path
from typing import Annotated

from layerwright.cli.options import ModelFolder, Threads, app, flag, valued


@app.command()
def export(
    model: ModelFolder,
    out: Annotated[Path, valued("FILE", "The file to write.")],
    format: Annotated[str | None, valued("NAME", "onnx, python, c, javascript or formula; or as FILE ends.")] = None,
    unchecked: Annotated[bool, flag("--no-check", "Don't run the export to compare it with the engine.")] = False,
    overwrite: Annotated[bool, flag("--overwrite", "Replace FILE even if it isn't an earlier export.")] = False,
    threads: Threads = None,
) -> None:
    """Write a model as a file that takes raw inputs and needs no Layerwright."""
    from layerwright import exporting
    from layerwright.model import load

    print(exporting.export(load(model, "cpu", threads=threads), out, format, check=not unchecked, overwrite=overwrite))
