"""Attention and its gradient. A task takes whole heads, a block of queries at a time, so scores stay in cache."""

from collections.abc import Iterator, Sequence

from layerwright.backends.cpu.lowering.maps import View, evaluate, fill
from layerwright.backends.cpu.lowering.panels import (
    Matrix,
    Panels,
    in_scratch,
    multiply,
    offsets,
    packed_panels,
    packed_words,
    product_cycles,
)
from layerwright.backends.cpu.program import LINE_WORDS, Index, Part, Program, split
from layerwright.core.shapes import ceil_div, round_up
from layerwright.ops.attention import Attention, AttentionGradient
from layerwright.ops.caching import CachedAttention
from layerwright.ops.formula import Expr
from layerwright.ops.tensor import Call, Tensor

_SCORE_WORDS = 8192
_CACHED_KEYS = 64
"""Read together. The length of a cache is a multiple of this."""


class _Heads:
    """What both passes share: the walk over samples, heads and queries, and the weights' formulas."""

    def __init__(self, program: Program, call: Call, attention: Attention) -> None:
        self.program, self.call, self.attention = program, call, attention
        self.queries, self.keys, self.values, self.mask, self.seed = call.inputs[:5]
        self.batch, self.steps, features = self.queries.shape
        self.key_steps, self.width = self.keys.shape[1], features // attention.heads
        self.block_rows = min(self.steps, max(_SCORE_WORDS // self.key_steps // 12 * 12, 48))
        self.formulas = attention.formulas(self.width)
        self.sample: Index = 0

    def key_heads(self, products: int) -> Iterator[Index]:
        program, attention = self.program, self.attention
        cycles = (
            products * self.batch * attention.heads * product_cycles(program, self.steps, self.key_steps, self.width)
        )
        parts = program.parts(cycles)
        splits = split(self.batch, parts), split(attention.key_heads, ceil_div(parts, self.batch))
        for _, samples, heads in program.tasks(*splits, reads=self.call.inputs, writes=self.call.outputs):
            for sample in program.loop(samples.extent):
                self.sample = samples.start + sample
                for head in program.loop(heads.extent):
                    yield heads.start + head

    def query_blocks(self, key_head: Index) -> Iterator[tuple[Index, Part, int]]:
        """The query head, the queries, and the number of keys that they can see."""
        program, group = self.program, self.attention.heads // self.attention.key_heads
        for member in program.loop(group):
            if self.attention.causal:
                for start in range(0, self.steps, self.block_rows):
                    stop = min(start + self.block_rows, self.steps)
                    yield key_head * group + member, Part(start, stop - start), stop
            else:
                for block in program.blocks(Part(0, self.steps), self.block_rows):
                    yield key_head * group + member, block, self.key_steps

    def matrix(self, tensor: Tensor, head: Index, step: Index = 0) -> Matrix:
        _, steps, features = tensor.shape
        return Matrix(self.program.address(tensor), features).at(self.sample * steps + step, head * self.width)

    def by_feature(self, tensor: Tensor, head: Index) -> Panels:
        return in_scratch(self.program, self.matrix(tensor, head).transposed, self.width, self.key_steps, self.steps)

    def by_step(self, matrix: Matrix, steps: int) -> Panels:
        return in_scratch(self.program, matrix, steps, self.width, self.steps) if steps > 64 else Panels(*matrix)

    def scratch(self) -> Matrix:
        # An odd number of cache lines a row, so that a column doesn't crowd into a few sets.
        stride = round_up(self.key_steps, LINE_WORDS) | (LINE_WORDS if self.key_steps > 64 else 0)
        return Matrix(self.program.scratch(self.block_rows * stride), stride)

    def kept(self, tensor: Tensor, head: Index, block: Part) -> Matrix:
        return Matrix(self.program.address(tensor), self.key_steps).at(self._first_row(head) + block.start, 0)

    def _first_row(self, head: Index) -> Index:
        return (self.sample * self.attention.heads + head) * self.steps

    def step_number(self, query: Index) -> Index:
        """Its address."""
        if isinstance(self.call.operation, CachedAttention):
            return self.program.address(self.call.inputs[5]) + self.sample * self.steps + query
        return offsets(self.program, max(self.steps, self.key_steps), 1) + query

    def evaluate(
        self, head: Index, block: Part, keys: int, results: Sequence[tuple[Expr, Matrix]], *given: Matrix
    ) -> None:
        """`given` is the scores, then for the gradient the weights' upstream gradient and the kept weights."""
        program = self.program
        numbers = offsets(program, max(self.steps, self.key_steps), 1)
        first_rows = offsets(program, self.batch * self.attention.heads, self.steps) if self.attention.dropout else 0
        scores, *others = (View(matrix.address, matrix[1:]) for matrix in given)
        inputs = [
            scores,
            View(program.address(self.mask) + self.sample * self.key_steps, (0, 1)),
            View(self.step_number(block.start), (1, 0)),
            View(numbers, (0, 1)),
            View(program.address(self.seed), (0, 0)),
            View(first_rows + self.sample * self.attention.heads + head, (0, 0)),
            *others,
        ]
        outputs = [View(matrix.address, matrix[1:]) for _, matrix in results]
        evaluate(program, (block.extent, keys), [formula for formula, _ in results], inputs, outputs)


def lower_attention(program: Program, call: Call) -> None:
    attention = call.operation
    assert isinstance(attention, Attention)
    heads = _Heads(program, call, attention)
    for key_head in heads.key_heads(products=3):
        keys = heads.by_feature(heads.keys, key_head)
        values = heads.by_step(heads.matrix(heads.values, key_head), heads.key_steps)
        scratch = heads.scratch()
        for head, block, seen in heads.query_blocks(key_head):
            weights = heads.kept(call.outputs[1], head, block) if attention.keep_weights else scratch
            thinned = scratch if attention.dropout else weights
            results = {weights: heads.formulas.weight, thinned: heads.formulas.thinned}
            multiply(
                program, heads.matrix(heads.queries, head, block.start), keys, weights, block.extent, seen, heads.width
            )
            heads.evaluate(head, block, seen, [(formula, matrix) for matrix, formula in results.items()], weights)
            multiply(
                program,
                thinned,
                values,
                heads.matrix(call.outputs[0], head, block.start),
                block.extent,
                heads.width,
                seen,
            )


def lower_cached_attention(program: Program, call: Call) -> None:
    assert isinstance(call.operation, CachedAttention)
    heads = _Heads(program, call, call.operation.attention)
    width, capacity = heads.width, heads.key_steps
    assert not capacity % _CACHED_KEYS
    for key_head in heads.key_heads(products=1):
        keys = packed_panels(program, program.scratch(packed_words(program, width, capacity)), width, capacity)
        for first in program.blocks_through(heads.step_number(heads.steps - 1), _CACHED_KEYS):
            heads.matrix(heads.keys, key_head, first).transposed.pack(program, width, _CACHED_KEYS, keys.at(0, first))
        weights = heads.scratch()
        for head, block, _ in heads.query_blocks(key_head):
            queries, result = (heads.matrix(each, head, block.start) for each in (heads.queries, call.outputs[0]))
            last = heads.step_number(block.start + block.extent - 1)
            for first in program.blocks_through(last, _CACHED_KEYS):
                multiply(program, queries, keys.at(0, first), weights.at(0, first), block.extent, _CACHED_KEYS, width)
            heads.evaluate(head, block, capacity, [(heads.formulas.weight, weights)], weights)
            for first in program.blocks_through(last, _CACHED_KEYS):
                values = Panels(*heads.matrix(heads.values, key_head, first))
                multiply(program, weights.at(0, first), values, result, block.extent, width, _CACHED_KEYS, first)


def lower_attention_gradient(program: Program, call: Call) -> None:
    assert isinstance(call.operation, AttentionGradient)
    attention = call.operation.attention
    heads = _Heads(program, call, attention)
    score_gradient, thinned_weight = heads.formulas[2:]
    width, upstream = heads.width, call.inputs[5]
    once = heads.block_rows == heads.steps and attention.heads == attention.key_heads
    for key_head in heads.key_heads(products=5):
        key_gradient, value_gradient = (heads.matrix(tensor, key_head) for tensor in call.outputs[1:])
        for matrix in () if once else (key_gradient, value_gradient):
            fill(program, (heads.key_steps, width), View(matrix.address, matrix[1:]))
        keys = heads.by_step(heads.matrix(heads.keys, key_head), heads.key_steps)
        values = heads.by_feature(heads.values, key_head)
        turned_keys = None if attention.keep_weights else heads.by_feature(heads.keys, key_head)
        scratch, gradients = heads.scratch(), heads.scratch()
        for head, block, seen in heads.query_blocks(key_head):
            queries, incoming, result = (
                heads.matrix(each, head, block.start) for each in (heads.queries, upstream, call.outputs[0])
            )
            weights = scratch if turned_keys else heads.kept(call.inputs[6], head, block)
            if turned_keys:
                multiply(program, queries, turned_keys, weights, block.extent, seen, width)
                heads.evaluate(head, block, seen, [(heads.formulas.weight, weights)], weights)
            multiply(program, incoming, values, gradients, block.extent, seen, width)
            results = [(score_gradient, gradients), *[(thinned_weight, scratch)] * bool(attention.dropout)]
            heads.evaluate(head, block, seen, results, weights, gradients, weights)
            thinned = scratch if attention.dropout else weights
            multiply(program, gradients, keys, result, block.extent, width, seen)
            multiply(program, gradients.transposed, Panels(*queries), key_gradient, seen, width, block.extent, not once)
            multiply(
                program, thinned.transposed, Panels(*incoming), value_gradient, seen, width, block.extent, not once
            )
