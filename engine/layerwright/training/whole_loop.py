"""Training on all rows at once, with a second-order optimiser. Batch size, shuffling and schedule play no part."""

from collections.abc import Sequence
from math import isfinite

import numpy as np

from layerwright.core.errors import DataError, PropertyError
from layerwright.losses import Loss
from layerwright.optimizers.second_order import Memory, SecondOrder
from layerwright.training.dataset import Dataset
from layerwright.training.history import History
from layerwright.training.loop import Loop
from layerwright.training.objective import NetworkObjective
from layerwright.training.steps import StopRequested

_PREFIX = "second_order_"


class WholeLoop(Loop):
    default_epochs = 100

    def _set_up(self, losses: Sequence[Loss]) -> None:
        settings, optimizer, state = self.settings, self.settings.optimizer, self.state
        assert isinstance(optimizer, SecondOrder)
        if not isinstance(self.data, Dataset):
            raise DataError(
                f"{optimizer.kind} needs the same rows in memory at every step, and these samples come as a stream,"
                " a batch at a time. Use adam."
            )
        if settings.l1:
            raise PropertyError(f"{optimizer.kind} needs a smooth loss, and l1 has a corner at zero. Use l2.")
        if (precision := self.runtime.compute.precision) not in ("auto", "fp32"):
            raise PropertyError(f"{optimizer.kind} trains in fp32, not {precision}. Choose the precision auto or fp32.")
        self.optimizer, self.memory, self._is_moving = optimizer, Memory(), False
        self.objective = NetworkObjective(self.runtime, self.data, losses, settings.l2, self._check_stop)
        optimizer.require_suitable(self.objective)
        self.losses, self._step_seconds = np.zeros(optimizer.steps_per_epoch), 1.0
        # What a first-order optimiser remembers of these weights is about to be useless.
        state.buffers, state.optimizer = {}, None

    def run(self, resume: bool) -> History:
        # Loads SciPy's own BLAS, which can only then be limited.
        import scipy.linalg  # noqa: F401
        from threadpoolctl import threadpool_limits

        with threadpool_limits(self.runtime.placement.threads, "blas"), np.errstate(all="ignore"):
            return super().run(resume)

    def _load_kernels(self) -> None:
        self.weights = self.objective.weights
        self.value = self.optimizer.first_value(self.objective, self.weights)

    @property
    def _validation_batch(self) -> int:
        return self.objective.batch

    def _check_stop(self) -> None:
        if self._is_moving and self.hooks.should_stop():
            raise StopRequested

    def _train_steps(self, wanted: int) -> None:
        """One step at a time: each is long enough."""
        read, self._is_moving = self.objective.rows_read, True
        try:
            move = isfinite(self.value) and self.optimizer.move(self.objective, self.weights, self.value, self.memory)
            if move:
                self.weights, self.value, self.rate = move
            self.has_converged, self.losses[self.step] = not move, self._mean_loss()
            self.step += 1
            self.history.samples += self.objective.rows_read - read
        except StopRequested:
            self._was_asked_to_stop = True
        finally:
            self._is_moving = False
            self.objective.set_weights(self.weights)

    def _mean_loss(self) -> float:
        return self.value - self.objective.penalty(self.weights)

    def _optimizer_arrays(self) -> dict[str, np.ndarray]:
        return {_PREFIX + name: array for name, array in self.memory.items()}

    def _restore_optimizer(self, arrays: dict[str, np.ndarray]) -> None:
        self.memory = {name.removeprefix(_PREFIX): arrays[name] for name in arrays if name.startswith(_PREFIX)}
