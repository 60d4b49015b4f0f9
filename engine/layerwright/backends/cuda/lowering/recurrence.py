"""Recurrence and its gradient, one kernel each: a block takes one sample through all its steps."""

from collections.abc import Sequence

from layerwright.backends.cuda.lowering.weights import weight_reader
from layerwright.backends.cuda.program import Kernel, Program
from layerwright.backends.cuda.translate import evaluate
from layerwright.ops.recurrence import Recurrence, RecurrenceGradient
from layerwright.ops.tensor import Call, Tensor


class _Steps:
    """Code in terms of `step`, the places `before` and `after` it in a history, and `unit`."""

    def __init__(self, program: Program, recurrence: Recurrence, steps: int, saved: Sequence[Tensor]) -> None:
        self.kernel, self.recurrence, self.steps = Kernel(program), recurrence, steps
        self.histories, self.products = saved[: recurrence.cell.states], saved[recurrence.cell.states :]
        _, self.batch, self.units = saved[0].shape
        self.width = recurrence.cell.gates * self.units
        self.each_unit = f"for (u32 unit = threadIdx.x; unit < {self.units}u; unit += THREADS)"

    def at(self, tensor: Tensor, step: object, column: str) -> str:
        first = f"{step} * {self.batch}u + " if tensor.shape[0] > 1 else ""
        return f"{self.kernel.array(tensor)}[({first}blockIdx.x) * {tensor.shape[2]}u + {column}]"

    def columns(self, count: int) -> list[str]:
        return [f"{gate * self.units}u + unit" for gate in range(count)]

    def gates(self, tensors: Sequence[Tensor]) -> list[str]:
        return [
            self.at(tensor, "step", column) for tensor in tensors for column in self.columns(self.recurrence.cell.gates)
        ]

    def cell_inputs(self, biases: Tensor, mask: Tensor) -> list[str]:
        return [
            *self.gates(self.products),
            *(f"{self.kernel.array(biases)}[{column}]" for column in self.columns(self.recurrence.cell.biases)),
            *(self.at(history, "before", "unit") for history in self.histories),
            f"{self.kernel.array(mask)}[step * {self.batch}u + blockIdx.x]",
        ]

    def launch(self, start: str, backwards: bool, *phases: str) -> None:
        step, reverse = (
            f"{self.steps - 1}u - count" if backwards != self.recurrence.reverse else "count",
            int(self.recurrence.reverse),
        )
        body = "".join(f"__syncthreads();\n{phase}\n" for phase in phases)
        places = f"u32 step = {step}, before = step + {reverse}, after = step + {1 - reverse};"
        self.kernel.launch(
            f"{start}\nfor (u32 count = 0; count < {self.steps}u; count++) {{\n{places}\n{body}}}", self.batch
        )


def _assign(targets: Sequence[str], values: Sequence[str]) -> str:
    return "\n".join(f"{target} {value};" for target, value in zip(targets, values, strict=True))


def lower_recurrence(program: Program, call: Call) -> None:
    recurrence, (sequence, input_weights, state_weights, biases, mask) = call.operation, call.inputs
    assert isinstance(recurrence, Recurrence)
    on = _Steps(program, recurrence, sequence.shape[0], call.outputs)
    cleared = " = ".join(on.at(history, on.steps * recurrence.reverse, "unit") for history in on.histories)
    start = f"""auto by_input = {weight_reader(on.kernel, input_weights)};
auto by_state = {weight_reader(on.kernel, state_weights)};
{on.each_unit} {cleared} = 0.0f;"""
    sums = ["from_input + from_state"] if recurrence.cell.merged else ["from_input", "from_state"]
    products = f"""for (u32 column = threadIdx.x; column < {on.width}u; column += THREADS) {{
float from_input = 0.0f, from_state = 0.0f;
for (u32 k = 0; k < {sequence.shape[2]}u; k++) from_input += {on.at(sequence, "step", "k")} * by_input(k, column);
for (u32 k = 0; k < {on.units}u; k++) from_state += {on.at(on.histories[0], "before", "k")} * by_state(k, column);
{_assign([f"{on.at(product, 'step', 'column')} =" for product in on.products], sums)}
}}"""
    states = [f"{on.at(history, 'after', 'unit')} =" for history in on.histories]
    cell = evaluate(recurrence.new_states(), on.cell_inputs(biases, mask), lambda values: _assign(states, values))
    on.launch(start, False, products, f"{on.each_unit} {cell}")


def lower_recurrence_gradient(program: Program, call: Call) -> None:
    assert isinstance(call.operation, RecurrenceGradient)
    recurrence, (state_weights, biases, mask, upstream, *saved) = call.operation.recurrence, call.inputs
    cell, (*product_gradients, bias_sums) = recurrence.cell, call.outputs
    on = _Steps(program, recurrence, product_gradients[0].shape[0], saved)
    carried = on.kernel.array(program.scratch(on.batch * cell.states * on.units))
    carries = [f"{carried}[blockIdx.x * {cell.states * on.units}u + {column}]" for column in on.columns(cell.states)]
    sums = [
        f"{on.kernel.array(bias_sums)}[blockIdx.x * {biases.size}u + {column}]" for column in on.columns(cell.biases)
    ]
    targets = [
        *(f"{each} =" for each in on.gates(product_gradients)),
        *(f"{each} +=" for each in sums),
        *(f"{each} =" for each in carries),
    ]
    inputs = [*on.cell_inputs(biases, mask), *carries, on.at(upstream, "after", "unit")]
    through_cell = evaluate(recurrence.cell_gradients(), inputs, lambda values: _assign(targets, values))
    through_weights = f"""for (u32 unit = WARP; unit < {on.units}u; unit += WARPS) {{
float total = 0.0f;
for (u32 column = LANE; column < {on.width}u; column += 32)
    total += {on.at(product_gradients[-1], "step", "column")}
        * {on.kernel.array(state_weights)}[unit * {on.width}u + column];
total = across_warp<combine_sum>(total);
if (LANE == 0) {carries[0]} += total;
}}"""
    on.launch(
        f"{on.each_unit} {' = '.join([*carries, *sums])} = 0.0f;",
        True,
        f"{on.each_unit} {through_cell}",
        through_weights,
    )
