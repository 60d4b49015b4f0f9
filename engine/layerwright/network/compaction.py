"""Between a store with a master and a compact one. Each gives a new store and leaves the old one as it is."""

from typing import Any

import numpy as np

from layerwright.compiler.layout import Layout
from layerwright.compiler.precision import choose_scheme
from layerwright.compiler.requests import InputPeaks, input_buffer, output_buffer
from layerwright.core.errors import DataError, DeviceError
from layerwright.network.arrays import Feed, by_label, require_finite, require_same_length
from layerwright.network.encoded import Encoded, peak
from layerwright.network.runtime import Runtime
from layerwright.network.store import ParameterStore


def _input_peaks(runtime: Runtime, names: list[str], x: Any) -> np.ndarray:
    labels = runtime.graph.inputs
    arrays = [
        Feed(runtime.graph, label).prepare(each)
        for label, each in zip(labels, by_label(x, labels, "inputs"), strict=True)
    ]
    require_same_length(arrays)
    if not len(arrays[0]):
        raise DataError("The calibration data has no rows.")
    for array in arrays:
        require_finite(array, "the calibration data")
    request = InputPeaks(
        1, tuple((label, array.shape[1:]) for label, array in zip(labels, arrays, strict=True)), tuple(names)
    )
    peaks = np.empty((len(arrays[0]), len(names)), np.float32)
    buffers = dict(zip(map(input_buffer, labels), arrays, strict=True)) | {output_buffer(0): peaks}
    runtime.run(runtime.plan(request), buffers, len(peaks))
    return peaks.max(0)


def compacted(runtime: Runtime, precision: str, calibration: Any) -> ParameterStore:
    master = runtime.store
    scheme = choose_scheme(
        runtime.graph, precision, peak_of=lambda name: peak(master.writable(name)), calibrated=calibration is not None
    )
    calibrated = [name for name, encoding in scheme.encodings if encoding.calibrated]
    if not scheme:
        why = " ".join(scheme.notes) or "Choose a format other than fp32, for a network that has weight matrices."
        raise DeviceError(f"There is nothing to compact to {precision}. {why}")
    if calibration is not None and not calibrated:
        raise DeviceError(f"Calibration measures the inputs of int8 products, and in {precision} there are none.")
    compact = Encoded(scheme)
    compact.encode(master.writable)
    for name, measured in zip(
        calibrated, _input_peaks(runtime, calibrated, calibration) if calibrated else (), strict=True
    ):
        compact.arrays(name)["input_peak"][0] = measured
    store = ParameterStore(Layout(master.layout.specs, without=scheme.by_name), 1, compact)
    for name in store.layout.places:
        store.writable(name)[...] = master.writable(name)
    return store


def expanded(runtime: Runtime) -> ParameterStore:
    old, store = runtime.store, ParameterStore(Layout(runtime.store.layout.specs), version=1)
    for name in store.layout.places:
        store.writable(name)[...] = old.writable(name) if name in old.layout.places else runtime.decoded(name)
    return store
