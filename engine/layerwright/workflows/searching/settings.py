"""What can be chosen about a search."""

from typing import Literal

from layerwright.core.devices import MAX_THREADS
from layerwright.core.errors import PropertyError
from layerwright.core.properties import Record, prop
from layerwright.core.seeds import SEED_LIMIT

MAX_TRIALS = 2000


class SearchSettings(Record):
    """A search goes on under other `trials`, `workers` or `cluster`. Any other change starts a new one."""

    trials: int | None = prop(None, "How many trials the search is to have in all.", ge=1, le=MAX_TRIALS)
    vary: tuple[str, ...] = prop((), "What to vary, each as NAME=LOW..HIGH or NAME=A,B,C.")
    inputs: Literal["growing", "genetic"] | None = prop(
        None, "Select input columns in this way, and leave the network and its settings as they are."
    )
    metric: str | None = prop(None, "What ranks the trials: one of the task's scores, or loss. By default its first.")
    prune: bool = prop(True, "End a trial early when its validation loss is worse than most earlier trials' was.")
    seed: int = prop(0, "Seeds the choice of trials. Split and weights follow the project's.", ge=0, lt=SEED_LIMIT)
    workers: int | None = prop(None, "How many trials run at once.", ge=1, le=MAX_THREADS)
    cluster: str | None = prop(None, "The address of a dask.distributed scheduler, such as tcp://10.0.0.5:8786.")

    def check(self) -> None:
        if self.vary and self.inputs:
            raise PropertyError("A search takes vary or inputs, not both. Adopt the result of one, then do the other.")

    @property
    def question(self) -> "SearchSettings":
        """Without what says only how long and where the search runs."""
        return self.replace(trials=None, workers=None, cluster=None)
