"""A valid graph with its numbers on a device: plans, and the buffers that outlast them."""

import threading
from collections import Counter, OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, get_args

import numpy as np

from layerwright.backends import backend_for
from layerwright.backends.base import Backend, Buffer, Lowered, Report
from layerwright.compiler.generation import NextToken
from layerwright.compiler.layout import GRADIENTS, MASTER, OPTIMIZER, STATES
from layerwright.compiler.precision import LOW, Scheme, check_engines, choose_scheme
from layerwright.compiler.requests import Decoding, FedShapes, InputPeaks, Prediction, Request, Step, output_buffer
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
    buffers: dict[str, Buffer] = field(default_factory=dict)
    best: dict[str, np.ndarray] = field(default_factory=dict)
    """Host memory for the best epoch's numbers."""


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
            f"so it can't predict in {compute.inference_precision}. Choose auto, or use the model it was made from."
        )
    reason = f"The model is compact, in {compact.precision.upper()}."
    return Numerics(
        replace(placement, inference_precision=compact.precision, inference_precision_reason=reason), Scheme(), compact
    )


class _Resident:
    """The back end's counterparts of some host buffers, and the version that they hold."""

    def __init__(self, backend: Backend, host: Mapping[str, np.ndarray]) -> None:
        self.backend, self.version = backend, -1
        self.buffers = {name: backend.counterpart(buffer) for name, buffer in host.items()}

    def upload(self, host: Mapping[str, np.ndarray], version: int) -> None:
        for name, buffer in host.items():
            self.backend.copy(buffer, self.buffers[name])
        self.version = version

    def download(self, host: Mapping[str, np.ndarray]) -> None:
        for name, buffer in host.items():
            self.backend.copy(self.buffers[name], buffer)


@dataclass
class Runnable:
    """A lowered plan, with the low-precision copy that it reads."""

    lowered: Lowered
    encoded: Encoded
    lasting: Mapping[str, Buffer] | None = None


class Runtime:
    def __init__(self, graph: Graph, store: ParameterStore, compute: ComputeSettings) -> None:
        self.graph, self.store, self.compute = graph, store, compute
        self.numerics = resolve_numerics(graph, compute, store.compact.scheme if store.compact else None)
        self.placement = self.numerics.placement
        self.is_verified = self.placement.device == "cpu"
        self._encoded = {scheme: Encoded(scheme) for scheme in {Scheme(), self.numerics.training}}
        if store.compact or self.numerics.inference not in self._encoded:
            self._encoded[self.numerics.inference] = store.compact or Encoded(self.numerics.inference)
        self.backend = backend_for(self.placement)
        self._resident: dict[object, _Resident] = {}
        self.training = TrainingState()
        self.lock = threading.RLock()
        """Plans share one workspace, so they run one at a time."""
        self.report: Report = None
        """Hears of kernels that have to be compiled."""
        self.cacheable: dict[FedShapes, bool] = {}
        """Whether generation can use a cache, for sources of these shapes."""
        self._plans: OrderedDict[Request, Runnable] = OrderedDict()

    def plan(self, request: Request) -> Runnable:
        with self.lock:
            plan = self._plans.get(request)
            if plan is None:
                predicts = isinstance(request, Prediction | Decoding | NextToken)
                scheme = self.numerics.inference if predicts else self.numerics.training
                scheme = Scheme() if isinstance(request, InputPeaks) else scheme
                lowered = self.backend.lower(request.plan(self.graph, self.store.layout, scheme))
                plan = self._plans[request] = Runnable(lowered, self._encoded[scheme])
                if len(self._plans) > _MOST_PLANS:
                    self._plans.popitem(last=False)
            else:
                self._plans.move_to_end(request)
            return plan

    def run(self, plan: Runnable, buffers: Mapping[str, Any], steps: int = 1) -> None:
        store, encoded = self.store, plan.encoded
        with self.lock:
            if plan.lasting is None:
                for owner, host in ((store, store.buffers), (encoded, {LOW: encoded.memory})):
                    if owner not in self._resident:
                        self._resident[owner] = _Resident(self.backend, host)
                plan.lasting = self._resident[store].buffers | self._resident[encoded].buffers
            fp32, low = self._resident[store], self._resident[encoded]
            if fp32.version != store.version:
                fp32.upload(store.buffers, store.version)
            if low.version != store.version:
                if encoded is not store.compact:
                    encoded.encode(store.writable)
                low.upload({LOW: encoded.memory}, store.version)
            if plan.lowered.plan.trains and steps:
                # The optimiser's pass refreshes the mirror that training reads; any other copy is now stale.
                fp32.version = low.version = store.version = store.version + 1
                buffers, store.fetch = {**self.training.buffers, **buffers}, fp32.download
            self.backend.run(plan.lowered, plan.lasting, store.version, buffers, steps, self.report)

    def gradient_sums(self, step: Step, buffers: Mapping[str, Any]) -> np.ndarray:
        """The bytes of one step's gradients, summed over its rows. Running statistics are left as they were."""
        store, plan = self.store, self.plan(step)
        with self.lock:
            sums, host = self.backend.zeros(store.layout.trained_bytes), np.empty(store.layout.trained_bytes, np.uint8)
            states, version = store.buffers[STATES].copy(), store.version
            try:
                self.run(plan, {**buffers, GRADIENTS: sums})
            finally:
                # Nothing has changed for whoever reads the host's buffers, but the back end's states have.
                store.fetch, store.version = None, version
                store.buffers[STATES][:] = states
                self._resident[store].version, self._resident[plan.encoded].version = -1, -1
            self.backend.copy(sums, host)
        return host

    def decoded(self, name: str) -> np.ndarray:
        """An encoded tensor as FP32, exactly as prediction reads it."""
        encoding = self.numerics.inference.by_name[name]
        rows = np.empty((encoding.channels, encoding.depth), np.float32)
        self.run(self.plan(Decoding(name)), {output_buffer(0): rows})
        return (rows if encoding.channels_first else rows.T).reshape(encoding.shape)

    def release(self) -> None:
        with self.lock:
            self.backend.release()
            self.training.buffers, self.training.best, self.training.version = {}, {}, -1

    @property
    def storage(self) -> Storage:
        store, copies = self.store, [each for each in self._encoded.values() if each.scheme]
        layers, low = Counter[str](), Counter[str]()
        for name in store.layout.places:
            layers[store.layout.specs[name].label] += store.layout.specs[name].tensor.nbytes
        for name, encoding in (pair for each in copies for pair in each.scheme.encodings):
            layers[store.layout.specs[name].label] += encoding.nbytes
            low["mirror" if encoding.codec.name in ("bf16", "fp16") else "quantised"] += encoding.nbytes
        fp32 = store.layout.nbytes[MASTER]
        buffers = {
            "master": 0 if store.compact else fp32,
            "mirror": low["mirror"],
            "quantised": low["quantised"],
            "remainder": fp32 if store.compact else 0,
            "states": store.layout.nbytes[STATES],
            **{name: getattr(self.training.buffers.get(name), "nbytes", 0) for name in (GRADIENTS, OPTIMIZER)},
            "best_epoch": store.layout.changing_bytes if self.training.best else 0,
            **self.backend.buffer_bytes,
        }
        states: Sequence[StorageState] = get_args(StorageState)
        state = states[3 * (self.placement.device == "cuda") + (2 if store.compact else bool(copies))]
        made = (
            each is store.compact or getattr(self._resident.get(each), "version", -1) == store.version
            for each in copies
        )
        ready = all(made) if copies else None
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
