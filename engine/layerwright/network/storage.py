"""A plain description of where a network's numbers are and how much room they take."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple, get_args

from layerwright.core import gpus

StorageState = Literal[
    "host", "host_with_mirror", "host_compact", "device_master", "device_master_with_mirror", "device_compact"
]


_CHANGES = {
    "master": "Compute in FP32, which drops the mirror.",
    "mirror": "Compute in a lower precision.",
    "compact": "Make a new model with only low-precision weights, for prediction. This one keeps its master.",
}
_EXPANDING = "Make a new, trainable model from the rounded weights. The lost digits don't come back."


def _kind(state: str) -> str:
    return "master" if state == "host" else state.rpartition("_")[2]


class Move(NamedTuple):
    target: StorageState
    possible: bool
    explanation: str
    """What the move does, or why it can't be made."""


@dataclass(frozen=True)
class Storage:
    """A snapshot. The state is derived from the buffers that exist."""

    state: StorageState
    version: int
    """Rises with every change of the parameters."""
    buffers: dict[str, int]
    """Bytes of the FP32 `master`; of weights as 16-bit floats (`mirror`) and as integers with scales (`quantised`);
    of a compact network's FP32 `remainder`; and of `states`, `gradients`, `optimizer`, the copy of the `best_epoch`,
    packed weights (`derived`) and `activations`.
    """
    layers: dict[str, int]
    """Bytes of parameters, in all their formats, and of states, by layer."""
    low_precision_ready: bool | None = None
    """Whether the low-precision copies match this version; they are rebuilt when next used. None if there are none."""
    formats: dict[str, str] = field(default_factory=dict)
    """The tensors that prediction doesn't read as FP32."""
    notes: tuple[str, ...] = ()
    """Such as which tensors keep a wider format than was asked for, and why."""

    @property
    def trains(self) -> bool:
        return not self.state.endswith("compact")

    @property
    def parameter_bytes(self) -> int:
        """As saved: the master, or a compact network's weights."""
        return sum(self.buffers[name] for name in (["master"] if self.trains else ["mirror", "quantised", "remainder"]))

    @property
    def total_bytes(self) -> int:
        return sum(self.buffers.values())

    @property
    def moves(self) -> list[Move]:
        """To each other state."""
        return [Move(target, *self._move(target)) for target in get_args(StorageState) if target != self.state]

    def _move(self, target: str) -> tuple[bool, str]:
        to_gpu, kind, own_kind = target.startswith("device"), _kind(target), _kind(self.state)
        if to_gpu and (problem := gpus.find_gpus()[1]):
            return False, f"It needs a GPU, and {problem}."
        if own_kind == "compact" and kind == "mirror":
            return False, "A mirror is made from a master, and a compact model has none. Expand it first."
        steps = [] if to_gpu == self.state.startswith("device") else [f"Move to the {'GPU' if to_gpu else 'CPU'}."]
        if kind != own_kind:
            steps.append(_EXPANDING if own_kind == "compact" else _CHANGES[kind])
        return True, " ".join(steps)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
