"""The CUDA back end: plans become generated CUDA C and cuBLASLt calls, which are captured as graphs."""
