"""Back ends execute plans. They know no layer."""

from dataclasses import dataclass

from layerwright.backends.cpu import native
from layerwright.backends.cpu.kernels.catalogue import Kernel, ProductKernel, TransposeKernel
from layerwright.backends.cpu.lowering.movement import GATHER
from layerwright.backends.cpu.processor import host
from layerwright.backends.cpu.team import REPLAY
from layerwright.core.devices import NO_CUDA, default_threads


@dataclass(frozen=True)
class DeviceInfo:
    name: str
    usable: bool
    description: str
    """What it is, or why it can't be used."""
    precisions: tuple[str, ...] = ()


def describe_devices() -> list[DeviceInfo]:
    processor = host()
    cpu = f"{processor.name}, {default_threads()} cores, {processor.instructions}"
    fast = [name for name in ("bf16", "int8") if processor.packing(name) > 1]
    cpu += f", with instructions for {' and '.join(fast)}" if fast else ", with no instructions for bf16 or int8"
    return [DeviceInfo("cpu", True, cpu, ("fp32", "bf16", "int8")), DeviceInfo("cuda", False, NO_CUDA)]


def warm_up() -> None:
    """Loads the kernels that nearly every network needs, compiling them if the disk cache lacks them."""
    widths = range(1, host().tile_vectors + 1)
    kernels: list[Kernel] = [ProductKernel(vectors, ragged) for vectors in widths for ragged in (False, True)]
    native.load([REPLAY, GATHER, TransposeKernel(), *kernels], host())
