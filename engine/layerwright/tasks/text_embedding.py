"""A vector for each text, from an imported encoder. Texts that mean much the same get vectors that lie close."""

from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from layerwright.core.errors import DataError
from layerwright.core.shapes import ceil_div
from layerwright.data import Column, ReadOptions, Table, TableSource
from layerwright.data.columns import words_per_cell
from layerwright.data.options import option, shown
from layerwright.data.plain_text import TEXT_COLUMN
from layerwright.data.tokenizer import padded
from layerwright.graph import Graph
from layerwright.network import Network
from layerwright.pretrained import Pretrained
from layerwright.tasks.base import Task
from layerwright.tasks.results import Predictions
from layerwright.tasks.texts.tokens import (
    WholeTexts,
    as_plain_text,
    one_text_a_row,
    read_texts,
    require_vocabulary,
    tokenizer_of,
)

_CALIBRATION_TEXTS = 256


class TextEmbedding(Task):
    name = "text_embedding"
    title = "Text embedding"
    needs_target = False
    trains = False
    reads_text = True
    losses = ()

    def imported(self, pretrained: Pretrained) -> WholeTexts:
        return WholeTexts(
            inputs=(TEXT_COLUMN,),
            tokenizer=tokenizer_of(pretrained),
            vocabulary=pretrained.text.vocabulary,
            length=pretrained.text.context,
            pretrained=pretrained.source,
        )

    def reading(self, options: ReadOptions, source: TableSource) -> ReadOptions:
        return as_plain_text(options, source)

    def predict(self, preprocessing: WholeTexts, network: Network, table: Table) -> Predictions:
        table = one_text_a_row(table)
        notes = list(table.notes)
        vectors = preprocessing.outputs(network, preprocessing.encode(_texts(table, notes), notes)).astype(np.float32)
        return Predictions(table, {f"prediction_{i}": values for i, values in enumerate(vectors.T, 1)}, tuple(notes))

    def reply(self, preprocessing: WholeTexts, network: Network, text: str, **sampling: Any) -> Iterator[str]:
        (vector,) = preprocessing.outputs(network, preprocessing.encode([text.strip()], []))
        return iter([" ".join(f"{value:.7g}" for value in vector)])

    def inputs(self, preprocessing: WholeTexts, table: Table, notes: list[str]) -> np.ndarray:
        texts = _texts(table, notes)[:: ceil_div(table.row_count, _CALIBRATION_TEXTS)]
        sequences = preprocessing.encode(texts, notes)
        return padded(sequences, max(map(len, sequences)), preprocessing.padding_id)

    def columns(self, preprocessing: WholeTexts) -> tuple[Column, ...]:
        return preprocessing.input_columns()

    def facts(self, preprocessing: WholeTexts) -> dict[str, Any]:
        return preprocessing.facts()

    def load_preprocessing(self, saved: Any, graph: Graph) -> WholeTexts:
        loaded = WholeTexts.model_validate(saved)
        if len(graph.inputs) != 1 or len(graph.outputs) != 1 or len(graph.shape(graph.outputs[0])) != 1:
            raise ValueError("its network must read one sequence of ids and give one vector.")
        require_vocabulary(graph, loaded.vocabulary)
        return loaded

    def suits(self, table: Table, targets: Sequence[Column]) -> bool:
        return False

    def evaluate(self, preprocessing: WholeTexts, network: Network, table: Table, rows: np.ndarray | None) -> NoReturn:
        raise DataError("This model gives a vector for each text, so there is no target to score. Use predict.")

    def prepare(self, *data: Any, **choices: Any) -> NoReturn:
        raise DataError(
            "Text embedding isn't trained: its models are imported. To fine-tune one on labelled texts, "
            f"use the task text_classification with {option('pretrained')}."
        )

    samples = starter_graph = starter_training = prepare


def _texts(table: Table, notes: list[str]) -> list[str]:
    """Of the column called text, or else of the one with the most words."""
    name = table.find(TEXT_COLUMN)
    if name is None:
        name = max(table.names, key=lambda name: words_per_cell(table.sample(name)))
        if len(table.names) > 1:
            notes.append(f"The texts are taken from {shown(name)}. To choose another column, call it {TEXT_COLUMN!r}.")
    return read_texts(table, [name])
