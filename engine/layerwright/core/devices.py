"""Device and precision: what can be asked for, and what a request resolves to here."""

from dataclasses import dataclass
from typing import Literal

from layerwright.core.errors import DeviceError
from layerwright.core.properties import Record, prop

Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "fp32", "tf32", "bf16"]

MAX_THREADS = 256
NO_CUDA = "this version of Layerwright has no CUDA back end"


class ComputeSettings(Record):
    """Where and how a network computes."""

    device: Device = prop("auto", "Where to compute. Auto takes CUDA when it works, else the CPU.")
    precision: Precision = prop("auto", "The number format of matrix products. Auto is FP32 on the CPU.")
    threads: int | None = prop(None, "CPU threads; none means one for each usable core.", ge=1, le=MAX_THREADS)


@dataclass(frozen=True)
class Placement:
    """The device and precision in use, each with the reason for it."""

    device: str
    precision: str
    threads: int
    device_reason: str
    precision_reason: str


def default_threads() -> int:
    """Physical cores that this process may use: a second thread on a core adds nothing to matrix products."""
    import psutil

    physical = psutil.cpu_count(logical=False) or 1
    process = psutil.Process()
    return min(physical, len(process.cpu_affinity())) if hasattr(process, "cpu_affinity") else physical


def resolve(settings: ComputeSettings) -> Placement:
    """Meets the request or raises a DeviceError; an explicit choice is never substituted."""
    if settings.device == "cuda":
        raise DeviceError(f"CUDA was chosen, but {NO_CUDA}. Choose the device auto or cpu.")
    if settings.precision == "tf32":
        raise DeviceError(
            "TF32 exists only on CUDA GPUs, and the device is the CPU. Choose the precision auto or fp32."
        )
    if settings.precision == "bf16":
        raise DeviceError("This version of Layerwright computes in FP32 only. Choose the precision auto or fp32.")
    return Placement(
        device="cpu",
        precision="fp32",
        threads=settings.threads or min(default_threads(), MAX_THREADS),
        device_reason="The CPU was chosen." if settings.device == "cpu" else f"Auto takes the CPU: {NO_CUDA}.",
        precision_reason="FP32 was chosen." if settings.precision == "fp32" else "Auto is FP32 on the CPU.",
    )
