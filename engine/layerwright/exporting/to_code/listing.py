"""Loops as statements, over three flat arrays: FP32 `weights`, float64 `constants` and working memory `v`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from layerwright.backends.elementary import expand_functions
from layerwright.compiler.arena import Lifetime, place
from layerwright.exporting.to_code.loops import Buffer, Loops, Nest, View
from layerwright.exporting.to_code.notation import Notation, Text, remark, shared_nodes
from layerwright.ops import Expr, Tensor
from layerwright.ops.composites import expand_composites
from layerwright.ops.formula import argument, erf, maximum, rewrite, substitute, walk

_ITEM_BYTES = 8
_INDENT = "    "
_STEP = "step"


@dataclass(frozen=True)
class Language:
    """Patterns for `str.format`."""

    notation: Notation
    loop: str
    end: str
    declaration: str
    assignment: str
    comment: str
    whole: str
    """Makes an index of a number."""
    dot: str = ""
    """A quicker sum of the products of two slices, where plain loops are slow."""


class Listing:
    def __init__(self, loops: Loops, language: Language) -> None:
        self._loops, self._language = loops, language
        self._places: dict[Buffer, tuple[str, int]] = {}
        self._stored: dict[str, list[np.ndarray]] = {"weights": [], "constants": []}
        self.work_size = self._lay_out()

    def _lay_out(self) -> int:
        loops, first, last = self._loops, dict[Buffer, int](), dict[Buffer, int]()
        given = [loops.view(each.tensor) for each in loops.computation.inputs]
        taken = [loops.view(each.tensor) for each in loops.computation.outputs]
        rounds = ([view for nest in each.nests for view in (nest.target, *nest.sources)] for each in loops.repetitions)
        for time, views in enumerate([given, *rounds, taken]):
            for buffer in (buffer for view in views for buffer in view.buffers):
                first.setdefault(buffer, time)
                last[buffer] = time
        for buffer in first:
            if buffer.values is not None:
                array = "weights" if buffer.values.dtype == np.float32 else "constants"
                self._places[buffer] = (array, sum(map(len, self._stored[array])))
                self._stored[array].append(buffer.values)
        working = [buffer for buffer in first if buffer.values is None]
        offsets, nbytes = place([Lifetime(each.size * _ITEM_BYTES, first[each], last[each]) for each in working])
        self._places |= {each: ("v", offset // _ITEM_BYTES) for each, offset in zip(working, offsets, strict=True)}
        return nbytes // _ITEM_BYTES

    def offset_of(self, tensor: Tensor) -> int:
        """In working memory, for an input or an output."""
        return self._places[self._loops.view(tensor).buffer][1]

    def numbers(self, array: str, suffix: str = "") -> str:
        """Lines of the shortest digits that give the stored values back."""
        values = np.concatenate([*self._stored[array], np.zeros(1, np.float32 if array == "weights" else np.float64)])
        number = self._language.notation.number
        texts = [number(value, lambda finite: str(finite) + suffix) for value in values]
        return "\n".join(f"{_INDENT}{', '.join(texts[start : start + 8])}," for start in range(0, len(texts), 8))

    @property
    def statements(self) -> str:
        lines: list[str] = []
        layer: str | None = ""
        for repetition in (each for each in self._loops.repetitions if each.nests):
            if (label := repetition.nests[0].layer) != layer:
                layer = label
                lines.append(self._language.comment.format(f"Layer {remark(label)}" if label else "Data"))
            body = [line for nest in repetition.nests for line in self._nest(nest)]
            lines += self._looped(_STEP, repetition.count, body) if repetition.count > 1 else body
        return "\n".join(_INDENT + line for line in lines)

    def _looped(self, variable: str, count: int, body: list[str]) -> list[str]:
        language = self._language
        return [language.loop.format(variable, count), *(_INDENT + line for line in body), *language.end.split()]

    def _nest(self, nest: Nest) -> list[str]:
        language, shape, target = self._language, nest.target.shape, self._element(nest.target)
        formula, names = _expanded(nest.formula), [self._element(source) for source in nest.sources]

        def looped(axes: list[int], body: list[str]) -> list[str]:
            for axis in reversed(axes):
                body = self._looped(_variable(axis), shape[axis], body)
            return body

        if not nest.reduced_axes:
            lines = list(self._assigning(target, formula, names))
        elif product := self._dot(nest):
            lines = [language.assignment.format(target, product)]
        else:
            total, summing = argument(len(names), formula.dtype), nest.reduction == "sum"
            update = self._assigning(
                "total", total + formula if summing else maximum(total, formula), [*names, "total"]
            )
            lines = [
                language.declaration.format("total", language.notation.number(0.0 if summing else -inf)),
                *looped(nest.reduced_axes, list(update)),
                language.assignment.format(target, "total"),
            ]
        # With no loop around them, declarations need a block of their own.
        if language.end and not nest.kept_axes and len(lines) > 1:
            return ["{", *(_INDENT + line for line in lines), "}"]
        return looped(nest.kept_axes, lines)

    def _assigning(self, target: str, formula: Expr, arguments: Sequence[str]) -> Iterator[str]:
        language, shared, texts = self._language, shared_nodes([formula]), dict[Expr, Text]()
        names = (f"t{index}" for index in range(len(shared)))
        for node in walk([formula]):
            if node.name == "argument":
                texts[node] = Text(arguments[node.value])
                continue
            texts[node] = language.notation.node(node, [texts[operand] for operand in node.operands])
            if node in shared:
                yield language.declaration.format(name := next(names), texts[node].code)
                texts[node] = Text(name)
        yield language.assignment.format(target, texts[formula].code)

    def _dot(self, nest: Nest) -> str:
        axis, *others = nest.reduced_axes
        if others or (nest.formula, nest.reduction) != (argument(0) * argument(1), "sum"):
            return ""
        if not all(source.strides[axis] for source in nest.sources):
            return ""

        def sliced(view: View) -> str:
            first, stride = view.cut(axis, 0, 1), view.strides[axis]
            end = self._index(view.cut(axis, view.shape[axis], 1))
            return f"{self._places[view.buffer][0]}[{self._index(first)}:{end}:{stride}]"

        return self._language.dot.format(*map(sliced, nest.sources))

    def _element(self, view: View) -> str:
        return f"{self._places[view.buffer][0]}[{self._index(view)}]"

    def _index(self, view: View) -> str:
        moves = [(_variable(axis), stride) for axis, stride in enumerate(view.strides) if view.shape[axis] > 1]
        if view.row is not None:
            moves.append((self._language.whole.format(self._element(view.row)), view.row_size))
        terms = [name if stride == 1 else f"{stride} * {name}" for name, stride in moves if stride]
        terms += [f"{view.step} * {_STEP}"] * bool(view.step)
        return " + ".join([str(self._places[view.buffer][1] + view.offset), *terms]).removeprefix("0 + ")


def _variable(axis: int) -> str:
    return f"i{axis}"


def _expanded(formula: Expr) -> Expr:
    """In functions that every language has; JavaScript lacks erf."""
    error_function = expand_functions([erf(argument(0))])

    def expand(node: Expr, operands: list[Expr]) -> Expr | None:
        return substitute(error_function, {argument(0): operands[0]})[0] if node.name == "erf" else None

    return rewrite(expand_composites([formula]), expand)[0]
