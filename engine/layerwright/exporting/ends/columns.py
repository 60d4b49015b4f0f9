"""A table's columns as raw inputs, and the features that `data.variables` makes of them, as operations.

Columns lie along the first axis here, where one lookup can repeat and reorder them.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import inf, pi

import numpy as np

from layerwright import ops
from layerwright.core.shapes import Shape
from layerwright.data.categories import match_levels
from layerwright.data.cells import is_missing, loose_value, tidy
from layerwright.data.table import Categories
from layerwright.data.timeline import DAY
from layerwright.data.variables import SOFT_LIMIT, Variable
from layerwright.exporting.computation import Input, exact
from layerwright.ops import Expr, Tensor

MISSING_WORDS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None", "<NA>", "?", "-")

_TRUTH_WORDS = ("true", "false", "yes", "no", "1", "0")
_UNSEEN = "\N{SNOWMAN} never seen"

Feature = tuple[Callable[..., Expr], tuple[float, ...]]
"""A formula of a cell and of some constants."""


def column_input(variable: Variable, shape: Shape) -> Input:
    tensor = Tensor(shape, role="input")
    if variable.kind == "category":
        return Input(variable.name, tensor, "category", variable.levels, _spellings(variable.levels))
    return Input(variable.name, tensor, variable.kind, style=variable.style, unit=variable.unit)


def _spellings(levels: Sequence[str]) -> dict[str, int]:
    """The engine matches categories loosely, and an export exactly; so the engine is asked about likely spellings."""
    texts = [*levels, *MISSING_WORDS]
    for word in (*levels, *_TRUTH_WORDS):
        loose, decomposed = loose_value(word), unicodedata.normalize("NFD", word)
        texts += [word.lower(), word.upper(), word.capitalize(), loose, f"{loose}.0", decomposed]
    read = tuple("" if is_missing(text, among_numbers=False) else tidy(text) for text in texts)
    codes = match_levels(Categories(read, np.arange(len(read))), levels).tolist()
    return {text: code for text, code in zip(texts, codes, strict=True) if code >= 0}


def stacked(columns: Sequence[Tensor]) -> Tensor:
    return ops.concatenate([ops.reshape(column, (1, *column.shape)) for column in columns], 0)


def chosen(columns: Tensor, indices: Sequence[int]) -> Tensor:
    whole = list(indices) == list(range(columns.shape[0]))
    return columns if whole else ops.gather(columns, ops.constant(list(indices)))


def for_each(values: Sequence[float], columns: Tensor) -> Tensor:
    """A constant for each of the columns."""
    return exact(np.reshape(values, (-1, *[1] * (len(columns.shape) - 1))))


def columns_last(columns: Tensor) -> Tensor:
    return ops.permute(columns, (*range(1, len(columns.shape)), 0))


def known(x: Expr) -> Expr:
    return abs(x) < inf


def flag(condition: Expr) -> Expr:
    return ops.where(condition, 1.0, 0.0)


def bend(scaled: Expr) -> Expr:
    return scaled / ops.sqrt(1 + scaled * scaled / SOFT_LIMIT**2)


def soften(scaled: Expr) -> Expr:
    return bend(ops.minimum(ops.maximum(scaled, -1e9), 1e9))


def _standardised(x: Expr, centre: Expr, scale: Expr) -> Expr:
    return ops.where(known(x), (x - centre) / scale, 0.0)


def _missing(x: Expr) -> Expr:
    return ops.where(known(x), 0.0, 1.0)


def _sine(x: Expr, frequency: Expr) -> Expr:
    return ops.where(known(x), ops.sin(frequency * x), 0.0)


def _cosine(x: Expr, frequency: Expr) -> Expr:
    return ops.where(known(x), ops.cos(frequency * x), 0.0)


def _is_level(code: Expr, level: Expr) -> Expr:
    return flag(ops.equal(code, level))


def _nothing(x: Expr) -> Expr:
    return ops.formula.constant(0)


def _features_of(variable: Variable) -> Iterator[Feature]:
    if variable.kind == "category":
        yield from ((_is_level, (code,)) if variable.width > 1 else (_nothing, ()) for code in range(variable.width))
        return
    unit = DAY if variable.kind == "date" else 1
    varies = variable.maximum > variable.minimum
    yield (_standardised, (variable.centre * unit, variable.scale * unit)) if varies else (_nothing, ())
    if variable.flags_missing:
        yield _missing, ()
    for period in reversed(variable.periods):
        yield from ((wave, (2 * pi / (period * unit),)) for wave in (_sine, _cosine))


def features(variables: Sequence[Variable], cells: Tensor) -> Tensor:
    """Features that share a formula are computed together, and then put in the network's order."""
    listed = [(column, *feature) for column, each in enumerate(variables) for feature in _features_of(each)]
    groups = defaultdict(list)
    for place, (column, formula, constants) in enumerate(listed):
        groups[formula].append((place, column, *constants))
    pieces: list[Tensor] = []
    places: list[int] = []
    for formula, members in groups.items():
        own_places, columns, *values = zip(*members, strict=True)
        piece = ops.apply(formula, chosen(cells, columns), *(for_each(each, cells) for each in values))
        pieces.append(ops.apply(soften, piece) if formula is _standardised else piece)
        places += own_places
    return chosen(ops.concatenate(pieces, 0), np.argsort(places).tolist())


def made_up(variable: Variable, rows: int, random: np.random.Generator) -> np.ndarray:
    """Raw values with every kind of trouble: missing, beyond the training range, unseen and respelt."""
    odd = 1 + random.permutation(rows - 1)[:3]
    if variable.kind == "category":
        texts = random.choice(np.array(variable.levels, object), rows)
        texts[odd] = ["", _UNSEEN, f"{variable.levels[-1].upper()} "]
        return texts
    values = random.uniform(variable.minimum, variable.maximum, rows)
    values[odd[:2]] = np.nan, variable.maximum + variable.scale
    return np.round(values * DAY) if variable.kind == "date" else values


def as_cells(kind: str, values: np.ndarray) -> np.ndarray:
    """Raw values as a table holds them."""
    return (values * 1000).round().astype("datetime64[ms]").astype(str) if kind == "date" else values
