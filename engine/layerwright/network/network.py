"""A graph with its parameters: build it, compile it, predict with it, save it."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from layerwright.compiler.layout import Layout
from layerwright.core.devices import INFERENCE_ONLY, ComputeSettings, Placement, resolve
from layerwright.core.errors import DeviceError, GraphError, PropertyError
from layerwright.core.files import PathLike
from layerwright.core.seeds import checked_seed
from layerwright.graph import Graph, Problem
from layerwright.layers import Layer
from layerwright.network.compaction import compacted, expanded
from layerwright.network.editing import carried_over
from layerwright.network.prediction import Predictor
from layerwright.network.runtime import Runtime
from layerwright.network.storage import Storage
from layerwright.network.store import ParameterStore, Tensors
from layerwright.network.summary import Summary, TrainingChoices, summarise

Labels = str | Sequence[str]


class WeightsReset(UserWarning):
    """An edit gave layers that had learned weights new random ones."""


class Network:
    """Edits keep learned weights wherever a layer's parameters keep their shapes. Using a network compiles it."""

    def __init__(self, input_shape: Any = None, *, graph: Graph | None = None, **input_properties: Any) -> None:
        if input_shape is not None and graph is not None:
            raise GraphError("Give either input_shape or graph.")
        self._graph = Graph.with_input(input_shape, **input_properties) if input_shape is not None else graph or Graph()
        self.compute, self.seed = ComputeSettings(), 0
        self._runtime: Runtime | None = None
        self._predictors: dict[tuple[Any, ...], Predictor] = {}

    def __repr__(self) -> str:
        return f"Network({len(self.graph)} layers, {self.graph.parameter_count:,} parameters)"

    # Editing.

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def problems(self) -> tuple[Problem, ...]:
        return self._graph.problems

    def add(
        self,
        layer: str | Layer,
        /,
        *assignments: str,
        sources: Labels | None = None,
        label: str | None = None,
        **properties: Any,
    ) -> str:
        """Appends a layer, by default after the last one, and returns its label."""
        self.update_graph(self._graph.add(_layer(layer, assignments, properties), sources, label))
        return self._graph.nodes[-1].label

    def insert(
        self, layer: str | Layer, /, *assignments: str, after: str, label: str | None = None, **properties: Any
    ) -> str:
        """Puts a layer between `after` and whatever reads it, and returns its label."""
        new = _layer(layer, assignments, properties)
        label = self._graph.free_label(new.kind) if label is None else label
        self.update_graph(self._graph.insert(new, after, label=label))
        return label

    def set(self, label: str, /, *assignments: str, **properties: Any) -> tuple[str, ...]:
        """Changes a layer's properties, and returns the labels of the layers whose weights that reset."""
        return self.update_graph(self._graph.with_properties(label, *assignments, **properties))

    def remove(self, label: str) -> tuple[str, ...]:
        return self.update_graph(self._graph.remove(label))

    def rename(self, label: str, new_label: str) -> None:
        self.update_graph(self._graph.rename(label, new_label), {new_label: label})

    def set_input_shape(self, shape: Any, label: str | None = None) -> tuple[str, ...]:
        return self.set(label or next(iter(self._graph.inputs), "input"), shape=shape)

    def set_outputs(self, labels: Labels = (), variables: Sequence[str] = ()) -> None:
        self.update_graph(self._graph.with_outputs(labels, variables))

    def freeze(self, *labels: str, frozen: bool = True) -> None:
        """Keeps training from changing these layers; with no labels, all that have weights."""
        graph = self._graph
        for label in labels or [node.label for node in graph if "frozen" in node.layer.properties()]:
            graph = graph.with_properties(label, frozen=frozen)
        self.update_graph(graph)

    def update_graph(self, graph: Graph, former_labels: Mapping[str, str] | None = None) -> tuple[str, ...]:
        """Takes a new graph, and returns the labels of the layers whose weights had to be reset.

        While the graph is invalid the weights are held, and they are carried over when it is valid again.
        """
        old, reset = self._runtime, tuple[str, ...]()
        if old is not None and not graph.problems:
            store, reset = carried_over(old, graph, former_labels or {}, self.seed)
            self._runtime = Runtime(graph, store, old.compute)
        elif old is not None and former_labels:
            raise GraphError(f"Put this right before renaming a layer. {graph.problems[0]}")
        self._graph, self._predictors = graph, {}
        if reset and old is not None and old.store.version:
            warnings.warn(f"The edit reset the weights of {', '.join(reset)}.", WeightsReset, stacklevel=3)
        return reset

    # Compiling.

    def compile(
        self,
        device: str | None = None,
        precision: str | None = None,
        seed: int | None = None,
        threads: int | None = None,
        inference_precision: str | None = None,
    ) -> Self:
        """Checks the graph, resolves device and precisions, and gives parameters their first values.

        What isn't given stays as it was. Weights that were trained, set or loaded are kept.
        """
        given = {
            "device": device,
            "precision": precision,
            "threads": threads,
            "inference_precision": inference_precision,
        }
        if str(precision).lower() in INFERENCE_ONLY:
            raise DeviceError(
                f"Nothing trains in {precision}. To predict in it, pass inference_precision={precision!r}."
            )
        compute = self.compute.replace(**{name: value for name, value in given.items() if value is not None})
        seed = self.seed if seed is None else checked_seed(seed)
        self._graph.require_valid()
        old = self._runtime
        if old is None or (seed != self.seed and not old.store.version):
            store = ParameterStore(Layout(self._graph.analysis.recording.specs))
            for name in store.layout.specs:
                store.initialise(name, seed)
            self.adopt(store, compute)
        elif compute != old.compute:
            self.adopt(old.store, compute)
        self.seed = seed
        self.placement  # noqa: B018  (a GPU is checked now, and not at first use)
        return self

    def adopt(self, store: ParameterStore, compute: ComputeSettings) -> Self:
        """For the engine: takes numbers that were made for this graph."""
        self._runtime, self._predictors, self.compute = Runtime(self._graph, store, compute), {}, compute
        return self

    @property
    def runtime(self) -> Runtime:
        if self._runtime is None or self._runtime.graph is not self._graph:
            self.compile()
        assert self._runtime is not None
        if not self._runtime.is_verified:
            from layerwright.network.verification import verified

            self._runtime = verified(self._runtime)
        return self._runtime

    @property
    def placement(self) -> Placement:
        """The device and precision in use, and why."""
        return self.runtime.placement

    def summary(self, batch_size: int | None = None, settings: TrainingChoices | None = None) -> Summary:
        """Layers, parameters, FLOPs and peak memory, with nothing allocated. Print it for a table."""
        compact = self._runtime.store.compact if self._runtime else None
        return summarise(
            self._graph, self.compute, compact.scheme if compact else None, _batch_size(batch_size), settings
        )

    # Numbers.

    @property
    def parameters(self) -> Tensors:
        return Tensors(self.runtime.store, "parameter", self.runtime.decoded)

    @property
    def states(self) -> Tensors:
        return Tensors(self.runtime.store, "state", self.runtime.decoded)

    def set_parameters(self, values: Mapping[str, ArrayLike] | ArrayLike) -> None:
        """Sets some parameters or states by name, or all parameters from one flat vector."""
        with self.runtime.lock:
            self.runtime.store.write(values if isinstance(values, Mapping) else self.parameters.unflatten(values))

    def set_states(self, values: Mapping[str, ArrayLike] | ArrayLike) -> None:
        self.set_parameters(values if isinstance(values, Mapping) else self.states.unflatten(values))

    @property
    def storage(self) -> Storage:
        return self.runtime.storage

    def release(self) -> None:
        """Frees the optimiser's state and working memory. The weights stay."""
        self.runtime.release()

    def histograms(self, bins: int = 32) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Counts and bin edges of each layer's largest tensor, from at most about 65,000 of its finite weights."""
        specs, parameters, found = self.runtime.store.layout.specs, self.parameters, {}
        largest = {specs[name].label: name for name in sorted(parameters, key=lambda name: specs[name].tensor.size)}
        for label in (node.label for node in self._graph if node.label in largest):
            weights = parameters[largest[label]].ravel()
            sample = weights[:: weights.size // 2**16 | 1]
            found[label] = np.histogram(sample[np.isfinite(sample)].astype(float), bins)
        return found

    # New networks from this one, which stays as it is.

    def _twin(self) -> "Network":
        twin = Network(graph=self._graph)
        twin.compute, twin.seed = self.compute, self.seed
        return twin

    def copy(self) -> "Network":
        if self._runtime is None:
            return self._twin()
        with self.runtime.lock:
            store = self.runtime.store.copy()
        return self._twin().adopt(store, self.compute)

    def compact(self, precision: str | None = None, calibration: Any = None) -> "Network":
        """A network with no master, and weights in this format: by default, the inference precision.

        With `calibration`, typical inputs, int8 products use fixed scales and don't measure each sample.
        """
        source = self.expand() if self.runtime.store.compact else self
        chosen = self.compute.replace(inference_precision=precision or self.placement.inference_precision)
        with source.runtime.lock:
            store = compacted(source.runtime, resolve(chosen).inference_precision, calibration)
        return self._twin().adopt(store, self.compute.replace(inference_precision="auto"))

    def expand(self) -> "Network":
        """A trainable FP32 network. From a compact one, it has the rounded weights."""
        with self.runtime.lock:
            store = expanded(self.runtime)
        return self._twin().adopt(store, self.compute.replace(precision="auto", inference_precision="auto"))

    def __deepcopy__(self, memo: Any) -> "Network":
        return self.copy()

    # Use.

    def predict(
        self,
        x: Any,
        *,
        out: Any = None,
        layer: Labels | None = None,
        start: Labels | None = None,
        logits: bool = False,
        batch_size: int | None = None,
    ) -> Any:
        """The outputs for each row of x. Several inputs come as a list or a dict; several outputs as a dict by label.

        `layer` reads other layers' results, and with `start` x stands for those layers' results. `logits` leaves out a
        final softmax or sigmoid. `out` takes the result in place of a new array.
        """
        key = (_labels(start), _labels(layer), logits)
        predictor = self._predictors.get(key)
        if predictor is None:
            inputs, outputs = key[0] or self._graph.inputs, key[1] or self._graph.outputs
            predictor = self._predictors[key] = Predictor(
                self.runtime, inputs, [self._graph[each].label for each in outputs], logits
            )
        return predictor(x, out, _batch_size(batch_size))

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Writes a model folder, which `layerwright.load` opens."""
        from layerwright.network.folder import save_network

        save_network(self, folder, overwrite=overwrite)

    def save_parameters(self, path: PathLike, overwrite: bool = False) -> None:
        """Writes parameters and states alone, as one FP32 safetensors file."""
        from layerwright.network.folder import save_parameters

        save_parameters(self, path, overwrite)

    def load_parameters(self, path: PathLike) -> None:
        """Takes the numbers that `save_parameters` wrote, if they are of a network with the same layout."""
        from layerwright.network.folder import load_parameters

        load_parameters(self, path)


def _layer(layer: str | Layer, assignments: Sequence[str], properties: Mapping[str, Any]) -> Layer:
    if isinstance(layer, Layer):
        return layer.replace(*assignments, **properties) if assignments or properties else layer
    return Layer.registry.create(getattr(layer, "kind", layer), *assignments, **properties)


def _labels(labels: Labels | None) -> tuple[str, ...]:
    return () if labels is None else (labels,) if isinstance(labels, str) else tuple(labels)


def _batch_size(size: int | None) -> int | None:
    if size is not None and not (hasattr(size, "__index__") and size >= 1):
        raise PropertyError(f"batch_size can't be {size!r}: it must be a whole number, at least 1.")
    return size and int(size)
