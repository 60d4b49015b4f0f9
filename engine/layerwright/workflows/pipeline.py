"""From prepared data and a network to a scored model: the steps that every way of training shares."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from layerwright.core.errors import LayerwrightError, PropertyError
from layerwright.data import Table
from layerwright.data.options import counted
from layerwright.model import Model
from layerwright.model.model import log_notes, logger
from layerwright.network import Network
from layerwright.tasks import Evaluation, Prepared, Task
from layerwright.tasks.base import sample_count
from layerwright.training import Progress, Stream, TrainingSettings, fit
from layerwright.training.checkpoint import FILE as CHECKPOINT_FILE
from layerwright.workflows.ensembles import members_apart
from layerwright.workflows.heads import head_notes

OnProgress = Callable[[Progress], None]
ShouldStop = Callable[[], bool]


@dataclass(frozen=True)
class Hooks:
    on_progress: OnProgress | None = None
    should_stop: ShouldStop | None = None


def has_checkpoint(folder: Path) -> bool:
    return (folder / CHECKPOINT_FILE).is_file()


def train_model(
    task: Task,
    prepared: Prepared,
    network: Network,
    settings: TrainingSettings,
    hooks: Hooks,
    checkpoint: Path | None,
    resume: bool,
    validation: Table | None = None,
    notes: tuple[str, ...] = (),
) -> Model:
    """Trains a compiled network. The model's evaluation is on the most independent rows that there are."""
    if settings.loss.kind not in (losses := task.losses_for(prepared)):
        raise PropertyError(f"{task.title} can't use the loss {settings.loss.kind}. Use {', '.join(losses)}.")
    table, split, preprocessing = prepared.table, prepared.split, prepared.preprocessing
    found = [*notes, *table.notes, *prepared.notes, *head_notes(settings, network.graph, prepared)]
    training = task.samples(preprocessing, table, split.training, found)
    held_out = None
    if validation is not None:
        task.check_validation(prepared, validation)
        held_out = task.samples(preprocessing, validation, None, found)
    elif len(split.validation):
        held_out = task.samples(preprocessing, table, split.validation, [])
    if held_out is not None and not sample_count(held_out):
        held_out = None
    log_notes(found)
    logger.info(
        "Training %s on %s, with %s held out for validation.",
        counted(network.graph.parameter_count, "parameter"),
        counted(sample_count(training), "sample" if isinstance(training, Stream) else "row"),
        f"{sample_count(held_out):,}" if held_out else "none",
    )
    with members_apart(network) as members:
        score, apart = None, members.samples(training)
        if held_out and (metric := task.curve_metric_for(preprocessing)):
            score = (metric, partial(task.curve_score, preprocessing, members.joined, held_out))
        history = fit(
            network,
            *([apart] if isinstance(apart, Stream) else apart),
            validation=members.samples(held_out) if held_out else None,
            score=score,
            settings=settings,
            on_progress=hooks.on_progress,
            should_stop=hooks.should_stop,
            checkpoint=checkpoint,
            resume=resume,
        )
    if history.stop_reason == "diverged" and not history.best_epoch:
        raise LayerwrightError(history.message)
    unseen = (validation, None) if validation else (table, split.validation) if len(split.validation) else None
    preprocessing = task.calibrated(preprocessing, network, (table, split.training), unseen)
    model = Model(network, task, task.with_baselines(preprocessing, training), history)
    evaluation = _score(task, model, prepared, validation)
    return replace(model, evaluation=replace(evaluation, notes=tuple(dict.fromkeys(found))))


def _score(task: Task, model: Model, prepared: Prepared, validation: Table | None) -> Evaluation:
    table, split = prepared.table, prepared.split
    choices = [("test", table, split.test), ("validation", validation, None), ("validation", table, split.validation)]
    part, source, rows = next(
        ((part, source, rows) for part, source, rows in choices if source and (rows is None or len(rows))),
        ("training", table, split.training),
    )
    evaluation = task.evaluate(model.preprocessing, model.network, source, rows)
    return replace(evaluation, scored_on=evaluation.scored_on.replace(" ", f" {part} ", 1))
