"""Training in one call, as `lw.train` and `layerwright train` do."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from layerwright.core.devices import INFERENCE_ONLY, ComputeSettings, resolve
from layerwright.core.errors import DataError, PropertyError, unknown_name
from layerwright.core.files import PathLike
from layerwright.core.seeds import checked_seed
from layerwright.data import (
    Column,
    Kind,
    ReadOptions,
    SplitSettings,
    Table,
    TableSource,
    guess_columns,
    guess_target,
    read_table,
    sheet_names,
)
from layerwright.data.columns import why_useless
from layerwright.data.options import option, shown
from layerwright.model import Model, load
from layerwright.model.model import logger
from layerwright.network import Network
from layerwright.network.folder import check_destination
from layerwright.network.network import WeightsReset
from layerwright.pretrained import download
from layerwright.tasks import TASKS, Prepared, Task, find_task, guess_task, task_for_options, task_without_target
from layerwright.tasks.base import pretrained_in
from layerwright.training import TrainingSettings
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
    checkpoint = None if out is None else Path(f"{Path(out).resolve()}.checkpoint")
    if resume and checkpoint is None:
        raise PropertyError("resume needs out, the folder that the interrupted training was to write.")
    # A model beside a checkpoint is what the stopped run had so far.
    resumes = resume and checkpoint is not None and has_checkpoint(checkpoint)
    if out is not None:
        check_destination(out, overwrite or resumes)
    if resume and not resumes:
        logger.warning("There is no checkpoint of %s, so training starts from the beginning.", out)
    starts = {
        "a network": network,
        "a model to go on from": from_model,
        "a pretrained model": of_task.get("pretrained"),
        "a number of members": members,
    }
    if len(given := [what for what, value in starts.items() if value is not None]) > 1:
        raise PropertyError(f"Give {given[0]} or {given[1]}, not both.")
    earlier = load(from_model) if isinstance(from_model, str | os.PathLike) else from_model
    if earlier is not None:
        _require_trainable(earlier)
        network = earlier.network
    wanted = task_for_options(of_task, find_task(task) if task else None)
    targets, ignored = names_of(target), names_of(ignore)
    kinds: dict[Kind, list[str]] = {"number": names_of(number), "category": names_of(category), "date": names_of(date)}

    notes: list[str] = []
    if earlier is not None and earlier.task is not None:
        columns, job, preprocessing = earlier.columns, earlier.task, earlier.preprocessing
        table = read_table(data, job.reading(reading, data), [column.name for column in columns])
        own = {table.require(column.name) for column in columns if column.role == "target"}
        if (
            ignored
            or any(kinds.values())
            or of_task
            or wanted not in (None, job)
            or set(map(table.require, targets)) not in (set(), own)
        ):
            raise PropertyError(
                f"That model keeps its own task ({job.name}), target ({', '.join(own) or 'none'}) and columns."
                " Its task's settings stay too."
            )
    else:
        table, preprocessing = read_table(data, wanted.reading(reading, data) if wanted else reading, targets), None
        wanted = wanted or (None if targets else task_without_target(table))
        columns, ignoring = _choose_columns(table, targets, ignored, kinds, wanted is None or wanted.needs_target)
        has_text = any(column.kind == "text" for column in columns) or not any(kinds.values())
        job = wanted or guess_task(table, [column for column in columns if column.role == "target"], text=has_text)
        task_for_options(of_task, job)
        columns = tuple(
            c.replace(role="ignore") if c.name in map(table.find, ignored) else c for c in job.arranged(table, columns)
        )
        notes += [ignoring[column.name] for column in columns if column.role == "ignore" and column.name in ignoring]
        if not task:
            logger.info("The task is %s; %s changes it.", job.name, option("task"))

    split, other = _hold_out(validation, job.reading(reading, validation), columns)
    split = split.replace(group_by=group_by or split.group_by, order_by=order_by or split.order_by)
    task_settings = job.settings.replace(**of_task)
    if "loss" in chosen:
        task_settings = job.settings_for_loss(task_settings, TrainingSettings(**chosen).loss.kind)
    if source := pretrained_in(task_settings):
        download(source)
    prepared = job.prepare(table, columns, split, seed, preprocessing, task_settings)
    settings = job.starter_training(prepared)
    if preprocessing is not None:
        settings = settings.replace(
            optimizer=settings.optimizer.replace(rate=settings.optimizer.rate * _CONTINUED_RATE_SHARE)
        )
    if "max_seconds" in chosen:
        settings = settings.replace(epochs=None)
    settings = settings.replace(**chosen)
    if learning_rate is not None:
        settings = settings.replace(optimizer=settings.optimizer.replace(rate=learning_rate))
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
        model.save(out, overwrite or resumes)
    return model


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


def _choose_columns(
    table: Table,
    targets: list[str],
    ignored: list[str],
    kinds: dict[Kind, list[str]],
    needs_target: bool,
) -> tuple[tuple[Column, ...], dict[str, str]]:
    """The columns, and a note for each that is ignored without the user's word."""
    columns = {column.name: column for column in guess_columns(table)}
    for kind, names in kinds.items():
        columns |= {name: Column(name=name, kind=kind) for name in map(table.require, names)}
    targets, ignored = list(map(table.require, targets)), list(map(table.require, ignored))
    if both := [name for name in targets if name in ignored]:
        raise DataError(f"{shown(both[0])} can't be both a target and ignored.")
    useless = [column for column in columns.values() if column.role == "ignore" and column.name not in ignored]
    columns |= {name: columns[name].replace(role="ignore") for name in ignored}
    if needs_target and not targets:
        targets = [guess_target(list(columns.values()), table)]
        if not table.target:
            logger.warning("The target is %s; %s changes it.", shown(targets[0]), option("target"))
    notes = {
        column.name: f"{why_useless(table, column.name, column.kind)}"
        f" It is ignored, unless named by {option(column.kind)}."
        for column in useless
    }
    chosen = [columns.pop(name).replace(role="target") for name in dict.fromkeys(targets)]
    return (*columns.values(), *chosen), notes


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
