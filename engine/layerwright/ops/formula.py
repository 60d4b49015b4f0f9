"""Scalar formulas.

A formula is a plain Python function of numbers. Called with `Expr` values it records itself, and the record is what
gets differentiated, fused and compiled for each device. Called with tensors, each step becomes an operation.
"""

import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Self, TypeVar
from weakref import WeakValueDictionary

Dtype = Literal["float32", "int32", "bool"]

ROW_REDUCTIONS = frozenset({"row_sum", "row_max"})
ROW_PRIMITIVES = ROW_REDUCTIONS | {"softmax"}
_RESULT_TYPES: dict[str, Dtype] = {
    "less": "bool",
    "less_equal": "bool",
    "equal": "bool",
    "to_float": "float32",
    "to_int": "int32",
    "from_bits": "float32",
    "to_bits": "int32",
    "to_bfloat16": "int32",
}


class Value:
    """The operators that formulas and tensors share."""

    __slots__ = ()
    __array_ufunc__ = None  # makes NumPy defer to our reflected operators

    @classmethod
    def primitive(cls, name: str, *operands: Any) -> Self:
        raise NotImplementedError

    def __add__(self, other: Any) -> Self:
        return self.primitive("add", self, other)

    def __radd__(self, other: Any) -> Self:
        return self.primitive("add", other, self)

    def __sub__(self, other: Any) -> Self:
        return self.primitive("subtract", self, other)

    def __rsub__(self, other: Any) -> Self:
        return self.primitive("subtract", other, self)

    def __mul__(self, other: Any) -> Self:
        return self.primitive("multiply", self, other)

    def __rmul__(self, other: Any) -> Self:
        return self.primitive("multiply", other, self)

    def __truediv__(self, other: Any) -> Self:
        return self * (1 / other) if isinstance(other, int | float) else self.primitive("divide", self, other)

    def __rtruediv__(self, other: Any) -> Self:
        return self.primitive("divide", other, self)

    def __neg__(self) -> Self:
        return self.primitive("negate", self)

    def __abs__(self) -> Self:
        return self.primitive("abs", self)

    def __lt__(self, other: Any) -> Self:
        return self.primitive("less", self, other)

    def __le__(self, other: Any) -> Self:
        return self.primitive("less_equal", self, other)

    def __gt__(self, other: Any) -> Self:
        return self.primitive("less", other, self)

    def __ge__(self, other: Any) -> Self:
        return self.primitive("less_equal", other, self)

    def __and__(self, other: Any) -> Self:
        return self.primitive("and", self, other)

    def __xor__(self, other: Any) -> Self:
        return self.primitive("xor", self, other)

    def __lshift__(self, other: Any) -> Self:
        return self.primitive("shift_left", self, other)

    def __rshift__(self, other: Any) -> Self:
        """Shifts zeros in, whatever the sign."""
        return self.primitive("shift_right", self, other)

    def __pow__(self, exponent: float) -> Self:
        """Whole exponents suit any base; others need a positive one."""
        if exponent < 0:
            return 1 / self**-exponent
        if exponent != int(exponent):
            return exp(exponent * log(self))
        if exponent < 2:
            return self if exponent else self * 0 + 1
        half = self ** (exponent // 2)
        return half * half * self if exponent % 2 else half * half

    def __bool__(self) -> bool:
        raise TypeError("A formula can't branch on its values: use ops.where(condition, a, b).")


class Expr(Value):
    """A node of a recorded formula. Equal formulas are the same object, so common parts are computed once."""

    __slots__ = ("__weakref__", "dtype", "name", "operands", "value")
    _known: WeakValueDictionary[Any, "Expr"] = WeakValueDictionary()  # noqa: RUF012
    _lock = threading.Lock()

    name: str
    operands: tuple["Expr", ...]
    value: Any
    dtype: Dtype

    def __new__(cls, name: str, operands: tuple["Expr", ...], value: Any, dtype: Dtype) -> "Expr":
        key = (name, tuple(map(id, operands)), value, dtype)
        with cls._lock:
            node = cls._known.get(key)
            if node is None:
                node = cls._known[key] = super().__new__(cls)
                node.name, node.operands, node.value, node.dtype = name, operands, value, dtype
        return node

    @classmethod
    def primitive(cls, name: str, *operands: Any) -> "Expr":
        values = operands[1:] if name == "where" else operands
        dtype: Dtype = next((value.dtype for value in values if isinstance(value, Expr)), "float32")
        nodes = tuple(value if isinstance(value, Expr) else constant(value, dtype) for value in operands)
        if any(node.dtype != dtype for node in nodes[len(nodes) - len(values) :]):
            raise TypeError(f"{name} can't mix numbers, ids and conditions: use ops.to_float or ops.where.")
        simpler = _simplified(name, nodes)
        return Expr(name, nodes, None, _RESULT_TYPES.get(name, dtype)) if simpler is None else simpler

    def is_constant(self, value: float) -> bool:
        return self.name == "constant" and self.value == value


def argument(index: int, dtype: Dtype = "float32") -> Expr:
    return Expr("argument", (), index, dtype)


def constant(value: float, dtype: Dtype = "float32") -> Expr:
    return Expr("constant", (), float(value) if dtype == "float32" else int(value), dtype)


def _simplified(name: str, operands: tuple[Expr, ...]) -> Expr | None:
    if name not in ("add", "multiply"):
        return operands[0] if name == "subtract" and operands[1].is_constant(0) else None
    left, right = operands
    if left.name == right.name == "constant" and left.dtype == "float32":
        return constant(left.value + right.value if name == "add" else left.value * right.value)
    neutral = 0 if name == "add" else 1
    return right if left.is_constant(neutral) else left if right.is_constant(neutral) else None


def walk(roots: Iterable[Expr], stop: Iterable[Expr] = ()) -> list[Expr]:
    """Each node once, operands before their users, leaving out `stop` and whatever only they lead to."""
    order: list[Expr] = []
    seen = set(stop)
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((operand, False) for operand in reversed(node.operands))
    return order


def rewrite(roots: Iterable[Expr], rule: Callable[[Expr, list[Expr]], Expr | None]) -> tuple[Expr, ...]:
    """Rebuilds formulas from the leaves up. The rule gets a node and its new operands, and may give a replacement."""
    roots = tuple(roots)
    rebuilt: dict[Expr, Expr] = {}
    for node in walk(roots):
        operands = [rebuilt[operand] for operand in node.operands]
        replacement = rule(node, operands)
        if replacement is None:
            unchanged = all(new is old for new, old in zip(operands, node.operands, strict=True))
            replacement = node if unchanged else Expr.primitive(node.name, *operands)
        rebuilt[node] = replacement
    return tuple(rebuilt[root] for root in roots)


def substitute(roots: Iterable[Expr], replacements: Mapping[Expr, Expr]) -> tuple[Expr, ...]:
    return rewrite(roots, lambda node, _: replacements.get(node))


def row_depths(roots: Iterable[Expr]) -> dict[Expr, int]:
    """For each node, how many passes along the row must come before it. Operands come before their users."""
    depths: dict[Expr, int] = {}
    for node in walk(roots):
        depths[node] = max((depths[operand] for operand in node.operands), default=0) + (node.name in ROW_REDUCTIONS)
    return depths


def arguments_of(roots: Iterable[Expr]) -> list[Expr]:
    return [node for node in walk(roots) if node.name == "argument"]


V = TypeVar("V", bound=Value)


def _call(name: str, *operands: Any) -> Any:
    for operand in operands:
        if isinstance(operand, Value):
            return operand.primitive(name, *operands)
    return Expr.primitive(name, *operands)


def _unary(name: str, doc: str) -> Callable[[V], V]:
    def function(x: V) -> V:
        return _call(name, x)

    function.__name__, function.__doc__ = name, doc
    return function


sqrt = _unary("sqrt", "The square root.")
exp = _unary("exp", "e to the power x.")
log = _unary("log", "The natural logarithm.")
sin = _unary("sin", "The sine of radians.")
cos = _unary("cos", "The cosine of radians.")
tanh = _unary("tanh", "The hyperbolic tangent.")
erf = _unary("erf", "The error function.")
sigmoid = _unary("sigmoid", "1 / (1 + exp(-x)).")
softplus = _unary("softplus", "log(1 + exp(x)).")
softmax = _unary("softmax", "exp(x), normalised to sum to one along the last axis.")
row_sum = _unary("row_sum", "The sum along the last axis, at every element of the row.")
row_max = _unary("row_max", "The largest value along the last axis, at every element of the row. It has no gradient.")
stop_gradient = _unary("stop_gradient", "x, as a constant to the gradient.")
nearest = _unary("nearest", "The nearest whole number, ties to even. It has no gradient.")
to_float = _unary("to_float", "An integer as a number.")
to_bits = _unary("to_bits", "A number's bits, as an integer.")
from_bits = _unary("from_bits", "The number that has these bits.")
to_bfloat16 = _unary("to_bfloat16", "The 16 bits of the nearest BF16 number, ties to even. NaN stays NaN.")
to_int = _unary("to_int", "A number as an integer, rounded towards zero.")


def maximum(x: V, other: Any) -> V:
    """The larger value. A tie goes to `other`, and NaN in `x` stays NaN."""
    return _call("maximum", x, other)


def minimum(x: V, other: Any) -> V:
    """The smaller value. A tie goes to `other`, and NaN in `x` stays NaN."""
    return _call("minimum", x, other)


def quick_divide(x: V, divisor: Any) -> V:
    """x / divisor to a unit in the last place, if the divisor is finite and not near zero. It has no gradient."""
    return _call("quick_divide", x, divisor)


def equal(x: V, other: Any) -> V:
    return _call("equal", x, other)


def where(condition: V, if_true: Any, if_false: Any) -> V:
    return _call("where", condition, if_true, if_false)


def sign(x: V) -> V:
    return where(x > 0, 1.0, where(x < 0, -1.0, 0.0))
