import numpy as np
import pytest

from layerwright.backends.cpu import backend, lowering, program
from layerwright.backends.cpu.lowering import (
    attention,
    depthwise,
    movement,
    panels,
    pooling,
    products,
    recurrence,
    sink,
)
from layerwright.core.memory import aligned_zeros
from layerwright.network import prediction

GUARD = 4096


@pytest.fixture
def guarded_memory(monkeypatch):
    """Working memory starts as NaN, so that reading it unwritten shows, and has guard bytes on both sides."""
    blocks = []

    def allocate(nbytes):
        blocks.append(aligned_zeros(nbytes + 2 * GUARD))
        blocks[-1][:] = 0xFF
        return blocks[-1][GUARD : GUARD + nbytes]

    monkeypatch.setattr(backend, "aligned_zeros", allocate)
    yield
    assert all(np.all(block[:GUARD] == 0xFF) and np.all(block[-GUARD:] == 0xFF) for block in blocks)


@pytest.fixture(params=["usual blocks", "tiny blocks"])
def any_blocking(request, monkeypatch, guarded_memory):
    """Tiny thresholds make small networks take the paths of large ones: many tasks, blocks, chunks and partial sums."""
    if request.param == "tiny blocks":
        for module, sizes in {
            lowering: {"_LEAST_SHARED_WORK": 0},
            program: {"_LEAST_TASK_CYCLES": 1, "_AMPLE_TASK_CYCLES": 300, "_SMALL_SHARED_WORDS": 16},
            products: {
                "_PACKED_WORDS": 512,
                "_ACCUMULATING_WORDS": 1024,
                "_LEAST_BLOCK_ROWS": 6,
                "_ROWS_PER_PACKING": 6,
                "_LONGEST_DEPTH": 24,
                "_DEPTH_CHUNK": 12,
            },
            panels: {"_STAYS_IN_L1_WORDS": 0, "_FEW_ROWS": 3},
            prediction: {"_LEAST_ROWS_APART": 2, "_LEAST_FLOPS_APART": 0},
            movement: {"_SCATTER_BLOCK_WORDS": 16},
            attention: {"_SCORE_WORDS": 1},
            recurrence: {"_BLOCK_ROWS": 2},
        }.items():
            for name, size in sizes.items():
                monkeypatch.setattr(module, name, size)
        for module in (sink, products, pooling, depthwise):
            monkeypatch.setattr(module, "BLOCK_WORDS", 64)
