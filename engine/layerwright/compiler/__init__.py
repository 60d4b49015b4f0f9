"""From a graph and a loss to operations, gradients, fused calls and a memory plan."""
