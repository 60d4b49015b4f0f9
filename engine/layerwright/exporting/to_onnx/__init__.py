"""ONNX, from a lowering of each operation. No layer is named here."""

from layerwright.exporting.to_onnx import images, operations

__all__ = ["images", "operations"]
