"""Matrix products."""

from dataclasses import dataclass, replace

from layerwright.core.errors import GraphError
from layerwright.core.shapes import format_shape
from layerwright.ops.tensor import Call, Operation, SingleOutput, Tensor


@dataclass(frozen=True, kw_only=True)
class Product(Operation):
    """An operation whose operands may be rounded before they are multiplied. Sums and results are FP32.

    In `int8` a third input scales the activations to their levels, and the result is in levels too.
    """

    arithmetic: str = "fp32"


@dataclass(frozen=True)
class MatMul(Product, SingleOutput):
    """left @ right. Each operand is a matrix whose rows are all its axes but the last."""

    transpose_left: bool = False
    transpose_right: bool = False

    def extents(self, call: Call) -> tuple[int, int, int]:
        """The result's rows and columns, and the length of its sums."""
        result = call.outputs[0]
        rows = result.size // result.shape[-1]
        return rows, result.shape[-1], call.inputs[0].size // rows

    def flops(self, call: Call) -> int:
        rows, columns, depth = self.extents(call)
        return 2 * rows * columns * depth

    def input_gradient(self, call: Call, upstream: Tensor, index: int) -> Tensor:
        assert not self.transpose_left, "only gradient rules transpose the left operand"
        left, right = call.inputs
        if index == 0:
            return replace(self, transpose_right=not self.transpose_right)([upstream, right], left.shape)[0]
        return MatMul(transpose_left=True, arithmetic=self.arithmetic)(
            [upstream, left] if self.transpose_right else [left, upstream], right.shape
        )[0]


def matmul(x: Tensor, matrix: Tensor, transposed: bool = False) -> Tensor:
    """Multiplies the last axis of x by a matrix, or by its transpose."""
    extents = matrix.shape[::-1] if transposed else matrix.shape
    if len(extents) != 2 or extents[0] != x.shape[-1]:
        raise GraphError(f"{x.shape[-1]} features can't be multiplied by a matrix of {format_shape(extents)}.")
    require_numbers(x, matrix)
    return MatMul(transpose_right=transposed)([x, matrix], (*x.shape[:-1], extents[1]))[0]


def require_numbers(*tensors: Tensor) -> None:
    if any(tensor.dtype != "float32" for tensor in tensors):
        raise GraphError("This needs numbers, and its source gives ids. Put an embedding in between.")
