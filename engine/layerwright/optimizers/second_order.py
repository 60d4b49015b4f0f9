"""Optimisers that use the curvature of the loss. Each step reads all training rows, and is worked out in float64."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from math import inf
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

import numpy as np

from layerwright.core.errors import PropertyError
from layerwright.core.properties import prop
from layerwright.core.shapes import format_bytes
from layerwright.ops import Expr
from layerwright.optimizers.gradient import Optimizer

Memory = dict[str, np.ndarray]
"""What an optimiser carries from one step to the next. It starts empty, and goes into checkpoints."""

MAX_EQUATIONS = 4000
MAX_JACOBIAN_ELEMENTS = 2**26

_MOST_MEMORY_BYTES = 2**31
_LOSS_NOISE, _MOST_IDLE_STEPS = 1e-4, 20
_MOST_BEND = 0.5
_LINE_TRIES = 30
_ENOUGH_FALL, _ENOUGH_FLATTENING = 1e-4, 0.9
_LEAST_DAMPING, _MOST_DAMPING = 1e-16, 1e20


class Objective(Protocol):
    """What is minimised: the loss over all rows plus a penalty, as a function of the unfrozen weights."""

    size: int
    l2: float

    def gradient(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The value too."""

    def penalty(self, weights: np.ndarray) -> float: ...

    def penalty_gradient(self, weights: np.ndarray) -> np.ndarray: ...

    def residual_count(self) -> int:
        """Raises a PropertyError unless the loss is a sum of squares."""

    def residuals(self, weights: np.ndarray) -> np.ndarray:
        """Their squares add up to the loss."""

    def jacobian(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        """The gradient of each residual as a row, in blocks."""


class Move(NamedTuple):
    weights: np.ndarray
    value: float
    rate: float


class SecondOrder(Optimizer):
    """Works on all the weights at once, so it has no slots and no formula for a single one."""

    @property
    def slots(self) -> tuple[str, ...]:
        return ()

    def update(
        self, weight: Expr, gradient: Expr, slots: Sequence[Expr], scalars: Sequence[Expr], decays: bool
    ) -> Sequence[Expr]:
        raise NotImplementedError

    @property
    def steps_per_epoch(self) -> int:
        return 1

    @abstractmethod
    def require_suitable(self, objective: Objective) -> None: ...

    @abstractmethod
    def first_value(self, objective: Objective, weights: np.ndarray) -> float:
        """Measured as `move` measures it. This also loads the kernels that steps need."""

    @abstractmethod
    def move(self, objective: Objective, weights: np.ndarray, value: float, memory: Memory) -> Move | None:
        """Downhill, or None if there is no way left. An exception leaves `memory` fit to try again."""


def _stored(weights: np.ndarray) -> np.ndarray:
    """As the network will hold them."""
    with np.errstate(over="ignore"):
        return weights.astype(np.float32).astype(np.float64)


@Optimizer.registry.register
class Lbfgs(SecondOrder):
    """Limited-memory BFGS on all rows at once, with a line search. For small networks, with any smooth loss."""

    kind = "lbfgs"

    rate: float = prop(1.0, "The step that the line search tries first; 1 is the whole estimate.", gt=0, le=1e6)
    steps: int = prop(20, "Steps that count as one epoch.", ge=1, le=10_000)
    memory: int = prop(30, "How many of the last steps the curvature is estimated from.", ge=1, le=1000)

    @property
    def steps_per_epoch(self) -> int:
        return self.steps

    def require_suitable(self, objective: Objective) -> None:
        if (needed := 16 * self.memory * objective.size) > _MOST_MEMORY_BYTES:
            raise PropertyError(
                f"lbfgs would need {format_bytes(needed)} for {objective.size:,} parameters, above its limit of"
                f" {format_bytes(_MOST_MEMORY_BYTES)}. Lower its memory, make the network smaller, or use adam."
            )

    def first_value(self, objective: Objective, weights: np.ndarray) -> float:
        return objective.gradient(weights)[0]

    def move(self, objective: Objective, weights: np.ndarray, value: float, memory: Memory) -> Move | None:
        if not memory:
            none = np.zeros((0, objective.size))
            memory.update(gradient=objective.gradient(weights)[1], moves=none, changes=none)
            memory.update(lowest=np.array([value]), idle=np.zeros(1))
        if memory["idle"][0] >= _MOST_IDLE_STEPS:
            return None
        gradient = memory["gradient"]
        # If the estimate leads nowhere, straight downhill may.
        for kept in dict.fromkeys([len(memory["moves"]), 0]):
            moves, changes = memory["moves"][:kept], memory["changes"][:kept]
            if found := self._search_line(objective, weights, value, gradient, _direction(gradient, moves, changes)):
                move, memory["gradient"] = found
                moved, change = move.weights - weights, memory["gradient"] - gradient
                if moved @ change > 1e-10 * np.linalg.norm(moved) * np.linalg.norm(change):
                    older = slice(max(0, kept + 1 - self.memory), None)
                    moves, changes = np.vstack([moves[older], moved]), np.vstack([changes[older], change])
                idle = (memory["idle"] + 1) * (move.value >= memory["lowest"])
                memory.update(moves=moves, changes=changes, idle=idle, lowest=np.minimum(memory["lowest"], move.value))
                return move
        return None

    def _search_line(
        self, objective: Objective, weights: np.ndarray, value: float, gradient: np.ndarray, direction: np.ndarray
    ) -> tuple[Move, np.ndarray] | None:
        """Doubles and halves the step until it meets Wolfe's conditions, or else takes the longest that fell enough."""
        slope, short, long, rate, found = gradient @ direction, 0.0, inf, self.rate, None
        for _ in range(_LINE_TRIES if slope < 0 else 0):
            tried = _stored(weights + rate * direction)
            reached, there = objective.gradient(tried)
            # A fall too small to show in FP32 losses still shows in the slopes at both ends (Hager and Zhang).
            flat = abs(there @ direction) < -_ENOUGH_FLATTENING * slope
            allowance = _LOSS_NOISE * abs(value) if flat else _ENOUGH_FALL * rate * slope
            if reached < value + allowance and np.isfinite(there).all():
                short, found = rate, (Move(tried, reached, rate), there)
                if there @ direction >= _ENOUGH_FLATTENING * slope:
                    break
            else:
                long = rate
            rate = 2 * rate if long == inf else (short + long) / 2
        return found


def _direction(gradient: np.ndarray, moves: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """The two-loop recursion: minus the gradient, times the inverse of the curvature that these steps showed."""
    if not len(moves):
        return -gradient / max(1.0, float(np.linalg.norm(gradient)))
    direction, curvatures = -gradient, np.einsum("ij,ij->i", moves, changes)
    shares = np.empty(len(moves))
    for index in reversed(range(len(moves))):
        shares[index] = moves[index] @ direction / curvatures[index]
        direction -= shares[index] * changes[index]
    direction *= curvatures[-1] / (changes[-1] @ changes[-1])
    for move, change, curvature, share in zip(moves, changes, curvatures, shares, strict=True):
        direction += (share - change @ direction / curvature) * move
    return direction


@Optimizer.registry.register
class LevenbergMarquardt(SecondOrder):
    """Damped Gauss-Newton steps on all rows at once, one an epoch. For precise fits of small networks by squares."""

    kind = "levenberg_marquardt"

    rate: float = prop(100.0, "One over the first damping. It adapts at every step.", ge=1e-12, le=1e12)

    def require_suitable(self, objective: Objective) -> None:
        residuals, size = objective.residual_count(), objective.size
        if size > MAX_EQUATIONS and (residuals > MAX_EQUATIONS or residuals * size > MAX_JACOBIAN_ELEMENTS):
            most = MAX_EQUATIONS if residuals > MAX_EQUATIONS else MAX_JACOBIAN_ELEMENTS // residuals
            raise PropertyError(
                f"levenberg_marquardt can train at most {most:,} parameters on {residuals:,} target values, and this"
                f" network has {size:,}. Make it smaller, freeze some layers, or use lbfgs."
            )

    def first_value(self, objective: Objective, weights: np.ndarray) -> float:
        next(objective.jacobian(weights))
        return _measured(objective, weights)[0]

    def move(self, objective: Objective, weights: np.ndarray, value: float, memory: Memory) -> Move | None:
        equations, growth = _NormalEquations(objective, weights), 2.0
        damping = float(memory["damping"][0]) if memory else 1 / self.rate
        while damping < _MOST_DAMPING:
            if equations.factorise(damping):
                step = equations.solve(equations.residuals, equations.penalty)
                foreseen = equations.residuals + equations.times(step)
                tried = _stored(weights + step)
                reached, residuals = _measured(objective, tried)
                fall = value - foreseen @ foreseen - objective.penalty(weights + step)
                # Geodesic acceleration: solving again, for what the straight step missed, bends it along the valley.
                bend = equations.solve(residuals - foreseen, np.zeros_like(step))
                if np.linalg.norm(bend) < _MOST_BEND * np.linalg.norm(step):
                    bent = _stored(tried + bend)
                    reached, tried = min((reached, tried), (_measured(objective, bent)[0], bent), key=itemgetter(0))
                if reached < value:
                    # Nielsen's rule: the better the fall was foreseen, the less damping.
                    agreement = min((value - reached) / fall, 1) if fall > 0 else 1
                    factor = max(1 / 3, 1 - (2 * agreement - 1) ** 3)
                    memory["damping"] = np.array([max(damping * factor, _LEAST_DAMPING)])
                    return Move(tried, reached, 1 / damping)
            damping, growth = damping * growth, 2 * growth
        return None


def _measured(objective: Objective, weights: np.ndarray) -> tuple[float, np.ndarray]:
    residuals = objective.residuals(weights)
    return float(residuals @ residuals) + objective.penalty(weights), residuals


class _NormalEquations:
    """(JᵀJ + damping) step = -Jᵀ residuals. With fewer residuals than weights, it is solved by the smaller JJᵀ."""

    def __init__(self, objective: Objective, weights: np.ndarray) -> None:
        from scipy.linalg.blas import dsyrk

        count, size = objective.residual_count(), objective.size
        self.objective, self.weights, self.is_wide = objective, weights, count < size
        self.residuals, self.penalty = objective.residuals(weights), objective.penalty_gradient(weights) / 2
        self._kept = None
        if count * size <= MAX_JACOBIAN_ELEMENTS:
            kept = np.empty((count, size))
            for part, rows in self._blocks():
                kept[part] = rows
            self._kept = kept
        self.matrix = np.zeros((min(count, size),) * 2, order="F")
        for _, rows in self._blocks():
            self.matrix = dsyrk(1.0, rows.T, 1.0, self.matrix, trans=self.is_wide, overwrite_c=True)

    def _blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """A Jacobian that is too large to keep is made anew each time."""
        start = 0
        for rows in self.objective.jacobian(self.weights) if self._kept is None else [self._kept]:
            yield slice(start, start := start + len(rows)), rows.astype(np.float64, copy=False)

    def times(self, step: np.ndarray) -> np.ndarray:
        return np.concatenate([rows @ step for _, rows in self._blocks()])

    def _transposed_times(self, residuals: np.ndarray) -> Any:
        return sum(residuals[part] @ rows for part, rows in self._blocks())

    def factorise(self, damping: float) -> bool:
        """False if rounding leaves the matrix singular."""
        from scipy.linalg.lapack import dpotrf

        # The penalty's curvature goes on the biases too, where it only damps.
        self._shift, shifted = damping + self.objective.l2, self.matrix.copy("F")
        shifted.flat[:: len(shifted) + 1] += self._shift
        self._factor, failure = dpotrf(shifted, overwrite_a=True, clean=False)
        return not failure

    def solve(self, residuals: np.ndarray, penalty: np.ndarray) -> np.ndarray:
        from scipy.linalg.lapack import dpotrs

        if not self.is_wide:
            return -dpotrs(self._factor, self._transposed_times(residuals) + penalty)[0]
        pull = penalty / self._shift
        return -pull - self._transposed_times(dpotrs(self._factor, residuals - self.times(pull))[0])
