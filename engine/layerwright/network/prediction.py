"""Prediction on arrays of any length, through a few plans."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from layerwright.compiler.requests import FedShapes, Prediction, input_buffer, output_buffer, trace_for
from layerwright.core.errors import DataError
from layerwright.core.shapes import Shape, power_of_two_below, round_up
from layerwright.network.arrays import Feed, array_module, by_label, require_same_length
from layerwright.network.capacity import require_room
from layerwright.network.runtime import Runnable, Runtime
from layerwright.ops.tensor import calls_behind

_CACHE_BYTES = 2**19
_LEAST_ROWS_APART, _LEAST_FLOPS_APART = 32, 2e6
_MOST_ROWS = 256
_MOST_SHAPES, _MOST_ROUTES = 64, 16
_GPU_BYTES, _MOST_GPU_ROWS = 2**28, 8192


def bucket(rows: int) -> int:
    """Rounds up to three significant bits, which bounds both the number of plans and the wasted rows."""
    return round_up(rows, 1 << max(rows.bit_length() - 3, 0))


class _Shaped:
    """What follows from the shapes of the samples."""

    def __init__(self, runtime: Runtime, fed: FedShapes, outputs: Sequence[str]) -> None:
        traced = trace_for(runtime.graph, runtime.store.layout, fed, 1)
        results = [traced.results[label] for label in outputs]
        self.fed, self.results = fed, [(tensor.shape[1:], np.dtype(tensor.dtype)) for tensor in results]
        tensors = [*results, *(tensor for call in calls_behind(results) for tensor in (*call.inputs, *call.outputs))]
        given = {input_buffer(label) for label, _ in fed}
        if missing := [each.name for each in tensors if each.role == "input" and each.name not in given]:
            raise DataError(f"The result also depends on the input {missing[0].removeprefix(input_buffer(''))}.")
        # Few enough rows that activations stay in cache, and enough to repay reading the weights.
        on_cpu, parameters = runtime.placement.device == "cpu", runtime.graph.parameter_count
        room, most = (max(_CACHE_BYTES, 4 * parameters), _MOST_ROWS) if on_cpu else (_GPU_BYTES, _MOST_GPU_ROWS)
        largest = max(tensor.nbytes for tensor in tensors if tensor.role in ("temporary", "input"))
        self._rows, self._threads = (
            min(most, power_of_two_below(room // largest)),
            runtime.placement.threads if on_cpu else 1,
        )
        self._flops = sum(info.flops for info in traced.info.values())

    def chunks(self, count: int) -> tuple[int, bool]:
        """The rows of one step, and whether each thread is to take whole steps."""
        rows = min(self._rows, power_of_two_below(count // self._threads))
        apart = (
            rows >= min(self._rows, _LEAST_ROWS_APART)
            and count >= rows * self._threads > rows
            and count * self._flops >= _LEAST_FLOPS_APART
        )
        return (
            (rows, True)
            if apart
            else (min(self._rows * self._threads, _MOST_ROWS) if self._threads > 1 else self._rows, False)
        )


class Predictor:
    """Computes some layers' results from data for some others."""

    def __init__(self, runtime: Runtime, inputs: Sequence[str], outputs: Sequence[str], logits: bool) -> None:
        self.runtime, self.inputs, self.outputs, self.logits = runtime, tuple(inputs), tuple(outputs), logits
        self.feeds = [Feed(runtime.graph, label) for label in inputs]
        self.buffer_names = [*map(input_buffer, inputs), *map(output_buffer, range(len(outputs)))]
        self._shaped: dict[tuple[Any, ...], _Shaped] = {}
        self._routes: dict[tuple[Any, ...], tuple[Runnable, int, Shape, np.dtype]] = {}

    def shaped(self, shapes: tuple[Any, ...]) -> _Shaped:
        found = self._shaped.get(shapes)
        if found is None:
            if len(self._shaped) >= _MOST_SHAPES:
                self._shaped.clear()
            found = self._shaped[shapes] = _Shaped(
                self.runtime, tuple(zip(self.inputs, shapes, strict=True)), self.outputs
            )
        return found

    def __call__(self, data: Any, out: Any, batch_size: int | None) -> Any:
        if (
            type(data) is np.ndarray
            and out is None
            and (route := self._routes.get((data.shape, data.dtype, batch_size)))
        ):
            flags = data.flags
            if flags.c_contiguous and flags.aligned:
                return self._again(data, *route)
        arrays = [
            feed.prepare(each) for feed, each in zip(self.feeds, by_label(data, self.inputs, "inputs"), strict=True)
        ]
        require_same_length(arrays)
        module = array_module(arrays[0])
        if self.runtime.placement.device == "cpu" and any(array_module(array) is not np for array in arrays):
            raise DataError("The data is on the GPU and the network on the CPU. Compile it for cuda, or pass x.get().")
        shaped, count = self.shaped(tuple(array.shape[1:] for array in arrays)), len(arrays[0])
        if out is None:
            results = [module.empty((count, *shape), dtype) for shape, dtype in shaped.results]
        else:
            results = self._checked(by_label(out, self.outputs, "outputs"), shaped, arrays)
        rows, apart = (batch_size, False) if batch_size else shaped.chunks(count)
        rows = count if 0 < count == min(bucket(count), rows) else rows
        steps, rest = divmod(count, rows)
        if steps:
            plan = self._run(shaped, rows, [*arrays, *results], steps, apart)
            if not rest and arrays[0] is data and module is np and len(results) == 1:
                if len(self._routes) >= _MOST_ROUTES:
                    self._routes.clear()
                self._routes[data.shape, data.dtype, batch_size] = (plan, steps, results[0].shape, results[0].dtype)
        if rest:
            tails, padded = [array[-rest:] for array in (*arrays, *results)], min(bucket(rest), rows)
            staged = [array_module(tail).resize(tail, (padded, *tail.shape[1:])) for tail in tails]
            self._run(shaped, padded, staged, 1, apart=False)
            for tail, result in zip(tails[len(arrays) :], staged[len(arrays) :], strict=True):
                tail[...] = result[:rest]
        return results[0] if len(results) == 1 else dict(zip(self.outputs, results, strict=True))

    def _again(self, data: np.ndarray, plan: Runnable, steps: int, shape: Shape, dtype: np.dtype) -> np.ndarray:
        """For an array like one before, since checking and planning cost more than a small network does."""
        if self.feeds[0].id_limit:
            self.feeds[0].check_ids(data)
        result, (given, taken) = np.empty(shape, dtype), self.buffer_names
        self.runtime.run(plan, {given: data, taken: result}, steps)
        return result

    def _run(self, shaped: _Shaped, rows: int, arrays: Sequence[np.ndarray], steps: int, apart: bool) -> Runnable:
        def plan_for(batch: int) -> Runnable:
            return self.runtime.plan(Prediction(batch, shaped.fed, self.outputs, self.logits, apart))

        plan = plan_for(rows)
        if not plan.lowered.is_loaded:
            require_room(self.runtime, lambda batch: plan_for(batch).lowered.nbytes, rows, "Prediction")
        self.runtime.run(plan, dict(zip(self.buffer_names, arrays, strict=True)), steps)
        return plan

    @staticmethod
    def _checked(results: list[Any], shaped: _Shaped, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        module = array_module(arrays[0])
        for index, (result, (shape, dtype)) in enumerate(zip(results, shaped.results, strict=True)):
            wanted = (len(arrays[0]), *shape)
            suits = isinstance(result, module.ndarray) and (result.shape, result.dtype) == (wanted, dtype)
            if not (suits and getattr(result.flags, "carray", result.flags.c_contiguous)):
                raise DataError(
                    f"out must be a writable, contiguous {dtype} array of shape {wanted}, on the inputs' device."
                )
            others = (other for other in (*arrays, *results[:index]) if array_module(other) is module)
            if any(module.may_share_memory(result, other) for other in others):
                raise DataError("out must not share memory with the inputs or another output.")
        return results
