"""Choosing the next token from a network's logits."""

from collections.abc import Sequence

import numpy as np

from layerwright.core.errors import DataError
from layerwright.core.properties import Record, prop
from layerwright.core.seeds import SEED_LIMIT


class Sampling(Record):
    """The penalty comes first, then temperature, top-k and top-p."""

    max_tokens: int = prop(200, "The most tokens to generate.", ge=0, le=10**7)
    temperature: float = prop(1.0, "Lower is more predictable, and 0 always takes the likeliest token.", ge=0)
    top_k: int | None = prop(None, "Draw only from this many of the likeliest tokens.", ge=1)
    top_p: float = prop(1.0, "Draw only from the likeliest tokens that add up to this probability.", gt=0, le=1)
    repetition_penalty: float = prop(1.0, "Above 1, tokens that the text already has become less likely.", gt=0)
    seed: int | None = prop(None, "Makes the draws repeatable; none gives new ones each time.", ge=0, lt=SEED_LIMIT)

    def choose(self, logits: np.ndarray, earlier: Sequence[int], random: np.random.Generator) -> int:
        """The logits may be overwritten."""
        if self.repetition_penalty != 1:
            seen = [token for token in set(earlier) if token < len(logits)]
            with np.errstate(over="ignore"):
                scaled = logits[seen] * np.float64(self.repetition_penalty) ** -np.sign(logits[seen])
            logits[seen] = np.where(np.isfinite(logits[seen]), np.clip(scaled, -1e30, 1e30), logits[seen])
        best = int(logits.argmax())
        if not np.isfinite(logits[best]):
            raise DataError("The network gives no finite score for any token. If its training diverged, train again.")
        if not self.temperature:
            return best
        candidates = np.arange(len(logits))
        if self.top_k is not None and self.top_k < len(logits):
            candidates = np.sort(np.argpartition(logits, -self.top_k)[-self.top_k :])
        with np.errstate(over="ignore"):
            weights = np.exp((logits[candidates] - logits[best]) / np.float32(np.clip(self.temperature, 1e-30, 1e30)))
        if self.top_p < 1:
            falling = np.sort(weights)[::-1]
            sums = falling.cumsum(dtype=np.float64)
            weights[weights < falling[np.searchsorted(sums, self.top_p * sums[-1])]] = 0
        sums = weights.cumsum(dtype=np.float64)
        return int(candidates[np.searchsorted(sums, random.random() * sums[-1], "right")])
