"""Places blocks in one arena, so that blocks that are alive together never overlap."""

from collections.abc import Sequence
from typing import NamedTuple

from layerwright.core.shapes import ALIGNMENT, round_up


class Lifetime(NamedTuple):
    """A block of bytes, needed from one call to another, both included."""

    nbytes: int
    first: int
    last: int


def place(blocks: Sequence[Lifetime]) -> tuple[list[int], int]:
    """Each block's aligned offset, and the arena's size. Large blocks go first, each into the lowest gap that fits."""
    offsets = [0] * len(blocks)
    placed: list[tuple[int, int, Lifetime]] = []
    for index in sorted(range(len(blocks)), key=lambda index: -blocks[index].nbytes):
        block, offset = blocks[index], 0
        size = round_up(block.nbytes, ALIGNMENT)
        for start, end, _ in sorted(
            each for each in placed if each[2].first <= block.last and block.first <= each[2].last
        ):
            if offset + size <= start:
                break
            offset = max(offset, end)
        offsets[index] = offset
        placed.append((offset, offset + size, block))
    return offsets, max((end for _, end, _ in placed), default=0)
