"""What each weight format costs and saves for one model, measured on this machine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from math import inf
from time import perf_counter
from typing import Any, get_args

import numpy as np

from layerwright.core.devices import WeightFormat
from layerwright.core.errors import DataError, DeviceError
from layerwright.core.shapes import format_bytes
from layerwright.core.text_tables import aligned
from layerwright.data import Table, TableSource
from layerwright.graph import Graph
from layerwright.model import Model
from layerwright.model.model import log_notes
from layerwright.network import Network
from layerwright.network.arrays import by_label
from layerwright.tasks.base import typical
from layerwright.tasks.results import format_score
from layerwright.workflows.runs import Run

FORMATS: tuple[str, ...] = get_args(WeightFormat)
BATCH = 256

_TURNS, _TURN_SECONDS = 10, 0.004

OnFormat = Callable[[str], object]


@dataclass(frozen=True)
class FormatResult:
    """An error is the root mean square of the outputs' change from FP32, as a share of the outputs' spread."""

    format: str
    score: float | None
    parameter_bytes: int
    output_error: float
    layer_errors: dict[str, float]
    """The output error with only that layer in this format; the largest first."""
    notes: tuple[str, ...]
    row_seconds: float = inf
    batch_seconds: float = inf


@dataclass(frozen=True)
class Comparison:
    """The first result is FP32's. `refused` says why the other formats that were asked for can't be had."""

    metric: str
    scored_on: str
    device: str
    results: tuple[FormatResult, ...]
    refused: dict[str, str]

    def __str__(self) -> str:
        return "\n".join(
            [self.title, *aligned(self.table()), *(f"{name}: {why}" for name, why in self.refused.items())]
        )

    @property
    def title(self) -> str:
        return f"Scores on {self.scored_on}; times on this machine's {'GPU' if self.device == 'cuda' else 'CPU'}"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def table(self) -> list[list[str]]:
        """Text for a table: a header, then each format."""
        base = self.results[0]
        rows = [
            [
                each.format,
                format_score(each.score),
                f"{format_bytes(each.parameter_bytes)} ({each.parameter_bytes / (base.parameter_bytes or 1):.0%})",
                f"{each.row_seconds * 1e6:,.0f} µs",
                f"{each.batch_seconds * 1e6:,.0f} µs",
                f"{base.batch_seconds / each.batch_seconds:.2f}x",
                f"{each.output_error:.2%}",
                next(iter(each.layer_errors), "-"),
            ]
            for each in self.results
        ]
        return [["format", self.metric, "size", "1 row", f"{BATCH} rows", "speed", "error", "loses most"], *rows]


def compare_precisions(
    model: Model, data: TableSource, formats: Sequence[str] = (), on_format: OnFormat | None = None, **reading: Any
) -> Comparison:
    """Scores and times a model in FP32 and in `formats` (by default, all), on the rows of `data` that have a target."""
    return _compare(model, model.read(data, **reading), None, formats, on_format)


def compare_held_out(
    run: Run, model: Model, formats: Sequence[str] = (), on_format: OnFormat | None = None
) -> Comparison:
    """The same for a run's model, on the rows that the run was scored on."""
    return _compare(model, *run.held_out_rows(), formats, on_format)


def _compare(
    model: Model, table: Table, rows: np.ndarray | None, formats: Sequence[str], on_format: OnFormat | None
) -> Comparison:
    task, preprocessing = model.require_task(), model.preprocessing
    model.network.runtime.store.require_master("there is nothing to compare its weights with")
    names = [model.network.compute.replace(inference_precision=name).inference_precision for name in formats]
    exact = _in_fp32(model.network, model.network.graph)
    reference = task.evaluate(preprocessing, exact, table, rows)
    log_notes(reference.notes)
    metric, x = next(iter(reference.metrics)), typical(task.samples(preprocessing, table, rows, []))[0]
    batch = _spread(exact, x, BATCH)
    expected = _outputs(exact, batch)

    def error(network: Network) -> float:
        return float(np.sqrt(np.mean(np.square(_outputs(network, batch) - expected))) / (expected.std() or 1))

    def measure(name: str, network: Network) -> FormatResult:
        alone = {
            label: error(_in_fp32(exact, exact.graph.with_properties(label, weight_dtype=name)))
            for label in _following_layers(network)
        }
        return FormatResult(
            name,
            task.evaluate(preprocessing, network, table, rows).metrics[metric],
            network.storage.parameter_bytes,
            error(network),
            dict(sorted(alone.items(), key=lambda pair: -pair[1])),
            network.storage.notes,
        )

    results, networks, refused = [], {}, {}
    for name in dict.fromkeys(["fp32", *(names or FORMATS)]):
        if on_format:
            on_format(name)
        try:
            network = exact if name == "fp32" else exact.compact(name)
            results.append(measure(name, network))
            networks[name] = network
        except (DeviceError, DataError) as refusal:
            if not results:
                raise
            refused[name] = str(refusal)
    one, many = _latencies(networks, _spread(exact, x, 1)), _latencies(networks, batch)
    timed = (replace(each, row_seconds=one[each.format], batch_seconds=many[each.format]) for each in results)
    return Comparison(metric, reference.scored_on, exact.placement.device, tuple(timed), refused)


def _spread(network: Network, x: Any, count: int) -> Any:
    """This many samples, from all over x."""
    arrays = by_label(x, network.graph.inputs, "inputs")
    some = [each[np.linspace(0, len(each) - 1, count).astype(int)] for each in arrays]
    return some if len(some) > 1 else some[0]


def _outputs(network: Network, x: Any) -> np.ndarray:
    outputs = by_label(network.predict(x), network.graph.outputs, "outputs")
    return np.concatenate([each.ravel() for each in outputs], dtype=np.float64)


def _in_fp32(network: Network, graph: Graph) -> Network:
    """Shares the network's master, which prediction only reads."""
    compute = network.compute.replace(device=network.placement.device, precision="fp32", inference_precision="auto")
    return Network(graph=graph).adopt(network.runtime.store, compute)


def _following_layers(network: Network) -> list[str]:
    """Those with encoded weights whose format is the network's, and not a choice of their own."""
    specs = network.runtime.store.layout.specs
    return [
        label
        for label in dict.fromkeys(specs[name].label for name in network.storage.formats)
        if all(getattr(network.graph[label].layer, name, "") == "auto" for name in ("weight_dtype", "tensor_dtype"))
    ]


def _latencies(networks: Mapping[str, Network], x: Any) -> dict[str, float]:
    """The quickest of many calls, as other programs can only add to it. Taking turns gives each the same chances."""
    best = dict.fromkeys(networks, inf)
    for _, (name, network) in product(range(_TURNS), networks.items()):
        network.predict(x)  # Compiles, or brings the weights back into the cache.
        deadline, end = perf_counter() + _TURN_SECONDS, -inf
        while end < deadline:
            start = perf_counter()
            network.predict(x)
            end = perf_counter()
            best[name] = min(best[name], end - start)
    return best
