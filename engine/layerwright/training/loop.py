"""The training loop: epochs, limits, the best weights, reports and checkpoints."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from math import ceil, inf, isfinite, nan
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from layerwright.compiler.layout import MASTER, OPTIMIZER, STATES
from layerwright.core.shapes import power_of_two_below
from layerwright.losses import Loss
from layerwright.network.runtime import Runtime
from layerwright.training.dataset import Epoch
from layerwright.training.history import CURVES, History, Progress, StopReason
from layerwright.training.settings import TrainingSettings
from layerwright.training.steps import Data, Learner, Stepper, weighted_mean

if TYPE_CHECKING:
    from layerwright.training.checkpoint import Checkpoint

DEFAULT_EPOCHS = 10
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


class Loop:
    """Steps run in chunks of about 50 ms. Results don't depend on where chunks end."""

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
        self.learner = Learner(runtime, data, losses, settings, seed)
        self.validator = validation and Stepper(runtime, validation, losses, "evaluate")
        self.epochs = settings.epochs or (None if settings.max_seconds else DEFAULT_EPOCHS)
        # Statistics of a very small batch would be noise.
        self._evens_out = runtime.graph.analysis.recording.uses_batch_statistics
        self.batch_rows = self._epoch().sizes
        self.losses = np.zeros(len(self.batch_rows), np.float32)
        self.history, self.best_loss = History(score_name=hooks.score[0] if hooks.score else ""), inf
        self.best = runtime.training.best
        self.step, self.rate = 0, settings.optimizer.rate
        self._first_plan = self.learner.stepper.plan(int(self.batch_rows[0])).lowered
        self._step_seconds = self._first_plan.plan.flops / 5e10 + 1e-5
        self._started = self._reported = self._saved = self._save_seconds = 0.0

    def run(self, resume: bool) -> History:
        history, checkpoint = self.history, self.hooks.checkpoint
        self.store.snapshot(self.best)
        if resume:
            self._resume()
        self._load_kernels()
        self._reported = self._saved = perf_counter()
        self._started = self._saved - history.seconds
        reason: StopReason | None = None
        try:
            while reason is None:
                with closing(self._epoch()) as epoch:
                    reason = self._train_epoch(epoch) or self._finish_epoch()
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

    def _load_kernels(self) -> None:
        """Before the clock starts, so that compiling takes nothing from a time budget."""
        steppers = [(self.learner.stepper, self._epoch())]
        if self.validator:
            steppers.append((self.validator, self.validator.data.epoch(self._validation_batch, None)))
        for stepper, epoch in steppers:
            for piece in epoch.samples():
                if not stepper.plan(piece.batch, piece.data).lowered.is_loaded:
                    stepper.run(piece, self.losses[:0])

    @property
    def _validation_batch(self) -> int:
        small = self._first_plan.workspace_bytes < 2**18
        return max(self.settings.batch_size, 256) if small else self.settings.batch_size

    def _progress(self, steps: np.ndarray) -> np.ndarray:
        """From 0 to 1, at these steps of the current epoch."""
        progress = (self.history.epochs + steps / len(self.losses)) / (self.epochs or inf)
        if self.settings.max_seconds:
            progress = np.maximum(
                progress, (self.seconds + (steps - self.step) * self._step_seconds) / self.settings.max_seconds
            )
        return np.minimum(progress, 1)

    def _epoch(self) -> Epoch:
        key = (self.seed, self.learner.state.epochs)
        return self.data.epoch(self.settings.batch_size, key, self.settings.shuffle, self._evens_out)

    def _train_epoch(self, epoch: Epoch) -> StopReason | None:
        """Gives a reason only if the epoch is not to be counted."""
        settings, self.batch_rows = self.settings, epoch.sizes
        while self.step < len(self.losses):
            if self.hooks.should_stop():
                return "stopped"
            first, began = self.step, perf_counter()
            if self.hooks.checkpoint and began - self._saved >= max(
                CHECKPOINT_SECONDS, self._save_seconds / _CHECKPOINT_SHARE
            ):
                self._save()
            seconds = min(_CHUNK_SECONDS, (settings.max_seconds or inf) / 100)
            steps = settings.accumulate if self.learner.accumulates else ceil(seconds / self._step_seconds)
            self._train_steps(epoch, min(first + steps, len(self.losses)))
            self._step_seconds = max((perf_counter() - began) / (self.step - first), 1e-7)
            if not np.isfinite(self.losses[first : self.step]).all() or self.seconds >= (settings.max_seconds or inf):
                break
            if self.step < len(self.losses) and perf_counter() - self._reported > _REPORT_SECONDS:
                self._report("step")
        return None

    def _train_steps(self, epoch: Epoch, stop: int) -> None:
        first = self.step
        rates = self.settings.optimizer.rate * self.settings.schedule.factor(self._progress(np.arange(first, stop)))
        for piece in epoch.pieces(first, stop):
            self.learner.train(
                piece, self.losses[piece.first : piece.stop], rates[piece.first - first : piece.stop - first]
            )
            self.step = piece.stop
        rows, self.rate = int(self.batch_rows[first:stop].sum()), float(rates[-1])
        if self.learner.accumulates:
            self.learner.apply_accumulated(rows, rates[0])
        self.history.samples += rows

    def _mean_loss(self) -> float:
        return weighted_mean(self.losses[: self.step], self.batch_rows[: self.step])

    def _finish_epoch(self) -> StopReason | None:
        history, settings, loss = self.history, self.settings, self._mean_loss()
        watched = self.validator.mean_loss(self._validation_batch) if self.validator else loss
        diverged = not (isfinite(loss) and self.store.is_finite)
        history.loss.append(loss)
        history.learning_rate.append(self.rate)
        if self.validator:
            history.validation_loss.append(watched)
        if self.hooks.score:
            history.validation_score += [nan] * (history.epochs - 1 - len(history.validation_score))
            # A curve needs only so many points: they thin out as the epochs double.
            stride = power_of_two_below(max(history.epochs // _SCORED_EPOCHS, 1))
            due = not diverged and (history.epochs % stride == 0 or history.epochs == self.epochs)
            history.validation_score.append(self.hooks.score[1]() if due else nan)
        if watched < self.best_loss and not diverged:
            self.best_loss, history.best_epoch = watched, history.epochs
            if history.epochs != self.epochs:  # after the last epoch, the weights themselves are the best
                self.store.snapshot(self.best)
        self.step = 0
        self.learner.state.epochs += 1
        self._report("epoch")
        reasons: dict[StopReason, bool] = {
            "diverged": diverged,
            "loss_goal": settings.loss_goal is not None and loss <= settings.loss_goal,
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
            )
        )

    def _conclude(self, reason: StopReason) -> None:
        history, settings = self.history, self.settings
        compares = settings.keep_best and history.best_epoch and (self.validator or reason == "patience")
        restores = bool(compares) or reason == "diverged" or (bool(self.step) and not self.store.is_finite)
        if restores and (history.best_epoch != history.epochs or self.step or not history.best_epoch):
            self.store.restore(self.best)
        else:
            self.learner.state.version = self.store.version
        why = {
            "epochs": f"Trained for the planned {history.epochs} epoch{'s' * (history.epochs != 1)}.",
            "time": f"The time budget of {settings.max_seconds or 0:g} s ran out in epoch {history.epochs}.",
            "loss_goal": f"The loss reached its goal in epoch {history.epochs}.",
            "patience": f"Stopped early after epoch {history.epochs}: the last {settings.patience} were no better.",
            "stopped": f"Stopped on request in epoch {history.epochs + 1}.",
            "diverged": f"The loss or the weights became NaN or infinite in epoch {history.epochs}. "
            "Lower the learning rate, set clip_norm, or scale the inputs and targets.",
        }[reason]
        best = f"those of the best epoch, {history.best_epoch}" if history.best_epoch else "those that it started with"
        history.stop_reason, history.message = reason, f"{why} The weights are {best if restores else 'the latest'}."

    def _save(self) -> None:
        assert self.hooks.checkpoint is not None
        began, state = perf_counter(), self.learner.state
        self.history.seconds = self.seconds
        counters = {"epochs": state.epochs, "batches": state.batches, "updates": state.updates}
        # As text, the curves of a very long run would outgrow the file's header.
        history = dict(vars(self.history))
        curves = {name: np.array(history.pop(name), np.float64) for name in CURVES}
        position = {"step": self.step, "counters": counters, "history": history, "best_loss": self.best_loss}
        slots = np.empty(state.buffers[OPTIMIZER].nbytes, np.uint8)
        self.learner.runtime.backend.copy(state.buffers[OPTIMIZER], slots)
        self.hooks.checkpoint.write(self._arrays() | curves | {OPTIMIZER: slots}, position)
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
            self.learner.runtime.backend.copy(arrays[OPTIMIZER], self.learner.state.buffers[OPTIMIZER])
            self.store.version += 1
            vars(self.learner.state).update(position["counters"])
            vars(self.history).update(
                position["history"], **{name: arrays[name].tolist() for name in CURVES if name in arrays}
            )
            self.step, self.best_loss = position["step"], position["best_loss"]
