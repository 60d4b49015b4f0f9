"""Formulas as CUDA C. Every number is FP32 or a 32-bit integer that wraps, as on the CPU."""

from collections.abc import Callable, Mapping, Sequence
from math import isfinite, prod

import numpy as np

from layerwright.backends.elementary import expand_functions
from layerwright.core.shapes import Shape
from layerwright.ops.composites import expand_composites
from layerwright.ops.elementwise import aligned
from layerwright.ops.formula import ROW_REDUCTIONS, Expr, row_depths, walk

_TYPES = {"float32": "float", "int32": "int", "bool": "bool"}
_WRAPPING = {"add": "+", "subtract": "-", "multiply": "*", "shift_left": "<<", "shift_right": ">>"}
_PRIMITIVES = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in (_WRAPPING | {"divide": "/", "and": "&", "xor": "^"}).items()},
    **{name: f"{{0}} {sign} {{1}}" for name, sign in {"less": "<", "less_equal": "<=", "equal": "=="}.items()},
    "quick_divide": "{0} / {1}",
    "negate": "-{0}",
    "abs": "fabsf({0})",
    "sqrt": "sqrtf({0})",
    "nearest": "rintf({0})",
    "maximum": "{0} < {1} ? {1} : {0}",
    "minimum": "{0} > {1} ? {1} : {0}",
    "where": "{0} ? {1} : {2}",
    "to_float": "(float){0}",
    "to_int": "(int){0}",
    "to_bits": "__float_as_int({0})",
    "from_bits": "__int_as_float({0})",
    "to_bfloat16": "to_bfloat16({0})",
}


def literal(value: float, dtype: str = "float32") -> str:
    if dtype == "int32":
        return f"(int){int(value) % 2**32}u"
    with np.errstate(over="ignore"):
        single = np.float32(value)
    return f"{single:.9e}f" if isfinite(single) else f"__int_as_float((int){single.view(np.uint32)}u)"


def _statements(formulas: Sequence[Expr], arguments: Sequence[str], known: Mapping[Expr, str]) -> tuple[str, list[str]]:
    names, lines = dict(known), []
    for node in walk(formulas, stop=known):
        operands = [names[operand] for operand in node.operands]
        if node.name == "argument":
            value = arguments[node.value]
        elif node.name == "constant":
            value = literal(node.value, node.dtype)
        elif node.dtype == "int32" and node.name in _WRAPPING:
            value = f"(int)((u32){operands[0]} {_WRAPPING[node.name]} (u32){operands[1]})"
        else:
            value = _PRIMITIVES[node.name].format(*operands)
        names[node] = f"v{len(names)}"
        lines.append(f"{_TYPES[node.dtype]} {names[node]} = {value};")
    return "\n".join(lines), [names[formula] for formula in formulas]


def _expanded(formulas: Sequence[Expr]) -> tuple[Expr, ...]:
    return expand_functions(expand_composites(formulas))


def evaluate(formulas: Sequence[Expr], arguments: Sequence[str], use: Callable[[list[str]], str]) -> str:
    """A block that reads the arguments, computes the formulas, and only then runs `use` of their values."""
    code, values = _statements(_expanded(formulas), arguments, {})
    return f"{{\n{code}\n{use(values)}\n}}"


def evaluate_row(
    formulas: Sequence[Expr], arguments: Sequence[str], columns: object, use: Callable[[list[str]], str]
) -> str:
    """As `evaluate`, by a whole warp for each `column` of one row, with a pass for each depth of row reductions."""
    formulas, known, blocks = _expanded(formulas), dict[Expr, str](), []
    depths, loop = row_depths(formulas), f"for (u32 column = LANE; column < {columns}; column += 32)"
    for depth in range(1, max(depths.values()) + 1):
        nodes = [node for node in depths if node.name in ROW_REDUCTIONS and depths[node] == depth]
        totals = [(f"row{len(known) + i}", node.name.removeprefix("row_")) for i, node in enumerate(nodes)]
        code, values = _statements([node.operands[0] for node in nodes], arguments, known)
        blocks += [f"float {total} = {neutral(mode)};" for total, mode in totals]
        steps = (
            f"{total} = combine_{mode}({total}, {value});" for (total, mode), value in zip(totals, values, strict=True)
        )
        blocks.append(f"{loop} {{\n{code}\n{' '.join(steps)}\n}}")
        blocks += [f"{total} = across_warp<combine_{mode}>({total});" for total, mode in totals]
        known.update((node, total) for node, (total, _) in zip(nodes, totals, strict=True))
    code, values = _statements(formulas, arguments, known)
    return "\n".join(["{", *blocks, f"{loop} {{\n{code}\n{use(values)}\n}}", "}"])


def neutral(mode: str) -> str:
    return literal(-np.inf if mode == "max" else 0)


def coordinate(index: str, shape: Shape, axis: int) -> str:
    return f"({index} / {prod(shape[axis + 1 :])}u % {shape[axis]}u)"


def strided_offset(index: str, shape: Shape, strides: Sequence[int]) -> str:
    terms = [
        f"{coordinate(index, shape, axis)} * {stride}u"
        for axis, stride in enumerate(strides)
        if stride and shape[axis] > 1
    ]
    return " + ".join(terms) or "0"


def broadcast_offset(index: str, shape: Shape, operand: Shape) -> str:
    """Where element `index` of `shape` is in an operand that is broadcast to it."""
    operand = aligned(operand, len(shape))
    if operand == shape:
        return index
    return strided_offset(
        index, shape, [prod(operand[axis + 1 :]) * (extent > 1) for axis, extent in enumerate(operand)]
    )
