"""Kernels: vector loops built with llvmlite, and scalar loops and the scheduler compiled by Numba."""
