"""A plan: fused calls in order, and a place for every tensor. Each back end executes the same plans."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from layerwright.compiler.arena import Lifetime, place
from layerwright.compiler.fusion import fuse
from layerwright.compiler.recompute import with_recomputation
from layerwright.compiler.views import Views, view_offset
from layerwright.core.memory import aligned_zeros
from layerwright.core.shapes import ALIGNMENT, round_up
from layerwright.ops.elementwise import Map, Result
from layerwright.ops.formula import argument, to_bfloat16
from layerwright.ops.tensor import Call, Tensor, calls_behind

ARENA, CONSTANTS = "arena", "constants"


class Place(NamedTuple):
    buffer: str
    offset: int = 0
    step_bytes: int = 0
    """How far the tensor moves with each step of a run: inputs and outputs are read and written in sequence."""


@dataclass(frozen=True)
class Plan:
    calls: tuple[Call, ...]
    places: Mapping[Tensor, Place]
    arena_bytes: int
    constants: Mapping[Tensor, int]
    constant_bytes: int
    trains: bool
    """Whether it writes parameters or gradients."""
    predicts: bool
    steps_apart: bool = False
    """Whether a run has so many independent steps that threads had best take whole ones."""

    @property
    def flops(self) -> int:
        return sum(call.flops for call in self.calls)

    @cached_property
    def step_bytes(self) -> dict[str, int]:
        """Of the buffers that move on with each step."""
        return {place.buffer: place.step_bytes for place in self.places.values() if place.step_bytes}

    def constant_memory(self) -> np.ndarray:
        memory = aligned_zeros(self.constant_bytes)
        for tensor, offset in self.constants.items():
            values = np.asarray(tensor.make() if tensor.make else tensor.data)
            memory[offset : offset + tensor.nbytes].view(tensor.dtype)[:] = values.ravel()
        return memory


def _stored(value: Tensor, destination: Tensor, taken: Collection[Tensor]) -> Tensor:
    """A result to live at the destination. Lasting tensors get a copy, which fusion orders after their readers."""
    is_fresh = value.call is not None and view_offset(value.call) is None and value not in taken
    if is_fresh and destination.role in ("output", "cache"):
        return value
    if destination.encoding is None:
        copy = Map(value.shape, (Result(argument(0, value.dtype), value.shape),))
        return copy([value], value.shape, dtypes=[value.dtype])[0]
    (mirrored,) = Map(value.shape, (Result(to_bfloat16(argument(0)), value.shape),))([value], value.shape)
    mirrored.encoding = destination.encoding
    return mirrored


def make_plan(
    assignments: Iterable[tuple[Tensor, Tensor]],
    lasting: Mapping[str, Place],
    recompute: tuple[Tensor, Collection[Tensor]] | None = None,
    rewrite: Callable[[Sequence[Call]], list[Call]] = list,
) -> Plan:
    """Plans (destination, value) assignments. `lasting` places parameters, states and slots by name.

    `recompute` gives the loss and the layers' results, if the backward pass is to compute activations again.
    `rewrite` may change the calls before they are fused.
    """
    writes: dict[Tensor, Tensor] = {}
    for destination, value in assignments:
        writes[_stored(value, destination, writes)] = destination
    calls, repeats = (
        with_recomputation(calls_behind(writes), *recompute) if recompute else (calls_behind(writes), set())
    )
    views = Views(rewrite(calls))
    fused = fuse(views, writes, repeats)

    used_at: dict[Tensor, list[int]] = {}
    for position, call in enumerate(fused):
        for tensor in (*call.inputs, *call.outputs):
            used_at.setdefault(views.owner(tensor), []).append(position)
    temporaries = [tensor for tensor in used_at if tensor.role == "temporary" and tensor not in writes]
    offsets, arena_bytes = place([Lifetime(each.nbytes, used_at[each][0], used_at[each][-1]) for each in temporaries])
    places = {tensor: Place(ARENA, offset) for tensor, offset in zip(temporaries, offsets, strict=True)}

    constants, constant_bytes = {}, 0
    for tensor in used_at:
        home = writes.get(tensor, tensor)
        if home.role == "constant":
            places[tensor], constants[tensor] = Place(CONSTANTS, constant_bytes), constant_bytes
            constant_bytes += round_up(tensor.nbytes, ALIGNMENT)
        elif home.role in ("input", "output", "dataset"):
            places[tensor] = Place(home.name, 0, 0 if home.role == "dataset" else home.nbytes)
        elif home.role != "temporary":
            places[tensor] = lasting[home.name]
    for view, (owner, offset) in views.places.items():
        if owner in places:
            places[view] = places[owner]._replace(offset=places[owner].offset + offset)
    predicts = not any(tensor.role in ("dataset", "slot") for tensor in used_at)
    trains = any(destination.role in ("parameter", "slot") for destination in writes.values())
    return Plan(tuple(fused), places, arena_bytes, constants, constant_bytes, trains, predicts)
