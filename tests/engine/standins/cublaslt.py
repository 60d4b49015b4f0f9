"""cuBLASLt in NumPy, working from raw pointers and column-major descriptors as its manual describes them."""

import ctypes
from enum import IntEnum
from itertools import count

import numpy as np
from ml_dtypes import bfloat16

from tests.engine.standins import cupy

DTYPES = {0: np.float32, 3: np.int8, 10: np.int32, 14: bfloat16}
# (compute type, scale type, type of A and B, type of C)
SUPPORTED = {(68, 0, 0, 0), (77, 0, 0, 0), (68, 0, 14, 0), (72, 10, 3, 10)}

_objects, _numbers = {}, count(1)
calls = []


class MatmulDescAttribute(IntEnum):
    TRANSA = 3
    TRANSB = 4


def _new(**facts):
    _objects[number := next(_numbers)] = facts
    return number


def create():
    return _new()


def matmul_desc_create(compute_type, scale_type):
    return _new(compute=compute_type, scale=scale_type, TRANSA=0, TRANSB=0)


def matmul_desc_set_attribute(matmul_desc, attr, buf, size_in_bytes):
    assert size_in_bytes == 4
    _objects[matmul_desc][MatmulDescAttribute(attr).name] = ctypes.c_int32.from_address(buf).value


def matmul_desc_destroy(matmul_desc):
    del _objects[matmul_desc]


def matrix_layout_create(type, rows, cols, ld):
    assert ld >= rows > 0 < cols
    return _new(type=type, rows=rows, columns=cols, ld=ld)


def matrix_layout_destroy(mat_layout):
    del _objects[mat_layout]


def _matrix(pointer, layout):
    dtype = np.dtype(DTYPES[layout["type"]])
    nbytes = ((layout["columns"] - 1) * layout["ld"] + layout["rows"]) * dtype.itemsize
    cupy.require_device_memory(pointer, nbytes)
    memory = (ctypes.c_char * nbytes).from_address(pointer)
    return np.ndarray(
        (layout["rows"], layout["columns"]), dtype, memory, strides=(dtype.itemsize, layout["ld"] * dtype.itemsize)
    )


def matmul(
    light_handle,
    compute_desc,
    alpha,
    a,
    adesc,
    b,
    bdesc,
    beta,
    c,
    cdesc,
    d,
    ddesc,
    algo,
    workspace,
    workspace_size_in_bytes,
    stream,
):
    description, layouts = _objects[compute_desc], [_objects[each] for each in (adesc, bdesc, cdesc, ddesc)]
    assert light_handle in _objects and layouts[2] == layouts[3] and layouts[0]["type"] == layouts[1]["type"]
    assert (description["compute"], description["scale"], layouts[0]["type"], layouts[2]["type"]) in SUPPORTED
    assert all(pointer % 16 == 0 for pointer in (a, b, c, d, workspace))
    cupy.require_device_memory(workspace, workspace_size_in_bytes)
    if description["compute"] == 72:
        assert (description["TRANSA"], description["TRANSB"]) == (1, 0)
        assert all(layout[name] % 4 == 0 for layout in layouts for name in ("rows", "ld"))
    alpha, beta = (np.frombuffer(ctypes.string_at(each, 4), DTYPES[description["scale"]])[0] for each in (alpha, beta))
    calls.append(description["compute"])

    def run():
        left, right, old, new = map(_matrix, (a, b, c, d), layouts)
        if description["compute"] == 77:
            left, right = ((each.view(np.uint32) & 0xFFFFE000).view(np.float32) for each in (left, right))
        product = (left.T if description["TRANSA"] else left).astype(float) @ (
            right.T if description["TRANSB"] else right
        ).astype(float)
        assert product.shape == new.shape
        new[...] = alpha * product + (beta * old if beta else 0)

    cupy.streams[stream].enqueue(run)
