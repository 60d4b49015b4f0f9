"""Layerwright: compose, train and use neural networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from layerwright import layers, losses, ops, optimizers
    from layerwright.core.errors import LayerwrightError
    from layerwright.core.properties import prop
    from layerwright.data.tokenizer import Tokenizer
    from layerwright.exporting import export
    from layerwright.graph import Graph
    from layerwright.layers import Layer, register_layer
    from layerwright.model import Model, load
    from layerwright.network import Network
    from layerwright.training import History, Stream, TrainingSettings, fit
    from layerwright.workflows import Project, compare_precisions, import_model, search, train, write_report
    from layerwright.workflows.analysis import Infeasible, analyze, cross_validate, importance, optimize, response_curve

__all__ = [
    "Graph",
    "History",
    "Infeasible",
    "Layer",
    "LayerwrightError",
    "Model",
    "Network",
    "Project",
    "Stream",
    "Tokenizer",
    "TrainingSettings",
    "analyze",
    "compare_precisions",
    "cross_validate",
    "export",
    "fit",
    "import_model",
    "importance",
    "layers",
    "load",
    "losses",
    "ops",
    "optimize",
    "optimizers",
    "prop",
    "register_layer",
    "response_curve",
    "search",
    "train",
    "write_report",
]

# Imported on first use, so that training on arrays never loads the table readers.
_HOMES = {
    "Graph": "graph",
    "History": "training",
    "Infeasible": "workflows.analysis",
    "Layer": "layers",
    "LayerwrightError": "core.errors",
    "Model": "model",
    "Network": "network",
    "Project": "workflows",
    "Stream": "training",
    "Tokenizer": "data.tokenizer",
    "TrainingSettings": "training",
    "analyze": "workflows.analysis",
    "compare_precisions": "workflows",
    "cross_validate": "workflows.analysis",
    "export": "exporting",
    "fit": "training",
    "import_model": "workflows",
    "importance": "workflows.analysis",
    "load": "model",
    "optimize": "workflows.analysis",
    "prop": "core.properties",
    "register_layer": "layers",
    "response_curve": "workflows.analysis",
    "search": "workflows",
    "train": "workflows",
    "write_report": "workflows",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"layerwright.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"layerwright.{name}")
    raise AttributeError(f"module 'layerwright' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
