"""The commands. Each imports the engine only when it runs, so that help is quick."""

import json
import sys
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from layerwright.cli.entry import INTERRUPTED
from layerwright.cli.progress import TrainingDisplay, notices

if TYPE_CHECKING:
    from layerwright.tasks import Evaluation
    from layerwright.training import History

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def _flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


Data = Annotated[Path, typer.Argument(metavar="DATA", help="A table: CSV, TSV, a workbook or Parquet.", readable=False)]
ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="A model folder.", readable=False)]
AsJson = Annotated[bool, _flag("--json", "Print JSON.")]
Resume = Annotated[bool, _flag("--resume", "Go on with training that was stopped or killed.")]
Absent = Annotated[str | None, typer.Option(hidden=True)]

Device = Annotated[str, _option("D", "auto, cpu or cuda.")]
Precision = Annotated[str, _option("P", "auto, fp32, tf32 or bf16.")]
InferencePrecision = Annotated[str, _option("P", "What to predict in: auto, fp32, tf32, or a format of quantize.")]
Overwrite = Annotated[bool, _flag("--overwrite", "Replace the model at --out.")]
Threads = Annotated[int | None, _option("N", "CPU threads; by default one for each core.")]

_READING_OPTIONS = {
    "sheet": Annotated[str | None, _option("NAME", "The sheet of a workbook, by name or number.")],
    "encoding": Annotated[str | None, _option("NAME", "The encoding of a text file, such as cp1252.")],
    "separator": Annotated[str | None, _option("NAME", "comma, semicolon, tab, pipe or space.")],
    "header_row": Annotated[int | None, _option("N", "The row with the column names; 0 if there is none.")],
    "units_rows": Annotated[int | None, _option("N", "Rows to skip below the header.")],
    "footer_rows": Annotated[int | None, _option("N", "Rows to skip at the end.")],
    "decimal": Annotated[str | None, _option("MARK", "The decimal mark: point or comma.")],
    "date_order": Annotated[str | None, _option("ORDER", "day_first or month_first.")],
}


def _with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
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


def _reading(context: typer.Context) -> dict[str, Any]:
    return {name: context.params[name] for name in _READING_OPTIONS}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"Layerwright {version('layerwright')}")
        raise typer.Exit


@app.callback()
def layerwright(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Compose, train and use neural networks.

    With no command, `layerwright [PROJECT | DATA]` opens the window.
    """


@app.command()
@_with_reading_options
def train(
    context: typer.Context,
    data: Data,
    out: Annotated[Path, _option("MODEL", "The folder to write the model to.")],
    target: Annotated[list[str] | None, _option("COLUMN", "A column to predict; guessed if not given.")] = None,
    task: Annotated[
        str | None, _option("TASK", "regression, classification, forecasting or anomaly_detection.", "--task")
    ] = None,
    ignore: Annotated[list[str] | None, _option("COLUMN", "A column not to use.")] = None,
    number: Annotated[list[str] | None, _option("COLUMN", "A column to use as numbers.")] = None,
    category: Annotated[list[str] | None, _option("COLUMN", "A column to use as categories.")] = None,
    date: Annotated[list[str] | None, _option("COLUMN", "A column to use as dates.")] = None,
    time: Annotated[
        str | None, _option("COLUMN", "Forecasting: the column of dates or step numbers.", "--time")
    ] = None,
    horizon: Annotated[int | None, _option("N", "Forecasting: steps ahead; 1 by default.")] = None,
    look_back: Annotated[int | None, _option("N", "Forecasting: steps that the network reads.")] = None,
    coverage: Annotated[float | None, _option("SHARE", "Forecasting: what intervals hold; 0.9 by default.")] = None,
    false_alarm_rate: Annotated[
        float | None, _option("SHARE", "Anomalies: normal rows to flag; 0.01 by default.")
    ] = None,
    contamination: Annotated[
        float | None, _option("SHARE", "Anomalies: the most that DATA holds; 0.1 by default.")
    ] = None,
    validation: Annotated[Path | None, _option("DATA", "Validation rows, in place of a share of DATA.")] = None,
    group_by: Annotated[str | None, _option("COLUMN", "Hold out whole groups of rows that share this.")] = None,
    order_by: Annotated[str | None, _option("COLUMN", "Hold out the latest rows by this column.")] = None,
    from_model: Annotated[Path | None, _option("MODEL", "Go on training this model.", "--from")] = None,
    epochs: Annotated[int | None, _option("N", "Passes over the training rows.")] = None,
    max_seconds: Annotated[float | None, _option("S", "A time budget, which the schedule fits itself to.")] = None,
    seed: Annotated[int, _option("N", "Seeds the split, the first weights and the shuffling.")] = 0,
    device: Device = "auto",
    precision: Precision = "auto",
    threads: Threads = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    pretrained: Absent = None,
) -> None:
    """Train a model on a table."""
    from layerwright import workflows

    with TrainingDisplay() as display:
        model = workflows.train(**context.params, on_progress=display.on_progress)
    _conclude(model.history, model.evaluation, out)


@app.command()
def run(
    project: Annotated[Path, typer.Argument(metavar="PROJECT", help="A .lwproj file.", readable=False)],
    data: Annotated[Path | None, _option("DATA", "Where the project's data is now, if it has moved.", "--data")] = None,
    resume: Resume = False,
) -> None:
    """Train a saved project with no window."""
    from layerwright.workflows import Project

    opened = Project.open(project)
    with TrainingDisplay() as display:
        located = opened if data is None else opened.with_data_at(data)
        done = located.run(on_progress=display.on_progress, resume=resume)
    _conclude(done.history, done.evaluation, done.model_folder)


def _conclude(history: "History | None", evaluation: "Evaluation | None", folder: Path) -> None:
    assert history is not None
    print(history.message, file=sys.stderr)
    print(f"{evaluation}\nSaved the model in {folder}")
    if history.stop_reason == "stopped":
        print("To go on from here, run the same command with --resume.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED)


@app.command()
@_with_reading_options
def predict(
    context: typer.Context,
    model: ModelFolder,
    data: Data,
    out: Annotated[Path, _option("FILE.csv", "The file to write: the input's columns, then the predictions.")],
    device: Device = "auto",
    precision: InferencePrecision = "auto",
    threads: Threads = None,
    uncertainty: Annotated[bool, _flag("--uncertainty", "Add intervals, and flag inputs beyond training.")] = False,
    backtest: Annotated[bool, _flag("--backtest", "Forecasting: predict each row from the earlier ones.")] = False,
) -> None:
    """Predict each row of a table, or the next steps of a series."""
    from layerwright.data.options import counted
    from layerwright.data.outputs import CSV_SUFFIXES, check_output
    from layerwright.model import load

    check_output(out, CSV_SUFFIXES, data)
    with notices():
        predictions = load(model, device, precision, threads).predict(
            data, backtest=backtest, uncertainty=uncertainty, **_reading(context)
        )
    predictions.save(out)
    print(f"Wrote {counted(len(predictions), 'row')} to {out}")


@app.command()
@_with_reading_options
def evaluate(
    context: typer.Context,
    model: ModelFolder,
    data: Data,
    as_json: AsJson = False,
    report: Annotated[Path | None, _option("FILE.html", "Also write a report with plots.")] = None,
    device: Device = "auto",
    precision: InferencePrecision = "auto",
    threads: Threads = None,
) -> None:
    """Score a model on a table, beside simple baselines."""
    from layerwright.model import load
    from layerwright.workflows import write_report

    loaded = load(model, device, precision, threads)
    with notices():
        evaluation = loaded.evaluate(data, **_reading(context))
    if report is not None:
        write_report(report, loaded, evaluation, data)
    print(json.dumps(evaluation.to_json(), indent=2) if as_json else evaluation)


@app.command()
@_with_reading_options
def quantize(
    context: typer.Context,
    model: ModelFolder,
    to: Annotated[str, _option("FORMAT", "bf16, int8, fp16, qint16/8/4, uint16/8/4, bcq, q4_0, q4_k or q6_k.")],
    out: Annotated[Path, _option("MODEL", "The folder to write the compact model to.")],
    calibrate: Annotated[Path | None, _option("DATA", "Typical rows, which fix int8's activation scales.")] = None,
    overwrite: Overwrite = False,
    device: Annotated[str, _option("D", "Where to calibrate: cpu, the default, or cuda.")] = "cpu",
) -> None:
    """Make a smaller model, for prediction only."""
    from layerwright.core.shapes import format_bytes
    from layerwright.model import load
    from layerwright.network.folder import check_destination

    check_destination(out, overwrite, compact=True)
    original = load(model, device)
    with notices():
        compact = original.quantize(to, calibrate, **_reading(context))
    compact.save(out, overwrite)
    before, after = (format_bytes(each.network.storage.parameter_bytes) for each in (original, compact))
    print(f"Saved the compact model in {out}. Its parameters take {after}, in place of {before}.")


@app.command()
@_with_reading_options
def compare(
    context: typer.Context,
    model: ModelFolder,
    data: Data,
    formats: Annotated[list[str] | None, _option("FORMAT", "A format to try; by default, all.", "--format")] = None,
    as_json: AsJson = False,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Measure a model's score, size and speed in each weight format."""
    from layerwright.model import load
    from layerwright.workflows import compare_precisions

    def announce(name: str) -> None:
        print(f"Measuring {name}", file=sys.stderr)

    loaded = load(model, device, threads=threads)
    with notices():
        comparison = compare_precisions(loaded, data, formats or (), announce, **_reading(context))
    print(json.dumps(comparison.to_json(), indent=2) if as_json else comparison)


@app.command()
def info(model: ModelFolder, as_json: AsJson = False) -> None:
    """Describe a model."""
    from layerwright.model import load

    loaded = load(model)
    facts = loaded.info()
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    facts["formats"] = [f"{tensor} {name}" for tensor, name in facts["formats"].items()] or "all fp32"
    for name, value in facts.items():
        text = ", ".join(value) if isinstance(value, list) else f"{value:,}" if isinstance(value, int) else value
        print(f"{name.replace('_', ' '):16} {'none' if text in (None, '') else text}")
    print(f"\n{loaded.network.summary()}")


@app.command()
def devices() -> None:
    """List what is usable here, and why not."""
    from layerwright.backends import describe_devices

    for device in describe_devices():
        print(device)
