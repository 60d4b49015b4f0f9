"""A valid graph with its numbers on a device: plans, and the buffers that outlast them."""

import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from layerwright.backends.cpu.backend import CpuBackend, CpuPlan
from layerwright.compiler.layout import GRADIENTS, MASTER, OPTIMIZER, STATES
from layerwright.compiler.precision import LOW, Scheme, check_engines, choose_scheme
from layerwright.compiler.requests import Decoding, InputPeaks, Prediction, Request, output_buffer
from layerwright.core.devices import ComputeSettings, Placement, resolve
from layerwright.core.errors import DeviceError
from layerwright.graph import Graph
from layerwright.network.encoded import Encoded
from layerwright.network.storage import Storage, StorageState
from layerwright.network.store import ParameterStore

_MOST_PLANS = 48


@dataclass
class TrainingState:
    """What one call of `fit` leaves for the next."""

    epochs: int = 0
    batches: int = 0
    updates: int = 0
    """Since the optimiser's slots were last zero."""
    optimizer: object = None
    version: int = -1
    """Of the parameters that the slots belong to."""
    buffers: dict[str, np.ndarray] = field(default_factory=dict)


class Numerics(NamedTuple):
    """All that a choice of device and precisions comes to for one graph."""

    placement: Placement
    training: Scheme
    inference: Scheme


def resolve_numerics(graph: Graph, compute: ComputeSettings, compact: Scheme | None) -> Numerics:
    placement = resolve(compute)
    check_engines(graph, placement.device)
    if compact is None:
        training = choose_scheme(graph, placement.precision, training=True)
        return Numerics(placement, training, choose_scheme(graph, placement.inference_precision))
    if compute.inference_precision not in ("auto", compact.precision):
        raise DeviceError(
            f"This model is compact: it has only {compact.precision} weights, "
            f"so it can't predict in {compute.inference_precision}. Choose auto, or use the model that it was made from."
        )
    reason = f"The model is compact, in {compact.precision.upper()}."
    return Numerics(
        replace(placement, inference_precision=compact.precision, inference_precision_reason=reason), Scheme(), compact
    )


class Runnable(NamedTuple):
    """A lowered plan, with the lasting buffers that it reads."""

    lowered: CpuPlan
    encoded: Encoded
    lasting: Mapping[str, np.ndarray]


class Runtime:
    def __init__(self, graph: Graph, store: ParameterStore, compute: ComputeSettings) -> None:
        self.graph, self.store, self.compute = graph, store, compute
        self.numerics = resolve_numerics(graph, compute, store.compact.scheme if store.compact else None)
        self.placement = self.numerics.placement
        self._encoded = {scheme: Encoded(scheme) for scheme in {Scheme(), self.numerics.training}}
        if store.compact or self.numerics.inference not in self._encoded:
            self._encoded[self.numerics.inference] = store.compact or Encoded(self.numerics.inference)
        self.backend = CpuBackend(self.placement.threads)
        self.training = TrainingState()
        self.lock = threading.RLock()
        """Plans share one workspace, so they run one at a time."""
        self.report: Callable[[str], None] | None = None
        """Hears of kernels that have to be compiled."""
        self._plans: OrderedDict[Request, Runnable] = OrderedDict()

    def plan(self, request: Request) -> Runnable:
        with self.lock:
            plan = self._plans.get(request)
            if plan is None:
                predicts = isinstance(request, Prediction | Decoding)
                scheme = (
                    self.numerics.inference
                    if predicts
                    else Scheme()
                    if isinstance(request, InputPeaks)
                    else self.numerics.training
                )
                lowered, encoded = (
                    self.backend.lower(request.plan(self.graph, self.store.layout, scheme)),
                    self._encoded[scheme],
                )
                plan = self._plans[request] = Runnable(lowered, encoded, self.store.buffers | {LOW: encoded.memory})
                if len(self._plans) > _MOST_PLANS:
                    self._plans.popitem(last=False)
            else:
                self._plans.move_to_end(request)
            return plan

    def run(self, plan: Runnable, buffers: Mapping[str, np.ndarray], steps: int = 1) -> None:
        store, (lowered, encoded, lasting) = self.store, plan
        with self.lock:
            if encoded.version != store.version and encoded is not store.compact:
                encoded.encode(store.writable, store.version)
            executable = self.backend.ready(lowered, lasting, store.version, self.report)
            executable.bind(buffers)
            if lowered.plan.trains and steps:
                executable.bind(self.training.buffers)
                # The optimiser's pass refreshes the mirror that training reads; any other copy is now stale.
                encoded.version = store.version = store.version + 1
            executable.run(steps)

    def decoded(self, name: str) -> np.ndarray:
        """An encoded tensor as FP32, exactly as prediction reads it."""
        encoding = self.numerics.inference.by_name[name]
        rows = np.empty((encoding.channels, encoding.depth), np.float32)
        self.run(self.plan(Decoding(name)), {output_buffer(0): rows})
        return (rows if encoding.channels_first else rows.T).reshape(encoding.shape)

    def release(self) -> None:
        with self.lock:
            self.backend.release()
            self.training.buffers, self.training.version = {}, -1

    @property
    def storage(self) -> Storage:
        store, copies = self.store, [each for each in self._encoded.values() if each.scheme]
        layers, low = Counter[str](), Counter[str]()
        for name in store.layout.places:
            layers[store.layout.specs[name].label] += store.layout.specs[name].tensor.nbytes
        for name, encoding in (pair for each in copies for pair in each.scheme.encodings):
            layers[store.layout.specs[name].label] += encoding.nbytes
            low["mirror" if encoding.codec.name in ("bf16", "fp16") else "quantised"] += encoding.nbytes
        fp32 = store.buffers[MASTER].nbytes
        buffers = {
            "master": 0 if store.compact else fp32,
            "mirror": low["mirror"],
            "quantised": low["quantised"],
            "remainder": fp32 if store.compact else 0,
            "states": store.buffers[STATES].nbytes,
            **{name: getattr(self.training.buffers.get(name), "nbytes", 0) for name in (GRADIENTS, OPTIMIZER)},
            **self.backend.buffer_bytes,
        }
        state: StorageState = "host_compact" if store.compact else "host_with_mirror" if copies else "host"
        ready = all(each is store.compact or each.version == store.version for each in copies) if copies else None
        notes = tuple(dict.fromkeys(note for each in copies for note in each.scheme.notes))
        labels = (node.label for node in self.graph if node.label in layers)
        return Storage(
            state,
            store.version,
            buffers,
            {label: layers[label] for label in labels},
            ready,
            self.numerics.inference.formats,
            notes,
        )
