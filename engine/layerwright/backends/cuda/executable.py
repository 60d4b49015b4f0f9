"""Replays a program as captured graphs, several steps to a launch when steps are short.

A graph's addresses are fixed, so whatever changes from step to step passes through windows of GPU memory that hold
one launch's worth: inputs, rows, the learning rate and the dropout seed go in, and outputs and losses come out.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from layerwright.backends.cuda import gpu
from layerwright.backends.cuda.library import PreparedProduct
from layerwright.backends.cuda.program import THREADS, Launch, LibraryProduct, Program
from layerwright.compiler.plan import CONSTANTS, Place
from layerwright.compiler.requests import ROWS

LIBRARY_WORKSPACE = "library_workspace"
_MOST_GRAPHS = 16


class _Uploader:
    """Feeds a data set that stays in host memory. One half of its buffers fills while the other is trained on."""

    def __init__(self, row_bytes: int, rows: int) -> None:
        self.queue, self.half_bytes, self.row_bytes = gpu.Queue(), rows * row_bytes, row_bytes
        self.host, self.device = gpu.pinned(2 * self.half_bytes), gpu.zeros(2 * self.half_bytes)

    def upload(self, dataset: np.ndarray, rows: np.ndarray, half: int) -> None:
        staged = self.host[half * self.half_bytes :][: len(rows) * self.row_bytes]
        np.take(dataset, rows, 0, staged.view(dataset.dtype).reshape(len(rows), *dataset.shape[1:]), "clip")
        self.queue.copy(gpu.address(staged), gpu.address(self.device) + half * self.half_bytes, staged.nbytes)


class Executable:
    def __init__(self, program: Program, steps_per_launch: int, queue: gpu.Queue) -> None:
        self.program, self.steps_per_launch, self.queue = program, steps_per_launch, queue
        plan, module = program.plan, gpu.compiled(program.source)
        self._functions = {name: module.get_function(name) for name in program.kernels.values()}
        self._products = {each: PreparedProduct(each) for each in program.work if isinstance(each, LibraryProduct)}
        self._written = {plan.places[tensor].buffer for call in plan.calls for tensor in call.outputs}
        self._step_bytes = plan.step_bytes
        self._datasets = {
            place.buffer: tensor.nbytes for tensor, place in plan.places.items() if tensor.role == "dataset"
        }
        self._own = {name: gpu.zeros(size * steps_per_launch) for name, size in self._step_bytes.items()}
        self._own[CONSTANTS], constants = gpu.zeros(plan.constant_bytes), plan.constant_memory()
        queue.copy(gpu.address(constants), gpu.address(self._own[CONSTANTS]), constants.nbytes)
        queue.stream.synchronize()
        self._uploaders: dict[str, _Uploader] = {}
        self._graphs: dict[tuple[Any, ...], Any] = {}

    def _enqueue(self, addresses: Mapping[str, int], steps: int) -> None:
        for step in range(steps):

            def at(place: Place, step: int = step) -> int:
                return addresses[place.buffer] + place.offset + step * place.step_bytes

            for work in self.program.work:
                if isinstance(work, Launch):
                    self._functions[work.kernel](
                        (work.blocks,), (THREADS,), tuple(np.uint64(at(each)) for each in work.places)
                    )
                else:
                    left, right, result = (at(each.place) for each in (work.left, work.right, work.result))
                    self._products[work].enqueue(
                        left, right, result, addresses[LIBRARY_WORKSPACE], self.queue.stream.ptr
                    )

    def _graph(self, addresses: Mapping[str, int], steps: int) -> Any:
        key = (steps, *addresses.items())
        if key not in self._graphs:
            if len(self._graphs) >= _MOST_GRAPHS:
                del self._graphs[next(iter(self._graphs))]
            self._graphs[key] = self.queue.captured(lambda: self._enqueue(addresses, steps))
        return self._graphs[key]

    def run(self, fixed: Mapping[str, int], buffers: Mapping[str, Any], steps: int) -> None:
        if not steps:
            return
        queue, batch = self.queue, self._step_bytes.get(ROWS, 0) // 4
        # All of a step's data sets are read through the same rows, so if one is in host memory, all are fed from there.
        streamed = {name: buffers[name] for name in self._datasets if isinstance(buffers[name], np.ndarray)}
        assert len(streamed) in (0, len(self._datasets))
        for name in streamed.keys() - self._uploaders.keys():
            self._uploaders[name] = _Uploader(self._datasets[name], batch * self.steps_per_launch)
        memory = {**buffers, **{name: self._uploaders[name].device for name in streamed}, **self._own}
        addresses = {
            **fixed,
            **{name: gpu.address(each) for name, each in memory.items() if not isinstance(each, np.ndarray)},
        }
        queue.wait_for()
        whole, rest = divmod(steps, self.steps_per_launch)
        first, pending = 0, None
        powers = [1 << bit for bit in range(rest.bit_length()) if rest >> bit & 1]
        for number, count in enumerate([self.steps_per_launch] * whole + powers):
            sources = {name: gpu.address(buffers[name]) + first * size for name, size in self._step_bytes.items()}
            for name, dataset in streamed.items():
                self._uploaders[name].upload(
                    dataset, buffers[ROWS][first * batch : (first + count) * batch], number % 2
                )
                queue.wait_for(self._uploaders[name].queue)
            if streamed:
                rows = np.arange(count * batch, dtype=np.int32) + number % 2 * batch * self.steps_per_launch
                sources[ROWS] = gpu.address(rows)
            if pending:
                self._exchange(*pending, outputs=True)
                if streamed:
                    queue.stream.synchronize()
            self._exchange(sources, count, outputs=False)
            self._graph(addresses, count).launch(queue.stream)
            first, pending = first + count, (sources, count)
        if pending:
            self._exchange(*pending, outputs=True)
        queue.stream.synchronize()

    def _exchange(self, theirs: Mapping[str, int], steps: int, outputs: bool) -> None:
        for name, size in self._step_bytes.items():
            if (name in self._written) == outputs:
                ends = (gpu.address(self._own[name]), theirs[name])
                self.queue.copy(*(ends if outputs else ends[::-1]), steps * size)
