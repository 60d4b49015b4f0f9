"""The processor that kernels are compiled for, and the sizes that follow from it."""

import os
from dataclasses import dataclass
from functools import cache, cached_property

from llvmlite import binding


@dataclass(frozen=True)
class Processor:
    triple: str
    name: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}," in self.features + ","

    @cached_property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")

    @cached_property
    def lanes(self) -> int:
        """FP32 values in a vector register."""
        return 16 if self.has("avx512f") else 8 if self.has("avx") else 4

    @cached_property
    def instructions(self) -> str:
        return {16: "AVX-512", 8: "AVX2" if self.has("avx2") else "AVX", 4: "SSE" if self.is_x86 else "NEON"}[
            self.lanes
        ]

    @cached_property
    def tile_vectors(self) -> int:
        """The width of a product's register tile: four vectors with 32 registers, two with 16."""
        return 2 if self.is_x86 and self.lanes < 16 else 4

    def tile_rows(self, vectors: int) -> int:
        return 6 if vectors == self.tile_vectors else 8

    def packing(self, arithmetic: str) -> int:
        """How many numbers of this kind one instruction multiplies in each word."""
        if arithmetic == "bf16" and self.lanes == 16 and self.has("avx512bf16"):
            return 2
        return 4 if arithmetic == "int8" and self.has("avx512vnni" if self.lanes == 16 else "avxvnni") else 1

    @cached_property
    def panel(self) -> int:
        """Columns of a product that are computed together."""
        return self.lanes * self.tile_vectors


@cache
def host() -> Processor:
    """This machine, narrowed by Numba's NUMBA_CPU_NAME and NUMBA_CPU_FEATURES if they are set."""
    name = os.environ.get("NUMBA_CPU_NAME")
    features = os.environ.get("NUMBA_CPU_FEATURES", "" if name == "generic" else None)
    return Processor(
        binding.get_process_triple(),
        name or binding.get_host_cpu_name(),
        binding.get_host_cpu_features().flatten() if features is None else features,
    )
