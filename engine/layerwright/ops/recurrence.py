"""A cell run along a sequence. The cell is a formula, so its gradient is derived and not written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from layerwright.ops.derivatives import argument_gradients
from layerwright.ops.elementwise import reduce_sum
from layerwright.ops.formula import Expr, argument, constant, where
from layerwright.ops.layout import permute, reshape, take_slice
from layerwright.ops.products import MatMul, matmul, require_numbers
from layerwright.ops.tensor import Call, Differentiable, Gradients, Operation, Tensor
from layerwright.ops.tensor import constant as constant_tensor


@dataclass(frozen=True)
class Cell:
    """`step(from_input, from_state, biases, states)` gives the new states, of which the first is the output.

    `from_input` and `from_state` hold each gate's product. In a `merged` cell only their sums matter: the back end
    then adds both into `from_input`, and `from_state` is zero.
    """

    step: Callable[[Sequence[Expr], Sequence[Expr], Sequence[Expr], Sequence[Expr]], Sequence[Expr]]
    gates: int
    biases: int
    states: int
    merged: bool

    @property
    def products(self) -> int:
        return 1 if self.merged else 2


@dataclass(frozen=True)
class Recurrence(Differentiable):
    """Inputs: the sequence (steps, batch, features), input weights, state weights, biases, mask (steps, batch).

    Outputs: each state's history (steps + 1, batch, units), zero at the end where it starts; then the products.
    An output that nothing needs in full has a length of one, and is overwritten at each step.
    """

    cell: Cell
    reverse: bool
    masked: bool

    def new_states(self) -> tuple[Expr, ...]:
        """Formulas whose arguments are the products' gates, the biases, the states and the mask, in that order."""
        cell = self.cell
        numbers = iter(range((cell.products * cell.gates) + cell.biases + cell.states + 1))

        def take(count: int) -> list[Expr]:
            return [argument(next(numbers)) for _ in range(count)]

        from_input = take(cell.gates)
        from_state = [constant(0)] * cell.gates if cell.merged else take(cell.gates)
        biases, states, (mask,) = take(cell.biases), take(cell.states), take(1)
        updated = cell.step(from_input, from_state, biases, states)
        return tuple(
            where(mask > 0, new, old) if self.masked else new for new, old in zip(updated, states, strict=True)
        )

    def cell_gradients(self) -> list[Expr]:
        """For the products' gates, the biases and the states.

        After the cell's own arguments come the gradients carried from the following step, then the output's.
        """
        cell = self.cell
        known = cell.products * cell.gates + cell.biases + cell.states
        *carried, output = (argument(known + 1 + index) for index in range(cell.states + 1))
        return argument_gradients(self.new_states(), [carried[0] + output, *carried[1:]], known)

    def before_steps(self, history: Tensor) -> Tensor:
        """The state that each step starts from."""
        return take_slice(history, 0, int(self.reverse), history.shape[0] - 1 + self.reverse)

    def flops(self, call: Call) -> int:
        sequence, input_weights, state_weights = call.inputs[:3]
        return 2 * sequence.shape[0] * sequence.shape[1] * (input_weights.size + state_weights.size)

    def gradient(self, call: Call, upstream: Gradients, wanted: Sequence[bool]) -> Gradients:
        sequence, input_weights, state_weights, biases, mask = call.inputs
        history, products = call.outputs[0], call.outputs[self.cell.states :]
        assert upstream[0] is not None and history.call is call
        *product_gradients, bias_sums = RecurrenceGradient(self)(
            [state_weights, biases, mask, upstream[0], *call.outputs],
            *(product.shape for product in products),
            (sequence.shape[1], biases.size),
        )
        by_input, by_state = product_gradients[0], product_gradients[-1]
        outer_product = MatMul(transpose_left=True)
        return [
            matmul(by_input, input_weights, transposed=True),
            outer_product([sequence, by_input], input_weights.shape)[0],
            outer_product([self.before_steps(history), by_state], state_weights.shape)[0],
            reduce_sum(bias_sums, 0),
            None,
        ]


@dataclass(frozen=True)
class RecurrenceGradient(Operation):
    """Inputs: state weights, biases, mask, the output history's gradient, then the recurrence's outputs.

    Outputs: the products' gradients, and the biases' gradient for each sample.
    """

    recurrence: Recurrence

    def flops(self, call: Call) -> int:
        return 2 * call.outputs[0].size * call.inputs[0].shape[0]


def recur(
    cell: Cell,
    sequence: Tensor,
    input_weights: Tensor,
    state_weights: Tensor,
    biases: Tensor,
    *,
    mask: Tensor | None = None,
    reverse: bool = False,
    every_step: bool = False,
    training: bool = True,
) -> Tensor:
    """The cell's last output, or its output at every step. Masked steps leave the states as they are."""
    require_numbers(sequence)
    (batch, steps, _), (units, gate_width) = sequence.shape, state_weights.shape
    step_mask = constant_tensor(1.0) if mask is None else permute(mask, (1, 0))
    history = Recurrence(cell, reverse, mask is not None)(
        [permute(sequence, (1, 0, 2)), input_weights, state_weights, biases, step_mask],
        (steps + 1 if training or every_step else 1, batch, units),
        *[(steps + 1 if training else 1, batch, units)] * (cell.states - 1),
        *[(steps if training else 1, batch, gate_width)] * cell.products,
    )[0]
    if every_step:
        return permute(take_slice(history, 0, 1 - reverse, steps + 1 - reverse), (1, 0, 2))
    last = 0 if reverse else history.shape[0] - 1
    return reshape(take_slice(history, 0, last, last + 1), (batch, units))
