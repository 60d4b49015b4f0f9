"""Kernels that look rows up by id."""

from layerwright.backends.cpu.kernels.intrinsics import Pointer, floats, int8s, int32s, prefetch

_ROWS_AHEAD = 8


def gather(addresses: Pointer, numbers: Pointer) -> None:
    """Addresses: table, ids, result. Numbers: ids, words in a row, the last row of the table."""
    ids, count, width, last = int32s(addresses[1]), numbers[0], numbers[1], numbers[2]
    for i in range(-_ROWS_AHEAD, count):
        if i + _ROWS_AHEAD < count:
            ahead = addresses[0] + ids[i + _ROWS_AHEAD] * width
            for word in range(0, min(width + 15, 128), 16):
                prefetch(int32s(ahead + word))
        if i >= 0:
            source, result = int32s(addresses[0] + min(max(ids[i], 0), last) * width), int32s(addresses[2] + i * width)
            for word in range(width):
                result[word] = source[word]


def gather_bytes(addresses: Pointer, numbers: Pointer) -> None:
    """As `gather`, for rows that need not be whole words. Numbers: ids, bytes in a row, the last row of the table."""
    ids, table, result, width = int32s(addresses[1]), int8s(addresses[0]), int8s(addresses[2]), numbers[1]
    for i in range(numbers[0]):
        first = min(max(ids[i], 0), numbers[2]) * width
        for byte in range(width):
            result[i * width + byte] = table[first + byte]


def scatter_add(addresses: Pointer, numbers: Pointer) -> None:
    """Adds to one block of a table. Addresses: rows, ids, block, the block's first id. Numbers: ids, width, height."""
    ids, width, height = int32s(addresses[1]), numbers[1], numbers[2]
    for i in range(numbers[0]):
        row = ids[i] - addresses[3]
        if 0 <= row < height:
            source, result = floats(addresses[0] + i * width), floats(addresses[2] + row * width)
            for word in range(width):
                result[word] += source[word]
