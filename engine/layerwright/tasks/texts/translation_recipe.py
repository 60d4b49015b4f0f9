"""The starter network for translation, and how it is trained. Both follow from the amount of text alone."""

from math import ceil

import numpy as np

from layerwright.core.shapes import ceil_div
from layerwright.graph import Graph
from layerwright.layers import Dense, Embedding, Input, LayerNorm, TransformerBlock
from layerwright.losses import CrossEntropy
from layerwright.optimizers import AdamW, OneCycle
from layerwright.tasks.texts.translation_pairs import Languages
from layerwright.training import TrainingSettings

_BATCH = 64
_EPOCHS, _MIN_EPOCHS = 24, 2
_MIN_STEPS = 800
_CHARACTER_BUDGET = 1.5e8
_LARGE_CHARACTERS = 10_000_000


def vocabulary_for(characters: int) -> int:
    """Few enough tokens that each is seen often, and rare words are spelt in parts that others share."""
    return int(np.clip(round(2.7 * characters**0.5, -2), 300, 16_000))


def encoder_decoder(fitted: Languages, characters: int) -> Graph:
    """Both sides and the output share one table of vectors, so that names are easily copied."""
    width, depth = (128, 2) if characters < _LARGE_CHARACTERS else (256, 3)
    embedding = Embedding(vocabulary=fitted.vocabulary, width=width, padding_id=fitted.padding_id)
    block = TransformerBlock(heads=4, hidden=3 * width, activation="relu", rotary=True, dropout=0.1)
    graph = Graph().add(Input(shape=(fitted.length,)), label="source").add(embedding, label="tokens")
    for number in range(1, depth + 1):
        graph = graph.add(block, label=f"encoder_{number}")
    graph = graph.add(LayerNorm(), label="encoded").add(Input(shape=(fitted.length,)), label="so_far")
    graph = graph.add(embedding.replace(tied_to="tokens"), label="tokens_so_far")
    for number in range(1, depth + 1):
        graph = graph.add(block.replace(causal=True), [graph.nodes[-1].label, "encoded"], f"decoder_{number}")
    return graph.add(LayerNorm(), label="decoded").add(Dense(units=fitted.vocabulary, tied_to="tokens"), label="output")


def translation_training(rows: int, characters: int) -> TrainingSettings:
    batch = _BATCH if rows >= 100 * _BATCH else _BATCH // 2
    epochs = min(max(_EPOCHS, _MIN_STEPS / ceil_div(rows, batch)), _CHARACTER_BUDGET / characters)
    return TrainingSettings(
        loss=CrossEntropy(smoothing=0.1),
        optimizer=AdamW(rate=0.005 if characters < _LARGE_CHARACTERS else 0.002, beta2=0.98, weight_decay=0.1),
        schedule=OneCycle(warmup=0.15),
        batch_size=batch,
        epochs=max(_MIN_EPOCHS, ceil(epochs)),
    )
