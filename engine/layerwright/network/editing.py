"""What becomes of a network's numbers when its graph is edited."""

from collections.abc import Mapping

from layerwright.compiler.layout import Layout
from layerwright.compiler.precision import choose_scheme
from layerwright.core.errors import GraphError
from layerwright.graph import Graph
from layerwright.layers import Layer
from layerwright.network.runtime import Runtime
from layerwright.network.store import ParameterStore


def _same_meaning(before: Layer, after: Layer) -> bool:
    names = after.resetting_properties
    return before.kind == after.kind and all(getattr(before, name) == getattr(after, name) for name in names)


def carried_over(
    old: Runtime, graph: Graph, former_labels: Mapping[str, str], seed: int
) -> tuple[ParameterStore, tuple[str, ...]]:
    """A store for the new graph, and the layers that were reset: those whose kind or parameters' shapes changed."""
    layout, old_specs = Layout(graph.analysis.recording.specs), old.store.layout.specs
    if old.store.compact:
        scheme = old.store.compact.scheme
        again = choose_scheme(graph, scheme.precision, formats=scheme.formats, calibrated=scheme.calibrated)
        if layout.fingerprint != old.store.layout.fingerprint or again != scheme:
            raise GraphError("This edit would change the weights of a compact network. Use expand() first.")
        return old.store, ()

    store = ParameterStore(layout, old.store.version and old.store.version + 1)
    old_names: dict[str, dict[str, str]] = {}
    for name, spec in layout.specs.items():
        old_names.setdefault(spec.label, {})[name] = former_labels.get(spec.label, spec.label) + name.removeprefix(
            spec.label
        )
    reset = []
    for label, names in old_names.items():
        old_label = former_labels.get(label, label)
        kept = {name: old_name for name, old_name in names.items() if old_name in old_specs}
        reshaped = any(old_specs[was].tensor.shape != layout.specs[now].tensor.shape for now, was in kept.items())
        if old_label in old.graph and (reshaped or not _same_meaning(old.graph[old_label].layer, graph[label].layer)):
            kept = {}
            reset.append(label)
        for name in names:
            if name in kept:
                store.writable(name)[...] = old.store.writable(kept[name])
            else:
                store.initialise(name, seed)
    return store, tuple(reset)
