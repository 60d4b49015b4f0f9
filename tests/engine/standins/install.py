"""Puts the stand-ins where CuPy and nvmath would be."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from layerwright.core import gpus
from tests.engine.standins import cublaslt, cupy


def install(monkeypatch, **machine):
    cupy.reset(**machine)
    cublaslt.calls.clear()
    nvmath = ModuleType("nvmath")
    nvmath.__spec__, nvmath.cublasLt = ModuleSpec("nvmath", None), cublaslt
    for name, module in {"cupy": cupy, "nvmath": nvmath, "nvmath.bindings": nvmath}.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(gpus, "find_gpus", gpus.cache(gpus.find_gpus.__wrapped__))
