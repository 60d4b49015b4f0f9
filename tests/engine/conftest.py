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
    vectors,
)
from layerwright.backends.cuda import backend as cuda_backend
from layerwright.backends.cuda.lowering import multiplying
from layerwright.core.memory import aligned_zeros
from layerwright.network import prediction, verification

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
            vectors: {"_LEAST_WEIGHTS": 0, "_LEAST_OWN_COLUMNS": 16},
            recurrence: {"_BLOCK_ROWS": 2},
        }.items():
            for name, size in sizes.items():
                monkeypatch.setattr(module, name, size)
        for module in (sink, products, pooling, depthwise):
            monkeypatch.setattr(module, "BLOCK_WORDS", 64)


def _use(name, request, monkeypatch):
    """The options that compile a network for it. The check at first use is left out, so that faults show in full."""
    if name != "cpu":
        if "stand-in" in name:
            request.getfixturevalue("stand_ins")
        monkeypatch.setattr(verification, "_mismatch", lambda *runtimes: "")
        if "library" in name:
            monkeypatch.setattr(cuda_backend, "LEAST_LIBRARY_FLOPS", 0)
            monkeypatch.setattr(multiplying, "_MOST_PIECE_ELEMENTS", 5000)
    return {"device": "cpu" if name == "cpu" else "cuda", "precision": "fp32"}


def _gpus(*suffixes):
    on_hardware = (pytest.param(f"gpu{suffix}", marks=pytest.mark.gpu) for suffix in suffixes)
    return [*(f"stand-in{suffix}" for suffix in suffixes), *on_hardware]


@pytest.fixture(params=["cpu", *_gpus("")])
def device(request, monkeypatch):
    return _use(request.param, request, monkeypatch)


@pytest.fixture(params=_gpus(""))
def gpu(request, monkeypatch):
    return _use(request.param, request, monkeypatch)


@pytest.fixture(params=_gpus("", " library"))
def gpu_products(request, monkeypatch):
    """With all products in our own kernel, and with all in cuBLASLt, in small pieces."""
    return _use(request.param, request, monkeypatch)
