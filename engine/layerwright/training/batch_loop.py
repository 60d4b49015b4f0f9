"""Training by batches, with a first-order optimiser."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, closing

import numpy as np

from layerwright.compiler.layout import OPTIMIZER
from layerwright.losses import Loss
from layerwright.training.dataset import Epoch
from layerwright.training.loop import Loop
from layerwright.training.steps import Learner, weighted_mean


class BatchLoop(Loop):
    default_epochs = 10

    def _set_up(self, losses: Sequence[Loss]) -> None:
        self.learner = Learner(self.runtime, self.data, losses, self.settings, self.seed)
        # Statistics of a very small batch would be noise.
        self._evens_out = self.runtime.graph.analysis.recording.uses_batch_statistics
        self.epoch = self._next_epoch()
        self.losses = np.zeros(len(self.epoch.sizes), np.float32)
        self._first_plan = self.learner.stepper.plan(int(self.epoch.sizes[0])).lowered
        self._step_seconds = self._first_plan.plan.flops / 5e10 + 1e-5

    def _load_kernels(self) -> None:
        self.learner.stepper.load(self.epoch)

    @property
    def _validation_batch(self) -> int:
        small = self._first_plan.workspace_bytes < 2**18
        return max(self.settings.batch_size, 256) if small else self.settings.batch_size

    def _next_epoch(self) -> Epoch:
        key = (self.seed, self.state.epochs)
        return self.data.epoch(self.settings.batch_size, key, self.settings.shuffle, self._evens_out)

    def _in_epoch(self) -> AbstractContextManager[object]:
        self.epoch = self._next_epoch()
        return closing(self.epoch)

    def _ends_validation(self) -> bool:
        return self.hooks.should_stop()

    def _train_steps(self, wanted: int) -> None:
        settings, first = self.settings, self.step
        stop = min(first + (settings.accumulate if self.learner.accumulates else wanted), len(self.losses))
        rates = settings.optimizer.rate * settings.schedule.factor(self._progress(np.arange(first, stop)))
        for piece in self.epoch.pieces(first, stop):
            self.learner.train(
                piece, self.losses[piece.first : piece.stop], rates[piece.first - first : piece.stop - first]
            )
            self.step = piece.stop
        rows, self.rate = int(self.epoch.sizes[first:stop].sum()), float(rates[-1])
        if self.learner.accumulates:
            self.learner.apply_accumulated(rows, rates[0])
        self.history.samples += rows

    def _mean_loss(self) -> float:
        return weighted_mean(self.losses[: self.step], self.epoch.sizes[: self.step])

    def _optimizer_arrays(self) -> dict[str, np.ndarray]:
        slots = np.empty(self.state.buffers[OPTIMIZER].nbytes, np.uint8)
        self.runtime.backend.copy(self.state.buffers[OPTIMIZER], slots)
        return {OPTIMIZER: slots}

    def _restore_optimizer(self, arrays: dict[str, np.ndarray]) -> None:
        self.runtime.backend.copy(arrays[OPTIMIZER], self.state.buffers[OPTIMIZER])
