"""One long text as a language model meets it: windows to train on, the cost of each token, and prompts."""

import zlib
from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from layerwright.core.errors import DataError
from layerwright.core.shapes import ceil_div
from layerwright.data import Table
from layerwright.data.plain_text import PlainText
from layerwright.data.tokenizer import bucket_length, padded
from layerwright.network import Network
from layerwright.tasks.base import blocks, finite_outputs
from layerwright.tasks.texts.baselines import CharacterGrams
from layerwright.tasks.texts.tokens import TextPreprocessing, read_texts
from layerwright.training import Stream

Id = Annotated[int, Field(ge=0)]

_PASSAGES_AT_ONCE = 1000
_OVERLAP = 0.25


class RunningText(TextPreprocessing):
    window: int = Field(ge=1)
    """The tokens of a training or scoring sample. An imported model reads far more, at a cost that few can train at."""
    opening_id: Id
    """What the first token of a text is predicted from."""
    stop_ids: tuple[Id, ...] = ()
    special_tokens: dict[str, str] = Field(default_factory=dict)
    """As the chat template names them."""
    baselines: dict[str, CharacterGrams] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_reach(self) -> Self:
        if self.window > self.length or self.opening_id >= self.vocabulary:
            raise ValueError("the window or the opening token doesn't fit the network")
        return self

    def encode(self, passages: Sequence[str]) -> np.ndarray:
        """The opening id, then the ids of the whole text."""
        starts = range(0, len(passages), _PASSAGES_AT_ONCE)
        parts = self.tokenizer.encode_all(["".join(passages[start : start + _PASSAGES_AT_ONCE]) for start in starts])
        return np.concatenate([np.array([self.opening_id], np.int32), *parts])

    def prompt(self, text: str, chat: bool = False) -> np.ndarray:
        """At least one id. A pretrained model gets just what its own tokenizer gives."""
        if chat:
            ids = self.tokenizer.encode(self._as_question(text), markup=True)
        else:
            ids = self.tokenizer.encode(text.replace("\r\n", "\n"), framed=bool(self.pretrained))
        return ids if self.pretrained and len(ids) else np.append(np.int32(self.opening_id), ids)

    def _as_question(self, text: str) -> str:
        from jinja2 import TemplateError
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        if not self.tokenizer.chat_template:
            raise DataError("This model has no chat template: it only continues text. Turn chat off.")
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        try:
            return environment.from_string(self.tokenizer.chat_template).render(
                self.special_tokens, messages=[{"role": "user", "content": text}], add_generation_prompt=True
            )
        except (TemplateError, TypeError, ValueError, ArithmeticError) as error:
            raise DataError(f"The model's chat template can't be used: {error}.") from None


def read_passages(table: Table, names: Sequence[str], rows: np.ndarray | None = None) -> list[str]:
    """The text of these rows, or of all, each with its line end."""
    passages = table.passages if isinstance(table, PlainText) else [f"{text}\n" for text in read_texts(table, names)]
    return passages if rows is None else [passages[row] for row in rows]


class Windows(Stream):
    """Each token's target is the next one. In training, windows start anywhere, so no two epochs are alike."""

    def __init__(self, ids: np.ndarray, window: int, text: str) -> None:
        self.ids, self.window, self.text = ids, min(window, len(ids) - 1), text

    def __len__(self) -> int:
        return ceil_div(len(self.ids) - 1, self.window) if self.window else 0

    def load(self, rows: np.ndarray, random: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray]:
        shifts = 0 if random is None else random.integers(self.window, size=len(rows)) - self.window // 2
        starts = np.clip(rows * self.window + shifts, 0, len(self.ids) - 1 - self.window)
        places = starts[:, None] + np.arange(self.window)
        return self.ids[places], self.ids[places + 1]

    def checksum(self) -> int:
        return zlib.crc32(self.ids.data)


def token_bits(fitted: RunningText, network: Network, ids: np.ndarray) -> np.ndarray:
    """The cost of each id after the first. Windows overlap, so that no token is left with little before it."""
    count = len(ids) - 1
    window = bucket_length(count, fitted.window)
    overlap = int(_OVERLAP * window)
    starts, bits = range(0, max(count - overlap, 1), window - overlap), []
    for block in blocks(len(starts), window * fitted.vocabulary):
        windows = padded([ids[start : start + window + 1] for start in starts[block]], window + 1, fitted.opening_id)
        logits = finite_outputs(network, windows[:, :-1], logits=True)
        logits -= logits.max(axis=2, keepdims=True)
        actual = np.take_along_axis(logits, windows[:, 1:, None], 2)[..., 0]
        costs = (np.log(np.exp(logits, out=logits).sum(axis=2), dtype=np.float64) - actual) / np.log(2)
        bits += [row[overlap if start else 0 :] for start, row in zip(starts[block], costs, strict=True)]
    return np.concatenate(bits)[:count]
