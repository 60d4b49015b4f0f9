"""Device and precision: what can be asked for, and what a request resolves to here."""

from dataclasses import dataclass
from typing import Literal, get_args

from layerwright.core.errors import DeviceError
from layerwright.core.properties import Record, prop

Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "fp32", "tf32", "bf16"]
WeightFormat = Literal[
    "fp32",
    "bf16",
    "int8",
    "fp16",
    "qint16",
    "qint8",
    "qint4",
    "uint16",
    "uint8",
    "uint4",
    "bcq",
    "q4_0",
    "q4_k",
    "q6_k",
]
InferencePrecision = Literal["auto", "tf32", WeightFormat]
INFERENCE_ONLY = frozenset(get_args(WeightFormat)) - frozenset(get_args(Precision))

MAX_THREADS = 256
NO_CUDA = "this version of Layerwright has no CUDA back end"


class ComputeSettings(Record):
    """Where and how a network computes."""

    device: Device = prop("auto", "Where to compute. Auto takes CUDA when it works, else the CPU.")
    precision: Precision = prop("auto", "The number format of products in training. Auto is FP32 on the CPU.")
    inference_precision: InferencePrecision = prop(
        "auto", "The format of weights in prediction. Auto follows training."
    )
    threads: int | None = prop(None, "CPU threads; none means one for each usable core.", ge=1, le=MAX_THREADS)


@dataclass(frozen=True)
class Placement:
    """The device and precision in use, each with the reason for it."""

    device: str
    precision: str
    threads: int
    device_reason: str
    precision_reason: str
    inference_precision: str
    inference_precision_reason: str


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
    if "tf32" in (settings.precision, settings.inference_precision):
        raise DeviceError(
            "TF32 exists only on CUDA GPUs, and the device is the CPU. Choose the precision auto or fp32."
        )
    precision = "fp32" if settings.precision == "auto" else settings.precision
    inference = precision if settings.inference_precision == "auto" else settings.inference_precision

    def reason(choice: str, automatic: str) -> str:
        return automatic if choice == "auto" else f"{choice.upper()} was chosen."

    return Placement(
        device="cpu",
        precision=precision,
        threads=settings.threads or min(default_threads(), MAX_THREADS),
        device_reason=reason(settings.device, f"Auto takes the CPU: {NO_CUDA}."),
        precision_reason=reason(settings.precision, "Auto is FP32 on the CPU."),
        inference_precision=inference,
        inference_precision_reason=reason(
            settings.inference_precision, f"Auto follows training, in {precision.upper()}."
        ),
    )
