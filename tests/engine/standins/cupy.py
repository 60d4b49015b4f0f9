"""The part of CuPy that the back end uses.

Work waits in its stream until something makes it run, so missing synchronisation gives wrong results. A capture
records arguments by value, and forbids allocating, copying and waiting. Memory has guard bytes on both sides.
"""

import ctypes
import weakref
from types import SimpleNamespace

import numpy as np

from layerwright.core.memory import aligned_zeros
from tests.engine.standins.kernels import Module

GUARD = 512
state, streams = SimpleNamespace(), weakref.WeakValueDictionary()


def reset(capability=(9, 0), memory=2**33):
    state.capability, state.memory, state.capturing, state.current = capability, memory, None, [Stream()]
    state.allocations, state.pinned = weakref.WeakValueDictionary(), weakref.WeakValueDictionary()
    state.graph_launches = state.bytes_to_host = state.bytes_to_gpu = 0


def _block_at(blocks, address, nbytes):
    return next(
        (block for start, block in list(blocks.items()) if start <= address <= start + block.nbytes - nbytes), None
    )


def require_device_memory(address, nbytes=0):
    assert _block_at(state.allocations, address, nbytes) is not None, "not GPU memory, or no longer"


def check_guards():
    for block in list(state.allocations.values()):
        assert (block.whole[:GUARD] == 0xFF).all() and (block.whole[-GUARD:] == 0xFF).all()


class _Block(np.ndarray):
    pass


def _free_bytes():
    return state.memory - sum(block.nbytes for block in list(state.allocations.values()))


class ndarray:
    __cuda_array_interface__ = None

    def __init__(self, host, block):
        self._host, self._block, self.data = host, block, SimpleNamespace(ptr=host.ctypes.data)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __getattr__(self, name):
        if name not in ("shape", "dtype", "ndim", "size", "nbytes", "min", "max"):
            raise AttributeError(name)
        return getattr(self._host, name)

    @property
    def flags(self):
        return SimpleNamespace(c_contiguous=self._host.flags.c_contiguous)

    def __len__(self):
        return len(self._host)

    def __getitem__(self, key):
        return ndarray(self._host[key], self._block)

    def __setitem__(self, key, value):
        self._host[key] = value._host


def empty(shape, dtype):
    assert state.capturing is None, "allocation during capture"
    nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if nbytes > _free_bytes():
        raise MemoryError("Out of memory allocating")
    whole = aligned_zeros(nbytes + 2 * GUARD)
    whole[:] = 0xFF
    block = whole[GUARD : GUARD + nbytes].view(_Block)
    block.whole = whole
    state.allocations[whole.ctypes.data + GUARD] = block
    return ndarray(whole[GUARD : GUARD + nbytes].view(dtype).reshape(shape), block)


def zeros(shape, dtype):
    array = empty(shape, dtype)
    state.current[-1].enqueue(lambda: array._host.fill(0))
    return array


def asarray(values, dtype=None):
    if isinstance(values, ndarray) and dtype is None:
        return values
    host = np.asarray(getattr(values, "_host", values), dtype)
    array = empty(host.shape, host.dtype)
    array._host[...] = host
    return array


def ascontiguousarray(array, dtype):
    return array if array.dtype == dtype and array.flags.c_contiguous else asarray(array, dtype)


def asnumpy(array):
    return array._host.copy()


def resize(array, shape):
    return asarray(np.resize(array._host, shape))


def may_share_memory(a, b):
    return np.may_share_memory(a._host, b._host)


class Stream:
    def __init__(self, non_blocking=False):
        self.ptr, self.waiting, self.done = id(self), [], 0
        streams[self.ptr] = self

    def __enter__(self):
        state.current.append(self)

    def __exit__(self, *_):
        state.current.pop()

    def enqueue(self, work):
        assert state.capturing is None or state.capturing[0] is self, "work on another stream during capture"
        (state.capturing[1] if state.capturing else self.waiting).append(work)

    def _run_until(self, position):
        while self.done < position:
            self.done += 1
            self.waiting.pop(0)()

    def synchronize(self):
        assert state.capturing is None, "waiting during capture"
        self._run_until(self.done + len(self.waiting))

    def record(self):
        position = self.done + len(self.waiting)
        return lambda: self._run_until(position)

    def wait_event(self, event):
        self.enqueue(event)

    def begin_capture(self):
        state.capturing = (self, [])

    def end_capture(self):
        (_, recorded), state.capturing = state.capturing, None

        def launch(stream):
            state.graph_launches += 1
            stream.waiting += recorded

        return SimpleNamespace(launch=launch)


class RawModule:
    def __init__(self, code, options):
        self._module = Module(code)

    def get_function(self, name):
        def launch(grid, block, arguments):
            assert block == (256,) and 0 < grid[0] < 2**31 and all(type(each) is np.uint64 for each in arguments)
            pointers = list(map(int, arguments))

            def run():
                for pointer in pointers:
                    require_device_memory(pointer)
                self._module.run(name, grid[0], pointers)

            state.current[-1].enqueue(run)

        return launch


def _memcpy_async(destination, source, nbytes, kind, stream_pointer):
    """As in CUDA: pageable memory is read at once, and written before the call returns; pinned memory is neither."""
    assert state.capturing is None and kind == 4
    stream, (from_gpu, to_gpu) = (
        streams[stream_pointer],
        (_block_at(state.allocations, each, nbytes) is not None for each in (source, destination)),
    )
    assert from_gpu or to_gpu
    state.bytes_to_gpu += nbytes * (not from_gpu)
    state.bytes_to_host += nbytes * (not to_gpu)
    if not from_gpu and _block_at(state.pinned, source, nbytes) is None:
        source = ctypes.string_at(source, nbytes)
    stream.enqueue(lambda: ctypes.memmove(destination, source, nbytes))
    if not to_gpu:
        stream.synchronize()


def _pinned(nbytes):
    memory = np.empty(nbytes, np.uint8)
    state.pinned[memory.ctypes.data] = memory
    return memory


def get_default_memory_pool():
    return SimpleNamespace(free_bytes=lambda: 0)


def _properties(index):
    return {
        "name": b"Stand-in",
        "totalGlobalMem": state.memory,
        "major": state.capability[0],
        "minor": state.capability[1],
    }


cuda = SimpleNamespace(
    Stream=Stream,
    get_current_stream=lambda: state.current[-1],
    alloc_pinned_memory=_pinned,
    runtime=SimpleNamespace(
        getDeviceCount=lambda: 1,
        getDeviceProperties=_properties,
        memGetInfo=lambda: (_free_bytes(), state.memory),
        memcpyAsync=_memcpy_async,
        memcpyDefault=4,
    ),
)
