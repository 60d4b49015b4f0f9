"""Where an optimisation may look: bounds, fixed values, whole numbers, categories and linear conditions."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from layerwright.core.errors import LayerwrightError, PropertyError
from layerwright.data.options import option, shown
from layerwright.workflows.analysis.formulas import Condition, Linear
from layerwright.workflows.analysis.surface import Surface, cell_of, value_of

MAX_FREE_INPUTS = 500

TOLERANCE = 1e-9
"""How far a condition may be missed through rounding, as a share of its spread."""
OUTPUT_TOLERANCE = 1e-3
"""How near a network's output must come to count as equal, as a share of its range."""

_STRICT_MARGIN = 1e-7
_CORNERS = 12


class Infeasible(LayerwrightError):
    """No inputs satisfy the bounds and constraints."""


@dataclass(frozen=True, eq=False)
class Limits:
    """`low <= weights @ values <= high`, where values are inputs and then outputs. Each row is scaled by `spreads`."""

    texts: tuple[str, ...]
    weights: np.ndarray
    low: np.ndarray
    high: np.ndarray
    spreads: np.ndarray

    def misses(self, values: np.ndarray) -> np.ndarray:
        sums = values @ self.weights.T
        return (np.maximum(self.low - sums, sums - self.high) - TOLERANCE).clip(0)


@dataclass(eq=False)
class Region:
    """`low` and `high` are equal for a fixed input, and NaN for one that is fixed as missing.

    A category runs through places in its entry in `levels`, which lists the indices that it may take.
    """

    surface: Surface
    low: np.ndarray
    high: np.ndarray
    whole: np.ndarray
    levels: dict[int, np.ndarray]
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        surface: Surface,
        bounds: Mapping[str, Sequence[object]],
        fixed: Mapping[int, float],
        whole: Collection[str],
        continuous: Collection[str],
    ) -> "Region":
        """Whatever is neither bounded nor fixed keeps within the training data."""
        count = len(surface.inputs)
        region = cls(surface, np.zeros(count), np.zeros(count), np.ones(count, bool), {})
        given = {surface.index(name): ends for name, ends in bounds.items()}
        wholes = dict.fromkeys(map(surface.index, whole), True) | dict.fromkeys(map(surface.index, continuous), False)
        for index, variable in enumerate(surface.inputs):
            if index in fixed and index in given:
                raise PropertyError(f"{shown(variable.name)} can't be both fixed and bounded.")
            if variable.kind != "category":
                region.whole[index] = wholes.get(index, variable.whole) and index not in fixed
                region._bound_number(index, _listed(given.get(index, ".."), ".."), fixed.get(index))
                continue
            codes = [float(code) for code, level in enumerate(variable.levels) if level or variable.width == 1]
            if index in given:
                codes = [value_of(variable, level) for level in _listed(given[index], "|")] or codes
            region.levels[index] = np.unique([fixed[index]] if index in fixed else codes)
            region.high[index] = len(region.levels[index]) - 1
        if len(region.free) > MAX_FREE_INPUTS:
            raise PropertyError(
                f"{len(region.free):,} inputs are free, above the limit of {MAX_FREE_INPUTS}. See {option('vary')}."
            )
        return region

    def _bound_number(self, index: int, ends: Sequence[object], fixed: float | None) -> None:
        variable = self.surface.inputs[index]
        assert variable.kind != "category"
        name, trained = shown(variable.name), (variable.minimum, variable.maximum)
        if len(ends) != 2:
            raise PropertyError(f"The bounds of {name} must be a lowest and a highest value, as in 2..5.")
        given = np.array([value_of(variable, end) for end in ends])
        low, high = np.where(np.isnan(given), trained, given) if fixed is None else (fixed, fixed)
        asked = f"from {cell_of(variable, low)} to {cell_of(variable, high)}"
        if self.whole[index]:
            low, high = np.ceil(low), np.floor(high)
        if low > high:
            raise Infeasible(f"{name} has no {'whole number' if self.whole[index] else 'value'} {asked}.")
        if low < trained[0] or high > trained[1]:
            span = " to ".join(str(cell_of(variable, end)) for end in trained)
            self.notes.append(f"{name} may go beyond its training range, {span}, where the model is guessing.")
        self.low[index], self.high[index] = low, high

    @property
    def free(self) -> np.ndarray:
        return np.flatnonzero(self.low < self.high)

    def points(self, places: np.ndarray) -> np.ndarray:
        """As the surface takes them."""
        points = places.copy()
        for index, codes in self.levels.items():
            points[:, index] = codes[places[:, index].astype(np.int64)]
        return points

    def spread(self, formula: Linear) -> float:
        """Roughly how far a sum can move, so that sums in different units can be compared."""
        for index in np.flatnonzero(formula.weights[: len(self.low)]).tolist():
            name = shown(self.surface.names[index])
            if index in self.levels:
                raise PropertyError(
                    f"{shown(formula.text)} uses {name}, which is a category. Fix it, or list its values as its bounds."
                )
            if np.isnan(self.low[index]):
                raise PropertyError(f"{shown(formula.text)} uses {name}, which is fixed as missing.")
        spans = [*np.nan_to_num(self.high - self.low), *(high - low for low, high in self.surface.outputs.values())]
        return float(np.abs(formula.weights) @ spans) or abs(formula.constant) or 1.0

    def limits(self, conditions: Sequence[Condition]) -> Limits:
        spreads = np.array([self.spread(condition) for condition in conditions])
        weights = np.reshape([each.weights for each in conditions], (-1, len(self.low) + len(self.surface.outputs)))
        ends = -np.array([each.constant for each in conditions]) / spreads
        equal, strict = (np.array([getattr(each, name) for each in conditions], bool) for name in ("equal", "strict"))
        slack = OUTPUT_TOLERANCE * (equal & weights[:, len(self.low) :].any(axis=1))
        low, high = np.where(equal, ends - slack, -np.inf), ends + slack - _STRICT_MARGIN * strict
        return Limits(tuple(each.text for each in conditions), weights / spreads[:, None], low, high, spreads)

    def on_inputs(self, limits: Limits) -> Limits:
        """Those that name no output, as limits on the free inputs alone."""
        own = np.count_nonzero(limits.weights[:, len(self.low) :], axis=1) == 0
        held = limits.weights[own, : len(self.low)] @ np.where(self.low == self.high, self.low, 0)
        texts = tuple(text for text, kept in zip(limits.texts, own, strict=True) if kept)
        weights = limits.weights[own][:, self.free]
        return Limits(texts, weights, limits.low[own] - held, limits.high[own] - held, limits.spreads[own])

    def corners(self, limits: Limits, random: np.random.Generator) -> np.ndarray:
        """Some extreme values of the free inputs that satisfy the conditions on inputs. Raises if there are none."""
        own, free = self.on_inputs(limits), self.free
        if not (own.texts and free.size):
            return np.empty((0, len(free)))
        if self._solve(own, np.zeros(len(free)))[0]:
            # The first condition that, with those before it, leaves nothing.
            for count in range(1, len(own.texts) + 1):
                if self._solve(replace(own, low=_first(own.low, count), high=-_first(-own.high, count)), 0 * free)[0]:
                    break
            earlier = [shown(text) for text in dict.fromkeys(own.texts[:count]) if text != own.texts[count - 1]]
            raise Infeasible(
                f"No inputs satisfy {shown(own.texts[count - 1])} within their bounds"
                + f", together with {', '.join(earlier)}" * bool(earlier)
                + ". Bounds that aren't given are the training range"
                + ", and inputs that were whole numbers stay whole" * bool(own.weights[:, self.whole[free]].any())
                + "."
            )
        costs = random.normal(size=(_CORNERS, len(free)))
        found = [corner for cost in costs if (corner := self._solve(own, cost)[1]) is not None]
        return np.reshape(found, (-1, len(free)))

    def _solve(self, own: Limits, cost: np.ndarray) -> tuple[bool, np.ndarray | None]:
        """Whether the limits are proven to leave nothing, and the cheapest inputs that were found."""
        from scipy.optimize import milp

        # The solver's tolerances are absolute: each continuous input runs from 0 to 1, and each row's weights up to 1.
        whole, low, span = self.whole[self.free], self.low[self.free], (self.high - self.low)[self.free]
        units = np.where(whole, 1, span)
        weights, start = own.weights * units, own.weights @ low
        sizes = np.abs(weights).max(axis=1)
        sizes[sizes == 0] = 1
        result = milp(
            cost * units / span,
            integrality=whole,
            bounds=(0, span / units),
            constraints=(weights / sizes[:, None], (own.low - start) / sizes, (own.high - start) / sizes),
            options={"node_limit": 1000, "mip_rel_gap": 0.05},
        )
        return result.status == 2, None if result.x is None else low + units * result.x


def _first(lows: np.ndarray, count: int) -> np.ndarray:
    return np.where(np.arange(len(lows)) < count, lows, -np.inf)


def _listed(given: object, separator: str) -> list[object]:
    """Bounds come as a sequence or, as on the command line, in one text."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [*str(given).split(separator)]
