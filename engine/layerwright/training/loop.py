"""The training loop: epochs, limits, the best weights, reports and checkpoints."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from math import ceil, inf, isfinite, nan
from time import perf_counter
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from layerwright.compiler.layout import MASTER, STATES
from layerwright.core.shapes import power_of_two_below
from layerwright.losses import Loss
from layerwright.network.runtime import Runtime
from layerwright.training.history import CURVES, History, Progress, StopReason
from layerwright.training.settings import TrainingSettings
from layerwright.training.steps import Data, Stepper, StopRequested

if TYPE_CHECKING:
    from layerwright.training.checkpoint import Checkpoint

CHECKPOINT_SECONDS = 5.0
_CHECKPOINT_SHARE = 0.05
_SCORED_EPOCHS = 16
_CHUNK_SECONDS = 0.05
_REPORT_SECONDS = 0.2


@dataclass
class Hooks:
    on_progress: Callable[[Progress], object] | None
    should_stop: Callable[[], bool]
    checkpoint: "Checkpoint | None"
    score: tuple[str, Callable[[], float]] | None = None


class Loop(ABC):
    """Steps run in chunks of about 50 ms. Results don't depend on where chunks end. A subclass makes the steps."""

    default_epochs: ClassVar[int]
    losses: np.ndarray
    """Of each step of the current epoch."""
    _step_seconds: float

    def __init__(
        self,
        runtime: Runtime,
        data: Data,
        validation: Data | None,
        losses: Sequence[Loss],
        settings: TrainingSettings,
        seed: int,
        hooks: Hooks,
    ) -> None:
        self.store, self.settings, self.seed, self.hooks, self.data = runtime.store, settings, seed, hooks, data
        self.runtime, self.state = runtime, runtime.training
        self.validator = validation and Stepper(runtime, validation, losses, "evaluate")
        self.epochs = settings.epochs or (None if settings.max_seconds else self.default_epochs)
        self.history, self.best_loss = History(score_name=hooks.score[0] if hooks.score else ""), inf
        self.best = runtime.training.best
        self.step, self.rate = 0, settings.optimizer.rate
        self._started = self._reported = self._saved = self._save_seconds = 0.0
        self.has_converged = self._was_asked_to_stop = False
        self._set_up(losses)

    @abstractmethod
    def _set_up(self, losses: Sequence[Loss]) -> None: ...

    @abstractmethod
    def _load_kernels(self) -> None:
        """Before the clock starts, so that compiling takes nothing from a time budget."""

    @property
    @abstractmethod
    def _validation_batch(self) -> int: ...

    @abstractmethod
    def _train_steps(self, wanted: int) -> None:
        """Makes about this many steps, within the epoch."""

    @abstractmethod
    def _mean_loss(self) -> float:
        """Of the epoch so far."""

    @abstractmethod
    def _optimizer_arrays(self) -> dict[str, np.ndarray]:
        """What the optimiser needs in order to go on."""

    @abstractmethod
    def _restore_optimizer(self, arrays: dict[str, np.ndarray]) -> None: ...

    def _in_epoch(self) -> AbstractContextManager[object]:
        return nullcontext()

    def _ends_validation(self) -> bool:
        """Only a loop that can be resumed between an epoch's last step and its end may say so."""
        return False

    def run(self, resume: bool) -> History:
        history, checkpoint = self.history, self.hooks.checkpoint
        self.store.snapshot(self.best)
        if resume:
            self._resume()
        self._load_kernels()
        if self.validator:
            self.validator.load(self.validator.data.epoch(self._validation_batch, None))
        self._reported = self._saved = perf_counter()
        self._started = self._saved - history.seconds
        reason: StopReason | None = None
        try:
            while reason is None:
                with self._in_epoch():
                    reason = self._train_epoch() or self._finish_epoch()
            if checkpoint and reason == "stopped":
                self._save()
            elif checkpoint:
                checkpoint.remove()
        except KeyboardInterrupt:
            reason = "stopped"
        history.seconds = self.seconds
        self._conclude(reason)
        return history

    @property
    def seconds(self) -> float:
        return perf_counter() - self._started

    def _progress(self, steps: np.ndarray) -> np.ndarray:
        """From 0 to 1, at these steps of the current epoch."""
        progress = (self.history.epochs + steps / len(self.losses)) / (self.epochs or inf)
        if self.settings.max_seconds:
            progress = np.maximum(
                progress, (self.seconds + (steps - self.step) * self._step_seconds) / self.settings.max_seconds
            )
        return np.minimum(progress, 1)

    def _train_epoch(self) -> StopReason | None:
        """Gives a reason only if the epoch is not to be counted."""
        settings = self.settings
        while self.step < len(self.losses) and not self.has_converged:
            if self._was_asked_to_stop or self.hooks.should_stop():
                return "stopped"
            first, began = self.step, perf_counter()
            if self.hooks.checkpoint and began - self._saved >= max(
                CHECKPOINT_SECONDS, self._save_seconds / _CHECKPOINT_SHARE
            ):
                self._save()
            seconds = min(_CHUNK_SECONDS, (settings.max_seconds or inf) / 100)
            self._train_steps(ceil(seconds / self._step_seconds))
            self._step_seconds = max((perf_counter() - began) / max(self.step - first, 1), 1e-7)
            if not np.isfinite(self.losses[first : self.step]).all() or self.seconds >= (settings.max_seconds or inf):
                break
            if self.step < len(self.losses) and perf_counter() - self._reported > _REPORT_SECONDS:
                self._report("step")
        return None

    def _finish_epoch(self) -> StopReason | None:
        history, settings, loss = self.history, self.settings, self._mean_loss()
        try:
            watched = (
                self.validator.mean_loss(self._validation_batch, self._ends_validation) if self.validator else loss
            )
        except StopRequested:
            return "stopped"
        diverged = not (isfinite(loss) and self.store.is_finite)
        history.loss.append(loss)
        history.learning_rate.append(self.rate)
        if self.validator:
            history.validation_loss.append(watched)
        if self.hooks.score:
            history.validation_score += [nan] * (history.epochs - 1 - len(history.validation_score))
            # A curve needs only so many points: they thin out as the epochs double.
            stride = power_of_two_below(max(history.epochs // _SCORED_EPOCHS, 1))
            due = not diverged and isfinite(watched) and (history.epochs % stride == 0 or history.epochs == self.epochs)
            history.validation_score.append(self.hooks.score[1]() if due else nan)
        if watched < self.best_loss and not diverged:
            self.best_loss, history.best_epoch = watched, history.epochs
            if history.epochs != self.epochs:  # after the last epoch, the weights themselves are the best
                self.store.snapshot(self.best)
        self.step = 0
        self.state.epochs += 1
        self._report("epoch")
        reasons: dict[StopReason, bool] = {
            "diverged": diverged,
            "loss_goal": settings.loss_goal is not None and loss <= settings.loss_goal,
            "converged": self.has_converged,
            "epochs": history.epochs == self.epochs,
            "patience": history.epochs - history.best_epoch >= (settings.patience or inf),
            "time": self.seconds >= (settings.max_seconds or inf),
        }
        return next((reason for reason, applies in reasons.items() if applies), None)

    def _report(self, stage: str) -> None:
        self._reported, history = perf_counter(), self.history
        if self.hooks.on_progress is None:
            return
        fraction, seconds, ended = float(self._progress(np.array(self.step))), self.seconds, stage == "epoch"
        self.hooks.on_progress(
            Progress(
                "epoch" if ended else "step",
                epoch=history.epochs + (not ended),
                epochs=self.epochs,
                fraction=fraction,
                loss=history.loss[-1] if ended else self._mean_loss(),
                validation_loss=history.validation_loss[-1] if ended and self.validator else None,
                validation_score=history.validation_score[-1] if ended and self.hooks.score else nan,
                score_name=history.score_name,
                learning_rate=self.rate,
                best_epoch=history.best_epoch,
                samples_per_second=history.samples / seconds,
                seconds_left=seconds * (1 - fraction) / max(fraction, 1e-9),
                epoch_share=1.0 if ended else self.step / len(self.losses),
            )
        )
        # A listener that holds the run has paused it, which takes nothing from a time budget.
        if (held := perf_counter() - self._reported) > _REPORT_SECONDS:
            self._started += held

    def _conclude(self, reason: StopReason) -> None:
        history, settings = self.history, self.settings
        compares = settings.keep_best and history.best_epoch and (self.validator or reason == "patience")
        restores = bool(compares) or reason == "diverged" or (bool(self.step) and not self.store.is_finite)
        if restores and (history.best_epoch != history.epochs or self.step or not history.best_epoch):
            self.store.restore(self.best)
        else:
            self.state.version = self.store.version
        why = {
            "epochs": f"Trained for the planned {history.epochs} epoch{'s' * (history.epochs != 1)}.",
            "time": f"The time budget of {settings.max_seconds or 0:g} s ran out in epoch {history.epochs}.",
            "loss_goal": f"The loss reached its goal in epoch {history.epochs}.",
            "converged": f"Converged in epoch {history.epochs}: no step lowers the loss any further.",
            "patience": f"Stopped early after epoch {history.epochs}: the last {settings.patience} were no better.",
            "stopped": f"Stopped on request in epoch {history.epochs + 1}.",
            "diverged": f"The loss or the weights became NaN or infinite in epoch {history.epochs}. "
            "Lower the learning rate, set clip_norm, or scale the inputs and targets.",
        }[reason]
        best = f"those of the best epoch, {history.best_epoch}" if history.best_epoch else "those that it started with"
        history.stop_reason, history.message = reason, f"{why} The weights are {best if restores else 'the latest'}."

    def _save(self) -> None:
        assert self.hooks.checkpoint is not None
        began, state = perf_counter(), self.state
        self.history.seconds = self.seconds
        counters = {"epochs": state.epochs, "batches": state.batches, "updates": state.updates}
        # As text, the curves of a very long run would outgrow the file's header.
        history = dict(vars(self.history))
        curves = {name: np.array(history.pop(name), np.float64) for name in CURVES}
        position = {"step": self.step, "counters": counters, "history": history, "best_loss": self.best_loss}
        self.hooks.checkpoint.write(self._arrays() | curves | self._optimizer_arrays(), position)
        self._saved = perf_counter()
        self._save_seconds = self._saved - began

    def _arrays(self) -> dict[str, np.ndarray]:
        best = {f"best_{name}": self.best[name] for name in (MASTER, STATES)}
        return {**self.store.buffers, **best, "losses": self.losses}

    def _resume(self) -> None:
        saved = self.hooks.checkpoint.read() if self.hooks.checkpoint else None
        if saved is not None:
            arrays, position = saved
            for name, array in self._arrays().items():
                array[:] = arrays[name]
            self._restore_optimizer(arrays)
            self.store.version += 1
            vars(self.state).update(position["counters"])
            vars(self.history).update(
                position["history"], **{name: arrays[name].tolist() for name in CURVES if name in arrays}
            )
            self.step, self.best_loss = position["step"], position["best_loss"]
