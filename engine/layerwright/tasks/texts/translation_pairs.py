"""Pairs of texts as ids: to train on, and to translate."""

import zlib
from collections.abc import Sequence
from math import ceil
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from layerwright.data.tokenizer import padded
from layerwright.network import Network
from layerwright.network.generation import Sampling, generate_ids
from layerwright.tasks.texts.buckets import BucketedStream
from layerwright.tasks.texts.tokens import TextPreprocessing

GREEDY = Sampling(temperature=0)

_SPARE_TOKENS = 8


class Languages(TextPreprocessing):
    """One tokenizer serves both sides. `length` counts the mark that ends a text."""

    target: str
    growth: float = Field(gt=0, le=1e6)
    """The most tokens that a training text became for each of its own. It ends a translation that runs on."""
    lexicon: dict[str, str] = Field(default_factory=dict)
    """For the baseline that goes word by word."""

    @model_validator(mode="after")
    def _check_marks(self) -> Self:
        if None in (self.tokenizer.padding_id, self.tokenizer.end_id):
            raise ValueError("the tokenizer has no marks for padding and for the end of a text")
        return self

    @property
    def padding_id(self) -> int:
        return self.tokenizer.padding_id or 0

    @property
    def end_id(self) -> int:
        return self.tokenizer.end_id or 0

    @property
    def start_id(self) -> int:
        return self.end_id if self.tokenizer.start_id is None else self.tokenizer.start_id

    @property
    def marks(self) -> dict[str, set[int]]:
        """As generation takes them."""
        return {"stop": {self.end_id}, "banned": {self.padding_id, self.start_id} - {self.end_id}}

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        return [np.append(ids, np.int32(self.end_id)) for ids in self.tokenizer.encode_all(texts)]

    def most_tokens(self, source: np.ndarray) -> int:
        return ceil(self.growth * len(source)) + _SPARE_TOKENS

    def translate(self, network: Network, sources: Sequence[np.ndarray]) -> list[str]:
        """A source that is too long loses its end, and an empty one stays empty."""
        cut = [np.append(ids[:-1][: self.length - 1], ids[-1]) for ids in sources]
        limits = [self.most_tokens(ids) if len(ids) > 1 else 0 for ids in cut]
        found = generate_ids(network, [[self.start_id]] * len(cut), GREEDY, sources=cut, limits=limits, **self.marks)
        return [self.tokenizer.decode(ids).strip() for ids in found]


class Pairs(BucketedStream):
    """The decoder reads the translation one step late, so at each step it learns the next token."""

    def __init__(self, fitted: Languages, sources: Sequence[str], targets: Sequence[str]) -> None:
        """Leaves out the pairs that are too long."""
        encoded = fitted.encode(sources), fitted.encode(targets)
        lengths = np.array([max(map(len, pair)) for pair in zip(*encoded, strict=True)], int)
        kept = np.flatnonzero(lengths <= fitted.length).tolist()
        super().__init__(lengths[kept], fitted.length)
        self.fitted = fitted
        self.sources, self.targets = ([side[row] for row in kept] for side in (sources, targets))
        self.source_ids, self.target_ids = ([side[row] for row in kept] for side in encoded)

    def load(self, rows: np.ndarray, random: np.random.Generator | None) -> tuple[list[np.ndarray], np.ndarray]:
        fitted, targets = self.fitted, [self.target_ids[row] for row in rows]
        sides = [self.source_ids[row] for row in rows], [np.append(fitted.start_id, ids[:-1]) for ids in targets]
        *x, y = (padded(side, self.length_of(rows), fitted.padding_id) for side in (*sides, targets))
        return x, y

    def checksum(self) -> int:
        return zlib.crc32(np.concatenate([*self.source_ids, *self.target_ids]).data)
