"""A network with its task and fitted preprocessing: predict, evaluate, save, load."""

from layerwright.model.model import Model, load

__all__ = ["Model", "load"]
