"""Generates ids one after another.

The network's last input takes the ids so far, and its output scores the next one. An encoder-decoder has one more
input, before that one, for the source.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from layerwright.compiler.generation import can_be_cached
from layerwright.core.errors import DataError, GraphError
from layerwright.core.shapes import format_shape, power_of_two_above
from layerwright.graph import Graph
from layerwright.network.arrays import Feed
from layerwright.network.network import Network
from layerwright.network.next_logits import CachedReader, WindowReader, padding_id, shapes_of
from layerwright.network.sampling import Sampling

__all__ = ["Sampling", "generate_ids", "stream_ids"]

_MOST_ROWS = 64
_LEAST_SOURCE_STEPS = 16


def stream_ids(
    network: Network,
    prompt: Any,
    sampling: Sampling | None = None,
    *,
    source: Any = None,
    stop: Collection[int] = (),
    banned: Collection[int] = (),
) -> Iterator[int]:
    """The ids that follow a prompt, each as soon as it is chosen. An id in `stop` ends them, and is left out."""
    generation = _Generation(network, [prompt], None if source is None else [source], sampling, stop, banned)
    return (token for _, token in generation.batch([0]))


def generate_ids(
    network: Network,
    prompts: Sequence[Any],
    sampling: Sampling | None = None,
    *,
    sources: Sequence[Any] | None = None,
    stop: Collection[int] = (),
    banned: Collection[int] = (),
    limits: Sequence[int] | None = None,
) -> list[list[int]]:
    """As `stream_ids`, for many prompts in batches. `limits` gives each its own `max_tokens`."""
    generation = _Generation(network, prompts, sources, sampling, stop, banned, limits)
    results: list[list[int]] = [[] for _ in prompts]
    for indices in generation.batches():
        for index, token in generation.batch(indices):
            results[index].append(token)
    return results


def _feeds(graph: Graph, has_source: bool) -> list[Feed]:
    feeds = [Feed(graph, label) for label in graph.inputs]
    if len(feeds) != 1 + has_source or not feeds[-1].id_limit or len(graph.outputs) != 1:
        inputs = "an input for the source, then one" if has_source else "one input,"
        raise GraphError(f"To generate, a network needs {inputs} of ids that go into an embedding, and one output.")
    shape = graph.shape(graph.outputs[0])
    if len(shape) > 2 or shape[-1] > feeds[-1].id_limit:
        raise GraphError(
            f"The output must score the next id, of which the embedding knows {feeds[-1].id_limit}. "
            f"It has the shape {format_shape(shape)}."
        )
    return feeds


def _checked(feed: Feed, sample: Any, name: str) -> np.ndarray:
    if not np.size(sample):
        raise DataError(f"A {name} needs at least one id.")
    return feed.prepare([sample])[0]


class _Generation:
    def __init__(
        self,
        network: Network,
        prompts: Sequence[Any],
        sources: Sequence[Any] | None,
        sampling: Sampling | None,
        stop: Collection[int],
        banned: Collection[int],
        limits: Sequence[int] | None = None,
    ) -> None:
        self.network, self.sampling, self.stop = network, sampling or Sampling(), set(stop)
        graph = network.runtime.graph
        *self.source_feeds, feed = _feeds(graph, sources is not None)
        if any(each is not None and len(each) != len(prompts) for each in (sources, limits)):
            raise DataError("There must be as many sources and limits as prompts.")
        self.prompts: list[list[int]] = [_checked(feed, prompt, "prompt").tolist() for prompt in prompts]
        self.sources = [] if sources is None else [self._padded(self.source_feeds[0], each) for each in sources]
        self.banned = [token for token in banned if 0 <= token < graph.shape(graph.outputs[0])[-1]]
        self.limits = [self.sampling.max_tokens] * len(prompts) if limits is None else list(limits)
        if sources is not None:
            # A decoder that lost its first steps would lose its place in the source, so it stops and doesn't slide.
            room = (feed.shape[0] + 1 - len(prompt) for prompt in self.prompts)
            self.limits = list(map(min, self.limits, room))

    def _padded(self, feed: Feed, source: Any) -> np.ndarray:
        """To one of a few lengths, if the network ignores padding."""
        array, padding = _checked(feed, source, "source"), padding_id(self.network.graph, feed.label)
        if padding is None:
            return array
        length = min(max(power_of_two_above(len(array)), _LEAST_SOURCE_STEPS), feed.shape[0])
        return np.concatenate([array, np.full(max(length - len(array), 0), padding, array.dtype)])

    def batches(self) -> Iterator[list[int]]:
        """Of sequences that are likely to end at about the same time."""
        alike = defaultdict(list)
        for index in sorted(range(len(self.prompts)), key=lambda i: (self.limits[i], len(self.prompts[i]))):
            alike[self.sources[index].shape if self.sources else ()].append(index)
        for indices in alike.values():
            yield from (indices[first : first + _MOST_ROWS] for first in range(0, len(indices), _MOST_ROWS))

    def batch(self, indices: Sequence[int]) -> Iterator[tuple[int, int]]:
        """Each new id, with the index of its prompt."""
        sequences = {row: list(self.prompts[index]) for row, index in enumerate(indices) if self.limits[index] > 0}
        if not sequences:
            return
        ends, seed = [len(self.prompts[index]) + self.limits[index] for index in indices], self.sampling.seed
        # Each sequence has its own draws, which then don't depend on its batch.
        randoms = [np.random.default_rng(None if seed is None else [seed, index]) for index in indices]
        reader = self._reader(indices, max(ends))
        while sequences:
            for row, logits in reader(sequences).items():
                logits[self.banned] = -np.inf
                token = self.sampling.choose(logits, sequences[row], randoms[row])
                sequences[row].append(token)
                if token in self.stop or len(sequences[row]) == ends[row]:
                    del sequences[row]
                if token not in self.stop:
                    yield indices[row], token

    def _reader(self, indices: Sequence[int], longest: int) -> CachedReader | WindowReader:
        runtime, rows = self.network.runtime, power_of_two_above(len(indices))
        sources = {
            feed.label: np.stack([self.sources[index] for index in np.resize(indices, rows)])
            for feed in self.source_feeds
        }
        if (fed := shapes_of(sources)) not in runtime.cacheable:
            runtime.cacheable[fed] = can_be_cached(runtime.graph, runtime.store.layout, fed)
        if runtime.cacheable[fed]:
            return CachedReader(self.network, sources, rows, longest)
        return WindowReader(self.network, sources)
