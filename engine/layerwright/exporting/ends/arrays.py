"""A network on arrays: its inputs and outputs go by their layers' labels."""

from collections.abc import Sequence

import numpy as np

from layerwright.core.shapes import Shape
from layerwright.exporting.computation import BATCH, TRIED_BATCHES, Ends, Input, Output, Run, Sizes, Trial
from layerwright.network.arrays import Feed
from layerwright.ops import Tensor

_LONGEST_TRIED = 160


class ArrayEnds(Ends):
    """A sequence of ids may be shorter than the network's input."""

    @property
    def feeds(self) -> list[Feed]:
        graph = self.model.network.graph
        return [Feed(graph, label) for label in graph.inputs]

    @property
    def lengths(self) -> Sizes:
        return {_length_name(feed): feed.shape[0] for feed in self.feeds if feed.id_limit and len(feed.shape) == 1}

    def describe(self, run: Run, sizes: Sizes) -> tuple[Sequence[Input], Sequence[Output]]:
        inputs = self.inputs(sizes)
        results = zip(self.model.network.graph.outputs, run(*(each.tensor for each in inputs)), strict=True)
        return inputs, [Output(label, result) for label, result in results]

    def inputs(self, sizes: Sizes) -> list[Input]:
        return [
            Input(feed.label, Tensor(_shape(feed, sizes), "int32", "input"), "ids")
            if feed.id_limit
            else Input(feed.label, Tensor(_shape(feed, sizes), role="input"), "array")
            for feed in self.feeds
        ]

    def trials(self, varying: bool) -> list[Trial]:
        random, trials = np.random.default_rng(0), []
        for batch, longest in zip(TRIED_BATCHES, (_LONGEST_TRIED, 1, 5), strict=True):
            sizes = {name: min(size, longest) if varying else size for name, size in self.lengths.items()}
            arrays = {feed.label: self._made_up(feed, {BATCH: batch, **sizes}, random) for feed in self.feeds}
            trials.append(self.trial(arrays))
        return trials

    def trial(self, arrays: dict[str, np.ndarray]) -> Trial:
        results = self.model.network.predict(arrays)
        return Trial(arrays, list(results.values()) if isinstance(results, dict) else [results])

    def _made_up(self, feed: Feed, sizes: Sizes, random: np.random.Generator) -> np.ndarray:
        shape, graph = _shape(feed, sizes), self.model.network.graph
        if not feed.id_limit:
            return random.standard_normal(shape, np.float32)
        ids = random.integers(0, feed.id_limit, shape)
        for reader in graph.consumers(feed.label):
            if (padding := getattr(graph[reader].layer, "padding_id", None)) is not None:
                ids[np.arange(shape[-1]) >= random.integers(1, shape[-1] + 1, (*shape[:-1], 1))] = padding
        return ids


def _length_name(feed: Feed) -> str:
    return f"{feed.label}_steps"


def _shape(feed: Feed, sizes: Sizes) -> Shape:
    return (sizes[BATCH], sizes.get(_length_name(feed), feed.shape[0]), *feed.shape[1:])
