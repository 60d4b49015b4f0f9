"""Choosing the next trial from those so far."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf, isfinite
from typing import Any

import numpy as np

from layerwright.workflows.searching.settings import MAX_TRIALS
from layerwright.workflows.searching.space import Dimension
from layerwright.workflows.searching.trials import LOSS, Trial

_DRAWS = 300
_RANDOM_TRIALS = 8
_ROUND = 4
_CLEAR_GAIN = 0.01


class Proposer(ABC):
    default_trials = 30
    prunes = True

    @abstractmethod
    def propose(self, trials: Sequence[Trial], metric: str, random: np.random.Generator) -> Trial | None:
        """None if there is nothing to try until a running trial has ended, or at all."""


@dataclass
class Parzen(Proposer):
    """Optuna's tree-structured Parzen estimator."""

    dimensions: Sequence[Dimension]

    @property
    def prunes(self) -> bool:  # type: ignore[override]
        """Curves of different losses can't be compared."""
        return all(each.name.partition(".")[0] != LOSS for each in self.dimensions)

    def propose(self, trials: Sequence[Trial], metric: str, random: np.random.Generator) -> Trial | None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        space, seed = {each.name: _distribution(each) for each in self.dimensions}, int(random.integers(2**32))
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed))
        # The estimator needs only their order, in which pruned trials come after complete ones and failures last.
        ended = [trial for trial in trials if trial.values and trial.state != "running"]
        ended.sort(key=lambda trial: (trial.cost(metric)[:2], -len(trial.curve), trial.curve[-1:]))
        for rank, trial in enumerate(ended):
            study.add_trial(optuna.create_trial(params=trial.values, distributions=space, value=rank))
        tried = [trial.values for trial in trials]
        for _ in range(_DRAWS):
            drawn = study.ask(space).params
            values = {each.name: _rounded(drawn[each.name], each) for each in self.dimensions}
            if values not in tried:
                return Trial(len(trials) + 1, values)
            study.sampler = optuna.samplers.RandomSampler(int(random.integers(2**32)))
        return None


def _distribution(dimension: Dimension) -> Any:
    from optuna import distributions

    if dimension.choices:
        return distributions.CategoricalDistribution(dimension.choices)
    kind: Any = distributions.IntDistribution if isinstance(dimension.low, int) else distributions.FloatDistribution
    return kind(dimension.low, dimension.high, log=dimension.is_logarithmic)


def _rounded(value: Any, dimension: Dimension) -> Any:
    """To figures that a person would type, as far as the range allows."""
    if not isinstance(value, float):
        return value
    figures = 3 if dimension.high - dimension.low > abs(value) / 10 else 6
    return min(max(float(f"{value:.{figures}g}"), dimension.low), dimension.high)


@dataclass
class _Selection(Proposer):
    columns: tuple[str, ...]

    def _by_inputs(self, trials: Sequence[Trial]) -> dict[frozenset[str], Trial]:
        return {frozenset(self.columns if trial.inputs is None else trial.inputs): trial for trial in trials}

    def _first_new(self, choices: Iterable[frozenset[str]], trials: Sequence[Trial]) -> Trial | None:
        tried = self._by_inputs(trials)
        for inputs in choices:
            if inputs and inputs not in tried:
                return Trial(len(trials) + 1, inputs=tuple(name for name in self.columns if name in inputs))
        return None


class Growing(_Selection):
    """Tries each column alone, then adds one at a time for as long as that clearly lowers the validation loss.

    Each round tries only the few columns that helped most when they were last tried, and the others if those fail.
    """

    default_trials = MAX_TRIALS
    prunes = False

    def propose(self, trials: Sequence[Trial], metric: str, random: np.random.Generator) -> Trial | None:
        tried, lowest = self._by_inputs(trials), inf
        kept: frozenset[str] = frozenset()
        untried, promise = list(self.columns), dict[str, float]()
        while untried:
            size = _ROUND if kept else len(untried)
            choices, untried = {name: kept | {name} for name in untried[:size]}, untried[size:]
            if any(inputs not in tried or tried[inputs].state == "running" for inputs in choices.values()):
                return self._first_new(choices.values(), trials)
            losses = {name: tried[inputs].cost(LOSS)[0] for name, inputs in choices.items()}
            best = min(losses, key=losses.__getitem__)
            promise |= {name: loss - lowest if kept else loss for name, loss in losses.items()}
            if isfinite(losses[best]) and (not kept or losses[best] < lowest - _CLEAR_GAIN * abs(lowest)):
                if not kept:
                    # What a column gained alone is measured from the worst of them.
                    worst = max(filter(isfinite, losses.values()))
                    promise = {name: loss - worst for name, loss in losses.items()}
                kept, lowest = choices[best], losses[best]
                untried = sorted((name for name in self.columns if name not in kept), key=promise.__getitem__)
        return None


class Genetic(_Selection):
    """After a random population, each trial crosses two of the best so far, and mutates about one column."""

    @property
    def default_trials(self) -> int:  # type: ignore[override]
        return 5 * self._population

    @property
    def _population(self) -> int:
        return min(max(len(self.columns), 8), 40)

    def propose(self, trials: Sequence[Trial], metric: str, random: np.random.Generator) -> Trial | None:
        complete = {inputs: trial for inputs, trial in self._by_inputs(trials).items() if trial.state == "complete"}
        ranked = sorted(complete, key=lambda inputs: complete[inputs].cost(metric))[: self._population]
        genes, count = np.array([[name in inputs for name in self.columns] for inputs in ranked]), len(self.columns)

        def children() -> Iterator[frozenset[str]]:
            for draw in range(_DRAWS):
                child = random.random(count) < 0.5
                if ranked and len(trials) >= self._population and draw < _DRAWS / 2:
                    # Each parent is the better of two.
                    mother, father = genes[random.integers(len(ranked), size=(2, 2)).min(axis=1)]
                    child = np.where(child, mother, father) ^ (random.random(count) < 1 / count)
                yield frozenset(name for name, kept in zip(self.columns, child, strict=True) if kept)

        return self._first_new(children(), trials)
