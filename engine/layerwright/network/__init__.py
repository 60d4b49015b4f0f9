"""A network and its parameter store: compile, predict, save, load."""

from layerwright.network.network import Network, WeightsReset
from layerwright.network.storage import Storage
from layerwright.network.summary import Summary

__all__ = ["Network", "Storage", "Summary", "WeightsReset"]
