"""Finding the inputs for which a model's outputs are best: one point for one goal, a Pareto front for several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement
from math import comb
from typing import Any, Literal

import numpy as np

from layerwright.core.errors import PropertyError
from layerwright.core.seeds import checked_seed
from layerwright.data import TableSource
from layerwright.data.options import counted, option, shown
from layerwright.model import Model
from layerwright.model.model import log_notes
from layerwright.tasks.views import Chart, Listing, Trace
from layerwright.workflows.analysis.findings import Cell, Finding, OnStep, check_count
from layerwright.workflows.analysis.formulas import Linear, read_conditions, read_sum
from layerwright.workflows.analysis.region import OUTPUT_TOLERANCE, Infeasible, Limits, Region
from layerwright.workflows.analysis.solver import Solver
from layerwright.workflows.analysis.surface import Surface, cell_of, number_of, value_of
from layerwright.workflows.names import Names, names_of

MAX_GOALS = 6
MAX_CONSTRAINTS = 200

_PATIENCE, _FRONT_PATIENCE = 40, 10
_SOFTNESS = 0.01
_TIE_BREAK = 1e-3
_LISTED_OUTPUTS = 10


@dataclass(frozen=True, eq=False)
class Goal:
    aim: Literal["minimize", "maximize", "reach"]
    formula: Linear
    spread: float
    target: float = 0.0

    def value(self, values: np.ndarray) -> np.ndarray:
        return values @ self.formula.weights + self.formula.constant

    def loss(self, values: np.ndarray) -> np.ndarray:
        gap = (self.value(values) - self.target) / self.spread
        return {"minimize": gap, "maximize": -gap, "reach": np.abs(gap)}[self.aim]


@dataclass(frozen=True, eq=False, repr=False)
class Optimum(Finding):
    """Each of `points` holds the goals' values, the outputs and the inputs, by name. One goal gives one point.

    `reached` is false if no point comes near every value that was to be reached.
    """

    goals: tuple[str, ...]
    points: list[dict[str, Cell]]
    reached: bool

    def __getitem__(self, name: str) -> Any:
        """The value in the first point."""
        return self.points[0][name]

    @property
    def title(self) -> str:
        if len(self.points) == 1:
            return "The best inputs found" if self.reached else "The nearest inputs found"
        return f"Pareto front: {counted(len(self.points), 'point')}"

    def spell(self, number: float | None) -> str:
        return "" if number is None else f"{number:.0f}" if 1e6 <= abs(number) < 1e15 else f"{number:.6g}"

    def table(self) -> tuple[tuple[str, ...], list[tuple[Cell, ...]]]:
        return tuple(self.points[0]), [tuple(point.values()) for point in self.points]

    def listing(self) -> Listing:
        """A lone point reads better down the page."""
        wide = super().listing()
        if len(self.points) > 1:
            return wide
        return Listing(wide.title, ("name", "value"), tuple(zip(wide.header, wide.rows[0], strict=True)))

    def view(self) -> Chart | None:
        """The first two goals."""
        columns: list[list[Any]] = [[point[goal] for point in self.points] for goal in self.goals[:2]]
        if len(self.points) == 1 or not all(isinstance(values[0], int | float) for values in columns):
            return None
        trace = Trace("Best trade-offs", columns[0], columns[1], 0, "joined" if len(self.goals) == 2 else "dots")
        return Chart("Pareto front", self.goals[0], self.goals[1], (trace,))


def optimize(
    model: Model,
    *,
    minimize: Names = None,
    maximize: Names = None,
    reach: Mapping[str, object] | None = None,
    bounds: Mapping[str, Sequence[object]] | None = None,
    fixed: Mapping[str, object] | None = None,
    constraints: Names = None,
    whole: Names = None,
    continuous: Names = None,
    like: TableSource = None,
    row: int | None = None,
    vary: Names = None,
    points: int = 20,
    seed: int = 0,
    on_step: OnStep | None = None,
    **reading: Any,
) -> Optimum:
    """Searches the inputs of a table model, by default within the training range. Raises Infeasible.

    A goal is an output, such as `strength` or `probability_yes`, an input, or a linear sum of them; `constraints`
    compare such sums, as in `water <= 0.6 * cement`. `bounds` gives a number's lowest and highest value, None for that
    of training, or a category's allowed values. With `like`, inputs that aren't named in `vary` or `bounds` keep
    their values in that data's `row`, counted from 1, or else typical ones. `points` is the most that a front has.
    """
    seed = checked_seed(seed)
    check_count("points", points, 2, 200)
    surface, source = Surface(model), None
    bounds = bounds or {}
    held: dict[int, float] = {}
    if like is not None:
        table, moving = model.read(like, **reading), set(map(surface.index, [*names_of(vary), *bounds]))
        base, source = surface.typical(table) if row is None else surface.point(table, row), table.path
        held = {index: value for index, value in enumerate(base.tolist()) if index not in moving}
    elif vary or row is not None:
        raise PropertyError(f"vary and row need {option('like')}: data that gives the other inputs their values.")
    for name, cell in (fixed or {}).items():
        held[surface.index(name)] = value_of(surface.inputs[surface.index(name)], cell)
    region = Region.of(surface, bounds, held, names_of(whole), names_of(continuous))
    if not region.free.size:
        raise PropertyError("Every input is fixed, so there is nothing to search. Let at least one vary.")
    goals = _read_goals(region, names_of(minimize), names_of(maximize), reach or {})
    if len(texts := names_of(constraints)) > MAX_CONSTRAINTS:
        raise PropertyError(f"There are {len(texts):,} constraints, above the limit of {MAX_CONSTRAINTS}.")
    names = [*surface.names, *surface.outputs]
    limits = region.limits([condition for text in texts for condition in read_conditions(text, names)])
    found = _search(Solver(region, limits, seed), limits, goals, points, on_step or (lambda share: None))
    missed = _missed_targets(goals, found)
    notes = (*region.notes, *missed, *_doubts(region, found))
    log_notes(notes)
    described, titles = _describe(region, goals, limits, found), tuple(goal.formula.text for goal in goals)
    return Optimum(titles, described, not missed, notes=notes, source=source)


def _read_goals(region: Region, minimize: list[str], maximize: list[str], reach: Mapping[str, object]) -> list[Goal]:
    names = [*region.surface.names, *region.surface.outputs]

    def goal(aim: Any, text: str, target: float = 0.0) -> Goal:
        formula = read_sum(text, names)
        return Goal(aim, formula, region.spread(formula), target)

    goals = [
        *(goal("minimize", text) for text in minimize),
        *(goal("maximize", text) for text in maximize),
        *(goal("reach", text, number_of(text, target)) for text, target in reach.items()),
    ]
    if not 0 < len(goals) <= MAX_GOALS:
        raise PropertyError(
            f"Give from 1 to {MAX_GOALS} goals, with minimize, maximize or reach."
            f" The outputs are {', '.join(list(region.surface.outputs)[:20])}."
        )
    if len({goal.formula.weights.tobytes() for goal in goals}) < len(goals):
        raise PropertyError("Two goals are about the same thing. Keep one of them.")
    return goals


def _search(solver: Solver, limits: Limits, goals: Sequence[Goal], count: int, on_step: OnStep) -> np.ndarray:
    """Rows of inputs and outputs, in order of the first goal."""

    def losses(values: np.ndarray) -> np.ndarray:
        return np.column_stack([goal.loss(values) for goal in goals])

    def alone(goal: Goal, values: np.ndarray) -> np.ndarray:
        """Of points that are equally good for this goal, the best for the others."""
        return goal.loss(values) + _TIE_BREAK * (losses(values).sum(axis=1) - goal.loss(values))

    def compromise(origin: np.ndarray, spans: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Nearly the worst of the goals, which unlike their sum also finds the hollows of a front."""
        gaps = losses(values) / spans - origin
        return _SOFTNESS * np.logaddexp.reduce(gaps / _SOFTNESS, axis=1) + _TIE_BREAK * gaps.sum(axis=1)

    if len(goals) > 1 and all(goal.aim == "reach" for goal in goals):
        together = solver.minimise(lambda values: np.linalg.norm(losses(values), axis=1), _PATIENCE)[None]
        if losses(together).max() <= OUTPUT_TOLERANCE and not limits.misses(together).any():
            return together
    found, steps = [], count if len(goals) > 1 else 1
    for goal in goals:
        found.append(solver.minimise(partial(alone, goal), _PATIENCE))
        _require_kept(limits, found[0])
        on_step(len(found) / max(steps, len(goals)))
    ends = losses(np.array(found))
    spans = np.ptp(ends, axis=0).clip(OUTPUT_TOLERANCE)
    planned, tried = [mixture @ ends / spans for mixture in _mixtures(len(goals), count)], list(ends / spans)
    while True:
        kept = np.array([values for values in found if not limits.misses(values).any()])
        front = kept[_undominated(losses(kept) / spans)[:count]]
        origin = planned.pop(0) if planned else _widest_gap(losses(front) / spans, np.array(tried))
        if len(front) == count or origin is None or len(tried) >= 2 * count:
            return front[np.argsort(goals[0].value(front), kind="stable")]
        tried.append(origin)
        found.append(solver.minimise(partial(compromise, origin, spans), _FRONT_PATIENCE))
        on_step(len(front) / steps)


def _widest_gap(front: np.ndarray, tried: np.ndarray) -> np.ndarray | None:
    """Of the places half-way between two points, the farthest from all that is known, unless none is far."""
    first, second = np.triu_indices(len(front), 1)
    middles, known = (front[first] + front[second]) / 2, np.vstack([front, tried])
    # A search from a place runs along the diagonal, so only the distance across that counts.
    distances = np.min([(middles - place).std(axis=1) for place in known], axis=0)
    return middles[distances.argmax()] if distances.max(initial=0) > _SOFTNESS else None


def _mixtures(goals: int, most: int) -> np.ndarray:
    """The finest even grid of shares that add up to 1 which has at most `most` points, without its corners."""
    parts = max((parts for parts in range(1, most) if comb(parts + goals - 1, parts) <= most), default=1)
    picks = [pick for pick in combinations_with_replacement(range(goals), parts) if len(set(pick)) > 1]
    return np.array([np.bincount(pick, minlength=goals) for pick in picks]) / parts


def _undominated(losses: np.ndarray) -> list[int]:
    """The rows that no other beats in every column. Of rows that are nearly alike, the first stays."""
    gaps = losses[:, None] - losses[None]
    beaten = ((gaps >= 0).all(axis=2) & (gaps > 0).any(axis=2)).any(axis=1)
    kept: list[int] = []
    for index in np.flatnonzero(~beaten).tolist():
        if not (gaps[index, kept] > -OUTPUT_TOLERANCE).all(axis=1).any():
            kept.append(index)
    return kept


def _require_kept(limits: Limits, values: np.ndarray) -> None:
    misses = limits.misses(values) * limits.spreads
    if missed := [f"{shown(text)} by {miss:.4g}" for text, miss in zip(limits.texts, misses, strict=True) if miss]:
        raise Infeasible(
            f"No inputs were found that satisfy the bounds and constraints. The nearest miss {', '.join(missed)}."
        )


def _missed_targets(goals: Sequence[Goal], found: np.ndarray) -> list[str]:
    wanted = [goal for goal in goals if goal.aim == "reach"]
    near = np.array([goal.loss(found) <= OUTPUT_TOLERANCE for goal in wanted]).reshape(len(wanted), len(found))
    notes = [
        f"{shown(goal.formula.text)} doesn't reach {goal.target:.6g} within the bounds and constraints."
        f" The nearest found is {goal.value(found)[goal.loss(found).argmin()]:.6g}."
        for goal, hits in zip(wanted, near, strict=True)
        if not hits.any()
    ]
    return notes or ([] if near.all(axis=0).any() else ["No inputs were found that reach all the values at once."])


def _doubts(region: Region, found: np.ndarray) -> list[str]:
    outputs = zip(region.surface.outputs.items(), found[:, len(region.low) :].T, strict=True)
    return [
        f"{shown(name)} goes beyond anything in the training data ({low:.6g} to {high:.6g}), so the model may be wrong"
        " there. Narrow the bounds, or check the result by measuring it."
        for (name, (low, high)), values in outputs
        if max(low - values.min(), values.max() - high) > OUTPUT_TOLERANCE * (high - low)
    ]


def _describe(region: Region, goals: Sequence[Goal], limits: Limits, found: np.ndarray) -> list[dict[str, Cell]]:
    """The goals first, then outputs, free inputs and fixed ones. Of many classes, only those that were named."""
    surface, count = region.surface, len(region.low)
    columns: dict[str, list[Cell]] = {goal.formula.text: goal.value(found).tolist() for goal in goals}
    named = np.count_nonzero([*limits.weights, *(goal.formula.weights for goal in goals)], axis=0)
    for index, name in enumerate(surface.outputs, count):
        if named[index] or len(surface.outputs) <= _LISTED_OUTPUTS:
            columns[name] = found[:, index].tolist()
    inputs = np.where(np.isnan(region.low), np.nan, found[:, :count])
    for index in sorted(range(count), key=lambda index: not region.low[index] < region.high[index]):
        columns[surface.names[index]] = [cell_of(surface.inputs[index], value) for value in inputs[:, index]]
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
