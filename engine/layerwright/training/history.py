"""What training reports: while it runs, and when it ends."""

from dataclasses import asdict, dataclass, field
from math import isfinite, nan
from typing import Any, Literal

from pydantic import TypeAdapter

StopReason = Literal["epochs", "time", "loss_goal", "patience", "stopped", "diverged", "converged"]

MOST_EPOCHS_IN_JSON = 10_000


@dataclass
class History:
    """Each list has one value for each epoch. Losses leave out the L1 and L2 penalties."""

    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    learning_rate: list[float] = field(default_factory=list)
    best_epoch: int = 0
    """Counts from 1: the epoch with the lowest validation loss, or training loss without one. 0 if there is none."""
    stop_reason: StopReason = "epochs"
    message: str = ""
    """Why training ended and which weights were kept, for users."""
    samples: int = 0
    seconds: float = 0.0
    validation_score: list[float] = field(default_factory=list, compare=False)
    """The score called `score_name`, if there is one; NaN for epochs that weren't scored."""
    score_name: str = ""

    @property
    def epochs(self) -> int:
        return len(self.loss)

    @property
    def samples_per_second(self) -> float:
        return self.samples / self.seconds if self.seconds else 0.0

    def to_json(self) -> dict[str, Any]:
        """JSON has no NaN or infinity: they become null."""
        curves = {name: [x if isfinite(x) else None for x in getattr(self, name)] for name in _MAY_HOLD_NAN}
        return asdict(self) | curves

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "History":
        document = dict(document)
        curves: dict[str, Any] = {
            name: [nan if x is None else float(x) for x in document.get(name, ())] for name in _MAY_HOLD_NAN
        }
        return TypeAdapter(cls).validate_python(document | curves)


_MAY_HOLD_NAN = ("loss", "validation_loss", "validation_score")
CURVES = (*_MAY_HOLD_NAN, "learning_rate")


@dataclass(frozen=True)
class Progress:
    """One report. `epoch` comes once for each epoch; `step` comes several times a second within a long one."""

    stage: Literal["compiling", "step", "epoch"]
    message: str = ""
    epoch: int = 0
    epochs: int | None = None
    """The planned number, or None under a time budget alone."""
    fraction: float = 0.0
    """Of the whole run, from 0 to 1."""
    loss: float = nan
    validation_loss: float | None = None
    learning_rate: float = 0.0
    best_epoch: int = 0
    samples_per_second: float = 0.0
    seconds_left: float = 0.0
    validation_score: float = nan
    score_name: str = ""
    epoch_share: float = 1.0
    """How much of the epoch is done. `loss` is the mean over that part."""
