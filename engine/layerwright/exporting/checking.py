"""Compares what an exported file gives with what the engine gives."""

from collections.abc import Sequence

import numpy as np

from layerwright.exporting.computation import ExportError, Output, Trial

TOLERANCE = 1e-4

_LEAST_INT8_TOLERANCE = 2e-2


def int8_tolerance(trials: Sequence[Trial], unrounded: Sequence[Trial]) -> float:
    """Twice what rounding the activations changes in the engine itself.

    A sum that differs in its last bit can round to the next level, and a few layers later all roundings differ.
    """
    pairs = zip(_joined(trials), _joined(unrounded), strict=True)
    changes = (np.abs(a - b).max() / (np.abs(a).max() or 1) for a, b in pairs if a.dtype.kind == "f")
    return max(_LEAST_INT8_TOLERANCE, 2 * float(max(changes)))


def _joined(trials: Sequence[Trial]) -> list[np.ndarray]:
    """Each output's values in all the trials."""
    return [np.concatenate(parts, axis=None) for parts in zip(*(trial.expected for trial in trials), strict=True)]


def largest_difference(
    outputs: Sequence[Output], trials: Sequence[Trial], results: Sequence[Sequence[np.ndarray]], tolerance: float
) -> float:
    """Relative to each output's largest magnitude. Raises an ExportError if the export is wrong."""
    differences = [0.0]
    for index, output in enumerate(outputs):
        pairs = [(trial.expected[index], result[index]) for trial, result in zip(trials, results, strict=True)]
        if any(expected.shape != found.shape for expected, found in pairs):
            raise _wrong(output, "has another shape than the engine's")
        if output.kind != "number":
            for trial, (expected, found) in zip(trials, pairs, strict=True):
                clear = slice(None) if trial.margins is None else trial.margins > 2 * tolerance
                if (expected != found)[clear].any():
                    raise _wrong(output, "isn't the engine's")
            continue
        scale = output.scale or max(float(np.abs(expected).max()) for expected, _ in pairs) or 1.0
        differences.append(float(np.max([np.abs(expected - found).max() for expected, found in pairs])) / scale)
        if not differences[-1] <= tolerance:
            raise _wrong(output, f"differs from the engine's by {differences[-1]:.1e}, and {tolerance:.1e} is allowed")
    return max(differences)


def _wrong(output: Output, how: str) -> ExportError:
    return ExportError(f"The export failed its check, so nothing was written: its {output.name} {how}.")
