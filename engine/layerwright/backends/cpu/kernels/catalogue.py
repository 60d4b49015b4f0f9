"""Names for kernels. Naming one is cheap; its generator is imported only when the disk cache lacks it.

Every kernel is `void kernel(int64 *addresses, int64 *numbers)`. Addresses count 4-byte words and may change from call
to call; numbers are fixed. Sizes are numbers, so a network of another size compiles nothing new.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import Literal, Protocol

from layerwright.backends.cpu.processor import Processor
from layerwright.ops.formula import Expr, walk

SHORT_ROW = 512

Access = Literal["vector", "scalar", "strided"]
"""How an operand moves along a row: to the next word, not at all, or by a stride."""
Mode = Literal["store", "sum", "max"]


class Kernel(Protocol):
    def llvm(self, processor: Processor) -> tuple[str, str]:
        """A module's text, and the name of its entry."""


def _module(name: str) -> "Generator":
    return import_module(f"layerwright.backends.cpu.kernels.{name}")


class Generator(Protocol):
    def generate(self, kernel: Kernel, processor: Processor) -> tuple[str, str]: ...


@dataclass(frozen=True, repr=False)
class MapKernel:
    """Formulas over planes, rows and columns. Arguments beyond the inputs are run-time constants.

    Addresses: inputs, then outputs. Numbers: the three extents, three strides for each operand, the constants' bits.
    """

    formulas: tuple[Expr, ...]
    inputs: tuple[Access, ...]
    outputs: tuple[tuple[Access, Mode], ...]
    storage: tuple[str, ...]
    """For each operand "word", or a narrower integer type, in whose elements its address and strides then count."""
    short_rows: bool = False
    """Whether it reduces along rows of at most SHORT_ROW columns."""

    def __repr__(self) -> str:
        number = {node: index for index, node in enumerate(walk(self.formulas))}
        nodes = [(node.name, node.value, node.dtype, *map(number.get, node.operands)) for node in number]
        roots = [number[root] for root in self.formulas]
        return f"MapKernel{nodes, roots, self.inputs, self.outputs, self.storage, self.short_rows}"

    def llvm(self, processor: Processor) -> tuple[str, str]:
        return _module("map").generate(self, processor)


@dataclass(frozen=True)
class ProductKernel:
    """result[i, :] (+)= Σₖ left[row_offsets[i] + depth_offsets[k]] * right[k, :], for one panel of columns.

    The two tables make one kernel serve plain, transposed and convolution products.
    Addresses: left, row offsets, depth offsets, right, result, and a value that is not zero to accumulate.
    Numbers: tiles of `rows + 1`, all tiles, rows, depth, columns, the right's row stride, the result's row stride.
    """

    vectors: int
    ragged: bool
    dot: str = "fp32"
    """With "bf16" or "int8", each word holds two or four numbers along the depth."""

    def llvm(self, processor: Processor) -> tuple[str, str]:
        return _module("product").generate(self, processor)


@dataclass(frozen=True)
class TransposeKernel:
    """Addresses: source, result. Numbers: the source's rows and columns, then each side's row stride."""

    def llvm(self, processor: Processor) -> tuple[str, str]:
        return _module("transpose").generate(self, processor)


@dataclass(frozen=True)
class NumbaKernel:
    """A plain Python function, compiled by Numba."""

    module: str
    function: str

    def llvm(self, processor: Processor) -> tuple[str, str]:
        return _module("intrinsics").generate(self, processor)
