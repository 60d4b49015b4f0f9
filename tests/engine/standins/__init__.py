"""Stand-ins for the lowest boundary of the CUDA back end: CuPy, the GPU's threads, and cuBLASLt."""
