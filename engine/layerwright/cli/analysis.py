"""The commands that look into a model: its mistakes, what matters to it, its best inputs, and cross-validation."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from layerwright.cli.entry import INTERRUPTED
from layerwright.cli.options import (
    AsJson,
    Data,
    Device,
    ModelFolder,
    Precision,
    Threads,
    app,
    reading_of,
    valued,
    with_reading_options,
)
from layerwright.cli.progress import TrainingDisplay, native_output_diverted, notices
from layerwright.core.errors import PropertyError

if TYPE_CHECKING:
    from layerwright.workflows.analysis import Finding

Out = Annotated[list[Path] | None, valued("FILE", "Also write the table as .csv, or the plot as .svg.")]
Fix = Annotated[list[str] | None, valued("NAME=VALUE", "Hold an input at a value.")]
Seed = Annotated[int, valued("N", "Seeds what is drawn at random.")]


@app.command()
@with_reading_options
def analyze(
    context: typer.Context,
    model: ModelFolder,
    data: Data,
    label: Annotated[str | None, valued("LABEL", "The class whose thresholds to list.", "--class")] = None,
    threshold: Annotated[list[float] | None, valued("T", "A threshold to give counts and scores at.")] = None,
    cell: Annotated[
        tuple[str, str] | None, valued("ACTUAL PREDICTED", "List the samples in this cell of the confusion matrix.")
    ] = None,
    top: Annotated[int, valued("N", "The most rows of each table; 20 by default.")] = 20,
    as_json: AsJson = False,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """List where a model goes wrong: worst rows, confusion, scores by class and by threshold."""
    from dataclasses import asdict

    from layerwright.model import load
    from layerwright.workflows.analysis import analyze as analyze_model
    from layerwright.workflows.analysis.findings import listing_text

    with notices():
        listings = analyze_model(
            load(model, device, threads=threads),
            data,
            label=label,
            thresholds=threshold or (),
            cell=cell,
            top=top,
            **reading_of(context),
        )
    print(json.dumps(list(map(asdict, listings)), indent=2) if as_json else "\n\n".join(map(listing_text, listings)))


@app.command()
@with_reading_options
def importance(
    context: typer.Context,
    model: ModelFolder,
    data: Data,
    metric: Annotated[str | None, valued("NAME", "The score to watch, of those that evaluate gives.")] = None,
    repeats: Annotated[int, valued("N", "Shuffles of each input; 5 by default.")] = 5,
    seed: Seed = 0,
    out: Out = None,
    as_json: AsJson = False,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Rank a model's inputs by how much shuffling each one costs."""
    from layerwright.model import load
    from layerwright.workflows import analysis

    _check(out, data)
    loaded = load(model, device, threads=threads)
    with notices():
        found = analysis.importance(loaded, data, metric=metric, repeats=repeats, seed=seed, **reading_of(context))
    _conclude(found, out, as_json)


@app.command()
@with_reading_options
def response(
    context: typer.Context,
    model: ModelFolder,
    data: Data,
    name: Annotated[str, valued("NAME", "The input to move through its range.", "--input")],
    output: Annotated[str | None, valued("NAME", "A target, or probability_LABEL; by default all.")] = None,
    fix: Fix = None,
    row: Annotated[int | None, valued("N", "Use this data row alone, in place of a mean over rows.")] = None,
    points: Annotated[int, valued("N", "Values of the input; 50 by default.")] = 50,
    out: Out = None,
    as_json: AsJson = False,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Show how the outputs follow one input."""
    from layerwright.model import load
    from layerwright.workflows.analysis import response_curve

    _check(out, data)
    loaded, fixed = load(model, device, threads=threads), _pairs("--fix", fix)
    with notices():
        found = response_curve(
            loaded, data, name, output=output, fixed=fixed, row=row, points=points, **reading_of(context)
        )
    _conclude(found, out, as_json)


@app.command()
@with_reading_options
def optimize(
    context: typer.Context,
    model: ModelFolder,
    minimize: Annotated[list[str] | None, valued("SUM", "An output, an input or a linear sum to make least.")] = None,
    maximize: Annotated[list[str] | None, valued("SUM", "One to make greatest; a class is probability_LABEL.")] = None,
    reach: Annotated[list[str] | None, valued("SUM=VALUE", "One to bring to a value.")] = None,
    bound: Annotated[
        list[str] | None, valued("NAME=LOW..HIGH", "In place of the training range; for a category, NAME=A|B.")
    ] = None,
    fix: Fix = None,
    where: Annotated[list[str] | None, valued("CONSTRAINT", "Such as 'a + 2 * b <= 10', also on outputs.")] = None,
    whole: Annotated[list[str] | None, valued("NAME", "An input that takes only whole numbers.")] = None,
    continuous: Annotated[list[str] | None, valued("NAME", "One that may take fractions.")] = None,
    like: Annotated[Path | None, valued("DATA", "Hold inputs at this data's typical values, or its --row.")] = None,
    row: Annotated[int | None, valued("N", "The data row of --like, from 1.")] = None,
    vary: Annotated[list[str] | None, valued("NAME", "An input that --like leaves free.")] = None,
    points: Annotated[int, valued("N", "The most points of a Pareto front; 20 by default.")] = 20,
    seed: Seed = 0,
    out: Out = None,
    as_json: AsJson = False,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Find the inputs that give the best outputs; with several goals, a Pareto front."""
    from layerwright.model import load
    from layerwright.workflows import analysis

    _check(out, like)
    loaded = load(model, device, threads=threads)
    with notices(), native_output_diverted():  # SciPy's integer solver has a stray printf.
        found = analysis.optimize(
            loaded,
            minimize=minimize,
            maximize=maximize,
            reach=_pairs("--reach", reach),
            bounds=_pairs("--bound", bound),
            fixed=_pairs("--fix", fix),
            constraints=where,
            whole=whole,
            continuous=continuous,
            like=like,
            row=row,
            vary=vary,
            points=points,
            seed=seed,
            **reading_of(context),
        )
    _conclude(found, out, as_json)


@app.command("cross-validate")
@with_reading_options
def cross_validate(
    context: typer.Context,
    data: Annotated[Path, typer.Argument(metavar="PROJECT|DATA", help="A .lwproj file, or data.", readable=False)],
    folds: Annotated[int, valued("N", "How many times to train; 5 by default.")] = 5,
    target: Annotated[list[str] | None, valued("COLUMN", "A column to predict; guessed if not given.")] = None,
    task: Annotated[str | None, valued("TASK", "As for train.", "--task")] = None,
    ignore: Annotated[list[str] | None, valued("COLUMN", "A column not to use.")] = None,
    group_by: Annotated[str | None, valued("COLUMN", "Keep rows that share this in one fold.")] = None,
    order_by: Annotated[str | None, valued("COLUMN", "Score each fold on rows later by this column.")] = None,
    epochs: Annotated[int | None, valued("N", "Passes over the training rows of each fold.")] = None,
    max_seconds: Annotated[float | None, valued("S", "A time budget for each fold.")] = None,
    seed: Annotated[int | None, valued("N", "Seeds the folds, the first weights and the shuffling.")] = None,
    out: Out = None,
    as_json: AsJson = False,
    device: Annotated[str | None, *Device.__metadata__] = None,
    precision: Annotated[str | None, *Precision.__metadata__] = None,
    threads: Threads = None,
) -> None:
    """Train once for each fold of the rows, and score each model on the fold that it never saw."""
    from layerwright.workflows import analysis

    def announce(so_far: analysis.CrossValidation) -> None:
        print(f"Fold {len(so_far.folds)} of {folds} is done.", file=sys.stderr)

    _check(out, data)
    options: dict[str, Any] = {
        name: value for name, value in context.params.items() if name not in ("out", "as_json") and value != ()
    }
    with TrainingDisplay() as display:
        found = analysis.cross_validate(**options, on_progress=display.on_progress, on_fold=announce)
    _conclude(found, out, as_json)
    if len(found.folds) < folds:
        raise typer.Exit(INTERRUPTED)


def _pairs(option: str, texts: list[str] | None) -> dict[str, str]:
    pairs = {}
    for text in texts or ():
        name, sign, value = (part.strip() for part in text.partition("="))
        if not sign or name in pairs:
            raise PropertyError(f"{option} takes NAME=VALUE, once for each name, and not {text!r}.")
        pairs[name] = value
    return pairs


def _check(paths: list[Path] | None, source: Path | None) -> None:
    """Before the work, which may be long."""
    from layerwright.data.outputs import check_output
    from layerwright.workflows.analysis.findings import SUFFIXES

    for path in paths or ():
        check_output(path, SUFFIXES, source)


def _conclude(finding: "Finding", paths: list[Path] | None, as_json: bool) -> None:
    print(json.dumps(finding.to_json(), indent=2) if as_json else finding)
    for path in paths or ():
        finding.save(path)
