"""One step on the GPU: a list of kernel launches and library products, over places in buffers."""

from dataclasses import dataclass, field
from typing import NamedTuple

from layerwright.compiler.plan import Place, Plan
from layerwright.core.shapes import ceil_div, round_up
from layerwright.ops.tensor import ITEM_BYTES, Tensor

SCRATCH = "scratch"
LIBRARY_WORKSPACE_BYTES = 32 * 2**20
THREADS, WARPS = 256, 8
BUSY_BLOCKS = 264
"""Enough to occupy a large GPU."""
_MOST_BLOCKS = 2**16
_SCRATCH_ALIGNMENT = 256


class Launch(NamedTuple):
    kernel: str
    blocks: int
    places: tuple[Place, ...]


class LibraryOperand(NamedTuple):
    """A row-major matrix, `pitch` elements from row to row, which the product may read transposed."""

    place: Place
    pitch: int
    transposed: bool = False


class LibraryProduct(NamedTuple):
    """result[rows, columns] (+)= left[rows, depth] @ right[depth, columns], by cuBLASLt."""

    arithmetic: str
    rows: int
    columns: int
    depth: int
    left: LibraryOperand
    right: LibraryOperand
    result: LibraryOperand
    accumulate: bool


@dataclass
class Program:
    plan: Plan
    tf32: bool
    least_library_flops: float
    """Smaller products run in our own kernel, where the fused map saves a launch."""
    kernels: dict[tuple[int, str], str] = field(default_factory=dict)
    """Names, by the number of parameters and the body. Layers of the same shape share their kernels."""
    work: list[Launch | LibraryProduct] = field(default_factory=list)
    scratch_bytes: int = 0
    scratch_used: int = 0

    def scratch(self, words: int) -> Place:
        """Memory that lasts to the end of the current operation."""
        start = self.scratch_used
        self.scratch_used += round_up(words * ITEM_BYTES, _SCRATCH_ALIGNMENT)
        self.scratch_bytes = max(self.scratch_bytes, self.scratch_used)
        return Place(SCRATCH, start)

    @property
    def source(self) -> str:
        return "\n".join(
            f'extern "C" __global__ void __launch_bounds__(THREADS) {name}'
            f"({', '.join(f'char* p{i}' for i in range(count))}) {{\n{body}\n}}\n"
            for (count, body), name in self.kernels.items()
        )


class Kernel:
    """Collects the pointers that a kernel's body names. They are its only parameters: all sizes are in the text."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.places: dict[Place, int] = {}

    def array(self, where: Tensor | Place, element: str = "") -> str:
        if isinstance(where, Tensor):
            return self.array(self.program.plan.places[where], element or ("int" if where.dtype == "int32" else ""))
        return f"(({element or 'float'}*)p{self.places.setdefault(where, len(self.places))})"

    def launch(self, body: str, blocks: int) -> None:
        name = self.program.kernels.setdefault((len(self.places), body), f"kernel{len(self.program.kernels)}")
        self.program.work.append(Launch(name, blocks, tuple(self.places)))

    def for_each(self, count: int, body: str) -> None:
        """Runs the body for each `i` below the count."""
        loop = f"for (u32 i = blockIdx.x * THREADS + threadIdx.x; i < {count}u; i += gridDim.x * THREADS)"
        self.launch(f"{loop} {{\n{body}\n}}", min(ceil_div(count, THREADS), _MOST_BLOCKS))

    def for_each_row(self, count: int, body: str) -> None:
        """Runs the body in a whole warp for each `row` below the count."""
        loop = f"for (u32 row = blockIdx.x * WARPS + WARP; row < {count}u; row += gridDim.x * WARPS)"
        self.launch(f"{loop} {{\n{body}\n}}", min(ceil_div(count, WARPS), _MOST_BLOCKS))
