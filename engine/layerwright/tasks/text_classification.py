"""Predicting one of several labels from a text."""

import zlib
from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from layerwright.core.errors import DataError
from layerwright.core.properties import prop
from layerwright.core.shapes import ceil_div
from layerwright.data import Column, SplitSettings, Table, guess_columns
from layerwright.data.columns import words_per_cell
from layerwright.data.options import option, shown
from layerwright.data.tokenizer import bucket_length, padded
from layerwright.data.variables import CategoryVariable
from layerwright.graph import Graph, Problem
from layerwright.layers import Conv1d, Dense, Dropout, Embedding, GlobalMaxPool
from layerwright.losses import CrossEntropy
from layerwright.network import Network
from layerwright.optimizers import AdamW, OneCycle
from layerwright.pretrained import open_pretrained
from layerwright.tasks.base import Prepared, Task, with_role
from layerwright.tasks.graphs import require_ends
from layerwright.tasks.labels import MAX_CLASSES, Labels
from layerwright.tasks.results import Evaluation, Predictions
from layerwright.tasks.texts.baselines import TfIdf
from layerwright.tasks.texts.buckets import BucketedStream
from layerwright.tasks.texts.tokens import (
    MAX_TOKENS,
    TextSettings,
    WholeTexts,
    input_names,
    one_text_a_row,
    read_texts,
    require_context,
    require_vocabulary,
    tokenizer_of,
    tokenizer_views,
    with_text_inputs,
    with_vocabulary,
)
from layerwright.tasks.views import View
from layerwright.training import TrainingSettings

_ENCODER = "text_embedding"
_LONGEST_BY_DEFAULT = 512
_MEASURED_TEXTS = 5000
_SENTENCE_WORDS = 4
_TOKEN_DROPOUT = 0.1
_BATCH = 32
_EPOCHS, _FINE_TUNING_EPOCHS = 16, 4
_MIN_EPOCHS, _MIN_STEPS = 3, 400
_TOKEN_BUDGET = 3e7
_LABELS_SHOWN = 5


class TextClassificationSettings(TextSettings):
    max_length: int | None = prop(
        None, "The most tokens of a text that are read; none fits it to the texts.", ge=4, le=MAX_TOKENS
    )
    fixed_length: bool = prop(False, "Pad every text to the full length, as a network that flattens needs. Slower.")


class TextClasses(WholeTexts):
    target: CategoryVariable
    majority: tuple[float, ...] = ()
    tfidf: TfIdf | None = None

    @model_validator(mode="after")
    def _check_baselines(self) -> Self:
        classes = self.target.width
        if len(self.majority) not in (0, classes) or (self.tfidf and len(self.tfidf.bias) != classes):
            raise ValueError("the baselines don't fit the classes")
        return self


class _LabelledTexts(BucketedStream):
    def __init__(self, fitted: TextClasses, sequences: list[np.ndarray], labels: np.ndarray) -> None:
        super().__init__(fitted.padded_lengths(sequences), fitted.length)
        self.fitted, self.sequences, self.labels = fitted, sequences, labels

    def load(self, rows: np.ndarray, random: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray]:
        padding = self.fitted.padding_id
        ids = padded([self.sequences[row] for row in rows], self.length_of(rows), padding)
        if random is not None and not self.fitted.pretrained:
            # Leaving out tokens keeps the network from leaning on single words.
            ids[random.random(ids.shape) < _TOKEN_DROPOUT] = padding
            ids = np.take_along_axis(ids, np.argsort(ids == padding, axis=1, kind="stable"), 1)
        return ids, self.labels[rows]

    def checksum(self) -> int:
        return zlib.crc32(np.concatenate([self.labels, self.buckets, *self.sequences]).data)


class TextClassification(Labels, Task):
    """The network reads a text's token ids, and gives a logit for each class."""

    name = "text_classification"
    title = "Text classification"
    losses = ("cross_entropy",)
    reads_text = True
    settings = TextClassificationSettings()

    def suits(self, table: Table, targets: Sequence[Column]) -> bool:
        if len(targets) != 1 or targets[0].kind not in ("category", "number"):
            return False
        (target,) = targets
        if not any(_has_only_text(each, target) for each in (table, _undated(table))):
            return False
        if target.kind == "category":
            return True
        values = table.numbers(target.name).values
        distinct = np.unique(values[~np.isnan(values)])
        return len(distinct) <= max(2, min(MAX_CLASSES, table.row_count / 5)) and not (distinct % 1).any()

    def arranged(self, table: Table, columns: Sequence[Column]) -> tuple[Column, ...]:
        return with_text_inputs(table, columns)

    def prepare(
        self,
        table: Table,
        columns: Sequence[Column],
        split: SplitSettings,
        seed: int,
        preprocessing: Any = None,
        settings: Any = None,
    ) -> Prepared:
        targets = with_role(table, columns, "target")
        if len(targets) != 1:
            raise DataError(f"{self.title} takes one target, the column of labels, and there are {len(targets)}.")
        names, notes = input_names(table, columns), list[str]()
        parts = self.split_answered(table, columns, split, seed, notes)
        if preprocessing is None:
            target = self.fit_target(table, targets[0], parts.training, notes)
            texts = _texts(table, names, parts.training)
            if not any(texts):
                raise DataError(f"{table.source}: {shown(names[0])} has no text.")
            preprocessing = _fit(names, texts, target, settings or self.settings)
        return Prepared(table, preprocessing, parts, (preprocessing.length,), (preprocessing.target.width,), (*notes,))

    def samples(self, preprocessing: Any, table: Table, rows: np.ndarray | None, notes: list[str]) -> _LabelledTexts:
        rows, actual = self.answered([preprocessing.target], table, rows, notes)
        sequences = preprocessing.encode(_texts(table, preprocessing.inputs, rows), notes)
        return _LabelledTexts(preprocessing, sequences, self.encode_targets([preprocessing.target], actual))

    def inputs(self, preprocessing: Any, table: Table, notes: list[str]) -> np.ndarray:
        texts = read_texts(table, preprocessing.inputs)[:: ceil_div(table.row_count, _MEASURED_TEXTS)]
        return padded(preprocessing.encode(texts, notes), preprocessing.length, preprocessing.padding_id)

    def preview(self, prepared: Prepared) -> tuple[View, ...]:
        fitted = prepared.preprocessing
        return tokenizer_views(fitted.tokenizer, _texts(prepared.table, fitted.inputs, prepared.split.training))

    def starter_graph(self, prepared: Prepared) -> Graph:
        fitted = prepared.preprocessing
        if fitted.pretrained:
            graph = open_pretrained(fitted.pretrained, _ENCODER).backbone(prepared.input_shape)
        else:
            graph = (
                Graph.with_input(prepared.input_shape)
                .add(Embedding(vocabulary=fitted.vocabulary, width=192, padding_id=fitted.padding_id, dropout=0.3))
                .add(Conv1d(filters=512, kernel=(3,), padding="same", activation="relu"))
                .add(GlobalMaxPool())
                .add(Dropout(rate=0.5))
            )
        return graph.add(Dense(units=fitted.target.width), label="output")

    def adapt_graph(self, graph: Graph, prepared: Prepared) -> Graph:
        fitted = prepared.preprocessing
        return super().adapt_graph(with_vocabulary(graph, fitted.vocabulary, padding_id=fitted.padding_id), prepared)

    def problems(self, graph: Graph, prepared: Prepared) -> tuple[Problem, ...]:
        fitted = prepared.preprocessing
        if (found := super().problems(graph, prepared)) or fitted.fixed_length:
            return found
        shortest = bucket_length(1, fitted.length)
        short = graph.with_properties(graph.inputs[0], shape=(shortest,), variables=()).info
        advice = f"It can't take texts of {shortest} tokens. Pool over the steps, or turn on {option('fixed_length')}."
        return tuple(
            Problem(label, advice)
            for label, info in graph.info.items()
            if label not in short or (short[label].parameters != info.parameters and not graph[label].layer.takes_ids)
        )[:1]

    def start(self, network: Network, prepared: Prepared) -> None:
        if prepared.preprocessing.pretrained:
            open_pretrained(prepared.preprocessing.pretrained, _ENCODER).load_into(network)

    def starter_training(self, prepared: Prepared) -> TrainingSettings:
        rows, fine_tunes = len(prepared.split.training), bool(prepared.preprocessing.pretrained)
        epochs, steps = (_FINE_TUNING_EPOCHS, _MIN_STEPS / 4) if fine_tunes else (_EPOCHS, _MIN_STEPS)
        affordable = _TOKEN_BUDGET / (rows * prepared.preprocessing.length)
        return TrainingSettings(
            loss=CrossEntropy(smoothing=0.0 if fine_tunes else 0.1),
            optimizer=AdamW(rate=1.5e-4 if fine_tunes else 0.004, beta2=0.99, weight_decay=0.1),
            schedule=OneCycle(warmup=0.15),
            batch_size=_BATCH,
            epochs=max(_MIN_EPOCHS, ceil(min(max(epochs, steps / ceil_div(rows, _BATCH)), affordable))),
        )

    def with_baselines(self, preprocessing: Any, training: Any) -> TextClasses:
        classes = preprocessing.target.width
        majority = tuple(self.fit_constant(training.labels, classes).tolist())
        tfidf = TfIdf.fit(training.sequences, training.labels, classes, self.fit_linear)
        return preprocessing.model_copy(update={"majority": majority, "tfidf": tfidf})

    def predict(self, preprocessing: Any, network: Network, table: Table) -> Predictions:
        table = one_text_a_row(table)
        notes = list(table.notes)
        sequences = preprocessing.encode(read_texts(table, preprocessing.inputs), notes)
        columns = self.decode([preprocessing.target], preprocessing.outputs(network, sequences, logits=True))
        return Predictions(table, columns, tuple(notes))

    def reply(self, preprocessing: Any, network: Network, text: str, **sampling: Any) -> Iterator[str]:
        labels = preprocessing.target.levels
        logits = preprocessing.outputs(network, preprocessing.encode([text.strip()], []), logits=True)
        columns = self.decode([preprocessing.target], logits)
        likeliest = (labels[index] for index in np.argsort(-logits[0], kind="stable")[:_LABELS_SHOWN])
        return iter(["\n".join(f"{label}: {columns[f'probability_{label}'][0]:.1%}" for label in likeliest)])

    def evaluate(self, preprocessing: Any, network: Network, table: Table, rows: np.ndarray | None) -> Evaluation:
        notes, targets = list(table.notes), [preprocessing.target]
        rows, actual = self.answered(targets, table, rows, notes)
        sequences = preprocessing.encode(_texts(table, preprocessing.inputs, rows), notes)
        logits, baselines = preprocessing.outputs(network, sequences, logits=True), {}
        if preprocessing.tfidf:
            baselines["tfidf"] = preprocessing.tfidf(sequences)
        if preprocessing.majority:
            baselines[self.constant_baseline] = np.tile(preprocessing.majority, (len(rows), 1))
        return self.evaluation(targets, table, rows, actual, logits, baselines, notes)

    def columns(self, preprocessing: Any) -> tuple[Column, ...]:
        return (*preprocessing.input_columns(), Column(name=preprocessing.target.name, kind="category", role="target"))

    def facts(self, preprocessing: Any) -> dict[str, Any]:
        return {"classes": preprocessing.target.width, **preprocessing.facts()}

    def load_preprocessing(self, saved: Any, graph: Graph) -> TextClasses:
        loaded = TextClasses.model_validate(saved)
        require_ends(graph, (loaded.length,), (loaded.target.width,))
        require_vocabulary(graph, loaded.vocabulary)
        return loaded


def _texts(table: Table, names: Sequence[str], rows: np.ndarray) -> list[str]:
    texts = read_texts(table, names)
    return [texts[row] for row in rows]


def _fit(
    names: tuple[str, ...], texts: list[str], target: CategoryVariable, settings: TextClassificationSettings
) -> TextClasses:
    if settings.pretrained:
        encoder = open_pretrained(settings.pretrained, _ENCODER)
        require_context(encoder, settings.max_length)
        tokenizer, vocabulary, context = tokenizer_of(encoder), encoder.text.vocabulary, encoder.text.context
    else:
        # Few enough that each token is seen often, and rare words are spelt in parts that others share.
        size = int(np.clip(round(2 * sum(map(len, texts)) ** 0.5, -2), 500, 16_000))
        tokenizer = settings.chosen_tokenizer(texts, size, sentences=True, lower_case=True).with_padding()
        vocabulary, context = tokenizer.size, MAX_TOKENS
    measured = tokenizer.encode_all(texts[:: ceil_div(len(texts), _MEASURED_TEXTS)], framed=True)
    # With room for later texts that are longer than any of these.
    fitting = bucket_length(2 * max(map(len, measured)), min(context, _LONGEST_BY_DEFAULT))
    return TextClasses(
        inputs=names,
        tokenizer=tokenizer,
        vocabulary=vocabulary,
        length=settings.max_length or fitting,
        fixed_length=settings.fixed_length,
        pretrained=settings.pretrained,
        target=target,
    )


def _has_only_text(table: Table, target: Column) -> bool:
    return {each.kind for each in guess_columns(table) if each.role == "input" and each.name != target.name} == {"text"}


def _undated(table: Table) -> Table:
    """Beside sentences, a date says when they were written. Beside names or addresses, it may be the real input."""
    columns = guess_columns(table)
    if all(words_per_cell(table.sample(each.name)) < _SENTENCE_WORDS for each in columns if each.kind == "category"):
        return table
    return table.without([each.name for each in columns if each.kind == "date"])
