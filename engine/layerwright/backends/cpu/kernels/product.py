"""Generates the register-tiled matrix product."""

from layerwright.backends.cpu.kernels.builder import F32, I64, Builder, Value, Variable
from layerwright.backends.cpu.kernels.catalogue import ProductKernel
from layerwright.backends.cpu.processor import Processor


def generate(kernel: ProductKernel, processor: Processor) -> tuple[str, str]:
    b = Builder(processor)
    left, row_offsets, depth_offsets, right, result = map(b.address, range(5))
    accumulates = b.icmp_signed("!=", b.variable_number(5), I64(0))
    taller_tiles, tiles, rows, depth, columns, right_stride, result_stride = map(b.number, range(7))
    last_mask = b.first_lanes(b.sub(columns, I64((kernel.vectors - 1) * b.lanes))) if kernel.ragged else None
    masks = [*[None] * (kernel.vectors - 1), last_mask]

    def tile(first_row: Value, height: int) -> None:
        row_numbers = [b.add(first_row, I64(i)) for i in range(height)]
        sums = [[Variable(b, b.floats(None)) for _ in masks] for _ in row_numbers]
        outputs = [
            (total, b.offset(b.offset(result, row, result_stride), j * b.lanes), masks[j])
            for row, totals in zip(row_numbers, sums, strict=True)
            for j, total in enumerate(totals)
        ]
        left_rows = [b.offset(left, b.table_entry(row_offsets, row)) for row in row_numbers]
        with b.loop(depth) as k:
            right_row, along = b.offset(right, k, right_stride), b.table_entry(depth_offsets, k)
            factors = [b.load_vector(b.offset(right_row, j * b.lanes), mask) for j, mask in enumerate(masks)]
            for left_row, totals in zip(left_rows, sums, strict=True):
                value = b.splat(b.load(b.offset(left_row, along), typ=F32))
                for factor, total in zip(factors, totals, strict=True):
                    total.set(b.multiply_add(value, factor, total.get(), kernel.dot))
        for total, _, _ in outputs if kernel.dot == "int8" else ():
            total.set(b.sitofp(b.bitcast(total.get(), b.ints), b.floats))
        with b.if_then(accumulates):
            for total, pointer, mask in outputs:
                total.set(b.fadd(total.get(), b.load_vector(pointer, mask)))
        for total, pointer, mask in outputs:
            b.store_vector(total.get(), pointer, mask)

    next_row = Variable(b, I64(0))
    with b.loop(tiles) as number:
        first_row = next_row.get()
        height = b.add(rows, b.zext(b.icmp_signed("<", number, taller_tiles), I64))
        next_row.set(b.add(first_row, height))
        for candidate in range(processor.tile_rows(kernel.vectors), 0, -1):
            with b.if_then(b.icmp_signed("==", height, I64(candidate))):
                tile(first_row, candidate)
    return b.finish()
