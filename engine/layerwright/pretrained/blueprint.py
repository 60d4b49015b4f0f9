"""What each family of models makes of a config: a chain of layers, and where their numbers are in the checkpoint."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from layerwright.layers import Layer
from layerwright.pretrained.config import Config
from layerwright.pretrained.facts import ImageFacts, TextFacts

FEATURES = "features"
"""The label of the backbone's last layer."""

_ACTIVATIONS = {
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
}


class Origin(NamedTuple):
    """How one of our tensors is made from the checkpoint's."""

    keys: Sequence[str]
    convert: Callable[..., np.ndarray] = np.asarray


@dataclass
class Blueprint:
    family: str
    task: str
    input_shape: tuple[int, ...]
    facts: ImageFacts | TextFacts
    unused: str
    """A pattern for the keys that take no part in the results. Any other that is left over is refused."""
    layers: dict[str, Layer] = field(default_factory=dict)
    """By label; each reads the one before."""
    origins: dict[str, Origin] = field(default_factory=dict)
    """By the name of our tensor. One that has none keeps its layer's first value."""
    twins: dict[str, str] = field(default_factory=dict)
    """The second key of each tied tensor. A checkpoint may have either, or both."""
    notes: list[str] = field(default_factory=list)

    def take(self, name: str, key: str, convert: Callable[..., np.ndarray] = np.asarray) -> None:
        self.origins[name] = Origin([key], convert)

    def take_linear(self, name: str, key: str, bias: bool = True) -> None:
        """PyTorch keeps a row for each output, and we a column."""
        self.take(f"{name}.weight", f"{key}.weight", np.transpose)
        if bias:
            self.take(f"{name}.bias", f"{key}.bias")

    def take_norm(self, name: str, key: str, bias: bool = True) -> None:
        self.take(f"{name}.gain", f"{key}.weight")
        if bias:
            self.take(f"{name}.bias", f"{key}.bias")


def activation(config: Config, key: str, default: str) -> str:
    return _ACTIVATIONS[config.choice(key, *dict.fromkeys([default, *_ACTIVATIONS]))]
