"""A vector for each text, from an imported encoder. Texts that mean much the same get vectors that lie close."""

from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from pydantic import Field

from layerwright.core.errors import DataError
from layerwright.data import Column, Table
from layerwright.data.options import counted, option, shown
from layerwright.data.tokenizer import Tokenizer, bucket_length, padded
from layerwright.data.variables import Fitted
from layerwright.graph import Graph
from layerwright.network import Network
from layerwright.pretrained import Pretrained
from layerwright.tasks.base import Task, finite_outputs
from layerwright.tasks.results import Predictions

_COLUMN = "text"
_CALIBRATION_TEXTS = 256


class Encoder(Fitted):
    source: str
    """What it was imported from."""
    tokenizer: Tokenizer
    context: int = Field(ge=2)

    def encode(self, texts: Sequence[str], notes: list[str]) -> list[np.ndarray]:
        """A text that is too long loses its last words, and keeps the mark of its end."""
        sequences = self.tokenizer.encode_all(texts, framed=True)
        if long := sum(len(ids) > self.context for ids in sequences):
            notes.append(f"Only the first {self.context:,} tokens are read of {counted(long, 'longer text')}.")
        return [np.delete(ids, slice(self.context - 1, -1)) for ids in sequences]

    def batch(self, sequences: Sequence[np.ndarray]) -> np.ndarray:
        length = bucket_length(max(map(len, sequences), default=1), self.context)
        return padded(sequences, length, self.tokenizer.padding_id or 0)


class TextEmbedding(Task):
    name = "text_embedding"
    title = "Text embedding"
    needs_target = False
    trains = False
    reads_text = True
    losses = ()

    def imported(self, pretrained: Pretrained) -> Encoder:
        text = pretrained.text
        tokenizer = Tokenizer.of(text.tokenizer, padding_id=text.pad_id)
        return Encoder(source=pretrained.source, tokenizer=tokenizer, context=text.context)

    def predict(self, preprocessing: Encoder, network: Network, table: Table) -> Predictions:
        notes = list(table.notes)
        vectors = _vectors(preprocessing, network, _texts(table, notes), notes)
        return Predictions(table, {f"prediction_{i}": values for i, values in enumerate(vectors.T, 1)}, tuple(notes))

    def reply(self, preprocessing: Encoder, network: Network, text: str, **sampling: Any) -> Iterator[str]:
        return iter([" ".join(f"{value:.7g}" for value in _vectors(preprocessing, network, [text], [])[0])])

    def inputs(self, preprocessing: Encoder, table: Table, notes: list[str]) -> np.ndarray:
        texts = _texts(table, notes)
        return preprocessing.batch(preprocessing.encode(texts[:: len(texts) // _CALIBRATION_TEXTS + 1], notes))

    def columns(self, preprocessing: Encoder) -> tuple[Column, ...]:
        return (Column(name=_COLUMN, kind="text"),)

    def facts(self, preprocessing: Encoder) -> dict[str, Any]:
        tokenizer = preprocessing.tokenizer
        return {"pretrained": preprocessing.source, "vocabulary": tokenizer.size, "context": preprocessing.context}

    def load_preprocessing(self, saved: Any, graph: Graph) -> Encoder:
        encoder = Encoder.model_validate(saved)
        if len(graph.inputs) != 1 or len(graph.outputs) != 1 or len(graph.shape(graph.outputs[0])) != 1:
            raise ValueError("its network must read one sequence of ids and give one vector.")
        return encoder

    def suits(self, table: Table, targets: Sequence[Column]) -> bool:
        return False

    def evaluate(self, preprocessing: Encoder, network: Network, table: Table, rows: np.ndarray | None) -> NoReturn:
        raise DataError("This model gives a vector for each text, so there is no target to score. Use predict.")

    def prepare(self, *data: Any, **choices: Any) -> NoReturn:
        raise DataError(
            f"Text embedding isn't trained: its models are imported. To fine-tune one on labelled texts, "
            f"use the task text_classification with {option('pretrained')}."
        )

    samples = starter_graph = starter_training = prepare


def _texts(table: Table, notes: list[str]) -> list[str]:
    """Of the column called text, or else of the one with the most words."""
    name = table.find(_COLUMN)
    if name is None:
        name = max(table.names, key=lambda name: sum(len(cell.split()) for cell in table.sample(name)))
        if len(table.names) > 1:
            notes.append(f"The texts are taken from {shown(name)}. To choose another column, call it {_COLUMN!r}.")
    return table.texts(name)


def _vectors(encoder: Encoder, network: Network, texts: Sequence[str], notes: list[str]) -> np.ndarray:
    """Texts of like length go through the network together, so that little time is spent on padding."""
    sequences = encoder.encode(texts, notes)
    lengths = np.array([bucket_length(len(ids), encoder.context) for ids in sequences])
    vectors = np.empty((len(texts), *network.graph.shape(network.graph.outputs[0])), np.float32)
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        vectors[rows] = finite_outputs(network, encoder.batch([sequences[row] for row in rows]))
    return vectors
