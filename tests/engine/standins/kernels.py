"""Runs generated CUDA C on the CPU, through g++."""

import ctypes
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
KERNEL = re.compile(
    r'extern "C" __global__ void __launch_bounds__\(THREADS\) (\w+)\((.*?)\) \{(.*?)(?=extern "C"|\Z)', re.S
)


def _build(source, *options, mode=ctypes.RTLD_LOCAL):
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, f"{abs(hash(source))}.so")
        command = [
            "g++",
            "-std=c++17",
            "-w",
            "-shared",
            "-fPIC",
            "-Wl,-Bsymbolic",
            f"-I{HERE}",
            *options,
            "-xc++",
            "-",
            "-o",
            library,
        ]
        done = subprocess.run(command, input=source, text=True, capture_output=True, check=False)
        assert not done.returncode, done.stderr[:3000]
        return ctypes.CDLL(str(library), mode)


@cache
def _scheduler():
    return _build('#include "threads.cpp"', "-O2", mode=ctypes.RTLD_GLOBAL)


class Module:
    """A misaligned access, an overflowing signed integer or an index past a local array stops the process."""

    def __init__(self, code):
        self.kernels = {name: (parameters.count("*"), body) for name, parameters, body in KERNEL.findall(code)}
        callers = (
            f'extern "C" void call_{name}(char** p) {{ {name}({", ".join(f"p[{i}]" for i in range(count))}); }}'
            for name, (count, _) in self.kernels.items()
        )
        checks = [
            "-fsanitize=alignment,bounds,signed-integer-overflow,integer-divide-by-zero",
            "-fsanitize-undefined-trap-on-error",
        ]
        _scheduler()
        self.library = _build("\n".join(['#include "threads.h"', code, *callers]), "-O0", *checks)

    def run(self, name, blocks, pointers):
        count, body = self.kernels[name]
        assert len(pointers) == count
        has_barriers = bool(re.search("_sync|across_warp|product_tile|block_product", body))
        stuck = _scheduler().run(
            self.library[f"call_{name}"], (ctypes.c_void_p * count)(*pointers), blocks, has_barriers
        )
        assert not stuck, f"{stuck} threads of {name} wait at a barrier for good"
