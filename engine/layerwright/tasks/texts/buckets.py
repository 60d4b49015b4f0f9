"""Batches of sequences of like lengths, so that little of each batch is padding."""

from collections.abc import Sequence

import numpy as np

from layerwright.data.tokenizer import bucket_length
from layerwright.training import Stream

_BATCHES_SORTED_TOGETHER = 16


class BucketedStream(Stream):
    """A subclass loads each batch at `length_of(rows)`, which is one of a few lengths."""

    def __init__(self, lengths: Sequence[int] | np.ndarray, longest: int) -> None:
        self.buckets = buckets_of(lengths, longest)

    def __len__(self) -> int:
        return len(self.buckets)

    def length_of(self, rows: np.ndarray) -> int:
        return int(self.buckets[rows].max())

    def batches(self, size: int, random: np.random.Generator | None) -> list[np.ndarray]:
        if random is None:
            return _cut(np.argsort(self.buckets, kind="stable"), size)
        # Sorting only a few batches at a time keeps them mixed: length often goes with the answer.
        pools = _cut(random.permutation(len(self)), size * _BATCHES_SORTED_TOGETHER)
        batches = _cut(np.concatenate([pool[np.argsort(self.buckets[pool], kind="stable")] for pool in pools]), size)
        return [batches[index] for index in random.permutation(len(batches))]


def buckets_of(lengths: Sequence[int] | np.ndarray, longest: int) -> np.ndarray:
    return np.array([bucket_length(int(length), longest) for length in lengths], int)


def _cut(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
