"""Products by cuBLASLt, through raw pointers, which is what a stream capture can record."""

import weakref
from functools import cache

import numpy as np
from nvmath.bindings import cublasLt

from layerwright.backends.cuda.program import LIBRARY_WORKSPACE_BYTES, LibraryOperand, LibraryProduct

# cudaDataType and cublasComputeType_t.
_R_32F, _R_8I, _R_32I, _R_16BF = 0, 3, 10, 14
_COMPUTE_32F, _COMPUTE_32I, _COMPUTE_32F_FAST_TF32 = 68, 72, 77
_TYPES = {
    "fp32": (_R_32F, _R_32F, _COMPUTE_32F),
    "tf32": (_R_32F, _R_32F, _COMPUTE_32F_FAST_TF32),
    "bf16": (_R_16BF, _R_32F, _COMPUTE_32F),
    "int8": (_R_8I, _R_32I, _COMPUTE_32I),
}


@cache
def _handle() -> int:
    return cublasLt.create()


def _layout(kind: int, operand: LibraryOperand, rows: int, columns: int) -> int:
    """cuBLASLt is column-major, so it sees each of our matrices as its transpose."""
    return cublasLt.matrix_layout_create(
        kind, *((rows, columns) if operand.transposed else (columns, rows)), operand.pitch
    )


def _destroy(description: int, layouts: tuple[int, ...]) -> None:
    cublasLt.matmul_desc_destroy(description)
    for layout in layouts:
        cublasLt.matrix_layout_destroy(layout)


class PreparedProduct:
    """Computes resultᵀ = rightᵀ @ leftᵀ: our right side is the library's A."""

    def __init__(self, product: LibraryProduct) -> None:
        operand_type, result_type, compute_type = _TYPES[product.arithmetic]
        self._handle, self._description = _handle(), cublasLt.matmul_desc_create(compute_type, result_type)
        attributes = cublasLt.MatmulDescAttribute
        for attribute, operand in ((attributes.TRANSA, product.right), (attributes.TRANSB, product.left)):
            flag = np.array([operand.transposed], np.int32)
            cublasLt.matmul_desc_set_attribute(self._description, attribute, flag.ctypes.data, flag.nbytes)
        self._layouts = (
            _layout(operand_type, product.right, product.depth, product.columns),
            _layout(operand_type, product.left, product.rows, product.depth),
            _layout(result_type, product.result, product.rows, product.columns),
        )
        self._scalars = np.array([1, product.accumulate], np.int32 if result_type == _R_32I else np.float32)
        weakref.finalize(self, _destroy, self._description, self._layouts)

    def enqueue(self, left: int, right: int, result: int, workspace: int, stream: int) -> None:
        (a, b, c), alpha = self._layouts, self._scalars.ctypes.data
        # With no algorithm given, the library asks its own heuristics: once, since this is captured.
        cublasLt.matmul(
            self._handle,
            self._description,
            alpha,
            right,
            a,
            left,
            b,
            alpha + 4,
            result,
            c,
            result,
            c,
            0,
            workspace,
            LIBRARY_WORKSPACE_BYTES,
            stream,
        )
