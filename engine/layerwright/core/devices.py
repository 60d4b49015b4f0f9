"""Device and precision: what can be asked for, and what a request resolves to here."""

from dataclasses import dataclass
from typing import Literal, get_args

from layerwright.core import gpus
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


class ComputeSettings(Record):
    """Where and how a network computes."""

    device: Device = prop("auto", "Where to compute. Auto takes CUDA when it works, else the CPU.")
    precision: Precision = prop(
        "auto", "The number format of products in training. Auto is FP32, or BF16 on a recent GPU."
    )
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
    found, problem = ((), "the device is the CPU") if settings.device == "cpu" else gpus.find_gpus()
    gpu, chosen = None if problem else found[0], {settings.precision, settings.inference_precision}
    if settings.device == "cuda" and gpu is None:
        raise DeviceError(f"CUDA was chosen, but {problem}. Or choose the device auto or cpu.")
    if "tf32" in chosen and gpu is None:
        raise DeviceError(f"TF32 exists only on CUDA GPUs, and {problem}. Choose the precision auto or fp32.")
    if gpu and (lacking := chosen & {"tf32", "bf16"} - {*gpu.precisions}):
        raise DeviceError(
            f"{min(lacking).upper()} needs compute capability 8.0, which {gpu.name} lacks. Choose auto or fp32."
        )
    automatic = "bf16" if gpu and "bf16" in gpu.precisions else "fp32"
    precision = automatic if settings.precision == "auto" else settings.precision

    def reason(choice: str, otherwise: str) -> str:
        return otherwise if choice == "auto" else f"{choice.upper()} was chosen."

    return Placement(
        device="cuda" if gpu else "cpu",
        precision=precision,
        threads=settings.threads or min(default_threads(), MAX_THREADS),
        device_reason=reason(settings.device, f"Auto takes {gpu.name}." if gpu else f"Auto takes the CPU: {problem}."),
        precision_reason=reason(
            settings.precision, f"Auto is {automatic.upper()} on {gpu.name if gpu else 'the CPU'}."
        ),
        inference_precision=precision if settings.inference_precision == "auto" else settings.inference_precision,
        inference_precision_reason=reason(
            settings.inference_precision, f"Auto follows training, in {precision.upper()}."
        ),
    )
