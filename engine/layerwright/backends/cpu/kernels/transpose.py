"""Generates the transposition of a matrix, in square blocks that are turned within registers."""

from layerwright.backends.cpu.kernels.builder import I64, Builder, Value
from layerwright.backends.cpu.kernels.catalogue import TransposeKernel
from layerwright.backends.cpu.processor import Processor


def _turned(b: Builder, rows: list[Value]) -> list[Value]:
    """Swaps each bit of the row number with the same bit of the lane number."""
    lanes, distance = range(b.lanes), 1
    while distance < b.lanes:
        low = [lane - distance + b.lanes if lane & distance else lane for lane in lanes]
        high = [lane + b.lanes if lane & distance else lane + distance for lane in lanes]
        rows = [b.shuffle(rows[i & ~distance], rows[i | distance], high if i & distance else low) for i in lanes]
        distance *= 2
    return rows


def generate(kernel: TransposeKernel, processor: Processor) -> tuple[str, str]:
    b = Builder(processor)
    source, result = b.address(0), b.address(1)
    rows, columns, source_stride, result_stride = map(b.number, range(4))

    def block(row: Value, column: Value, rows_left: Value | None = None, columns_left: Value | None = None) -> None:
        def mask(line: int, lines: Value | None, length: Value | None) -> Value | None:
            return (
                None if lines is None else b.first_lanes(b.select(b.icmp_signed("<", I64(line), lines), length, I64(0)))
            )

        corner = b.offset(b.offset(source, row, source_stride), column)
        lines = [
            b.load_vector(b.offset(corner, i, source_stride), mask(i, rows_left, columns_left)) for i in range(b.lanes)
        ]
        corner = b.offset(b.offset(result, column, result_stride), row)
        for i, line in enumerate(_turned(b, lines)):
            b.store_vector(line, b.offset(corner, i, result_stride), mask(i, columns_left, rows_left))

    with b.loop(rows, b.lanes) as row, b.loop(columns, b.lanes) as column:
        left = b.sub(rows, row), b.sub(columns, column)
        with b.if_else(b.and_(*(b.icmp_signed(">=", each, I64(b.lanes)) for each in left))) as (whole, edge):
            with whole:
                block(row, column)
            with edge:
                block(row, column, *left)
    return b.finish()
