"""A valid graph with its numbers on a device: plans, and the buffers that outlast them."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from layerwright.backends.cpu.backend import CpuBackend, CpuPlan
from layerwright.compiler.layout import GRADIENTS, OPTIMIZER
from layerwright.compiler.requests import Request
from layerwright.core.devices import Placement
from layerwright.graph import Graph
from layerwright.network.storage import Storage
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


class Runtime:
    def __init__(self, graph: Graph, store: ParameterStore, placement: Placement) -> None:
        self.graph, self.store, self.placement = graph, store, placement
        self.backend = CpuBackend(placement.threads)
        self.training = TrainingState()
        self.lock = threading.RLock()
        """Plans share one workspace, so they run one at a time."""
        self.report: Callable[[str], None] | None = None
        """Hears of kernels that have to be compiled."""
        self._plans: OrderedDict[Request, CpuPlan] = OrderedDict()

    def plan(self, request: Request) -> CpuPlan:
        with self.lock:
            plan = self._plans.get(request)
            if plan is None:
                plan = self._plans[request] = self.backend.lower(request.plan(self.graph, self.store.layout))
                if len(self._plans) > _MOST_PLANS:
                    self._plans.popitem(last=False)
            else:
                self._plans.move_to_end(request)
            return plan

    def run(self, plan: CpuPlan, buffers: Mapping[str, np.ndarray], steps: int = 1) -> None:
        with self.lock:
            executable = self.backend.ready(plan, self.store.buffers, self.store.version, self.report)
            executable.bind(buffers)
            if plan.plan.trains:
                executable.bind(self.training.buffers)
                self.store.version += bool(steps)
            executable.run(steps)

    def release(self) -> None:
        with self.lock:
            self.backend.release()
            self.training.buffers, self.training.version = {}, -1

    @property
    def storage(self) -> Storage:
        layers: dict[str, int] = {}
        for spec in self.store.layout.specs.values():
            layers[spec.label] = layers.get(spec.label, 0) + spec.tensor.nbytes
        buffers = {name: buffer.nbytes for name, buffer in self.store.buffers.items()}
        kept = {name: getattr(self.training.buffers.get(name), "nbytes", 0) for name in (OPTIMIZER, GRADIENTS)}
        return Storage("host", self.store.version, buffers | kept | self.backend.buffer_bytes, layers)
