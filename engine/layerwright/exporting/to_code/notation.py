"""Scalar formulas, and users' names, as source text."""

import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite, isnan
from typing import NamedTuple

from layerwright.exporting.computation import Unsupported, distinct_name
from layerwright.ops import Expr
from layerwright.ops.formula import walk

CONDITION, COMPARISON, SUM, PRODUCT, ATOM = range(5)

FUNCTIONS = ("abs", "cos", "erf", "exp", "log", "maximum", "minimum", "nearest", "sin", "sqrt", "tanh", "to_int")
_COMPOSITES = ("sigmoid", "softplus")
_UNCHANGED = ("stop_gradient", "to_float")
_OPERATORS = {
    "add": ("+", SUM),
    "subtract": ("-", SUM),
    "multiply": ("*", PRODUCT),
    "divide": ("/", PRODUCT),
    "quick_divide": ("/", PRODUCT),
    "less": ("<", COMPARISON),
    "less_equal": ("<=", COMPARISON),
    "equal": ("==", COMPARISON),
}
_PRINTABLE = {*FUNCTIONS, *_COMPOSITES, *_UNCHANGED, *_OPERATORS, "argument", "constant", "negate", "where"}


class Text(NamedTuple):
    code: str
    binding: int = ATOM
    """How tightly its outermost operator binds."""

    def within(self, binding: int) -> str:
        return self.code if self.binding >= binding else f"({self.code})"


@dataclass(frozen=True)
class Notation:
    choice: str
    conjunction: str
    infinity: str
    nan: str
    functions: Mapping[str, str] = field(default_factory=dict)
    """Where a function has another name than the engine's."""

    def number(self, value: float, digits: Callable[[float], str] = repr) -> str:
        return digits(value) if isfinite(value) else self.nan if isnan(value) else "-" * (value < 0) + self.infinity

    def node(self, node: Expr, operands: Sequence[Text]) -> Text:
        name = node.name
        if name == "constant":
            return Text(self.number(float(node.value)), PRODUCT if node.value < 0 else ATOM)
        if name in _UNCHANGED:
            return operands[0]
        if name == "negate":
            return Text(f"-{operands[0].within(ATOM)}", PRODUCT)
        if name == "where":
            return Text(self.choice.format(*(operand.code for operand in operands)))
        if name not in _OPERATORS and name != "and":
            return Text(f"{self.functions.get(name, name)}({', '.join(operand.code for operand in operands)})")
        (sign, binding), (left, right) = _OPERATORS.get(name, (self.conjunction, CONDITION)), operands
        if binding == SUM and right.binding == PRODUCT and right.code.startswith("-"):
            sign, right = "-" if sign == "+" else "+", Text(right.code[1:], PRODUCT)
        return Text(f"{left.within(binding + (binding == COMPARISON))} {sign} {right.within(binding + 1)}", binding)


def require_printable(formulas: Iterable[Expr]) -> None:
    for node in walk(formulas):
        if node.name not in _PRINTABLE and (node.name, node.dtype) != ("and", "bool"):
            raise Unsupported(f"{node.name} on the bits of numbers")


def shared_nodes(roots: Sequence[Expr]) -> set[Expr]:
    """The results that are used more than once, and so deserve a name."""
    uses = Counter([*roots, *(operand for node in walk(roots) for operand in node.operands)])
    return {node for node, count in uses.items() if count > 1 and node.operands}


def remark(text: str) -> str:
    """A user's text, quoted so that it can't end a comment or a line in any of the languages."""
    return repr(text).replace("*/", r"*\/").replace("/*", r"/\*").replace("??", r"?\?").replace("</", r"<\/")


def identifiers(names: Iterable[str], reserved: Iterable[str] = ()) -> list[str]:
    """Distinct names in lower-case ASCII, which no keyword has."""
    taken, found = {*reserved, *keyword.kwlist}, []
    for number, name in enumerate(names, 1):
        letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
        word = "_".join(re.findall("[a-z0-9]+", letters))[:48]
        found.append(distinct_name(word if word[:1].isalpha() else f"x{word or number}", taken))
        taken.add(found[-1])
    return found
