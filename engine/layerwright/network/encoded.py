"""Weights in low-precision formats: a mirror of the master, or all that a compact network has."""

from collections.abc import Callable
from math import inf

import numpy as np

from layerwright.compiler.precision import Scheme
from layerwright.core.errors import DeviceError
from layerwright.core.memory import aligned_zeros


def peak(weights: np.ndarray) -> float:
    return float(max(weights.max(), -weights.min()))


class Encoded:
    def __init__(self, scheme: Scheme) -> None:
        self.scheme, self.memory = scheme, aligned_zeros(scheme.nbytes)

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        memory = self.memory[self.scheme.offsets[name] :]
        return {
            array: memory[stored.offset : stored.offset + stored.nbytes].view(stored.dtype).reshape(stored.shape)
            for array, stored in self.scheme.by_name[name].arrays.items()
        }

    def encode(self, weights_of: Callable[[str], np.ndarray]) -> None:
        for name, encoding in self.scheme.encodings:
            weights, arrays, codec = weights_of(name), self.arrays(name), encoding.codec
            if codec.largest < inf and peak(weights) > codec.largest:
                raise DeviceError(f"{name} has weights above {codec.largest:g}, which {codec.name} can't hold.")
            for array, values in encoding.encode(weights).items():
                arrays[array][...] = values
