"""Arrays that have been checked against a network and its losses."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from layerwright.compiler.requests import FedShapes, input_buffer, output_buffer, trace_for
from layerwright.core.errors import DataError
from layerwright.losses import Loss
from layerwright.network.arrays import Feed, by_label, numbers, require_finite, require_same_length, to_host
from layerwright.network.runtime import Runtime


class Dataset:
    def __init__(self, runtime: Runtime, x: Any, y: Any, losses: Sequence[Loss], name: str = "") -> None:
        graph = runtime.graph
        feeds = [Feed(graph, label) for label in graph.inputs]
        self.inputs = [
            feed.prepare(to_host(data)) for feed, data in zip(feeds, by_label(x, graph.inputs, "inputs"), strict=True)
        ]
        self.fed: FedShapes = tuple(
            (feed.label, array.shape[1:]) for feed, array in zip(feeds, self.inputs, strict=True)
        )
        declared = all(feed.shape == array.shape[1:] for feed, array in zip(feeds, self.inputs, strict=True))
        traced = graph.analysis if declared else trace_for(graph, runtime.store.layout, self.fed, 1)
        self.output_shapes = [traced.info[label].shape for label in graph.outputs]
        targets = [numbers(to_host(data), f"{name}y") for data in by_label(y, graph.outputs, "outputs")]
        require_same_length([*self.inputs, *targets])
        self.rows = len(self.inputs[0])
        if not self.rows:
            raise DataError(f"{name}x has no rows.")
        for array in self.inputs:
            require_finite(array, f"{name}x")
        with np.errstate(over="ignore"):
            for array in targets:
                require_finite(array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array, f"{name}y")
        self.targets = [loss.targets(targets[i], self.output_shapes[i]) for i, loss in enumerate(losses)]
        self.target_kinds = tuple((array.shape[1:], array.dtype.name) for array in self.targets)
        names = [*map(input_buffer, graph.inputs), *map(output_buffer, range(len(targets)))]
        self.buffers = {
            name: np.require(array, None, ["C", "A"])
            for name, array in zip(names, [*self.inputs, *self.targets], strict=True)
        }
        self.resident = runtime.backend.dataset(self.buffers)

    def checksum(self) -> list[int]:
        return [zlib.crc32(array.data) for array in self.buffers.values()]

    def batches(self, size: int, even_out: bool = False) -> list[tuple[int, int]]:
        """(rows, how many such batches). `even_out` shares a small last batch with the one before it."""
        size = min(size, self.rows)
        whole, rest = divmod(self.rows, size)
        if even_out and 0 < rest < size / 2:
            runs = [(size, whole - 1), ((size + rest + 1) // 2, 1), ((size + rest) // 2, 1)]
        else:
            runs = [(size, whole), (rest, 1)]
        return [run for run in runs if min(run)]
