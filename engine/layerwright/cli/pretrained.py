"""The commands that bring in pretrained models."""

from pathlib import Path
from typing import Annotated

import typer

from layerwright.cli.options import Overwrite, app, valued
from layerwright.cli.progress import notices

Source = Annotated[
    str, typer.Argument(metavar="NAME_OR_FOLDER", help="owner/model on Hugging Face, or a folder with such files.")
]


@app.command("import")
def import_(
    source: Source,
    out: Annotated[Path, valued("MODEL", "The folder to write the model to.")],
    precision: Annotated[str, valued("P", "auto, as in its files; fp32; or a format of quantize.")] = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Make a model of a pretrained ResNet, BERT, GPT-2 or Llama."""
    from layerwright.core.shapes import format_bytes
    from layerwright.workflows.importing import import_model

    with notices():
        facts = import_model(source, precision=precision, out=out, overwrite=overwrite).info()
    print(
        f"Saved the model in {out}. It is for {facts['task']}, "
        f"with {facts['parameters']:,} parameters in {format_bytes(facts['parameter_bytes'])}."
    )


@app.command()
def download(
    name: Annotated[str, typer.Argument(metavar="NAME", help="owner/model on Hugging Face.")],
) -> None:
    """Get a pretrained model that a project names."""
    from layerwright import pretrained

    model = pretrained.download(name)
    print(f"{name} is on this computer: a {model.family} with {model.graph.parameter_count:,} parameters.")
