"""Predicting each token of a text from those before it, and so continuing any text."""

import logging
from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any

import numpy as np

from layerwright.core.errors import DataError
from layerwright.core.properties import prop
from layerwright.data import Column, ReadOptions, SplitSettings, Table, TableSource, guess_columns
from layerwright.data.options import counted, option
from layerwright.data.plain_text import TEXT_COLUMN
from layerwright.data.splits import split_in_order
from layerwright.data.table_splits import split_table
from layerwright.data.tokenizer import Tokenizer, bucket_length
from layerwright.graph import Graph, Problem
from layerwright.layers import Dense, Embedding, RmsNorm, TransformerBlock
from layerwright.losses import CrossEntropy
from layerwright.network import Network
from layerwright.network.generation import Sampling, generate_ids, stream_ids
from layerwright.optimizers import AdamW, OneCycle
from layerwright.pretrained import Pretrained, open_pretrained
from layerwright.tasks.base import Prepared, Task
from layerwright.tasks.graphs import require_ends
from layerwright.tasks.results import Evaluation, Predictions, defined
from layerwright.tasks.texts.baselines import CharacterGrams
from layerwright.tasks.texts.peeking import peeking_problems
from layerwright.tasks.texts.running_text import RunningText, Windows, read_passages, token_bits
from layerwright.tasks.texts.tokens import (
    MAX_TOKENS,
    TextSettings,
    as_plain_text,
    input_names,
    one_text_a_row,
    require_context,
    require_vocabulary,
    tokenizer_of,
    tokenizer_views,
    visible,
    with_text_inputs,
    with_vocabulary,
)
from layerwright.tasks.views import Chart, Listing, Trace, View
from layerwright.training import TrainingSettings

logger = logging.getLogger("layerwright")

MIN_CHARACTERS = 20

_CONTEXT, _PRETRAINED_WINDOW = 128, 256
_SIZES = ((100_000, 64, 2), (4_000_000, 128, 3), (40_000_000, 256, 4), (np.inf, 384, 6))
"""Up to this many characters: the width, and the number of blocks."""
_TOKENS_A_STEP, _FEWEST_STEPS_AN_EPOCH = 1024, 50
_EPOCHS, _MIN_STEPS = 20, 400
_FLOP_BUDGET = 2.4e13
_CURVE_TOKENS = 4096
_LINE_TOKENS = 32
_STRETCHES, _SHORTEST_STRETCH = 100, 50
_SAMPLES, _SAMPLE_TOKENS = 4, 48


class LanguageModelingSettings(TextSettings):
    max_length: int | None = prop(
        None, "The most tokens that the network reads; none means 128, or 256 if pretrained.", ge=2, le=MAX_TOKENS
    )


class Continuing(Sampling):
    chat: bool = prop(False, "Put the text as a question, in the chat template of an instruction-tuned model.")


class LanguageModeling(Task):
    """The network reads token ids, and gives at each step a logit for every token that could come next."""

    name = "language_modeling"
    title = "Language modelling"
    aliases = ("language_modelling",)
    losses = ("cross_entropy",)
    needs_target = False
    reads_text = True
    curve_metric = "bits_per_char"
    settings = LanguageModelingSettings()
    sampling = Continuing(temperature=0.8)

    def reading(self, options: ReadOptions, source: TableSource) -> ReadOptions:
        return as_plain_text(options, source)

    def suits(self, table: Table, targets: Sequence[Column]) -> bool:
        if any(target.kind != "text" for target in targets):
            return False
        return [each.kind for each in guess_columns(table) if each.role == "input"] == ["text"]

    def arranged(self, table: Table, columns: Sequence[Column]) -> tuple[Column, ...]:
        """A column that was named as the target is the text."""
        if named := [column.name for column in columns if column.role == "target"]:
            columns = [
                Column(name=c.name, kind="text") if c.name in named else c.replace(role="ignore") for c in columns
            ]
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
        names, rows = input_names(table, columns), np.arange(table.row_count)
        chosen = split.group_by or split.order_by
        parts = split_table(table, columns, rows, split, seed) if chosen else split_in_order(rows, split)
        passages = read_passages(table, names, parts.training)
        if (count := len("".join(passages).strip())) < MIN_CHARACTERS:
            raise DataError(
                f"{table.source} has {counted(count, 'character')} to train on; it takes at least {MIN_CHARACTERS}."
            )
        fitted = preprocessing or _fit(names, passages, settings or self.settings)
        return Prepared(table, fitted, parts, (fitted.length,), (fitted.length, fitted.vocabulary), ())

    def samples(self, preprocessing: Any, table: Table, rows: np.ndarray | None, notes: list[str]) -> Windows:
        passages = read_passages(table, preprocessing.inputs, rows)
        return Windows(preprocessing.encode(passages), preprocessing.window, "".join(passages))

    def preview(self, prepared: Prepared) -> tuple[View, ...]:
        return tokenizer_views(prepared.preprocessing.tokenizer, _training_passages(prepared))

    def starter_graph(self, prepared: Prepared) -> Graph:
        fitted = prepared.preprocessing
        if fitted.pretrained:
            return open_pretrained(fitted.pretrained, self.name).whole(prepared.input_shape)
        characters = sum(map(len, _training_passages(prepared)))
        width, depth = next((width, depth) for most, width, depth in _SIZES if characters <= most)
        dropout = 0.1 if characters <= _SIZES[1][0] else 0.0
        block = TransformerBlock(
            heads=width // 32, hidden=3 * width, causal=True, rotary=True, norm="rms", bias=False, dropout=dropout
        )
        graph = Graph.with_input(prepared.input_shape)
        graph = graph.add(Embedding(vocabulary=fitted.vocabulary, width=width, dropout=dropout), label="embedding")
        for _ in range(depth):
            graph = graph.add(block)
        return graph.add(RmsNorm()).add(Dense(units=fitted.vocabulary, tied_to="embedding"), label="output")

    def adapt_graph(self, graph: Graph, prepared: Prepared) -> Graph:
        return super().adapt_graph(with_vocabulary(graph, prepared.preprocessing.vocabulary), prepared)

    def problems(self, graph: Graph, prepared: Prepared) -> tuple[Problem, ...]:
        return super().problems(graph, prepared) or tuple(peeking_problems(graph, graph.inputs[0]))

    def start(self, network: Network, prepared: Prepared) -> None:
        if prepared.preprocessing.pretrained:
            open_pretrained(prepared.preprocessing.pretrained, self.name).load_into(network)

    def imported(self, pretrained: Pretrained) -> RunningText:
        return _of_pretrained(pretrained, (TEXT_COLUMN,), pretrained.text.context, _PRETRAINED_WINDOW)

    def starter_training(self, prepared: Prepared) -> TrainingSettings:
        fitted, passages = prepared.preprocessing, _training_passages(prepared)
        step = ceil(len(passages) / 1000)
        tokens = max(1, len(fitted.encode(passages[::step])) * step)
        if fitted.pretrained:
            # A pretrained model soon learns a small text by heart.
            batch, rate, decay = max(1, _TOKENS_A_STEP // 2 // fitted.window), 1e-4, 0.01
            epochs = min(3, 100 * batch * fitted.window / tokens)
        else:
            graph = self.starter_graph(prepared)
            batch, rate, decay = ceil(min(_TOKENS_A_STEP, tokens / _FEWEST_STEPS_AN_EPOCH) / fitted.window), 0.004, 0.2
            steps = ceil(tokens / (batch * fitted.window))
            epochs = min(max(_EPOCHS, _MIN_STEPS / steps), _FLOP_BUDGET / (6 * graph.parameter_count * tokens))
            rate *= min(1, 128 / graph.shape("embedding")[-1])
        return TrainingSettings(
            loss=CrossEntropy(),
            optimizer=AdamW(rate=round(rate, 5), beta2=0.99, weight_decay=decay),
            schedule=OneCycle(warmup=0.1),
            batch_size=batch,
            epochs=ceil(epochs),
        )

    def curve_score(self, preprocessing: Any, network: Network, held_out: Any) -> float:
        """Of the start of the held-out text."""
        ids = held_out.ids[:_CURVE_TOKENS]
        characters = len(preprocessing.tokenizer.decode(ids[1:]))
        return float(token_bits(preprocessing, network, ids).sum() / max(characters, 1))

    def with_baselines(self, preprocessing: Any, training: Any) -> RunningText:
        baselines = {name: CharacterGrams.fit(training.text, n) for name, n in (("trigram", 3), ("unigram", 1))}
        return preprocessing.model_copy(update={"baselines": baselines})

    def reply(self, preprocessing: Any, network: Network, text: str, **sampling: Any) -> Iterator[str]:
        chosen = self.sampling.replace(**sampling)
        if preprocessing.tokenizer.chat_template and not chosen.chat:
            logger.warning("The text is continued as it is. To have it answered, turn on %s.", option("chat"))
        prompt = preprocessing.prompt(text, chosen.chat)
        ids = stream_ids(network, prompt, chosen, stop=preprocessing.stop_ids, banned=_unused(preprocessing))
        return preprocessing.tokenizer.stream(ids, prompt)

    def predict(self, preprocessing: Any, network: Network, table: Table) -> Predictions:
        """The likeliest rest of the line that each row begins."""
        table = one_text_a_row(table)
        texts = [passage.removesuffix("\n") for passage in read_passages(table, preprocessing.inputs)]
        pieces = preprocessing.tokenizer.pieces(range(preprocessing.tokenizer.size))
        line_ends = [index for index, piece in enumerate(pieces) if piece.startswith("\n")]
        greedy = Sampling(max_tokens=_LINE_TOKENS, temperature=0)
        lines = [text.partition("\n")[0] for text in _continued(preprocessing, network, texts, greedy, line_ends)]
        return Predictions(table, {"prediction": np.array(lines, object)}, table.notes)

    def evaluate(self, preprocessing: Any, network: Network, table: Table, rows: np.ndarray | None) -> Evaluation:
        samples, notes = self.samples(preprocessing, table, rows, []), list(table.notes)
        ids, text = samples.ids, samples.text
        if not len(samples):
            raise DataError(f"{table.source} has no text to score.")
        if preprocessing.tokenizer.decode(ids[1:]) != text:
            notes.append("The tokenizer doesn't keep this text exactly, so bits_per_char can't be compared fairly.")
        bits = token_bits(preprocessing, network, ids)
        with np.errstate(over="ignore"):
            metrics = {"bits_per_char": bits.sum() / len(text), "token_perplexity": np.exp2(bits.mean())}
        baselines = {
            name: defined({"bits_per_char": grams.bits(text) / len(text)})
            for name, grams in preprocessing.baselines.items()
        }
        views = (_samples(preprocessing, network, text), _cost_chart(preprocessing.tokenizer, ids[1:], bits))
        return Evaluation(defined(metrics), baselines, counted(len(text), "character"), views, tuple(notes))

    def columns(self, preprocessing: Any) -> tuple[Column, ...]:
        return preprocessing.input_columns()

    def facts(self, preprocessing: Any) -> dict[str, Any]:
        return preprocessing.facts()

    def load_preprocessing(self, saved: Any, graph: Graph) -> RunningText:
        loaded = RunningText.model_validate(saved)
        require_ends(graph, (loaded.length,), (loaded.length, loaded.vocabulary))
        require_vocabulary(graph, loaded.vocabulary)
        return loaded


def _training_passages(prepared: Prepared) -> list[str]:
    return read_passages(prepared.table, prepared.preprocessing.inputs, prepared.split.training)


def _fit(names: tuple[str, ...], passages: list[str], settings: LanguageModelingSettings) -> RunningText:
    if settings.pretrained:
        pretrained = open_pretrained(settings.pretrained, LanguageModeling.name)
        require_context(pretrained, settings.max_length)
        length = settings.max_length or min(pretrained.text.context, _PRETRAINED_WINDOW)
        return _of_pretrained(pretrained, names, length, length)
    # A small vocabulary lets a small network spell words that it has never seen.
    size = int(np.clip(round(0.6 * len("".join(passages).encode(errors="replace")) ** 0.5, -2), 300, 8000))
    tokenizer = settings.chosen_tokenizer(passages, size)
    length = settings.max_length or bucket_length(sum(map(len, passages)) // 8, _CONTEXT)
    return RunningText(
        inputs=names,
        tokenizer=tokenizer,
        vocabulary=tokenizer.size,
        length=length,
        window=length,
        opening_id=_line_end(tokenizer),
    )


def _of_pretrained(pretrained: Pretrained, names: tuple[str, ...], length: int, window: int) -> RunningText:
    facts, tokenizer = pretrained.text, tokenizer_of(pretrained)
    return RunningText(
        inputs=names,
        tokenizer=tokenizer,
        vocabulary=facts.vocabulary,
        length=length,
        window=min(window, length),
        opening_id=_line_end(tokenizer) if facts.bos_id is None else facts.bos_id,
        stop_ids=facts.eos_ids,
        special_tokens=dict(facts.special_tokens),
        pretrained=pretrained.source,
    )


def _line_end(tokenizer: Tokenizer) -> int:
    """A text starts as a new line does, which training sees all the time."""
    ids = tokenizer.encode("\n")
    return int(ids[-1]) if len(ids) else tokenizer.start_id or 0


def _unused(fitted: RunningText) -> list[int]:
    """Marks that a network trained on running text has never seen."""
    marks = (fitted.tokenizer.padding_id, fitted.tokenizer.start_id, fitted.tokenizer.end_id)
    return [] if fitted.pretrained else [mark for mark in marks if mark is not None]


def _continued(
    fitted: RunningText, network: Network, texts: Sequence[str], sampling: Sampling, stop: Sequence[int] = ()
) -> list[str]:
    prompts = [fitted.prompt(text) for text in texts]
    results = generate_ids(network, prompts, sampling, stop=(*fitted.stop_ids, *stop), banned=_unused(fitted))
    return ["".join(fitted.tokenizer.stream(ids, prompt)) for ids, prompt in zip(results, prompts, strict=True)]


def _samples(fitted: RunningText, network: Network, text: str) -> Listing:
    lines = [line for line in text.split("\n") if line.strip()] or [""]
    prompts = [" ".join(line.split(" ")[:4])[:40] for line in lines[:: ceil(len(lines) / _SAMPLES)]]
    continued = _continued(fitted, network, prompts, Sampling(max_tokens=_SAMPLE_TOKENS, temperature=0.8, seed=0))
    rows = tuple((prompt, visible(more)) for prompt, more in zip(prompts, continued, strict=True))
    return Listing("How it continues some lines", ("start", "continuation"), rows)


def _cost_chart(tokenizer: Tokenizer, ids: np.ndarray, bits: np.ndarray) -> Chart:
    stretches = np.array_split(np.arange(len(ids)), np.clip(len(ids) // _SHORTEST_STRETCH, 1, _STRETCHES))
    sizes = np.array([max(1, len(tokenizer.decode(ids[stretch]))) for stretch in stretches], float)
    costs = np.array([bits[stretch].sum() for stretch in stretches]) / sizes
    trace = Trace("network", sizes.cumsum().tolist(), costs.tolist(), 0)
    return Chart("Surprise along the text", "characters", "bits a character", (trace,))
