"""Training on arrays."""

import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from layerwright.core.errors import DataError, PropertyError
from layerwright.core.files import PathLike
from layerwright.losses import Loss
from layerwright.network import Network
from layerwright.network.arrays import by_label
from layerwright.optimizers import SecondOrder
from layerwright.training.batch_loop import BatchLoop
from layerwright.training.dataset import Dataset
from layerwright.training.history import History, Progress
from layerwright.training.loop import Hooks
from layerwright.training.scales import measure_scales
from layerwright.training.settings import TrainingSettings
from layerwright.training.steps import Data, Stepper, batch_gradients
from layerwright.training.streams import Stream, Streamed
from layerwright.training.whole_loop import WholeLoop


def _checked(network: Network, x: Any, y: Any, losses: list[Loss], name: str = "") -> Data:
    if isinstance(x, Stream):
        return Streamed(network.runtime, x, losses, name)
    if y is None:
        raise DataError(f"The {name}data needs y, the targets, beside x.")
    return Dataset(network.runtime, x, y, losses, name)


def _prepared(network: Network, x: Any, y: Any, loss: Any) -> tuple[Data, list[Loss]]:
    """One loss serves all outputs; a list or a dict by label gives each its own."""
    network.runtime.store.require_master("it can't be trained")
    outputs = network.runtime.graph.outputs
    several = isinstance(loss, list | tuple) or (isinstance(loss, Mapping) and "kind" not in loss)
    each = (
        loss
        if isinstance(loss, list | tuple) and len(loss) == len(outputs)
        else by_label(loss, outputs, "outputs")
        if several
        else [loss] * len(outputs)
    )
    losses = [Loss.registry.resolve(one) for one in each]
    data = _checked(network, x, y, losses)
    targets, shapes = data.example.targets, data.example.output_shapes
    fitted = [one.fitted(targets[i], shapes[i]) for i, one in enumerate(losses)]
    if isinstance(data, Streamed):
        # Only a loss that learns from the targets is worth a pass over the stream.
        fitted = [
            one if one == fitted[i] else one.fitted(data.all_targets(i), shapes[i]) for i, one in enumerate(losses)
        ]
    return data, fitted


@contextmanager
def _interrupts() -> Iterator[Callable[[], bool]]:
    """Turns the first Ctrl-C into a request to stop, so that the run ends between steps."""
    asked: list[bool] = []

    def request_stop(*_: object) -> None:
        asked.append(True)
        signal.signal(signal.SIGINT, signal.default_int_handler)

    ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    if ours:
        signal.signal(signal.SIGINT, request_stop)
    try:
        yield lambda: bool(asked)
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def fit(
    network: Network,
    x: Any,
    y: Any = None,
    *,
    validation: tuple[Any, Any] | Stream | None = None,
    score: tuple[str, Callable[[], float]] | None = None,
    settings: TrainingSettings | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    should_stop: Callable[[], bool] | None = None,
    checkpoint: PathLike | None = None,
    resume: bool = False,
    learning_rate: float | None = None,
    **options: Any,
) -> History:
    """Trains a network from its current weights. `options` are the properties of `TrainingSettings`.

    With `checkpoint`, a folder, the run saves itself there until it is complete; `resume` goes on from what is there.
    Ctrl-C ends it as `should_stop` does. x may be a `Stream`, which has its own targets. `score` is a name and a
    function, whose value after an epoch goes into the history.
    """
    loss = options.pop("loss", None)
    settings = settings.replace(**options) if settings else TrainingSettings(**options)
    if learning_rate is not None:
        settings = settings.with_rate(learning_rate)
    if resume and checkpoint is None:
        raise PropertyError("resume needs the checkpoint folder of the earlier run.")
    if isinstance(validation, Stream):
        validation = (validation, None)
    if validation is not None and not (isinstance(validation, tuple | list) and len(validation) == 2):
        raise DataError("validation must be a pair (x, y).")
    runtime, seed = network.runtime, network.seed if settings.seed is None else settings.seed
    data, losses = _prepared(network, x, y, settings.loss if loss is None else loss)
    held_out = None if validation is None else _checked(network, validation[0], validation[1], losses, "validation ")
    saver = None
    if checkpoint is not None:
        from layerwright.training.checkpoint import Checkpoint

        identity = {
            "network": network.graph.to_json(),
            "settings": [settings.to_json(), [each.to_json() for each in losses], seed],
            "data": [data.checksum(), held_out and held_out.checksum()],
        }
        saver = Checkpoint(checkpoint, identity)
    runtime.report = on_progress and (lambda message: on_progress(Progress("compiling", message)))  # type: ignore[assignment]
    try:
        measure_scales(network, data)
        with _interrupts() as interrupted:
            hooks = Hooks(on_progress, lambda: interrupted() or bool(should_stop and should_stop()), saver, score)
            loop = WholeLoop if isinstance(settings.optimizer, SecondOrder) else BatchLoop
            return loop(runtime, data, held_out, losses, settings, seed, hooks).run(resume)
    finally:
        runtime.report = None


def loss_of(network: Network, x: Any, y: Any, loss: Any = "mse", batch_size: int = 64) -> float:
    """The mean loss over the rows, as in prediction: with no dropout, and with running statistics."""
    data, losses = _prepared(network, x, y, loss)
    return Stepper(network.runtime, data, losses, "evaluate").mean_loss(
        TrainingSettings(batch_size=batch_size).batch_size
    )


def gradients(
    network: Network, x: Any, y: Any, loss: Any = "mse", recompute: bool = False
) -> tuple[float, dict[str, np.ndarray]]:
    """The loss of one training batch, and its gradient for each parameter that isn't frozen. Nothing is changed."""
    data, losses = _prepared(network, x, y, loss)
    if not isinstance(data, Dataset):
        raise DataError("Gradients are of one batch: give arrays, not a stream.")
    return batch_gradients(network.runtime, data, losses, recompute)
