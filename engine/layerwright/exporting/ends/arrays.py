"""Networks on arrays: bare ones, whose inputs and outputs go by their layers' labels, and those of the generic task."""

from collections.abc import Sequence

import numpy as np

from layerwright import ops
from layerwright.core.shapes import Shape
from layerwright.exporting.computation import BATCH, TRIED_BATCHES, Ends, Input, Output, Run, Sizes, Trial
from layerwright.exporting.ends.columns import flag
from layerwright.exporting.ends.labels import lead
from layerwright.network.arrays import Feed, by_label
from layerwright.ops import Tensor

_TRIED_LENGTHS = (160, 1, 5)
"""One for each of the tried batch sizes."""


class ArrayEnds(Ends):
    """A sequence of ids may be shorter than the network's input."""

    logits = False

    @property
    def feeds(self) -> dict[str, Feed]:
        """By the names of the export's inputs."""
        graph = self.model.network.graph
        return {name: Feed(graph, label) for name, label in zip(self.names, graph.inputs, strict=True)}

    @property
    def names(self) -> Sequence[str]:
        return self.model.network.graph.inputs

    @property
    def lengths(self) -> Sizes:
        sequences = {name: feed for name, feed in self.feeds.items() if feed.id_limit and len(feed.shape) == 1}
        return {_length_name(name): feed.shape[0] for name, feed in sequences.items()}

    def outputs(self, results: list[Tensor]) -> list[Output]:
        return list(map(Output, self.model.network.graph.outputs, results))

    def trial(self, inputs: dict[str, np.ndarray], results: list[np.ndarray]) -> Trial:
        return Trial(inputs, results)

    def describe(self, run: Run, sizes: Sizes) -> tuple[Sequence[Input], Sequence[Output]]:
        inputs = [
            Input(name, Tensor(_shape(name, feed, sizes), "int32", "input"), "ids")
            if feed.id_limit
            else Input(name, Tensor(_shape(name, feed, sizes), role="input"), "array")
            for name, feed in self.feeds.items()
        ]
        return inputs, self.outputs(run(*(each.tensor for each in inputs), logits=self.logits))

    def trials(self, varying: bool) -> list[Trial]:
        network, random, trials = self.model.network, np.random.default_rng(0), []
        for batch, most in zip(TRIED_BATCHES, _TRIED_LENGTHS, strict=True):
            # Each sequence has a length of its own, so that none can stand in for another.
            sizes = {name: min(size, most + index) for index, (name, size) in enumerate(self.lengths.items())}
            sizes = {BATCH: batch, **(sizes if varying else self.lengths)}
            inputs = {name: self._made_up(feed, _shape(name, feed, sizes), random) for name, feed in self.feeds.items()}
            results = network.predict(dict(zip(network.graph.inputs, inputs.values(), strict=True)), logits=self.logits)
            trials.append(self.trial(inputs, by_label(results, network.graph.outputs, "outputs")))
        return trials

    def _made_up(self, feed: Feed, shape: Shape, random: np.random.Generator) -> np.ndarray:
        if not feed.id_limit:
            return random.standard_normal(shape, np.float32)
        ids, graph = random.integers(0, feed.id_limit, shape), self.model.network.graph
        for reader in graph.consumers(feed.label):
            if (padding := getattr(graph[reader].layer, "padding_id", None)) is not None:
                ids[np.arange(shape[-1]) >= random.integers(1, shape[-1] + 1, (*shape[:-1], 1))] = padding
        return ids


class GenericEnds(ArrayEnds):
    @property
    def logits(self) -> bool:  # type: ignore[override]
        return self.fitted.targets[0].meaning != "numbers"

    @property
    def names(self) -> Sequence[str]:
        return [each.name for each in self.fitted.inputs]

    @property
    def lengths(self) -> Sizes:
        return {}

    def outputs(self, results: list[Tensor]) -> list[Output]:
        targets, outputs = self.fitted.targets, []
        for target, result in zip(targets, results, strict=True):
            names = [name + f"_{target.name}" * (len(targets) > 1) for name in ("prediction", "probability")]
            if target.meaning == "labels":
                outputs += [Output(names[0], result, "label"), Output(names[1], ops.activate(result, "softmax"))]
                continue
            values = ops.reshape(result, (result.shape[0], *target.shape))
            if target.meaning == "flags":
                flags = ops.apply(lambda logit: flag(logit > 0), values)
                outputs += [Output(names[0], flags, "whole"), Output(names[1], ops.sigmoid(values))]
            else:
                outputs.append(Output(names[0], values))
        return outputs

    def trial(self, inputs: dict[str, np.ndarray], results: list[np.ndarray]) -> Trial:
        expected, margins = [], []
        for target, result in zip(self.fitted.targets, results, strict=True):
            decoded = target.decode(result)
            expected += decoded.values()
            if target.meaning != "numbers":
                chances = decoded["probability"]
                margin = lead(chances) if target.meaning == "labels" else np.abs(2 * chances - 1)
                margins.append(margin.reshape(len(margin), -1).min(axis=1))
        return Trial(inputs, expected, np.min(margins, axis=0) if margins else None)


def _length_name(name: str) -> str:
    return f"{name.removesuffix('_ids')}_steps"


def _shape(name: str, feed: Feed, sizes: Sizes) -> Shape:
    return (sizes[BATCH], sizes.get(_length_name(name), feed.shape[0]), *feed.shape[1:])
