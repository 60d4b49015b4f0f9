"""The command that searches for a better network, settings or inputs."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from layerwright.cli.entry import INTERRUPTED
from layerwright.cli.options import AsJson, app, flag, valued
from layerwright.cli.progress import notices
from layerwright.core.errors import FileError, PropertyError

if TYPE_CHECKING:
    from layerwright.workflows import Project
    from layerwright.workflows.searching import Search, Trial


@app.command()
def search(
    context: typer.Context,
    project: Annotated[Path, typer.Argument(metavar="PROJECT", help="A .lwproj file.", readable=False)],
    trials: Annotated[int | None, valued("N", "How many trials the search is to have in all; 30 by default.")] = None,
    cluster: Annotated[str | None, valued("ADDRESS", "A dask.distributed scheduler to train the trials on.")] = None,
    vary: Annotated[
        list[str] | None, valued("NAME=VALUES", "What to vary, such as depth=1..4 or activation=relu,tanh.")
    ] = None,
    inputs: Annotated[str | None, valued("METHOD", "Select input columns: growing or genetic.")] = None,
    metric: Annotated[str | None, valued("NAME", "The score that ranks trials; by default the task's first.")] = None,
    no_pruning: Annotated[bool, flag("--no-pruning", "Train every trial to its end.")] = False,
    seed: Annotated[int | None, valued("N", "Seeds the choice of trials.")] = None,
    workers: Annotated[int | None, valued("N", "How many trials run at once; by default one for each core.")] = None,
    adopt: Annotated[
        str | None, valued("TRIAL", "Save a trial, by number or 'best', into the project. Alone, it trains nothing.")
    ] = None,
    show: Annotated[bool, flag("--show", "Print the latest search, and train nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Search for a better network, settings or inputs, on the validation rows."""
    from layerwright.workflows import Project, searching

    if adopt not in (None, "best") and not str(adopt).isdecimal():
        raise PropertyError(f"--adopt takes a trial's number or 'best', not {adopt!r}.")
    opened = Project.open(project)
    given: dict[str, Any] = context.params | {"prune": False if no_pruning else None}
    options = {name: given[name] for name in searching.SearchSettings.properties() if given[name] not in (None, ())}
    if show or (adopt and not options):
        found = _latest(opened)
    else:
        with notices():
            found = searching.search(opened, on_trial=_announce, **options)
    print(json.dumps(found.to_json(), indent=2) if as_json else found)
    if found.stopped:
        print("To go on from here, run the same command again.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED)
    if adopt:
        _adopt(found, opened, None if adopt == "best" else int(adopt))
    elif found.best:
        print("To take a trial into the project, run the command with just --adopt best or --adopt N.", file=sys.stderr)


def _latest(project: "Project") -> "Search":
    from layerwright.workflows.searching import list_searches

    if not (searches := list_searches(project)):
        raise FileError(f"{project.path} has no search yet. Start one with --trials.")
    return searches[-1]


def _adopt(found: "Search", project: "Project", number: int | None) -> None:
    adopted = found.adopt(project, number)
    project = project.replace(data=adopted.data)
    # A file has no undo. Trial 1 brings back the project as it stood, and nothing would bring back later edits.
    if found.adopted(project) is None and project.fingerprint != found.fingerprint:
        raise PropertyError(f"Adopting would undo the edits made since search {found.name}. Search again.")
    adopted.save()
    which = "the best trial" if number is None else f"trial {number}"
    print(f"Saved {which} in {project.path}. `layerwright run` trains it.", file=sys.stderr)


def _announce(found: "Search", trial: "Trial | None") -> None:
    from layerwright.tasks.results import format_score

    if trial is None:
        what = " ".join(found.settings.vary) or f"{len(found.columns)} inputs, {found.settings.inputs}"
        earlier = f" Going on after {len(found.ended)} trials." if found.ended else ""
        print(f"Search {found.name}: {what}.{earlier}", file=sys.stderr, flush=True)
    elif trial.state != "running":
        outcome = f"{found.metric} {format_score(trial.metrics.get(found.metric))}" if trial.metrics else trial.state
        best = f"  (best: trial {found.best.number})" if found.best else ""
        print(f"trial {trial.number}: {outcome}{best}  {trial.error}".rstrip(), file=sys.stderr, flush=True)
