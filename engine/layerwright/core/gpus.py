"""The GPUs that can be used here, or exactly why there are none."""

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec

OLDEST_CAPABILITY = (7, 5)
_INSTALL = 'In Layerwright\'s folder run pip install ".[cuda13]", or ".[cuda12]" with a driver older than 580'


@dataclass(frozen=True)
class GpuInfo:
    name: str
    memory_bytes: int
    capability: tuple[int, int]

    @property
    def precisions(self) -> tuple[str, ...]:
        return ("fp32", "tf32", "bf16", "int8") if self.capability >= (8, 0) else ("fp32", "int8")


@cache
def find_gpus() -> tuple[tuple[GpuInfo, ...], str]:
    """The GPUs, of which the first is used; and if that one can't be, why, as a clause with the remedy."""
    for module, package in (("cupy", "CuPy"), ("nvmath", "nvmath-python")):
        if find_spec(module) is None:
            return (), f"{package} isn't installed. {_INSTALL}"
    try:
        import cupy

        described = map(cupy.cuda.runtime.getDeviceProperties, range(cupy.cuda.runtime.getDeviceCount()))
        gpus = tuple(
            GpuInfo(each["name"].decode(), each["totalGlobalMem"], (each["major"], each["minor"])) for each in described
        )
    except (ImportError, OSError) as error:
        return (), f"CuPy can't be loaded ({' '.join(str(error).split())[:200]}). {_INSTALL}"
    except RuntimeError as error:
        if "InsufficientDriver" in str(error):
            return (
                (),
                "NVIDIA's driver is missing, or too old for this CuPy. Install a current one (see nvidia-smi)",
            )
        return (), f"CUDA finds no GPU ({error}). Check nvidia-smi, and that CUDA_VISIBLE_DEVICES doesn't hide it"
    if not gpus:
        return (), "CUDA finds no GPU. Check nvidia-smi, and that CUDA_VISIBLE_DEVICES doesn't hide it"
    if gpus[0].capability < OLDEST_CAPABILITY:
        return gpus, f"{gpus[0].name} is older than compute capability 7.5. CUDA_VISIBLE_DEVICES can choose another GPU"
    return gpus, ""
