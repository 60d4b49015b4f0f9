"""One row times large encoded weights. Memory sets the pace, so they are read once, as they lie, and never packed."""

from collections.abc import Sequence
from typing import NamedTuple

from layerwright.backends.cpu.lowering.maps import View, evaluate, fill_words
from layerwright.backends.cpu.lowering.narrowing import Narrowing
from layerwright.backends.cpu.lowering.sink import BLOCK_WORDS, Rows, Sink
from layerwright.backends.cpu.lowering.weights import array_addresses, field_views
from layerwright.backends.cpu.program import LINE_WORDS, Index, Part, Program, Region, split
from layerwright.core.shapes import round_up
from layerwright.ops.formula import Expr, argument, arguments_of, constant, substitute, to_float
from layerwright.ops.products import MatMul
from layerwright.ops.tensor import Call, Tensor

_LEAST_WEIGHTS = 16_384
_STREAMS = 2
"""Stretches of the weights that are read side by side, each from start to end, which suits the prefetcher."""
_LEAST_OWN_COLUMNS = 2048
"""For threads to divide rows of weights among them. Shorter ones they take whole."""
_WEIGHTS_PER_CYCLE = 4


def suits_vector_product(program: Program, call: Call) -> bool:
    x, weights = call.inputs[:2]
    plain = weights.encoding is not None and weights.encoding.codec.block_size == 1
    return plain and not program.plan.trains and x.size == x.shape[-1] and weights.size >= _LEAST_WEIGHTS


class _Factors(NamedTuple):
    """Views by column and depth: of the row, and of the fields that `weight` decodes."""

    row: View
    fields: Sequence[View]
    weight: Expr

    @property
    def along_depth(self) -> bool:
        return self.fields[0].strides[1] == 1

    def multiply(self, program: Program, columns: Part, depth: Part, result: Index) -> None:
        fill_words(program, result, columns.extent)
        outer, inner = (0, 1) if self.along_depth else (1, 0)
        views = [view.moved(0, columns.start).moved(1, depth.start) for view in (self.row, *self.fields)]
        views.append(View(result, (1, 0), "sum"))
        views = [view._replace(strides=(view.strides[outer], view.strides[inner])) for view in views]
        lines, length = ((columns.extent, depth.extent)[axis] for axis in (outer, inner))
        share, rest = divmod(lines, _STREAMS)
        self._streams(program, views, [stream * share for stream in range(_STREAMS)], (share, length))
        self._streams(program, views, [lines - rest], (rest, length))

    def _streams(self, program: Program, views: Sequence[View], starts: Sequence[int], shape: tuple[int, int]) -> None:
        *factors, result = views
        inputs, terms = list[View](), []
        for start in starts:
            first = len(inputs)
            renamed = {each: argument(first + 1 + each.value, each.dtype) for each in arguments_of([self.weight])}
            terms.append(argument(0 if self.along_depth else first) * substitute([self.weight], renamed)[0])
            inputs += [view.moved(0, start) for view in factors]
        if self.along_depth:
            evaluate(program, shape, terms, inputs, [result.moved(0, start) for start in starts])
        else:
            evaluate(program, shape, [sum(terms, constant(0))], inputs, [result])


def lower_vector_product(program: Program, sink: Sink) -> None:
    operation, (x, weights) = sink.core.operation, sink.core.inputs[:2]
    assert isinstance(operation, MatMul) and weights.encoding is not None
    encoding = weights.encoding
    _, columns, depth = operation.extents(sink.core)
    row = Narrowing(program, sink.core, 1).along_features(x)
    turn = 1 if encoding.channels_first == operation.transpose_right else -1
    factors = _Factors(
        View(row.address, (0, 1)),
        [
            view._replace(strides=view.strides[:2][::turn])
            for view in field_views(encoding, array_addresses(program, weights))
        ],
        to_float(argument(0, "int32")) if operation.arithmetic == "int8" else encoding.codec.formula(),
    )
    reads: list[Tensor | Region] = [*sink.call.inputs, *row.regions]
    parts = program.parts(weights.size / _WEIGHTS_PER_CYCLE)
    if parts == 1 or factors.along_depth or columns >= parts * _LEAST_OWN_COLUMNS:
        shares = split(columns, parts, LINE_WORDS)
        for task, share in program.tasks(shares, reads=reads, writes=sink.writes(len(shares))):
            sink.start(task)
            for span in program.blocks(share, BLOCK_WORDS, LINE_WORDS):
                block = sink.block(Rows.of(Part(0, 1)), span)
                factors.multiply(program, span, Part(0, depth), block.address)
                sink.deliver(block)
    else:
        shares, size = split(depth, parts, _STREAMS), round_up(columns, LINE_WORDS)
        partial = program.shared(len(shares) * size)
        for task, share in program.tasks(shares, reads=reads, writes=[partial]):
            factors.multiply(program, Part(0, columns), share, partial.address + task * size)
        sink.deliver_sum(partial, len(shares), size)
    sink.finish()
