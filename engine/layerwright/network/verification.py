"""Before a network first runs on a GPU, a few random samples must give there what they give on the CPU."""

import logging
from dataclasses import replace

import numpy as np

from layerwright.backends.cuda.backend import CudaBackend
from layerwright.compiler.requests import LOSS, ROWS, SEED, NothingToTrain, Step, input_buffer, output_buffer
from layerwright.core.errors import DeviceError
from layerwright.losses import MeanSquaredError
from layerwright.network.arrays import Feed
from layerwright.network.prediction import Predictor
from layerwright.network.runtime import Runtime

_SAMPLES = 4


def _results(runtime: Runtime) -> dict[str, np.ndarray]:
    graph, random = runtime.graph, np.random.default_rng(0)
    feeds = [Feed(graph, label) for label in graph.inputs]
    arrays = [
        random.integers(0, each.id_limit, (_SAMPLES, *each.shape))
        if each.id_limit
        else random.standard_normal((_SAMPLES, *each.shape))
        for each in feeds
    ]
    inputs = {feed.label: feed.prepare(array) for feed, array in zip(feeds, arrays, strict=True)}
    predicted = Predictor(runtime, graph.inputs, graph.outputs, logits=False)(inputs, None, None)
    outputs = list(predicted.values()) if isinstance(predicted, dict) else [predicted]
    results = {"predictions": np.concatenate([each.ravel() for each in outputs])}
    if runtime.store.compact:
        return results
    fed, targets = (
        tuple((feed.label, feed.shape) for feed in feeds),
        tuple((each.shape[1:], "float32") for each in outputs),
    )
    data = {input_buffer(label): array for label, array in inputs.items()}
    data |= {output_buffer(i): random.standard_normal(each.shape, np.float32) for i, each in enumerate(outputs)}
    streams = {ROWS: np.arange(_SAMPLES, dtype=np.int32), SEED: np.zeros(1, np.int32), LOSS: np.zeros(1, np.float32)}
    try:
        step = Step(_SAMPLES, fed, targets, (MeanSquaredError(),) * len(targets), "accumulate")
        return results | {
            "gradients": runtime.gradient_sums(step, {**runtime.backend.dataset(data), **streams}).view(np.float32)
        }
    except NothingToTrain:
        return results


def _mismatch(runtime: Runtime, on_cpu: Runtime) -> str:
    expected, placement = _results(on_cpu), runtime.placement
    rounds = (
        runtime.numerics.training
        or runtime.numerics.inference
        or "tf32" in (placement.precision, placement.inference_precision)
    )
    # Gradients get more room: one ReLU that falls the other way moves them far more than rounding does.
    tolerances = {"predictions": 0.05, "gradients": 0.3} if rounds else {"predictions": 1e-3, "gradients": 0.03}
    # So few samples would seldom reach the library's products, so each way is tried by itself.
    for least_library_flops in (np.inf, 0):
        trial = Runtime(runtime.graph, runtime.store, runtime.compute)
        assert isinstance(trial.backend, CudaBackend)
        trial.backend.least_library_flops = least_library_flops
        try:
            found = _results(trial)
        except DeviceError:
            raise
        except Exception as error:  # whatever CuPy, NVRTC or cuBLASLt raise
            return f"it failed on a few samples ({type(error).__name__}: {' '.join(str(error).split())[:300]})"
        for name, values in expected.items():
            usable = np.isfinite(values)
            with np.errstate(invalid="ignore"):
                difference = float(np.linalg.norm((found[name] - values)[usable].astype(float)))
            size = float(np.linalg.norm(values[usable].astype(float)))
            if not difference <= tolerances[name] * size:
                return f"its {name} for a few samples differ from the CPU's by {difference / max(size, 1e-30):.1%}"
    return ""


def verified(runtime: Runtime) -> Runtime:
    """The runtime itself; or, if the device was left to `auto` and the GPU fails, one on the CPU that says why."""
    compute, placement = runtime.compute, runtime.placement
    precisions = {
        name: getattr(placement, name).replace("tf32", "fp32") for name in ("precision", "inference_precision")
    }
    problem = _mismatch(runtime, Runtime(runtime.graph, runtime.store, compute.replace(device="cpu", **precisions)))
    if problem and (compute.device == "cuda" or "tf32" in (compute.precision, compute.inference_precision)):
        raise DeviceError(f"The GPU can't be trusted with this network: {problem}. Choose the device cpu.")
    if problem:
        runtime = Runtime(runtime.graph, runtime.store, compute.replace(device="cpu"))
        runtime.compute = compute
        runtime.placement = replace(runtime.placement, device_reason=f"Auto takes the CPU, and not the GPU: {problem}.")
        logging.getLogger("layerwright").warning("%s", runtime.placement.device_reason)
    runtime.is_verified = True
    return runtime
