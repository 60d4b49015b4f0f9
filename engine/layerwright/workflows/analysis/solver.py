"""Finds the least of a function of a model's inputs and outputs: sampling, differential evolution, then polishing."""

import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from layerwright.tasks.base import blocks
from layerwright.workflows.analysis.region import Limits, Region

Objective = Callable[[np.ndarray], np.ndarray]
"""From rows of inputs and then outputs to a loss for each, which spreads over about 1."""

_SAMPLES = 4096
_POPULATION = 64
_PROGRESS = 1e-6
_PENALTY = 1e6
_HAIR = 1e-4
_SWEEP_STEPS = 33
_SWEEPS = 8
# The network computes in FP32: differences need long steps, and conditions a margin against its rounding.
_STEP = 1e-3
_MARGIN = 1e-6


class Solver:
    """It searches over genes: the free inputs, less one for each equality, which follows from the others."""

    def __init__(self, region: Region, limits: Limits, seed: int) -> None:
        self._region, self._limits, self._random = region, limits, np.random.default_rng(seed)
        corners = region.corners(limits, self._random)
        pivots, self._equations = _eliminate(region, region.on_inputs(limits))
        kept = np.setdiff1d(np.arange(len(region.free)), pivots)
        self._genes, self._pivots, self._kept = region.free[kept], region.free[pivots], kept
        self._low, self._high = region.low[self._genes], region.high[self._genes]
        self._whole = region.whole[self._genes]
        self._pool = self._sample(corners[:, kept])
        self._pool_values = self.values(self._pool)

    def minimise(self, objective: Objective, patience: int) -> np.ndarray:
        """The inputs and outputs of the best point found, which misses the limits least if none keeps them.

        Evolution ends after `patience` generations without progress. Each call starts from what earlier ones found.
        """

        def loss(genes: np.ndarray) -> np.ndarray:
            return self._penalised(objective, self.values(genes))

        order = np.argsort(self._penalised(objective, self._pool_values), kind="stable")
        best = self._pool[order[0]]
        if len(self._genes):
            best = self._sweep(loss, self._evolve(loss, self._pool[order[:_POPULATION]], patience))
            both = np.array([best, self._descend(objective, best)])
            # A value that stops a hair short of its bound looks like a finding, so the bound is preferred.
            shares = (both - self._low) / (self._high - self._low)
            snapped = np.where(shares < _HAIR, self._low, np.where(shares > 1 - _HAIR, self._high, both))
            losses = loss(finalists := np.vstack([snapped, both]))
            best = finalists[np.argmin(losses - _PROGRESS * np.array([1, 1, 0, 0]))]
        values = self.values(best[None])
        self._pool, self._pool_values = np.vstack([self._pool, best]), np.vstack([self._pool_values, values])
        return values[0]

    def values(self, genes: np.ndarray) -> np.ndarray:
        """Inputs, then outputs. An input that is fixed as missing is 0 here, as no sum may use it."""
        return np.vstack(
            [self._evaluate(self._places(genes[part])) for part in blocks(len(genes), 4 * len(self._region.low))]
        )

    def _evaluate(self, places: np.ndarray) -> np.ndarray:
        points = self._region.points(places)
        return np.hstack([np.nan_to_num(points), self._region.surface(points)])

    def _places(self, genes: np.ndarray) -> np.ndarray:
        """Always within bounds, and whole where asked; that can break an equality, which then counts as missed."""
        region = self._region
        places = np.tile(region.low, (len(genes), 1))
        places[:, self._genes] = genes = np.where(self._whole, genes.round(), genes).clip(self._low, self._high)
        places[:, self._pivots] = self._equations[:, -1] - genes @ self._equations[:, self._kept].T
        return np.where(region.whole, places.round(), places).clip(region.low, region.high)

    def _penalised(self, objective: Objective, values: np.ndarray) -> np.ndarray:
        """Any point that keeps the limits is better than any that doesn't."""
        missed = self._limits.misses(values).sum(axis=1)
        return np.where(missed > 0, _PENALTY + missed, objective(values).clip(None, _PENALTY - 1))

    def _sample(self, corners: np.ndarray) -> np.ndarray:
        """Mixtures of corners satisfy linear conditions that points drawn at random would almost never meet."""
        margin = self._whole / 2
        drawn = [self._random.uniform(self._low - margin, self._high + margin, (_SAMPLES, len(self._genes)))]
        if len(corners):
            drawn += [corners, self._random.dirichlet(np.full(len(corners), 0.3), _SAMPLES // 2) @ corners]
        return self._places(np.vstack(drawn))[:, self._genes]

    def _evolve(self, loss: Objective, population: np.ndarray, patience: int) -> np.ndarray:
        from scipy.optimize import differential_evolution

        history: list[float] = []

        def has_stalled(intermediate_result: Any) -> bool:
            history.append(intermediate_result.fun)
            return len(history) > patience and history[-patience] - history[-1] < _PROGRESS

        result = differential_evolution(
            lambda genes: loss(genes.T),
            np.column_stack([self._low, self._high]),
            strategy="randtobest1bin",
            maxiter=8 * patience,
            tol=0,
            recombination=0.9,
            seed=self._random,
            callback=has_stalled,
            polish=False,
            init=population,
            updating="deferred",
            integrality=self._whole,
            vectorized=True,
        )
        return result.x

    def _sweep(self, loss: Objective, best: np.ndarray) -> np.ndarray:
        """Tries each gene by itself across its range. Evolution is slow to try every category, and to touch a bound."""
        for _ in range(_SWEEPS):
            tried = [self._alternatives(gene, value) for gene, value in enumerate(best)]
            genes, values = np.repeat(np.arange(len(best)), list(map(len, tried))), np.concatenate(tried)
            trials = np.tile(best, (len(genes) + 1, 1))
            trials[np.arange(len(genes)), genes] = values
            losses = loss(trials)
            better = np.argsort(losses[:-1], kind="stable")[: np.sum(losses[:-1] < losses[-1] - _PROGRESS / 10)]
            if not better.size:
                break
            # The best change of each gene, one upon another, for as long as that helps.
            changes = better[np.sort(np.unique(genes[better], return_index=True)[1])]
            stacked = np.tile(best, (len(changes), 1))
            for count, change in enumerate(changes):
                stacked[count:, genes[change]] = values[change]
            best = stacked[np.argmin(loss(stacked))]
        return best

    def _alternatives(self, gene: int, value: float) -> np.ndarray:
        low, high = self._low[gene], self._high[gene]
        if self._genes[gene] in self._region.levels:
            return np.arange(high + 1)
        grid = np.linspace(low, high, _SWEEP_STEPS)
        return np.unique(np.round([*grid, value - 1, value + 1]).clip(low, high)) if self._whole[gene] else grid

    def _descend(self, objective: Objective, best: np.ndarray) -> np.ndarray:
        """SLSQP on the continuous inputs, each scaled to run from 0 to 1. It settles on limits, and follows them."""
        from scipy.optimize import minimize

        region, limits, start = self._region, self._limits, self._places(best[None])[0]
        moving = region.free[~region.whole[region.free]]
        if not moving.size:
            return best
        low, span = region.low[moving], (region.high - region.low)[moving]
        steps = _STEP * np.vstack([np.zeros(len(moving)), np.eye(len(moving)), -np.eye(len(moving))])

        @lru_cache(1)
        def around(shares: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
            """The objective and each limit's sum, and their slopes, from one batch."""
            places = np.tile(start, (len(steps), 1))
            places[:, moving] = low + span * (np.nan_to_num(shares) + steps)
            values = self._evaluate(places)
            sums = np.column_stack([objective(values), values @ limits.weights.T])
            ahead, behind = np.split(sums[1:], 2)
            return sums[0], np.ascontiguousarray((ahead - behind).T / (2 * _STEP))

        def constraint(kind: str, rows: np.ndarray, ends: np.ndarray, sign: int) -> dict[str, Any]:
            return {
                "type": kind,
                "fun": lambda shares: sign * (around(tuple(shares))[0][1:][rows] - ends[rows]),
                "jac": lambda shares: sign * around(tuple(shares))[1][1:][rows],
            }

        on_outputs = limits.weights[:, len(start) :].any(axis=1)
        moved, equal = on_outputs | limits.weights[:, moving].any(axis=1), limits.low == limits.high
        margins = np.where(on_outputs, _MARGIN, 0)
        with warnings.catch_warnings(action="ignore"):
            result = minimize(
                lambda shares: (around(tuple(shares))[0][0], around(tuple(shares))[1][0]),
                (start[moving] - low) / span,
                jac=True,
                method="SLSQP",
                bounds=[(0, 1)] * len(moving),
                constraints=[
                    constraint("eq", moved & equal, limits.low, 1),
                    constraint("ineq", moved & ~equal & np.isfinite(limits.low), limits.low + margins, 1),
                    constraint("ineq", moved & ~equal, limits.high - margins, -1),
                ],
                options={"maxiter": 50, "ftol": 1e-9},
            )
        start[moving] = low + span * np.nan_to_num(result.x).round(12)
        return start[self._genes]


def _eliminate(region: Region, own: Limits) -> tuple[np.ndarray, np.ndarray]:
    """Solves each equality for one free input: their places, and a row for each of weights and then the right side."""
    free, equal = region.free, own.low == own.high
    rows, spans = np.column_stack([own.weights[equal], own.low[equal]]), (region.high - region.low)[free]
    pivots, solved = [], []
    for index, row in enumerate(rows):
        reach = np.abs(row[:-1]) * spans
        if not (usable := reach > 1e-9).any():
            continue  # It follows from the earlier ones.
        # A continuous input can take whatever is left. Of whole ones, that with the least weight most often can.
        continuous = usable & ~region.whole[free]
        pivot = (
            np.argmax(reach * continuous) if continuous.any() else np.argmin(np.where(usable, abs(row[:-1]), np.inf))
        )
        row = row / row[pivot]
        rows -= np.outer(rows[:, pivot], row)
        rows[index] = row
        pivots.append(pivot)
        solved.append(index)
    return np.array(pivots, np.int64), rows[solved]
