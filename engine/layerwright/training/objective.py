"""A network's loss over all training rows, as a function of one vector: what second-order optimisers minimise."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from math import prod

import numpy as np

from layerwright.compiler.requests import LOSS, ROWS, NothingToTrain, Request, Step, trace_for
from layerwright.compiler.sensitivities import ELEMENT, BatchLoss, Residual, gradient_buffer
from layerwright.core.errors import PropertyError
from layerwright.losses import Loss, MeanSquaredError, NormalizedSquaredError
from layerwright.network.capacity import require_room
from layerwright.network.runtime import Runtime
from layerwright.training.dataset import Dataset

SQUARES = (MeanSquaredError, NormalizedSquaredError)

_LARGEST_BATCH = 512
_BATCH_ELEMENTS = 2**20
_BLOCK_ELEMENTS = 2**21


class NetworkObjective:
    """Each call leaves its weights in the network. `between_blocks` may raise, to end a long call."""

    def __init__(
        self, runtime: Runtime, data: Dataset, losses: Sequence[Loss], l2: float, between_blocks: Callable[[], object]
    ) -> None:
        self.runtime, self.data, self.losses, self.l2 = runtime, data, tuple(losses), l2
        self._between_blocks, self.rows_read = between_blocks, 0
        activations = sum(prod(info.shape) for info in runtime.graph.info.values())
        self.batch = min(data.rows, _LARGEST_BATCH, max(1, _BATCH_ELEMENTS // activations))
        layout, written = runtime.store.layout, runtime.plan(self._loss(self.batch)).lowered.plan.step_bytes
        self._specs = {name: layout.specs[name] for name in layout.trained if gradient_buffer(name) in written}
        if not self._specs:
            raise NothingToTrain("There is nothing to train: the output depends on no weights that aren't frozen.")
        require_room(runtime, lambda rows: runtime.plan(self._loss(rows)).lowered.nbytes, self.batch, "Training")
        sizes = [spec.tensor.size for spec in self._specs.values()]
        self._penalised = np.repeat([spec.penalised for spec in self._specs.values()], sizes)
        self.size, self._ends = sum(sizes), np.cumsum(sizes)
        self._block_steps = max(1, _BLOCK_ELEMENTS // self.size)

    @property
    def weights(self) -> np.ndarray:
        return np.concatenate([self.runtime.store.writable(name).ravel() for name in self._specs], dtype=np.float64)

    def set_weights(self, weights: np.ndarray) -> None:
        store = self.runtime.store
        for (name, spec), end in zip(self._specs.items(), self._ends, strict=True):
            store.writable(name).reshape(-1)[:] = weights[end - spec.tensor.size : end]
        store.version += 1

    def penalty(self, weights: np.ndarray) -> float:
        return float(self.penalty_gradient(weights) @ weights / 2) if self.l2 else 0.0

    def penalty_gradient(self, weights: np.ndarray) -> np.ndarray:
        return 2 * self.l2 * self._penalised * weights

    def gradient(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        self._begin_pass(weights)
        value, gradient = self.penalty(weights), self.penalty_gradient(weights)
        epoch = self.data.epoch(self.batch, None)
        for first in range(0, len(epoch.sizes), self._block_steps):
            for piece in epoch.pieces(first, first + self._block_steps):
                losses, rows = self._run(self._loss(piece.batch), {ROWS: piece.rows}, piece.stop - piece.first, True)
                share = piece.batch / self.data.rows
                value += share * float(losses.sum(dtype=np.float64))
                gradient += share * rows.sum(axis=0, dtype=np.float64)
        return value, gradient

    def residual_count(self) -> int:
        return self.data.rows * sum(size for size, _ in self._squares)

    def residuals(self, weights: np.ndarray) -> np.ndarray:
        return np.concatenate([values for values, _ in self._over_residuals(weights, False)], dtype=np.float64)

    def jacobian(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        return (rows for _, rows in self._over_residuals(weights, True))

    def _over_residuals(self, weights: np.ndarray, with_gradients: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A block is one replayed run, with a step for each residual."""
        self._begin_pass(weights)
        count = self.residual_count()
        request = Residual(self._step(1), tuple(factor for _, factor in self._squares), with_gradients)
        for start in range(0, count, self._block_steps):
            numbers = np.arange(start, min(start + self._block_steps, count))
            rows, elements = (each.astype(np.int32) for each in np.divmod(numbers, count // self.data.rows))
            yield self._run(request, {ROWS: rows, ELEMENT: elements}, len(rows), with_gradients)

    @cached_property
    def _squares(self) -> list[tuple[int, float]]:
        """For each output: its size, and what its squared errors are multiplied by in the loss."""
        graph, data, squares = self.runtime.graph, self.data, []
        traced = trace_for(graph, self.runtime.store.layout, data.fed, 1)
        for label, loss, shape in zip(graph.outputs, self.losses, data.output_shapes, strict=True):
            if type(loss) not in SQUARES:
                raise PropertyError(
                    f"levenberg_marquardt minimises squares, and the loss is {loss.kind}."
                    " Use the loss mse or normalized_squared_error, or the optimiser lbfgs, which takes any loss."
                )
            if traced.recording.masks.get(traced.results[label]) is not None:
                raise PropertyError(f"levenberg_marquardt can't fit the padded sequences of {label}. Use lbfgs.")
            squares.append((prod(shape), 1 / (data.rows * prod(shape) * (getattr(loss, "variance", None) or 1))))
        return squares

    def _step(self, batch: int) -> Step:
        return Step(batch, self.data.fed, self.data.target_kinds, self.losses, "evaluate")

    def _loss(self, batch: int) -> BatchLoss:
        return BatchLoss(self._step(batch))

    def _begin_pass(self, weights: np.ndarray) -> None:
        self.set_weights(weights)
        self.rows_read += self.data.rows

    def _run(
        self, request: Request, fed: Mapping[str, np.ndarray], steps: int, with_gradients: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each step's value, and its gradient as a row."""
        self._between_blocks()
        values, specs = np.empty(steps, np.float32), self._specs.items() if with_gradients else ()
        parts = {gradient_buffer(name): np.empty((steps, spec.tensor.size), np.float32) for name, spec in specs}
        self.runtime.run(self.runtime.plan(request), {**self.data.resident, **fed, LOSS: values, **parts}, steps)
        return values, np.hstack([np.empty((steps, 0), np.float32), *parts.values()])
