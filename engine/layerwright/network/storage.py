"""A plain description of where a network's numbers are and how much room they take."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

StorageState = Literal[
    "host", "host_with_mirror", "host_compact", "device_master", "device_master_with_mirror", "device_compact"
]


@dataclass(frozen=True)
class Storage:
    """A snapshot. The state is derived from the buffers that exist."""

    state: StorageState
    version: int
    """Rises with every change of the parameters."""
    buffers: dict[str, int]
    """Bytes by buffer: master, states, derived (such as packed weights), optimizer, gradients and activations."""
    layers: dict[str, int]
    """Bytes of parameters and states, by layer."""

    @property
    def trains(self) -> bool:
        return not self.state.endswith("compact")

    @property
    def parameter_bytes(self) -> int:
        return self.buffers["master"]

    @property
    def total_bytes(self) -> int:
        return sum(self.buffers.values())

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
