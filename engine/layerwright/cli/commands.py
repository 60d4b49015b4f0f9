"""The commands that train and use a model. Each imports the engine only when it runs, so that help is quick."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from layerwright.cli.entry import INTERRUPTED
from layerwright.cli.options import (
    AsJson,
    Data,
    Device,
    InferencePrecision,
    MinConfidence,
    ModelFolder,
    Overwrite,
    Precision,
    Resume,
    Threads,
    app,
    flag,
    reading_of,
    valued,
    with_reading_options,
)
from layerwright.cli.progress import TrainingDisplay, notices
from layerwright.core.errors import PropertyError

if TYPE_CHECKING:
    from layerwright.tasks import Evaluation
    from layerwright.training import History


_TASKS = (
    "regression, classification, forecasting, anomaly_detection, image_classification, object_detection,"
    " text_classification, language_modeling, translation or generic; guessed if not given."
)

_MOST_TENSORS_LISTED = 12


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
@with_reading_options
def train(
    context: typer.Context,
    data: Data,
    out: Annotated[Path, valued("MODEL", "The folder to write the model to.")],
    target: Annotated[list[str] | None, valued("COLUMN", "A column to predict; guessed if not given.")] = None,
    task: Annotated[str | None, valued("TASK", _TASKS, "--task")] = None,
    ignore: Annotated[list[str] | None, valued("COLUMN", "A column not to use.")] = None,
    number: Annotated[list[str] | None, valued("COLUMN", "A column to use as numbers.")] = None,
    category: Annotated[list[str] | None, valued("COLUMN", "A column to use as categories.")] = None,
    date: Annotated[list[str] | None, valued("COLUMN", "A column to use as dates.")] = None,
    time: Annotated[str | None, valued("COLUMN", "Forecasting: the column of dates or step numbers.", "--time")] = None,
    horizon: Annotated[int | None, valued("N", "Forecasting: steps ahead; 1 by default.")] = None,
    look_back: Annotated[int | None, valued("N", "Forecasting: steps that the network reads.")] = None,
    coverage: Annotated[float | None, valued("SHARE", "Forecasting: what intervals hold; 0.9 by default.")] = None,
    false_alarm_rate: Annotated[
        float | None, valued("SHARE", "Anomalies: normal rows to flag; 0.01 by default.")
    ] = None,
    contamination: Annotated[
        float | None, valued("SHARE", "Anomalies: the most that DATA holds; 0.1 by default.")
    ] = None,
    image_size: Annotated[str | None, valued("N[,N]", "Images: the height and width that the network sees.")] = None,
    augmentation: Annotated[
        float | None, valued("X", "Images: how strongly they are varied; 0 for not at all.")
    ] = None,
    mirror: Annotated[str | None, valued("WAY", "Images: never, left_right, both_ways; detection: also auto.")] = None,
    min_confidence: MinConfidence = None,
    tokenizer: Annotated[str | None, valued("FILE", "Text: a tokenizer.json, in place of a learnt one.")] = None,
    vocabulary: Annotated[int | None, valued("N", "Text: the number of tokens to learn.")] = None,
    max_length: Annotated[int | None, valued("N", "Text: the most tokens that are read of one text.")] = None,
    validation: Annotated[Path | None, valued("DATA", "Validation rows, in place of a share of DATA.")] = None,
    group_by: Annotated[str | None, valued("COLUMN", "Hold out whole groups of rows that share this.")] = None,
    order_by: Annotated[str | None, valued("COLUMN", "Hold out the latest rows by this column.")] = None,
    from_model: Annotated[Path | None, valued("MODEL", "Go on training this model.", "--from")] = None,
    epochs: Annotated[int | None, valued("N", "Passes over the training rows.")] = None,
    max_seconds: Annotated[float | None, valued("S", "A time budget, which the schedule fits itself to.")] = None,
    learning_rate: Annotated[float | None, valued("RATE", "The optimiser's rate, in place of the task's.")] = None,
    freeze: Annotated[str | None, valued("LABEL", "Train only the layers after this one, such as features.")] = None,
    members: Annotated[int | None, valued("N", "Train an ensemble of this many networks.")] = None,
    loss: Annotated[str | None, valued("NAME", "Such as mse, mae, huber or cross_entropy.")] = None,
    optimizer: Annotated[str | None, valued("NAME", "Such as adam, sgd, lbfgs or levenberg_marquardt.")] = None,
    settings: Annotated[
        list[str] | None, valued("NAME=VALUE", "Any other setting of training or of the task.", "--set")
    ] = None,
    seed: Annotated[int, valued("N", "Seeds the split, the first weights and the shuffling.")] = 0,
    device: Device = "auto",
    precision: Precision = "auto",
    threads: Threads = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    pretrained: Annotated[
        str | None, valued("NAME_OR_FOLDER", "Fine-tune this model from Hugging Face or a folder.")
    ] = None,
) -> None:
    """Train a model."""
    from layerwright import workflows

    options = {name: value for name, value in context.params.items() if name != "settings"}
    for name, equals, value in (each.partition("=") for each in settings or ()):
        if not equals or (name := name.strip().replace("-", "_")) in options:
            raise PropertyError(f"--set takes NAME=VALUE, for a setting with no option of its own, and not {name!r}.")
        options[name] = value
    with TrainingDisplay() as display:
        model = workflows.train(**options, on_progress=display.on_progress)
    _conclude(model.history, model.evaluation, out)


@app.command()
def run(
    project: Annotated[Path, typer.Argument(metavar="PROJECT", help="A .lwproj file.", readable=False)],
    data: Annotated[Path | None, valued("DATA", "Where the project's data is now, if it has moved.", "--data")] = None,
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
@with_reading_options
def predict(
    context: typer.Context,
    model: ModelFolder,
    data: Data,
    out: Annotated[Path, valued("FILE.csv", "The file to write: the input's columns, then the predictions.")],
    device: Device = "auto",
    precision: InferencePrecision = "auto",
    threads: Threads = None,
    uncertainty: Annotated[bool, flag("--uncertainty", "Add intervals, and flag inputs beyond training.")] = False,
    backtest: Annotated[bool, flag("--backtest", "Forecasting: predict each row from the earlier ones.")] = False,
    min_confidence: MinConfidence = None,
) -> None:
    """Predict each row, image or sample, or the next steps of a series."""
    from layerwright.data.options import counted
    from layerwright.data.outputs import check_output
    from layerwright.model import load
    from layerwright.tasks.results import PREDICTION_SUFFIXES

    check_output(out, PREDICTION_SUFFIXES, data)
    loaded = load(model, device, precision, threads).with_min_confidence(min_confidence)
    with notices():
        predictions = loaded.predict(data, backtest=backtest, uncertainty=uncertainty, **reading_of(context))
    predictions.save(out)
    print(f"Wrote {counted(len(predictions), 'row')} to {out}")


@app.command()
@with_reading_options
def evaluate(
    context: typer.Context,
    model: ModelFolder,
    data: Data,
    as_json: AsJson = False,
    report: Annotated[Path | None, valued("FILE.html", "Also write a report with plots.")] = None,
    device: Device = "auto",
    precision: InferencePrecision = "auto",
    threads: Threads = None,
    min_confidence: MinConfidence = None,
) -> None:
    """Score a model, beside simple baselines."""
    from layerwright.model import load
    from layerwright.workflows import write_report

    loaded = load(model, device, precision, threads).with_min_confidence(min_confidence)
    with notices():
        evaluation = loaded.evaluate(table := loaded.read(data, **reading_of(context)))
        if report is not None:
            write_report(report, loaded, evaluation, table)
    print(json.dumps(evaluation.to_json(), indent=2) if as_json else evaluation)


@app.command()
@with_reading_options
def quantize(
    context: typer.Context,
    model: ModelFolder,
    to: Annotated[str, valued("FORMAT", "bf16, int8, fp16, qint16/8/4, uint16/8/4, bcq, q4_0, q4_k or q6_k.")],
    out: Annotated[Path, valued("MODEL", "The folder to write the compact model to.")],
    calibrate: Annotated[Path | None, valued("DATA", "Typical rows, which fix int8's activation scales.")] = None,
    overwrite: Overwrite = False,
    device: Annotated[str, valued("D", "Where to calibrate: cpu, the default, or cuda.")] = "cpu",
) -> None:
    """Make a smaller model, for prediction only."""
    from layerwright.core.shapes import format_bytes
    from layerwright.model import load
    from layerwright.network.folder import check_destination

    check_destination(out, overwrite, compact=True)
    original = load(model, device)
    with notices():
        compact = original.quantize(to, calibrate, **reading_of(context))
    compact.save(out, overwrite)
    before, after = (format_bytes(each.network.storage.parameter_bytes) for each in (original, compact))
    print(f"Saved the compact model in {out}. Its parameters take {after}, in place of {before}.")


@app.command()
@with_reading_options
def compare(
    context: typer.Context,
    model: ModelFolder,
    data: Data,
    formats: Annotated[list[str] | None, valued("FORMAT", "A format to try; by default, all.", "--format")] = None,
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
        comparison = compare_precisions(loaded, data, formats or (), announce, **reading_of(context))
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
    formats = facts["formats"]
    listed = [f"{tensor} {name}" for tensor, name in formats.items()]
    counts = [f"{count:,} {name}" for name, count in Counter(formats.values()).items()]
    facts["formats"] = (listed if len(listed) <= _MOST_TENSORS_LISTED else counts) or "all fp32"
    for name, value in facts.items():
        text = (
            ", ".join(map(str, value)) if isinstance(value, list) else f"{value:,}" if isinstance(value, int) else value
        )
        print(f"{name.replace('_', ' '):16} {'none' if text in (None, '') else text}")
    print(f"\n{loaded.network.summary()}")


@app.command()
def devices() -> None:
    """List what is usable here, and why not."""
    from layerwright.backends import describe_devices

    for device in describe_devices():
        print(device)
