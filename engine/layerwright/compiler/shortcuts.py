"""Cheaper ways to the same result, taken before gradients are derived so that those are cheaper too."""

from collections import Counter
from collections.abc import Collection, Sequence

from layerwright.ops.elementwise import Map, Result
from layerwright.ops.formula import argument, maximum
from layerwright.ops.layout import reshape
from layerwright.ops.products import MatMul
from layerwright.ops.spatial import Pool
from layerwright.ops.tensor import Call, Tensor, calls_behind

_RISING = (maximum(argument(0), 0), argument(0) + argument(1))


def _rises_alike_everywhere(call: Call) -> bool:
    """ReLU, or adding a bias to each channel."""
    operation = call.operation
    simple = isinstance(operation, Map) and len(operation.results) == 1 and operation.results[0].formula in _RISING
    return simple and call.inputs[0].shape == call.outputs[0].shape and all(len(x.shape) == 1 for x in call.inputs[1:])


def _pool_first(pooling: Call, before: Call) -> None:
    """The largest of rising values is the value at the largest, so the map needs only the pooled pixels."""
    assert isinstance(before.operation, Map)
    (source, *settings), shape, formula = before.inputs, pooling.outputs[0].shape, before.operation.results[0].formula
    pooled = Tensor(shape, call=before)
    before.operation, before.inputs, before.outputs = pooling.operation, (source,), (pooled,)
    pooling.operation, pooling.inputs = Map(shape, (Result(formula, shape),)), (pooled, *settings)


def _as_row_sums(product: Call) -> None:
    """A product with one column would use one lane of each vector."""
    x, column = product.inputs
    row = reshape(column, (column.size,))
    assert row.call is not None
    row.call.serial = product.serial - 0.5
    product.operation, product.inputs = (
        Map(x.shape, (Result(argument(0) * argument(1), product.outputs[0].shape),)),
        (x, row),
    )


def take_shortcuts(results: Sequence[Tensor], encoded: Collection[str]) -> None:
    """Rewrites the calls behind the results in place."""
    calls = calls_behind(results)
    readers = Counter([*results, *(tensor for call in calls for tensor in call.inputs)])
    for call in calls:
        if isinstance(call.operation, MatMul) and call.outputs[0].shape[-1] == 1 and call.inputs[1].name not in encoded:
            _as_row_sums(call)
        while isinstance(call.operation, Pool) and call.operation.takes_largest and readers[call.inputs[0]] == 1:
            before = call.inputs[0].call
            if before is None or not _rises_alike_everywhere(before):
                break
            _pool_first(call, before)
            call = before
