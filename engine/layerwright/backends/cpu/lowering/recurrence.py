"""Recurrence and its gradient. A task takes some samples through all steps, so threads never meet in between."""

from collections.abc import Iterator, Sequence

from layerwright.backends.cpu.lowering.maps import View, evaluate, fill_words
from layerwright.backends.cpu.lowering.panels import Matrix, multiply, product_cycles
from layerwright.backends.cpu.lowering.weights import shared_right_side
from layerwright.backends.cpu.program import Index, Part, Program, Region, split
from layerwright.ops.recurrence import Recurrence, RecurrenceGradient
from layerwright.ops.tensor import Call, Tensor

_BLOCK_ROWS = 36


class _Steps:
    """Addresses of one block of samples at one step."""

    def __init__(
        self,
        program: Program,
        recurrence: Recurrence,
        steps: int,
        biases: Tensor,
        mask: Tensor,
        saved: Sequence[Tensor],
    ) -> None:
        self.program, self.recurrence, self.steps, self.biases, self.mask = program, recurrence, steps, biases, mask
        self.histories, self.products = saved[: recurrence.cell.states], saved[recurrence.cell.states :]
        _, self.batch, self.units = saved[0].shape
        self.width = recurrence.cell.gates * self.units
        self.samples = Part(0, 0)

    def sample_blocks(self, call: Call, depth: int, reads: Sequence[Region]) -> Iterator[int]:
        program = self.program
        parts = program.parts(self.steps * product_cycles(program, self.batch, self.width, depth))
        shares = split(self.batch, parts if self.batch >= 24 * parts else min(parts, program.threads))
        for _, share in program.tasks(shares, reads=[*call.inputs, *reads], writes=call.outputs):
            for self.samples in program.blocks(share, _BLOCK_ROWS):
                yield self.samples.extent

    def walk(self, backwards: bool) -> Iterator[tuple[Index, Index, Index]]:
        """The step, and the places in a history of the states before and after it."""
        for index in self.program.loop(self.steps):
            step = self.steps - 1 - index if backwards != self.recurrence.reverse else index
            yield (step, step + 1, step) if self.recurrence.reverse else (step, step, step + 1)

    def rows(self, tensor: Tensor, step: Index) -> Matrix:
        first = self.samples.start + (step * self.batch if tensor.shape[0] > 1 else 0)
        return Matrix(self.program.address(tensor), tensor.shape[-1]).at(first, 0)

    def gates(self, matrix: Matrix, count: int = 1) -> list[View]:
        return [View(matrix.address + gate * self.units, matrix[1:]) for gate in range(count)]

    def cell_inputs(self, step: Index, before: Index) -> list[View]:
        cell, address = self.recurrence.cell, self.program.address
        return [
            *(gate for product in self.products for gate in self.gates(self.rows(product, step), cell.gates)),
            *self.gates(Matrix(address(self.biases), 0), cell.biases),
            *(self.gates(self.rows(history, before))[0] for history in self.histories),
            View(address(self.mask) + step * self.batch + self.samples.start, (1, 0)),
        ]


def lower_recurrence(program: Program, call: Call) -> None:
    recurrence, (sequence, input_weights, state_weights, biases, mask) = call.operation, call.inputs
    assert isinstance(recurrence, Recurrence)
    at = _Steps(program, recurrence, sequence.shape[0], biases, mask, call.outputs)
    (by_input, input_reads), (by_state, state_reads) = (
        shared_right_side(program, each) for each in (input_weights, state_weights)
    )
    features, formulas = sequence.shape[-1], recurrence.new_states()
    for rows in at.sample_blocks(call, features + at.units, [*input_reads, *state_reads]):
        for history in at.histories:
            fill_words(program, at.rows(history, at.steps if recurrence.reverse else 0).address, rows * at.units)
        for step, before, after in at.walk(backwards=False):
            from_input, from_state = at.rows(at.products[0], step), at.rows(at.products[-1], step)
            multiply(program, at.rows(sequence, step), by_input, from_input, rows, at.width, features)
            multiply(
                program,
                at.rows(at.histories[0], before),
                by_state,
                from_state,
                rows,
                at.width,
                at.units,
                recurrence.cell.merged,
            )
            states = [at.gates(at.rows(history, after))[0] for history in at.histories]
            evaluate(program, (rows, at.units), formulas, at.cell_inputs(step, before), states)


def lower_recurrence_gradient(program: Program, call: Call) -> None:
    assert isinstance(call.operation, RecurrenceGradient)
    recurrence, (state_weights, biases, mask, upstream, *saved) = call.operation.recurrence, call.inputs
    cell, (*product_gradients, bias_sums) = recurrence.cell, call.outputs
    at = _Steps(program, recurrence, product_gradients[0].shape[0], biases, mask, saved)
    by_gate, reads = shared_right_side(program, state_weights, transposed=True)
    formulas = recurrence.cell_gradients()
    for rows in at.sample_blocks(call, at.units, reads):
        carries = [Matrix(program.scratch(rows * at.units), at.units) for _ in range(cell.states)]
        carry_views = [at.gates(carry)[0] for carry in carries]
        sums = Matrix(program.address(bias_sums), biases.size).at(at.samples.start, 0)
        for matrix in (*carries, sums):
            fill_words(program, matrix.address, rows * matrix.row_stride)
        for step, before, after in at.walk(backwards=True):
            inputs = [*at.cell_inputs(step, before), *carry_views, *at.gates(at.rows(upstream, after))]
            outputs = [
                *(gate for tensor in product_gradients for gate in at.gates(at.rows(tensor, step), cell.gates)),
                *(View(view.address, (0, 1), "sum") for view in at.gates(sums, cell.biases)),
                *carry_views,
            ]
            evaluate(program, (rows, at.units), formulas, inputs, outputs)
            multiply(program, at.rows(product_gradients[-1], step), by_gate, carries[0], rows, at.units, at.width, True)
