"""Which axis of a product the threads divide among themselves.

Moving data between cores is slow, above all between chiplets, so whatever is largest should stay where it is. If that
is the activations, each thread keeps its samples. If it is the weights, each thread keeps its part of them through the
forward product, the gradient's product and the update.
"""

from typing import Literal

from layerwright.backends.cpu.program import Program

SplitAxis = Literal["rows", "columns", "depth"]
Role = Literal["forward", "input_gradient", "weight_gradient"]

_BY_SAMPLES: dict[Role, SplitAxis] = {"forward": "rows", "input_gradient": "rows", "weight_gradient": "depth"}
_BY_OUTPUTS: dict[Role, SplitAxis] = {"forward": "columns", "input_gradient": "depth", "weight_gradient": "columns"}
_BY_INPUTS: dict[Role, SplitAxis] = {"forward": "depth", "input_gradient": "columns", "weight_gradient": "rows"}
_ROWS_THAT_HIDE_READING = 24


def split_axis_for(program: Program, role: Role, samples: int, inputs: int, outputs: int, taps: int = 1) -> SplitAxis:
    """For weights of taps x inputs x outputs that meet `samples` rows or pixels."""
    if not program.plan.trains and role != "weight_gradient":
        # Weights that never change can be in every core's cache at once.
        return "rows" if samples >= _ROWS_THAT_HIDE_READING * program.threads else "columns"
    if samples * (inputs + outputs) >= taps * inputs * outputs:
        return _BY_SAMPLES[role]
    # Whole rows of weights are best: within a row, prefetching would run on into another thread's part.
    by_inputs = taps == 1
    axis = (_BY_INPUTS if by_inputs else _BY_OUTPUTS)[role]
    # Dividing the depth gives each thread a copy of the result.
    too_many_copies = taps > 1 or 2 * samples * program.threads > (inputs if by_inputs else outputs)
    return "columns" if axis == "depth" and too_many_copies else axis
