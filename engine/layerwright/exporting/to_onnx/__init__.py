"""ONNX, from a lowering of each operation. No layer is named here."""
