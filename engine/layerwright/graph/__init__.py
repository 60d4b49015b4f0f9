"""Layers wired together, with their shapes and problems."""

from layerwright.graph.graph import Graph
from layerwright.graph.node import Node, Problem
from layerwright.graph.tracing import LayerInfo, in_order

__all__ = ["Graph", "LayerInfo", "Node", "Problem", "in_order"]
