"""What the tasks that read text share: where the tokenizer comes from, and how it is shown."""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from layerwright.core.errors import DataError, PropertyError
from layerwright.core.properties import prop
from layerwright.core.shapes import ceil_div
from layerwright.data import Column, ReadOptions, Table, TableSource
from layerwright.data.columns import is_free_text, words_per_cell
from layerwright.data.options import counted, option, shown
from layerwright.data.plain_text import PlainText, may_be_plain
from layerwright.data.tokenizer import SMALLEST_VOCABULARY, Tokenizer, padded
from layerwright.data.variables import Fitted
from layerwright.graph import Graph
from layerwright.layers import Dense, Embedding
from layerwright.network import Network
from layerwright.pretrained import Pretrained
from layerwright.tasks.base import PretrainedSettings, TaskSettings, finite_outputs
from layerwright.tasks.texts.buckets import buckets_of
from layerwright.tasks.views import Listing

MAX_TOKENS = 8192

_MOST_CHARACTERS_LEARNED = 10_000_000
_PREVIEW_TEXTS = 20
_PREVIEW_TOKENS = 60
_COUNTED_TEXTS = 5000
_COMMONEST_TOKENS = 500


class TokenizerSettings(TaskSettings):
    vocabulary: int | None = prop(
        None, "The most tokens to learn; none sizes it to the text.", ge=SMALLEST_VOCABULARY, le=2**18
    )
    tokenizer: str | None = prop(None, "A tokenizer.json to use in place of a learned one.")

    def check(self) -> None:
        given = [name for name in ("pretrained", "tokenizer", "vocabulary") if getattr(self, name, None)]
        if len(given) > 1:
            raise PropertyError(f"The tokenizer comes from {option(given[0])} or {option(given[1])}, not both.")

    def chosen_tokenizer(self, texts: Sequence[str], size: int, **learning: bool) -> Tokenizer:
        """The user's file, or else one learned from these training texts. `size` is the task's own choice."""
        if self.tokenizer:
            return Tokenizer.read(self.tokenizer)
        step = ceil_div(sum(map(len, texts)) or 1, _MOST_CHARACTERS_LEARNED)
        return _learned(tuple(texts[::step]), self.vocabulary or size, **learning)


class TextSettings(TokenizerSettings, PretrainedSettings):
    pass


class TextPreprocessing(Fitted):
    """How the text of some columns becomes ids."""

    inputs: tuple[str, ...] = Field(min_length=1)
    tokenizer: Tokenizer
    vocabulary: int
    """The ids that the network knows. A pretrained one may have some to spare."""
    length: int = Field(ge=1)
    """The most tokens that the network reads at once."""
    pretrained: str | None = None

    @model_validator(mode="after")
    def _check_vocabulary(self) -> Self:
        if self.vocabulary < self.tokenizer.size:
            raise ValueError("the tokenizer has more tokens than the network")
        return self

    def input_columns(self) -> tuple[Column, ...]:
        return tuple(Column(name=name, kind="text") for name in self.inputs)

    def facts(self) -> dict[str, Any]:
        origin = {"pretrained": self.pretrained} if self.pretrained else {}
        return {"vocabulary": self.tokenizer.size, "max_length": self.length, **origin}


class WholeTexts(TextPreprocessing):
    """For a network that gives one vector for each text."""

    fixed_length: bool = False

    @property
    def padding_id(self) -> int:
        return self.tokenizer.padding_id or 0

    def encode(self, texts: Sequence[str], notes: list[str]) -> list[np.ndarray]:
        """A text that is too long loses its end, but not a closing mark such as BERT's [SEP]."""
        sequences = self.tokenizer.encode_all(texts, framed=True)
        long = [index for index, ids in enumerate(sequences) if len(ids) > self.length]
        for index in long:
            ids = sequences[index]
            closed = ids[-1] == self.tokenizer.end_id
            sequences[index] = np.append(ids[: self.length - 1], ids[-1 if closed else self.length - 1])
        if long:
            notes.append(f"Only the first {self.length:,} tokens of {counted(len(long), 'text')} are read.")
        return sequences

    def padded_lengths(self, sequences: Sequence[np.ndarray]) -> np.ndarray:
        return buckets_of([self.length if self.fixed_length else len(ids) for ids in sequences], self.length)

    def outputs(self, network: Network, sequences: Sequence[np.ndarray], logits: bool = False) -> np.ndarray:
        outputs = np.empty((len(sequences), *network.graph.shape(network.graph.outputs[0])))
        buckets = self.padded_lengths(sequences)
        for length in np.unique(buckets):
            rows = np.flatnonzero(buckets == length)
            ids = padded([sequences[row] for row in rows.tolist()], int(length), self.padding_id)
            outputs[rows] = finite_outputs(network, ids, logits)
        return outputs


@lru_cache(maxsize=2)
def _learned(texts: tuple[str, ...], size: int, **learning: bool) -> Tokenizer:
    """Remembered, since the window prepares the data again after every edit."""
    return Tokenizer.learn(texts, size, **learning)


def tokenizer_of(pretrained: Pretrained) -> Tokenizer:
    facts = pretrained.text
    marks = {"padding_id": facts.pad_id, "start_id": facts.bos_id, "end_id": next(iter(facts.eos_ids), None)}
    known = {mark: index for mark, index in marks.items() if index is not None}
    return Tokenizer.of(facts.tokenizer, chat_template=facts.chat_template, **known)


def with_text_inputs(table: Table, columns: Sequence[Column]) -> tuple[Column, ...]:
    """With only text as input: the columns that are so already, or else all free text, or else the wordiest."""
    others = [column for column in columns if column.role != "target"]
    chosen = (
        [column.name for column in others if (column.kind, column.role) == ("text", "input")]
        or [column.name for column in others if is_free_text(table, column.name)]
        or sorted((column.name for column in others), key=lambda name: words_per_cell(table.sample(name)))[-1:]
    )
    return tuple(
        Column(name=column.name, kind="text")
        if column.name in chosen
        else column.replace(role="ignore" if column in others else "target")
        for column in columns
    )


def input_names(table: Table, columns: Sequence[Column]) -> tuple[str, ...]:
    if not (names := tuple(column.name for column in columns if column.role == "input")):
        raise DataError(f"{table.source} has no column of text to use as an input.")
    return names


def as_plain_text(options: ReadOptions, source: TableSource) -> ReadOptions:
    """The options that read a text file whole, unless the user has named a separator."""
    plain = options.separator is None and isinstance(source, str | os.PathLike) and may_be_plain(Path(source))
    return options.replace(separator="none") if plain else options


def one_text_a_row(table: Table) -> Table:
    """To predict from plain text, each line is a text of its own."""
    return table.by_lines() if isinstance(table, PlainText) else table


def require_context(pretrained: Pretrained, max_length: int | None) -> None:
    if (max_length or 0) > (most := pretrained.text.context):
        raise DataError(f"{pretrained.source} reads at most {most:,} tokens. Lower {option('max_length')}.")


def read_texts(table: Table, names: Sequence[str]) -> list[str]:
    """Each row's text, with a line for each of these columns. A file of plain text stands for them all."""
    if isinstance(table, PlainText):
        names = table.names
    cells = [table.texts(table.require(name)) for name in names]
    return ["\n".join(row).replace("\r\n", "\n").strip() for row in zip(*cells, strict=True)]


def with_vocabulary(graph: Graph, vocabulary: int, **more: Any) -> Graph:
    """With embeddings for this many ids, and as many units in the layers that are tied to them."""
    for label in graph.find(Embedding.kind):
        graph = graph.with_properties(label, vocabulary=vocabulary, **more)
        for node in graph:
            if isinstance(node.layer, Dense) and node.layer.tied_to == label and node.layer.transposed:
                graph = graph.with_properties(node.label, units=vocabulary)
    return graph


def require_vocabulary(graph: Graph, vocabulary: int) -> None:
    if any(isinstance(node.layer, Embedding) and node.layer.vocabulary < vocabulary for node in graph):
        raise ValueError("the tokenizer has more tokens than the network")


def tokenizer_views(tokenizer: Tokenizer, texts: Sequence[str]) -> tuple[Listing, Listing]:
    """Some texts as tokens, and the commonest tokens."""
    written = [text for text in texts if text.strip()]
    encoded = tokenizer.encode_all(written[:: ceil_div(len(written) or 1, _COUNTED_TEXTS)])
    examples = tuple(
        (f"{len(ids):,}", "|".join(map(visible, tokenizer.pieces(ids[:_PREVIEW_TOKENS]))))
        for ids in encoded[:_PREVIEW_TEXTS]
    )
    counts = np.bincount(np.concatenate([np.zeros(0, int), *encoded]))
    commonest = np.argsort(-counts, kind="stable")[: min(_COMMONEST_TOKENS, np.count_nonzero(counts))]
    rows = tuple(
        (str(index), shown(piece), f"{counts[index] / counts.sum():.2%}")
        for index, piece in zip(commonest, tokenizer.pieces(commonest), strict=True)
    )
    return (
        Listing("Texts as tokens", ("tokens", "text"), examples),
        Listing(f"The commonest of {counted(tokenizer.size, 'token')}", ("id", "token", "share"), rows),
    )


def visible(piece: str) -> str:
    return piece.replace("\n", "\N{DOWNWARDS ARROW WITH CORNER LEFTWARDS}")
