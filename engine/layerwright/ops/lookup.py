"""Rows of a table, by number: embeddings, and the batches of a data set."""

from dataclasses import dataclass

from layerwright.core.errors import GraphError
from layerwright.ops.tensor import Call, Operation, SingleOutput, Tensor


@dataclass(frozen=True)
class Gather(SingleOutput):
    """table[ids]. Ids are checked where they enter; kernels clamp them as well, so none reads out of bounds."""

    def input_gradient(self, call: Call, upstream: Tensor, index: int) -> Tensor:
        table, ids = call.inputs
        return ScatterAdd()([upstream, ids], table.shape)[0]


@dataclass(frozen=True)
class ScatterAdd(Operation):
    """Zeros, with each row of the first input added to the row that its id names."""


@dataclass(frozen=True)
class Decode(Operation):
    """Encoded weights as FP32, with a row for each channel."""


def gather(table: Tensor, ids: Tensor) -> Tensor:
    if ids.dtype != "int32":
        raise GraphError("Rows are looked up by whole-number ids, which come straight from an input.")
    return Gather()([table, ids], (*ids.shape, *table.shape[1:]), dtypes=[table.dtype])[0]
