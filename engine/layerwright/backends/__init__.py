"""Back ends execute plans. They know no layer."""

from dataclasses import dataclass

from layerwright.backends.base import Backend
from layerwright.backends.cpu import native
from layerwright.backends.cpu.backend import CpuBackend
from layerwright.backends.cpu.kernels.catalogue import Kernel, ProductKernel, TransposeKernel
from layerwright.backends.cpu.lowering.movement import GATHER
from layerwright.backends.cpu.processor import host
from layerwright.backends.cpu.team import REPLAY
from layerwright.core import gpus
from layerwright.core.devices import Placement, default_threads
from layerwright.core.shapes import format_bytes


@dataclass(frozen=True)
class DeviceInfo:
    name: str
    usable: bool
    description: str
    """What it is, or why it can't be used."""
    precisions: tuple[str, ...] = ()

    def __str__(self) -> str:
        state = f"usable in {', '.join(self.precisions)}" if self.usable else "not usable"
        return f"{self.name:5} {state}: {self.description}"


def describe_devices() -> list[DeviceInfo]:
    processor, (found, problem) = host(), gpus.find_gpus()
    fast = " and ".join(name for name in ("bf16", "int8") if processor.packing(name) > 1)
    cpu = f"{processor.name}, {default_threads()} cores, {processor.instructions}"
    cpu += f", with instructions for {fast or 'fp32 only'}"
    devices = [DeviceInfo("cpu", True, cpu, ("fp32", "bf16", "int8"))]
    for index, gpu in enumerate(found):
        facts = f"{gpu.name}, {format_bytes(gpu.memory_bytes)}, compute capability {'.'.join(map(str, gpu.capability))}"
        why = f"only the first GPU is used. To use this one, set CUDA_VISIBLE_DEVICES={index}" if index else problem
        devices.append(
            DeviceInfo(
                f"cuda:{index}" if index else "cuda", not why, f"{facts}; {why}" if why else facts, gpu.precisions
            )
        )
    return devices if found else [*devices, DeviceInfo("cuda", False, problem)]


def backend_for(placement: Placement) -> Backend:
    if placement.device == "cpu":
        return CpuBackend(placement.threads)
    from layerwright.backends.cuda.backend import CudaBackend

    return CudaBackend(placement.precision == "tf32", placement.inference_precision == "tf32")


def warm_up() -> None:
    """Loads the kernels that nearly every network needs, compiling them if the disk cache lacks them."""
    widths = range(1, host().tile_vectors + 1)
    kernels: list[Kernel] = [ProductKernel(vectors, ragged) for vectors in widths for ragged in (False, True)]
    native.load([REPLAY, GATHER, TransposeKernel(), *kernels], host(), report=lambda message: None)
