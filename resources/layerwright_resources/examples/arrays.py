"""An example of the generic task, made by a formula."""

from pathlib import Path

import numpy as np

from layerwright_resources.examples.base import Example


def write_signals(path: Path, count: int = 2000, steps: int = 96) -> None:
    """Damped oscillations, each with and without noise."""
    random, time = np.random.default_rng(0), np.linspace(0, 1, steps)[:, None]
    frequency, damping, phase = random.uniform([2, 0, 0], [6, 3, 2 * np.pi], (count, 3)).T[..., None, None]
    clean = np.exp(-damping * time) * np.sin(2 * np.pi * frequency * time + phase)
    np.savez(path, measured=clean + random.normal(0, 0.25, clean.shape), clean=clean)


EXAMPLES = (
    Example(
        "Noisy signals",
        "Generic: arrays in, denoised arrays out.",
        "sine-wave",
        write_signals,
        "generic",
        suffix=".npz",
    ),
)
