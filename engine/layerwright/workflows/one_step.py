"""Training in one call, as `lw.train` and `layerwright train` do."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from layerwright.core.devices import INFERENCE_ONLY, ComputeSettings, resolve
from layerwright.core.errors import PropertyError, unknown_name
from layerwright.core.files import PathLike
from layerwright.core.seeds import checked_seed
from layerwright.data import (
    Column,
    Kind,
    ReadOptions,
    SplitSettings,
    Table,
    TableSource,
    read_table,
    sheet_names,
)
from layerwright.model import Model, load
from layerwright.model.model import logger
from layerwright.network import Network
from layerwright.network.folder import check_destination
from layerwright.network.network import WeightsReset
from layerwright.pretrained import download
from layerwright.tasks import (
    TASKS,
    Prepared,
    Task,
    TaskSettings,
)
from layerwright.tasks.base import pretrained_in
from layerwright.training import TrainingSettings
from layerwright.workflows.choosing import Wishes, choose_anew, choose_as
from layerwright.workflows.ensembles import as_ensemble
from layerwright.workflows.heads import with_head_rate
from layerwright.workflows.names import Names, names_of
from layerwright.workflows.pipeline import Hooks, OnProgress, ShouldStop, has_checkpoint, train_model
from layerwright.workflows.sizing import narrowed_for

_CONTINUED_RATE_SHARE = 0.2


def train(
    data: TableSource,
    target: Names = None,
    *,
    task: str | None = None,
    ignore: Names = None,
    number: Names = None,
    category: Names = None,
    date: Names = None,
    validation: TableSource = None,
    group_by: str | None = None,
    order_by: str | None = None,
    network: Network | None = None,
    from_model: Model | PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    resume: bool = False,
    seed: int = 0,
    learning_rate: float | None = None,
    members: int | None = None,
    freeze: str | None = None,
    on_progress: OnProgress | None = None,
    should_stop: ShouldStop | None = None,
    **options: Any,
) -> Model:
    """Trains a model on a file or frame. Whatever isn't given is worked out, and logged to the `layerwright` logger.

    `number`, `category` and `date` name columns to use as that kind. `validation` is other data, or the share of rows
    to hold out. `network` is one's own network, of which a copy is trained; `from_model` goes on from a model's weights
    and preprocessing. With `out` the model is saved there, and training keeps a checkpoint for `resume` beside it.
    `members` trains that many copies of the starter network as one ensemble.
    `freeze` is the label of a layer that stays as it is, with all that come before it.
    `options` takes the fields of `TrainingSettings`, `ComputeSettings` and `ReadOptions`: `epochs`, `device`, `sheet`;
    and those of the task's settings, such as `false_alarm_rate`, or `pretrained`, whose model is downloaded.
    """
    seed = checked_seed(seed)
    reading, compute, chosen, of_task = _sort_options(options)
    resolve(compute)
    checkpoint, overwrite = _check_out(out, overwrite, resume)
    _require_one_start(network, from_model, of_task.get("pretrained"), members)
    earlier = load(from_model) if isinstance(from_model, str | os.PathLike) else from_model
    if earlier is not None:
        _require_trainable(earlier)
        network = earlier.network

    kinds: dict[Kind, list[str]] = {"number": names_of(number), "category": names_of(category), "date": names_of(date)}
    wishes = Wishes(task, of_task, names_of(target), names_of(ignore), kinds)
    table, job, columns, notes = (
        choose_as(earlier, data, reading, wishes) if earlier and earlier.task else choose_anew(data, reading, wishes)
    )
    split, other = _hold_out(validation, job.reading(reading, validation), columns)
    split = split.replace(group_by=group_by or split.group_by, order_by=order_by or split.order_by)
    task_settings, preprocessing = _task_settings(job, of_task, chosen), earlier.preprocessing if earlier else None
    if source := pretrained_in(task_settings):
        download(source)
    prepared = job.prepare(table, columns, split, seed, preprocessing, task_settings)

    settings = _training(job.starter_training(prepared), chosen, learning_rate, goes_on=preprocessing is not None)
    trained = _network(job, prepared, settings, network, members, notes)
    if freeze is not None:
        trained.update_graph(trained.graph.frozen_up_to(freeze))
        if network is None and learning_rate is None and "optimizer" not in chosen:
            settings = with_head_rate(settings, trained.graph, prepared)
    trained.compile(**dict(compute), seed=seed)
    if network is None:
        job.start(trained, prepared)
    hooks = Hooks(on_progress, should_stop)
    model = train_model(job, prepared, trained, settings, hooks, checkpoint, resume, other, tuple(notes))
    if out is not None:
        model.save(out, overwrite)
    return model


def _check_out(out: PathLike | None, overwrite: bool, resume: bool) -> tuple[Path | None, bool]:
    """The checkpoint's folder, and whether a model at `out` may be replaced."""
    if out is None:
        if resume:
            raise PropertyError("resume needs out, the folder that the interrupted training was to write.")
        return None, False
    checkpoint = Path(f"{Path(out).resolve()}.checkpoint")
    # A model beside a checkpoint is what the stopped run had so far.
    resumes = resume and has_checkpoint(checkpoint)
    check_destination(out, overwrite or resumes)
    if resume and not resumes:
        logger.warning("There is no checkpoint of %s, so training starts from the beginning.", out)
    return checkpoint, overwrite or resumes


def _require_one_start(network: object, from_model: object, pretrained: object, members: object) -> None:
    starts = {
        "a network": network,
        "a model to go on from": from_model,
        "a pretrained model": pretrained,
        "a number of members": members,
    }
    if len(given := [what for what, value in starts.items() if value is not None]) > 1:
        raise PropertyError(f"Give {given[0]} or {given[1]}, not both.")


def _require_trainable(model: Model) -> None:
    source = pretrained_in(model.preprocessing)
    if model.task and not model.task.trains:
        raise PropertyError(
            f"That model is for {model.task.name}, which isn't trained. To fine-tune its network on labelled data, "
            f"use --pretrained {source} (pretrained=) in place of --from."
        )
    instead = f"; --pretrained {source} fine-tunes its original" if source else ""
    model.network.runtime.store.require_master(f"it can't be trained{instead}")


def _sort_options(options: dict[str, Any]) -> tuple[ReadOptions, ComputeSettings, dict[str, Any], dict[str, Any]]:
    families = (ReadOptions, ComputeSettings, TrainingSettings)
    given = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in options.items()}
    given = {name: value for name, value in given.items() if value is not None}
    of_tasks = [name for task in TASKS.values() for name in task.settings.properties()]
    allowed = [*(name for family in families for name in family.properties()), *of_tasks]
    for name in given:
        if name not in allowed:
            raise PropertyError(unknown_name("option", name, allowed))
    if str(given.get("precision")).lower() in INFERENCE_ONLY:
        raise PropertyError(f"Nothing trains in {given['precision']}. Train in fp32 or bf16, then quantize the model.")
    reading, compute, training = ({k: v for k, v in given.items() if k in family.properties()} for family in families)
    TrainingSettings(**training)
    return (
        ReadOptions(**reading),
        ComputeSettings(**compute),
        training,
        {k: v for k, v in given.items() if k in of_tasks},
    )


def _hold_out(
    validation: TableSource, reading: ReadOptions, columns: Sequence[Column]
) -> tuple[SplitSettings, Table | None]:
    if validation is None:
        return SplitSettings(), None
    if isinstance(validation, SplitSettings):
        return validation, None
    if isinstance(validation, int | float):
        return SplitSettings(validation=validation), None
    if not (isinstance(validation, str | os.PathLike) and sheet_names(validation)):
        reading = reading.replace(sheet=None)
    return SplitSettings(validation=0), read_table(validation, reading, [column.name for column in columns])


def _task_settings(task: Task, options: dict[str, Any], training: dict[str, Any]) -> TaskSettings:
    settings = task.settings.replace(**options)
    return task.settings_for_loss(settings, TrainingSettings(**training).loss.kind) if "loss" in training else settings


def _training(starter: TrainingSettings, chosen: dict[str, Any], rate: float | None, goes_on: bool) -> TrainingSettings:
    if goes_on:
        starter = starter.with_rate(starter.optimizer.rate * _CONTINUED_RATE_SHARE)
    if "max_seconds" in chosen:
        starter = starter.replace(epochs=None)
    settings = starter.replace(**chosen)
    return settings if rate is None else settings.with_rate(rate)


def _network(
    task: Task,
    prepared: Prepared,
    settings: TrainingSettings,
    own: Network | None,
    members: int | None,
    notes: list[str],
) -> Network:
    if own is None:
        graph = narrowed_for(task.starter_graph(prepared), settings)
        return Network(graph=graph if members is None else as_ensemble(graph, members))
    graph = task.adapt_graph(own.graph, prepared)
    task.require_fit(graph, prepared)
    network = own.copy()
    if changed := [f"{node.label} is now {node.layer}" for node in graph if node != own.graph[node.label]]:
        notes.append(f"To fit the data, {' and '.join(changed)}.")
        with warnings.catch_warnings(action="ignore", category=WeightsReset):
            if reset := network.update_graph(graph):
                notes.append(f"The weights of {', '.join(reset)} start anew.")
    return network
