"""Reads sums of names and numbers, such as `2 * cement + water`, and comparisons of them. Nothing is run."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from layerwright.core.errors import PropertyError
from layerwright.data.options import shown
from layerwright.workflows.analysis.surface import find_name

MAX_LENGTH = 10_000

_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_QUOTED = re.compile(r"""(["'`])(.+?)\1""")
_WORD = re.compile(r"[^\W\d]\w*")
_SIGN = re.compile(r"[<>=!]=|\*\*|[-+*/()<>=≤≥−×^]")
_SPELLINGS = {"=": "==", "≤": "<=", "≥": ">=", "−": "-", "×": "*", "^": "**"}
_LINEAR = "It must be linear: a sum of names, each perhaps multiplied or divided by a number."


@dataclass(frozen=True, eq=False)
class Linear:
    """`weights @ values + constant`, with a weight for each name."""

    text: str
    weights: np.ndarray
    constant: float


@dataclass(frozen=True, eq=False)
class Condition(Linear):
    """The sum is at most 0, or below it if `strict`, or exactly 0 if `equal`."""

    equal: bool = False
    strict: bool = False


def read_sum(text: str, names: Sequence[str]) -> Linear:
    with _reading(text):
        terms = _named(_terms(_parse(text, names), len(names)))
    return Linear(text.strip(), terms[:-1], terms[-1])


def read_conditions(text: str, names: Sequence[str]) -> list[Condition]:
    """A chain such as `1 <= x <= 2` gives several."""
    conditions = []
    with _reading(text):
        tree = _parse(text, names)
        if not isinstance(tree, ast.Compare) or any(isinstance(sign, ast.NotEq) for sign in tree.ops):
            raise PropertyError("It must be a comparison with <=, >=, <, > or =, as in a + b <= 10.")
        sides = [_terms(side, len(names)) for side in (tree.left, *tree.comparators)]
        for (left, right), sign in zip(pairwise(sides), tree.ops, strict=True):
            terms = _named(right - left if isinstance(sign, ast.Gt | ast.GtE) else left - right)
            equal, strict = isinstance(sign, ast.Eq), isinstance(sign, ast.Lt | ast.Gt)
            conditions.append(Condition(text.strip(), terms[:-1], terms[-1], equal, strict))
    return conditions


@contextmanager
def _reading(text: str) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except PropertyError as error:
        raise PropertyError(f"Can't use {shown(text)}. {error}") from None
    except (SyntaxError, RecursionError, MemoryError):
        raise PropertyError(f"Can't read {shown(text)}: check its signs and brackets.") from None


def _parse(text: str, names: Sequence[str]) -> ast.expr:
    """Python's parser gives the tree, of a text in which each name has become `v` and its index."""
    if len(text) > MAX_LENGTH:
        raise PropertyError(f"It is longer than the limit of {MAX_LENGTH:,} characters.")
    tokens, rest = list[str](), text.strip()
    while rest:
        token, length = _token(rest, names)
        if tokens and tokens[-1][0].isdigit() and token[0] in "v(":
            tokens.append("*")
        tokens.append(token)
        rest = rest[length:].lstrip()
    return ast.parse(" ".join(tokens), mode="eval").body


def _token(text: str, names: Sequence[str]) -> tuple[str, int]:
    """The first one, and its length. Names may hold spaces and signs, so the longest that fits is taken."""
    fitting = (name for name in names if text.startswith(name) and not re.fullmatch(r"\w\w", text[len(name) - 1 :][:2]))
    name, number = max(fitting, key=len, default=""), _NUMBER.match(text)
    if number and len(name) <= number.end():
        if name == number[0]:
            raise PropertyError(f"{name} is a number and a name. Write '{name}' for the name, or {name}.0.")
        return repr(min(float(number[0]), 1e308)), number.end()
    if name:
        return f"v{names.index(name)}", len(name)
    if sign := _SIGN.match(text):
        return _SPELLINGS.get(sign[0], sign[0]), sign.end()
    if word := _QUOTED.match(text) or _WORD.match(text):
        return f"v{find_name('name', word[word.lastindex or 0], names)}", word.end()
    raise PropertyError(f"{shown(text[0])} has no meaning here. Write numbers as 1234.5.")


def _terms(node: ast.expr, count: int) -> np.ndarray:
    """The weights, then the constant."""
    terms = np.zeros(count + 1)
    match node:
        case ast.Name(name):
            terms[int(name[1:])] = 1
            return terms
        case ast.Constant(float(number)):
            terms[-1] = number
            return terms
        case ast.UnaryOp(sign, operand):
            return _terms(operand, count) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(first, sign, second):
            left, right = _terms(first, count), _terms(second, count)
            match sign:
                case ast.Add():
                    return left + right
                case ast.Sub():
                    return left - right
                case ast.Mult() if not left[:-1].any():
                    return left[-1] * right
                case ast.Mult() if not right[:-1].any():
                    return left * right[-1]
                case ast.Div() if not right[:-1].any():
                    return left / right[-1]
    raise PropertyError(_LINEAR)


def _named(terms: np.ndarray) -> np.ndarray:
    if not (np.abs(terms) < 1e150).all():
        raise PropertyError("It divides by zero, or its numbers are too large.")
    if not terms[:-1].any():
        raise PropertyError("It depends on no input or output.")
    return terms
