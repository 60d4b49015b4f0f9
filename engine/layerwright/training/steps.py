"""Runs batches through a network's plans: to train, to measure the loss, and to read gradients."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, Literal

import numpy as np

from layerwright.compiler.layout import GRADIENTS, OPTIMIZER
from layerwright.compiler.requests import GRADIENT_SCALE, LOSS, ROWS, SEED, Step, Update, scalar_buffer
from layerwright.core.shapes import ceil_div
from layerwright.losses import Loss
from layerwright.network.capacity import require_room
from layerwright.network.runtime import Runnable, Runtime
from layerwright.network.summary import lasting_training_bytes, update_for
from layerwright.training.dataset import Dataset, Epoch, Piece
from layerwright.training.settings import TrainingSettings
from layerwright.training.streams import Streamed

Action = Literal["evaluate", "accumulate"] | Update
Data = Dataset | Streamed

# About 50 ms of work, counting what a step costs apart from its products.
_CHUNK_FLOPS, _STEP_FLOPS = 4 * 10**9, 10**6


class StopRequested(Exception):
    """Ends a validation pass or a second-order step that is under way, which may take many seconds."""


class Stepper:
    """One data set on one network, with its plans at hand."""

    def __init__(
        self, runtime: Runtime, data: Data, losses: Sequence[Loss], action: Action, recompute: bool = False
    ) -> None:
        self.runtime, self.data, self.losses = runtime, data, tuple(losses)
        self.action, self.recompute = action, recompute
        self._plans: dict[Any, Runnable] = {}

    def plan(self, rows: int, data: Dataset | None = None) -> Runnable:
        data = data or self.data.example
        if (shapes := (rows, data.fed, data.target_kinds)) not in self._plans:
            self._plans[shapes] = self.runtime.plan(Step(*shapes, self.losses, self.action, self.recompute))
        return self._plans[shapes]

    def run(self, piece: Piece, losses: np.ndarray, scalars: dict[str, np.ndarray] | None = None) -> None:
        """One step for each element of `losses`, which receives its loss."""
        buffers = {**piece.data.resident, ROWS: piece.rows, LOSS: losses, **(scalars or {})}
        self.runtime.run(self.plan(piece.batch, piece.data), buffers, len(losses))

    def load(self, epoch: Epoch) -> None:
        """Compiles or loads the kernels that this epoch will need."""
        for piece in epoch.samples():
            if not self.plan(piece.batch, piece.data).lowered.is_loaded:
                self.run(piece, np.zeros(0, np.float32))

    def mean_loss(self, batch_size: int, should_stop: Callable[[], bool] = bool) -> float:
        """Raises StopRequested if asked to in the course of a long pass."""
        with closing(self.data.epoch(batch_size, None)) as epoch:
            losses = np.empty(len(epoch.sizes), np.float32)
            chunk = ceil_div(_CHUNK_FLOPS, self.plan(int(epoch.sizes[0])).lowered.plan.flops + _STEP_FLOPS)
            for first in range(0, len(losses), chunk):
                if first and should_stop():
                    raise StopRequested
                for piece in epoch.pieces(first, min(first + chunk, len(losses))):
                    self.run(piece, losses[piece.first : piece.stop])
        return weighted_mean(losses, epoch.sizes)


def weighted_mean(losses: np.ndarray, sizes: np.ndarray) -> float:
    with np.errstate(invalid="ignore"):
        return float((losses * sizes).sum() / sizes.sum())


class Learner:
    """Trains on batches, and keeps the optimiser's state from one call of `fit` to the next."""

    def __init__(
        self, runtime: Runtime, data: Data, losses: Sequence[Loss], settings: TrainingSettings, seed: int
    ) -> None:
        self.runtime, self.settings, self.seed, self.state = runtime, settings, seed, runtime.training
        self.update, self.accumulates = update_for(settings), settings.accumulate > 1
        self.stepper = Stepper(
            runtime, data, losses, "accumulate" if self.accumulates else self.update, settings.recompute
        )
        layout, optimizer, state = runtime.store.layout, settings.optimizer, runtime.training
        lasting = lasting_training_bytes(layout, optimizer, self.accumulates)
        advice = " To keep the effect of a large batch, set accumulate; recompute also saves memory."
        require_room(
            runtime,
            lambda rows: lasting + self.stepper.plan(rows).lowered.nbytes,
            min(settings.batch_size, data.rows),
            "Training",
            advice,
        )
        if (state.optimizer, state.version) != (optimizer.slots, runtime.store.version):
            state.buffers = {}
            state.buffers[OPTIMIZER] = runtime.backend.zeros(len(optimizer.slots) * layout.trained_bytes)
            state.optimizer, state.updates = optimizer.slots, 0
        state.buffers[GRADIENTS] = runtime.backend.zeros(self.accumulates * layout.trained_bytes)
        state.version = -1

    def train(self, piece: Piece, losses: np.ndarray, rates: np.ndarray) -> None:
        """When accumulating, this only adds to the gradients."""
        state, steps = self.state, len(losses)
        numbers = np.arange(state.batches, state.batches + steps, dtype=np.uint64)
        scalars = {
            SEED: (numbers * np.uint64(0x9E3779B1) + np.uint64(self.seed * 0x7F4A7C15 % 2**32)).astype(np.uint32)
        }
        self.stepper.run(piece, losses, scalars if self.accumulates else scalars | self._optimizer_scalars(rates))
        state.batches += steps

    def apply_accumulated(self, rows: int, rate: float) -> None:
        scalars = self._optimizer_scalars(np.array([rate])) | {GRADIENT_SCALE: np.array([1 / rows], np.float32)}
        self.runtime.run(self.runtime.plan(self.update), scalars)

    def _optimizer_scalars(self, rates: np.ndarray) -> dict[str, np.ndarray]:
        numbers = np.arange(self.state.updates + 1, self.state.updates + 1 + len(rates), dtype=np.float64)
        self.state.updates += len(rates)
        columns = self.settings.optimizer.step_scalars(numbers, rates)
        return {scalar_buffer(index): column.astype(np.float32) for index, column in enumerate(columns)}


def batch_gradients(
    runtime: Runtime, data: Dataset, losses: Sequence[Loss], recompute: bool
) -> tuple[float, dict[str, np.ndarray]]:
    """With all rows as one batch."""
    store, loss = runtime.store, np.empty(1, np.float32)
    step = Step(data.rows, data.fed, data.target_kinds, tuple(losses), "accumulate", recompute)
    streams = {ROWS: np.arange(data.rows, dtype=np.int32), SEED: np.zeros(1, np.int32), LOSS: loss}
    sums = runtime.gradient_sums(step, {**data.resident, **streams})
    tensors = {name: (store.layout.specs[name].tensor, offset) for name, offset in store.layout.trained.items()}
    return float(loss[0]), {
        name: sums[offset : offset + tensor.nbytes].view(np.float32).reshape(tensor.shape) / data.rows
        for name, (tensor, offset) in tensors.items()
    }
