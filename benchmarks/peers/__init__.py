"""The same networks in PyTorch, JAX and ONNX Runtime, each written as its users would for speed."""
