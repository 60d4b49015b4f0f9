"""Simple models of text, kept in model.json so that they can be scored beside the network on any later data."""

import warnings
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from layerwright.data.variables import Fitted

FitLinear = Callable[[Any, np.ndarray, int], tuple[np.ndarray, np.ndarray]]

# At length 1, the usual penalty on the weights is too strong for such sparse features.
_FEATURE_LENGTH = 3.0
_MOST_WEIGHTS = 300_000
_MOST_TERMS = 5000
_MOST_TEXTS = 20_000
_MOST_GRAMS = 30_000
_MOST_CHARACTERS = 5_000_000
_CHARACTER_BITS = 21
_SMOOTHING = 0.1


class TfIdf(Fitted):
    """Logistic regression on the TF-IDF of the commonest tokens."""

    terms: tuple[Annotated[int, Field(ge=0)], ...] = Field(min_length=1)
    rarities: tuple[float, ...]
    bias: tuple[float, ...]
    weights: str = Field(repr=False)
    """Base64 of little-endian float16, with a row for each class."""

    @classmethod
    def fit(
        cls, sequences: Sequence[np.ndarray], labels: np.ndarray, classes: int, fit_linear: FitLinear
    ) -> Self | None:
        """None where there is nothing to learn from."""
        some = np.random.default_rng(0).permutation(len(labels))[:_MOST_TEXTS]
        sequences, labels = [sequences[row] for row in some], labels[some]
        texts_with = np.bincount(np.concatenate([np.unique(ids) for ids in sequences]))
        count = min(_MOST_TERMS, _MOST_WEIGHTS // classes, np.count_nonzero(texts_with))
        if not count:
            return None
        terms = np.sort(np.argsort(-texts_with, kind="stable")[:count])
        rarities = (np.log((1 + len(labels)) / (1 + texts_with[terms])) + 1).round(3)
        with warnings.catch_warnings(action="ignore"):
            weights, bias = fit_linear(_features(sequences, terms, rarities), labels, classes)
        packed = b64encode(weights.astype("<f2").tobytes()).decode()
        return cls(terms=terms.tolist(), rarities=rarities.tolist(), bias=bias.tolist(), weights=packed)

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        terms = len(self.terms)
        if len(self.rarities) != terms or len(b64decode(self.weights)) != 2 * len(self.bias) * terms:
            raise ValueError("the TF-IDF baseline's parts don't fit together")
        return self

    def __call__(self, sequences: Sequence[np.ndarray]) -> np.ndarray:
        weights = np.frombuffer(b64decode(self.weights), "<f2").reshape(len(self.bias), -1).astype(np.float32)
        return _features(sequences, np.array(self.terms), np.array(self.rarities)) @ weights.T + np.array(self.bias)


def _features(sequences: Sequence[np.ndarray], terms: np.ndarray, rarities: np.ndarray) -> Any:
    from scipy.sparse import csr_matrix
    from sklearn.preprocessing import normalize

    ids, rows = np.concatenate(sequences), np.repeat(np.arange(len(sequences)), list(map(len, sequences)))
    columns = np.searchsorted(terms, ids).clip(max=len(terms) - 1)
    known = terms[columns] == ids
    entries = (rarities[columns[known]].astype(np.float32), (rows[known], columns[known]))
    return _FEATURE_LENGTH * normalize(csr_matrix(entries, (len(sequences), len(terms))))


class CharacterGrams(Fitted):
    """Predicts a character from the `order` - 1 before it, by counts with 0.1 added to each."""

    order: int = Field(ge=1, le=3)
    alphabet: int = Field(ge=1)
    """The number of different characters, with one that stands for all unseen ones."""
    counts: dict[str, Annotated[int, Field(gt=0)]] = Field(min_length=1, repr=False)

    @classmethod
    def fit(cls, text: str, order: int) -> Self:
        text = text[:_MOST_CHARACTERS]
        start = "\n" * (order - 1) + text
        _, places, counts = np.unique(_keys(start, order), return_index=True, return_counts=True)
        kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_GRAMS])
        grams = {start[places[index] : places[index] + order]: int(counts[index]) for index in kept}
        return cls(order=order, alphabet=len(set(text)) + 1, counts=grams)

    @model_validator(mode="after")
    def _check_grams(self) -> Self:
        if set(map(len, self.counts)) != {self.order}:
            raise ValueError("the n-gram baseline has sequences of another length")
        return self

    def bits(self, text: str) -> float:
        """The cost of a whole text."""
        known, counts = _keys("".join(self.counts), self.order)[:: self.order], np.array(list(self.counts.values()))
        keys, repeats = np.unique(_keys("\n" * (self.order - 1) + text, self.order), return_counts=True)
        seen = _totals(known, counts, keys) + _SMOOTHING
        possible = _totals(known >> _CHARACTER_BITS, counts, keys >> _CHARACTER_BITS) + _SMOOTHING * self.alphabet
        return float(-np.log2(seen / possible) @ repeats)


def _keys(text: str, order: int) -> np.ndarray:
    """One number for each run of `order` characters."""
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4").astype(np.int64)
    shifts = _CHARACTER_BITS * np.arange(order)[::-1]
    return np.lib.stride_tricks.sliding_window_view(codes, order) @ (1 << shifts)


def _totals(keys: np.ndarray, counts: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The sum of the counts that have each wanted key."""
    _, groups = np.unique(np.concatenate([keys, wanted]), return_inverse=True)
    return np.bincount(groups[: len(keys)], counts, groups.max() + 1)[groups[len(keys) :]]
