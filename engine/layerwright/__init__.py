"""Layerwright: compose, train and use neural networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from layerwright import layers, losses, ops, optimizers
    from layerwright.core.errors import LayerwrightError
    from layerwright.core.properties import prop
    from layerwright.graph import Graph
    from layerwright.layers import Layer, register_layer
    from layerwright.model import Model, load
    from layerwright.network import Network
    from layerwright.training import History, TrainingSettings, fit
    from layerwright.workflows import Project, compare_precisions, import_model, train

__all__ = [
    "Graph",
    "History",
    "Layer",
    "LayerwrightError",
    "Model",
    "Network",
    "Project",
    "TrainingSettings",
    "compare_precisions",
    "fit",
    "import_model",
    "layers",
    "load",
    "losses",
    "ops",
    "optimizers",
    "prop",
    "register_layer",
    "train",
]

# Imported on first use, so that training on arrays never loads the table readers.
_HOMES = {
    "Graph": "graph",
    "History": "training",
    "Layer": "layers",
    "LayerwrightError": "core.errors",
    "Model": "model",
    "Network": "network",
    "Project": "workflows",
    "TrainingSettings": "training",
    "compare_precisions": "workflows",
    "fit": "training",
    "import_model": "workflows",
    "load": "model",
    "prop": "core.properties",
    "register_layer": "layers",
    "train": "workflows",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"layerwright.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"layerwright.{name}")
    raise AttributeError(f"module 'layerwright' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
