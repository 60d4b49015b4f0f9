"""One trial: what is kept of it, and how it is trained, wherever that happens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import inf, isfinite
from time import perf_counter
from typing import Any, Literal

import numpy as np

from layerwright.core.errors import DataError, LayerwrightError
from layerwright.tasks import find_task
from layerwright.tasks.results import is_error
from layerwright.training import Progress
from layerwright.workflows.pipeline import Hooks, train_model
from layerwright.workflows.project import Project
from layerwright.workflows.runs import network_for
from layerwright.workflows.searching.source import Source

LOSS = "loss"

_STAGES = 10
_FIRST_PRUNED_STAGE = 3
_CURVES_TO_PRUNE_BY = 4
_SPARED_SHARE = 0.75

State = Literal["running", "complete", "pruned", "failed"]


@dataclass(frozen=True)
class Trial:
    """The first has no `values` and no `inputs`: it is the project as it stood."""

    number: int
    values: dict[str, int | float | str] = field(default_factory=dict)
    inputs: tuple[str, ...] | None = None
    """Those that it keeps of the columns that are being selected."""
    state: State = "running"
    """One that was interrupted stays `running`, and is trained again when the search goes on."""
    metrics: dict[str, float | None] = field(default_factory=dict)
    """The task's scores on the validation rows, and then their `loss`."""
    curve: tuple[float, ...] = ()
    """The lowest validation loss after each tenth of training."""
    parameters: int = 0
    seconds: float = 0.0
    error: str = ""
    graph: dict[str, Any] | None = field(default=None, repr=False)
    training: dict[str, Any] | None = field(default=None, repr=False)

    @property
    def is_adoptable(self) -> bool:
        return self.state in ("complete", "pruned")

    @property
    def remark(self) -> str:
        inputs = "" if self.inputs is None else f"{len(self.inputs)}: {', '.join(self.inputs)}"
        return " ".join(self.error.split()) or inputs or "The project as it stood" * (self.number == 1)

    def cost(self, metric: str) -> tuple[float, float, int]:
        """Lower is better. The loss settles a tie, and then the size."""
        score, loss = self.metrics.get(metric), self.metrics.get(LOSS)
        signed = inf if score is None else score if is_error(metric) else -score
        return signed, inf if loss is None else loss, self.parameters

    def failed(self, error: BaseException | str) -> "Trial":
        plain = isinstance(error, LayerwrightError | str)
        return replace(self, state="failed", error=str(error) if plain else f"{type(error).__name__}: {error}")


def pruning_limits(trials: Sequence[Trial]) -> list[float]:
    """For each stage, the validation loss above which a trial ends. The last stage ends by itself."""
    curves = [trial.curve for trial in trials if trial.state == "complete" and trial.curve]
    limits = [inf] * _STAGES
    if len(curves) >= _CURVES_TO_PRUNE_BY:
        for stage in range(_FIRST_PRUNED_STAGE - 1, _STAGES - 1):
            limits[stage] = float(np.quantile([curve[: stage + 1][-1] for curve in curves], _SPARED_SHARE))
    return limits


class _Watch:
    def __init__(self, limits: Sequence[float]) -> None:
        self.limits, self.lowest, self.is_behind = limits, inf, False
        self.curve: list[float] = []

    def on_progress(self, progress: Progress) -> None:
        if progress.validation_loss is not None and progress.validation_loss < self.lowest:
            self.lowest = progress.validation_loss
        if progress.stage == "epoch" and isfinite(self.lowest):
            self.curve += [self.lowest] * (int(progress.fraction * _STAGES + 1e-9) - len(self.curve))
            if self.curve and self.lowest > self.limits[len(self.curve) - 1]:
                self.is_behind = True


class _Ended(Exception):
    """Leaves training at once, where a request to stop would go on to score the model."""


def run_trial(
    trial: Trial, project: Project, limits: Sequence[float], source: Source, is_abandoned: Callable[[], bool]
) -> Trial:
    """Trains the project without its test rows. Whatever goes wrong is the trial's result."""
    began, watch = perf_counter(), _Watch(limits)

    def check() -> bool:
        if watch.is_behind or is_abandoned():
            raise _Ended
        return False

    try:
        prepared = source.prepare(project)
        network = network_for(project, prepared)
        design = {"graph": network.graph.to_json(), "training": project.training.to_json()}
        trial = replace(trial, parameters=network.graph.parameter_count, **design)  # type: ignore[arg-type]
        hooks = Hooks(watch.on_progress, check)
        model = train_model(find_task(project.task), prepared, network, project.training, hooks, None, False)
        assert model.history and model.evaluation
        if not model.history.validation_loss:
            raise DataError("Too few rows are held out to validate it. Raise the share of validation rows.")
        loss = watch.lowest if project.training.keep_best else model.history.validation_loss[-1]
        metrics = model.evaluation.metrics | {LOSS: loss if isfinite(loss) else None}
        trial = replace(trial, state="complete", metrics=metrics)
    except _Ended:
        trial = replace(trial, state="pruned")
    except Exception as error:
        trial = trial.failed(error)
    return replace(trial, curve=tuple(watch.curve), seconds=round(perf_counter() - began, 3))
