"""BF16 and INT8 products. The processor multiplies words that hold two or four numbers along the depth.

So a narrow product is an ordinary one over fewer words. Without the instructions, or with a depth that fills no whole
words, the numbers are rounded in the same way and multiplied as FP32.
"""

from collections.abc import Sequence
from functools import reduce
from operator import xor
from typing import NamedTuple

from layerwright.backends.cpu.lowering.maps import View, evaluate, split_axis
from layerwright.backends.cpu.program import Index, Program, Region
from layerwright.core.shapes import Shape
from layerwright.ops.codecs.base import from_bfloat16
from layerwright.ops.codecs.plain import ACTIVATION_ZERO, activation_level
from layerwright.ops.formula import Expr, argument, to_bfloat16, to_int
from layerwright.ops.layout import with_extent
from layerwright.ops.spatial import ConvolutionWeightGradient
from layerwright.ops.tensor import Call, Tensor

_LEAST_SIDE = 24


def joined(codes: Sequence[Expr]) -> Expr:
    return reduce(xor, (code << 32 // len(codes) * index if index else code for index, code in enumerate(codes)))


class Operand(NamedTuple):
    """A product's activations, with the shape of their words."""

    address: Index
    shape: Shape
    regions: list[Region]


class Narrowing:
    """How one product multiplies. `run` is the number of elements along the depth that lie together."""

    def __init__(self, program: Program, call: Call, run: int) -> None:
        self.program, self.arithmetic = program, getattr(call.operation, "arithmetic", "fp32")
        sums_over_batch = isinstance(call.operation, ConvolutionWeightGradient) or getattr(
            call.operation, "transpose_left", False
        )
        result = call.outputs[0]
        if sums_over_batch and min(result.shape[-1], result.size // result.shape[-1]) < _LEAST_SIDE:
            self.arithmetic = "fp32"  # rounding the operands of so thin a gradient would cost more than it saves
        packing = program.processor.packing(self.arithmetic)
        self.packing = 1 if run % packing else packing
        self.dot = self.arithmetic if self.packing > 1 else "fp32"
        self._inverse_steps = call.inputs[2:]

    @property
    def zero(self) -> float:
        """What padding holds, as a word."""
        if self.arithmetic != "int8":
            return 0.0
        return float(ACTIVATION_ZERO) if self.packing == 1 else ACTIVATION_ZERO * 0x01010101

    def _code(self, x: Expr) -> Expr:
        if self.arithmetic == "bf16":
            return to_bfloat16(x) if self.packing > 1 else from_bfloat16(to_bfloat16(x))
        level = activation_level(x, argument(1))
        return to_int(level) if self.packing > 1 else level

    def along_features(self, x: Tensor) -> Operand:
        program = self.program
        if self.arithmetic == "fp32":
            return Operand(program.address(x), x.shape, [])
        groups = self._inverse_steps[0].size if self._inverse_steps else 1
        region, size = program.shared(x.size // self.packing), x.size // groups
        inputs = [
            View(program.address(x), (size, 1)),
            *(View(program.address(each), (1, 0)) for each in self._inverse_steps),
        ]
        output = View(
            region.address * self.packing,
            (size, 1),
            storage="word" if self.packing == 1 else f"uint{32 // self.packing}",
        )
        self._job(x, (groups, size), self._code(argument(0)), inputs, output, region)
        return Operand(region.address, (*x.shape[:-1], x.shape[-1] // self.packing), [region])

    def along_samples(self, x: Tensor, samples: int) -> Operand:
        """Joins the same element of neighbouring samples."""
        if self.packing == 1:
            return self.along_features(x)
        size, region = x.size // samples, self.program.shared(x.size // self.packing)
        inputs = [View(self.program.address(x) + i * size, (self.packing * size, 1)) for i in range(self.packing)]
        formula = joined([self._code(argument(i)) for i in range(self.packing)])
        self._job(x, (samples // self.packing, size), formula, inputs, View(region.address, (size, 1)), region)
        return Operand(region.address, (x.shape[0] // self.packing, *x.shape[1:]), [region])

    def _job(self, x: Tensor, shape: Shape, formula: Expr, inputs: list[View], output: View, region: Region) -> None:
        axis, parts = split_axis(shape, self.program.parts(x.size / 4), keep_last=False)
        for _, part in self.program.tasks(parts, reads=[x, *self._inverse_steps], writes=[region]):
            *moved, result = (view.moved(axis, part.start) for view in (*inputs, output))
            evaluate(self.program, with_extent(shape, axis, part.extent), [formula], moved, [result])
