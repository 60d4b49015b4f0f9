"""Turning one text into another, with an encoder and a decoder."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from layerwright.core.errors import DataError, GraphError
from layerwright.core.properties import prop
from layerwright.core.shapes import ceil_div, format_shape
from layerwright.data import Column, SplitSettings, Table, guess_columns
from layerwright.data.columns import is_free_text, why_useless
from layerwright.data.options import counted, option, shown
from layerwright.data.table_splits import split_table
from layerwright.data.tokenizer import bucket_length
from layerwright.graph import Graph, Problem
from layerwright.layers import Embedding
from layerwright.network import Network
from layerwright.network.generation import stream_ids
from layerwright.tasks.base import Prepared, Task
from layerwright.tasks.results import Evaluation, Predictions
from layerwright.tasks.targets import MIN_ROWS
from layerwright.tasks.texts.peeking import peeking_problems
from layerwright.tasks.texts.tokens import (
    MAX_TOKENS,
    TokenizerSettings,
    input_names,
    one_text_a_row,
    read_texts,
    tokenizer_views,
    with_text_inputs,
    with_vocabulary,
)
from layerwright.tasks.texts.translation_pairs import GREEDY, Languages, Pairs
from layerwright.tasks.texts.translation_recipe import encoder_decoder, translation_training, vocabulary_for
from layerwright.tasks.texts.translation_scores import chrf, fit_lexicon, translation_scores, word_by_word
from layerwright.tasks.views import Listing, View
from layerwright.training import TrainingSettings

_SHORTEST_BY_DEFAULT, _LONGEST_BY_DEFAULT = 64, 256
_MEASURED_PAIRS = 5000
_CURVE_PAIRS = 128
_TRANSLATIONS_SHOWN = 50
_CHARACTERS_SHOWN = 300


class TranslationSettings(TokenizerSettings):
    max_length: int | None = prop(
        None, "The most tokens of a text or its translation; none fits it to the texts.", ge=4, le=MAX_TOKENS
    )


class Translation(Task):
    """The first input reads the source's ids, the second the translation so far, and the output scores the next id."""

    name = "translation"
    title = "Translation"
    losses = ("cross_entropy",)
    reads_text = True
    curve_metric = "chrf"
    settings = TranslationSettings()
    sampling = GREEDY.replace(max_tokens=MAX_TOKENS)

    def suits(self, table: Table, targets: Sequence[Column]) -> bool:
        if len(targets) != 1 or len(table.names) < 2 or targets[0].kind not in ("text", "category"):
            return False
        if _is_dictionary(table, targets[0]):
            return True
        sample = table.sample(targets[0].name)
        texts = (
            [name for name in table.names if is_free_text(table, name)] if len(set(sample)) > len(sample) / 2 else []
        )
        return targets[0].kind == "text" or (targets[0].name in texts and len(texts) > 1)

    def arranged(self, table: Table, columns: Sequence[Column]) -> tuple[Column, ...]:
        return tuple(c.replace(kind="text") if c.role == "target" else c for c in with_text_inputs(table, columns))

    def prepare(
        self,
        table: Table,
        columns: Sequence[Column],
        split: SplitSettings,
        seed: int,
        preprocessing: Any = None,
        settings: Any = None,
    ) -> Prepared:
        targets = [column.name for column in columns if column.role == "target"]
        if len(targets) != 1:
            raise DataError(f"{self.title} takes one target, the column of translations, and there are {len(targets)}.")
        names, notes = input_names(table, columns), list[str]()
        rows = _pairs(table, names, targets[0], None, notes)[0]
        if len(rows) < MIN_ROWS:
            raise DataError(f"{table.source} has {counted(len(rows), 'pair')} of texts; training needs {MIN_ROWS}.")
        parts = split_table(table, columns, rows, split, seed)
        if preprocessing is None:
            _, sources, translations = _pairs(table, names, targets[0], parts.training, [])
            preprocessing = _fit(names, targets[0], sources, translations, settings or self.settings)
        length = preprocessing.length
        return Prepared(table, preprocessing, parts, (length,), (length, preprocessing.vocabulary), tuple(notes))

    def samples(self, preprocessing: Any, table: Table, rows: np.ndarray | None, notes: list[str]) -> Pairs:
        rows, *sides = _pairs(table, preprocessing.inputs, preprocessing.target, rows, notes)
        pairs = Pairs(preprocessing, *sides)
        too_long = f"longer than {preprocessing.length:,} tokens; {option('max_length')} sets that in training."
        if not len(pairs):
            raise DataError(f"{table.source}: all {counted(len(rows), 'pair')} to learn or check are {too_long}")
        if len(pairs) < len(rows):
            notes.append(f"Left out {counted(len(rows) - len(pairs), 'pair')} {too_long}")
        return pairs

    def inputs(self, preprocessing: Any, table: Table, notes: list[str]) -> Any:
        if table.find(preprocessing.target) is None:
            raise DataError(f"The decoder reads translations, so {table.source} needs {shown(preprocessing.target)}.")
        return super().inputs(preprocessing, table, notes)

    def preview(self, prepared: Prepared) -> tuple[View, ...]:
        texts = [text for pair in zip(*_training_texts(prepared), strict=True) for text in pair]
        # An odd stride takes both sides in turn.
        return tokenizer_views(prepared.preprocessing.tokenizer, texts[:: len(texts) // (_MEASURED_PAIRS // 2) | 1])

    def starter_graph(self, prepared: Prepared) -> Graph:
        return encoder_decoder(prepared.preprocessing, _characters(*_training_texts(prepared)))

    def starter_training(self, prepared: Prepared) -> TrainingSettings:
        return translation_training(len(prepared.split.training), _characters(*_training_texts(prepared)))

    def adapt_graph(self, graph: Graph, prepared: Prepared) -> Graph:
        fitted = prepared.preprocessing
        graph = with_vocabulary(graph, fitted.vocabulary, padding_id=fitted.padding_id)
        for label in graph.inputs:
            graph = graph.with_properties(label, shape=prepared.input_shape)
        return super().adapt_graph(graph, prepared)

    def problems(self, graph: Graph, prepared: Prepared) -> tuple[Problem, ...]:
        return (
            graph.problems
            or tuple(_misfits(graph, prepared.preprocessing))
            or tuple(peeking_problems(graph, graph.inputs[-1]))
        )

    def curve_score(self, preprocessing: Any, network: Network, held_out: Any) -> float:
        step = ceil_div(len(held_out), _CURVE_PAIRS)
        return chrf(preprocessing.translate(network, held_out.source_ids[::step]), held_out.targets[::step])

    def with_baselines(self, preprocessing: Any, training: Any) -> Languages:
        return preprocessing.model_copy(update={"lexicon": fit_lexicon(training.sources, training.targets)})

    def predict(self, preprocessing: Any, network: Network, table: Table) -> Predictions:
        table = one_text_a_row(table)
        notes = list(table.notes)
        translations = _translated(preprocessing, network, read_texts(table, preprocessing.inputs), notes)
        return Predictions(table, {"prediction": np.array(translations, object)}, tuple(notes))

    def reply(self, preprocessing: Any, network: Network, text: str, **sampling: Any) -> Iterator[str]:
        (source,) = preprocessing.encode([text.replace("\r\n", "\n").strip()])
        chosen = self.sampling.replace(**sampling)
        if len(source) > preprocessing.length:
            raise DataError(
                f"This text has {len(source):,} tokens, and the model reads {preprocessing.length:,}. "
                "Translate it a sentence at a time."
            )
        limit = min(chosen.max_tokens, preprocessing.most_tokens(source)) if len(source) > 1 else 0
        chosen, prompt = chosen.replace(max_tokens=limit), [preprocessing.start_id]
        return preprocessing.tokenizer.stream(stream_ids(network, prompt, chosen, source=source, **preprocessing.marks))

    def evaluate(self, preprocessing: Any, network: Network, table: Table, rows: np.ndarray | None) -> Evaluation:
        notes = list(table.notes)
        rows, sources, references = _pairs(table, preprocessing.inputs, preprocessing.target, rows, notes)
        translations, baselines = _translated(preprocessing, network, sources, notes), {"copy": sources}
        if preprocessing.lexicon:
            baselines = {"word_by_word": word_by_word(preprocessing.lexicon, sources), **baselines}
        listed = tuple(
            (
                str(rows[i] + 1),
                *(" ".join(side[i].split())[:_CHARACTERS_SHOWN] for side in (sources, translations, references)),
                f"{chrf([translations[i]], [references[i]]):.0f}",
            )
            for i in range(0, len(rows), ceil_div(len(rows), _TRANSLATIONS_SHOWN))
        )
        metrics, *simple = translation_scores([translations, *baselines.values()], references)
        return Evaluation(
            metrics,
            dict(zip(baselines, simple, strict=True)),
            counted(len(rows), "row"),
            (Listing("Some translations", ("row", "text", "predicted", "actual", "chrf"), listed),),
            tuple(notes),
        )

    def columns(self, preprocessing: Any) -> tuple[Column, ...]:
        return (*preprocessing.input_columns(), Column(name=preprocessing.target, kind="text", role="target"))

    def facts(self, preprocessing: Any) -> dict[str, Any]:
        return preprocessing.facts()

    def load_preprocessing(self, saved: Any, graph: Graph) -> Languages:
        loaded = Languages.model_validate(saved)
        if problem := next(_misfits(graph, loaded), None):
            raise GraphError(str(problem))
        return loaded


def _pairs(
    table: Table, names: Sequence[str], target: str, rows: np.ndarray | None, notes: list[str]
) -> tuple[np.ndarray, list[str], list[str]]:
    """These rows, or all that have both texts, and those texts."""
    sources, targets = read_texts(table, names), read_texts(table, [table.require(target)])
    if rows is None:
        whole = np.array(list(map(all, zip(sources, targets, strict=True))), bool)
        rows, left_out = np.flatnonzero(whole), np.flatnonzero(~whole)
        if left_out.size:
            notes.append(
                f"Left out {counted(left_out.size, 'row')} with an empty text, from data row {left_out[0] + 1}."
            )
    if not len(rows):
        raise DataError(f"{table.source} has no row with text in both {shown(names[0])} and {shown(target)}.")
    return rows, [sources[row] for row in rows], [targets[row] for row in rows]


def _training_texts(prepared: Prepared) -> tuple[list[str], list[str]]:
    fitted = prepared.preprocessing
    return _pairs(prepared.table, fitted.inputs, fitted.target, prepared.split.training, [])[1:]


def _characters(sources: Sequence[str], targets: Sequence[str]) -> int:
    return sum(map(len, (*sources, *targets)))


def _fit(
    names: tuple[str, ...], target: str, sources: list[str], targets: list[str], settings: TranslationSettings
) -> Languages:
    size = vocabulary_for(_characters(sources, targets))
    tokenizer = settings.chosen_tokenizer([*sources, *targets], size, sentences=True).with_padding()
    if tokenizer.end_id is None:
        raise DataError(f"{settings.tokenizer} has no special token to end a text with, such as </s>.")
    step = ceil_div(len(sources), _MEASURED_PAIRS)
    lengths = np.array([[len(ids) + 1 for ids in tokenizer.encode_all(side[::step])] for side in (sources, targets)])
    return Languages(
        inputs=names,
        target=target,
        tokenizer=tokenizer,
        vocabulary=tokenizer.size,
        # With room for later texts that are longer than any of these.
        length=settings.max_length
        or bucket_length(max(2 * int(lengths.max()), _SHORTEST_BY_DEFAULT), _LONGEST_BY_DEFAULT),
        growth=min(round(1.25 * float((lengths[1] / lengths[0]).max()), 2) + 0.01, MAX_TOKENS),
    )


def _translated(fitted: Languages, network: Network, texts: Sequence[str], notes: list[str]) -> list[str]:
    sources = fitted.encode(texts)
    if long := sum(len(ids) > fitted.length for ids in sources):
        notes.append(
            f"Only the first {fitted.length:,} tokens of {counted(long, 'text')} are translated;"
            f" {option('max_length')} sets that in training."
        )
    return fitted.translate(network, sources)


def _misfits(graph: Graph, fitted: Languages) -> Iterator[Problem]:
    if len(graph.inputs) != 2 or len(graph.outputs) != 1:
        message = "Translation needs an input for the source, then one for the translation so far, and one output."
        yield Problem((graph.outputs if len(graph.inputs) == 2 else graph.inputs)[-1], message)
        return
    shapes = dict.fromkeys(graph.inputs, (fitted.length,)) | {graph.outputs[0]: (fitted.length, fitted.vocabulary)}
    for label, shape in shapes.items():
        if (actual := graph.shape(label)) != shape:
            yield Problem(label, f"Its shape is {format_shape(actual)}, and the data needs {format_shape(shape)}.")
    for label in graph.inputs:
        readers = [graph[reader].layer for reader in graph.consumers(label)]
        wanted = (fitted.vocabulary, fitted.padding_id)
        if not readers or not all(isinstance(r, Embedding) and (r.vocabulary, r.padding_id) == wanted for r in readers):
            yield Problem(label, "It must go into an embedding with vocabulary={} and padding_id={}.".format(*wanted))


def _is_dictionary(table: Table, target: Column) -> bool:
    """Just two columns of words or codes, with a target that hardly repeats and so can't be a class."""
    if len(table.names) != 2 or why_useless(table, target.name, "category") is None:
        return False
    return all(column.kind in ("category", "text") and table.sample(column.name) for column in guess_columns(table))
