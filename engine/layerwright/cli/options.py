"""The Typer application, and the arguments and options that several commands take."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def valued(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


Data = Annotated[Path, typer.Argument(metavar="DATA", help="A table, text, images or an .npz file.", readable=False)]
ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="A model folder.", readable=False)]
AsJson = Annotated[bool, flag("--json", "Print JSON.")]
Resume = Annotated[bool, flag("--resume", "Go on with training that was stopped or killed.")]

Device = Annotated[str, valued("D", "auto, cpu or cuda.")]
Precision = Annotated[str, valued("P", "auto, fp32, tf32 or bf16.")]
InferencePrecision = Annotated[str, valued("P", "What to predict in: auto, fp32, tf32, or a format of quantize.")]
MinConfidence = Annotated[float | None, valued("SHARE", "Detection: the least confidence of a box.")]
Overwrite = Annotated[bool, flag("--overwrite", "Replace the model at --out.")]
Threads = Annotated[int | None, valued("N", "CPU threads; by default one for each core.")]

_READING_OPTIONS = {
    "sheet": Annotated[str | None, valued("NAME", "The sheet of a workbook, by name or number.")],
    "encoding": Annotated[str | None, valued("NAME", "The encoding of a text file, such as cp1252.")],
    "separator": Annotated[str | None, valued("NAME", "comma, semicolon, tab, pipe or space.")],
    "header_row": Annotated[int | None, valued("N", "The row with the column names; 0 if there is none.")],
    "units_rows": Annotated[int | None, valued("N", "Rows to skip below the header.")],
    "footer_rows": Annotated[int | None, valued("N", "Rows to skip at the end.")],
    "decimal": Annotated[str | None, valued("MARK", "The decimal mark: point or comma.")],
    "date_order": Annotated[str | None, valued("ORDER", "day_first or month_first.")],
}


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Typer reads options from a signature, so this extends it. The command finds their values in its context."""
    own = signature(command).parameters
    added = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _READING_OPTIONS.items()
    ]

    @wraps(command)
    def extended(**given: Any) -> None:
        command(**{name: given[name] for name in own})

    vars(extended)["__signature__"] = Signature([*own.values(), *added])
    return extended


def reading_of(context: typer.Context) -> dict[str, Any]:
    return {name: context.params[name] for name in _READING_OPTIONS}
