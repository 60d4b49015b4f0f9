"""What a weight format is: arrays of integers, a NumPy encoder, and a formula that gives the weights back.

A weight tensor is seen as a matrix of output channels by depth. Along the depth it is cut into blocks.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf, prod
from typing import NamedTuple

import numpy as np

from layerwright.core.shapes import ALIGNMENT, Shape, ceil_div, round_up
from layerwright.ops.formula import Expr, argument, equal, from_bits, to_bits, to_float, where


class Array(NamedTuple):
    """Elements for each block of each channel, or with none, one element for each channel."""

    dtype: str
    per_block: int = 0


class Field(NamedTuple):
    """What the formula reads at each position of a block, counted in elements of `dtype` from the block's start."""

    array: str
    dtype: str
    offset: int = 0
    strides: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Codec:
    name: str
    description: str
    block: Shape
    """The axes of a block; `decode` gets the fields, then the position along each."""
    arrays: Mapping[str, Array]
    fields: Sequence[Field]
    decode: Callable[..., Expr]
    encode: Callable[[np.ndarray], Mapping[str, np.ndarray]]
    """From (channels, depth) to arrays with a row for each channel."""
    wider: str = "fp32"
    """For tensors that don't suit it."""
    largest: float = inf
    by_channel: bool = False
    """Whether a standard fixes the layout: whole blocks, and each channel's bytes together."""

    @property
    def block_size(self) -> int:
        return prod(self.block)

    def formula(self) -> Expr:
        kinds = [*(field.dtype for field in self.fields), *["int32"] * len(self.block)]
        return self.decode(*(argument(i, "float32" if kind == "float32" else "int32") for i, kind in enumerate(kinds)))


class StoredArray(NamedTuple):
    offset: int
    shape: Shape
    dtype: str

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Encoding:
    """One tensor in one format. Channels are its last axis, or for an embedding's table its first."""

    codec: Codec
    shape: Shape
    channels_first: bool
    arithmetic: str = "fp32"
    """Of the products that use it."""
    calibrated: bool = False

    @property
    def channels(self) -> int:
        return self.shape[0 if self.channels_first else -1]

    @property
    def depth(self) -> int:
        return prod(self.shape) // self.channels

    @property
    def blocks(self) -> int:
        return ceil_div(self.depth, self.codec.block_size)

    @property
    def by_channel(self) -> bool:
        """Whether arrays have a row for each channel. Otherwise they have a column, as the tensor itself does."""
        return self.channels_first or self.codec.by_channel

    @property
    def arrays(self) -> dict[str, StoredArray]:
        shapes = {}
        for name, array in self.codec.arrays.items():
            shape = (self.channels, array.per_block * self.blocks)[:: 1 if self.by_channel else -1]
            shapes[name] = (shape if array.per_block else (self.channels,), array.dtype)
        stored, offset = {}, 0
        for name, description in (shapes | ({"input_peak": ((1,), "float32")} if self.calibrated else {})).items():
            stored[name] = StoredArray(offset, *description)
            offset += round_up(stored[name].nbytes, ALIGNMENT)
        return stored

    @property
    def nbytes(self) -> int:
        return sum(round_up(array.nbytes, ALIGNMENT) for array in self.arrays.values())

    def walk_of(self, field: Field) -> tuple[int, tuple[int, ...]]:
        """A field's first element in its array, and its strides by channel, by block and along a block's axes."""
        array = self.codec.arrays[field.array]
        per_block = array.per_block * np.dtype(array.dtype).itemsize // np.dtype(field.dtype).itemsize
        along = 1 if self.by_channel else self.channels
        across = per_block * self.blocks if self.by_channel and per_block else 1
        within = field.strides or (0,) * len(self.codec.block)
        return field.offset * along, (across, per_block * along, *(stride * along for stride in within))

    def encode(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        matrix = weights.reshape(self.channels, -1) if self.channels_first else weights.reshape(-1, self.channels).T
        if padding := self.blocks * self.codec.block_size - self.depth:
            matrix = np.pad(matrix, [(0, 0), (0, padding)])
        return {name: each if self.by_channel else each.T for name, each in self.codec.encode(matrix).items()}


def from_bfloat16(bits: Expr) -> Expr:
    return from_bits(bits << 16)


def from_float16(bits: Expr) -> Expr:
    """Exact for all finite values, even where denormal FP32 numbers are flushed to zero."""
    magnitude = bits & 0x7FFF
    value = where(equal(magnitude >> 10, 0), to_float(magnitude) * 2.0**-24, from_bits((magnitude << 13) + (112 << 23)))
    return from_bits(to_bits(value) ^ ((bits >> 15) << 31))


def divided(values: np.ndarray, step: np.ndarray) -> np.ndarray:
    """values / step, and zero where the step is."""
    return values / np.where(step == 0, np.float32(inf), step)


def levels(values: np.ndarray, step: np.ndarray, low: int, high: int) -> np.ndarray:
    return np.clip(np.rint(divided(values, step)), low, high)
