"""Pooling and its gradient, as maps with one operand for each element of the window."""

from layerwright.backends.cpu.lowering.maps import View, copy, evaluate, fill, fill_words, map_cycles, strides_of
from layerwright.backends.cpu.lowering.patches import Patches, upright
from layerwright.backends.cpu.lowering.sink import BLOCK_WORDS, Rows, Sink
from layerwright.backends.cpu.program import Part, Program, split
from layerwright.core.shapes import Shape
from layerwright.ops.spatial import Pool, PoolGradient
from layerwright.ops.tensor import Call


def lower_pool(program: Program, call: Call) -> None:
    sink = Sink(program, call)
    pool, (images,) = sink.core.operation, sink.core.inputs
    assert isinstance(pool, Pool)
    patches = Patches.of(program.address(images), pool.window, images.shape, sink.result.shape).filled(pool.fill)
    parts = patches.split(
        program.parts(sink.cycles + map_cycles(program, sink.result.size, [pool.formula], len(patches.taps)))
    )
    for task, part in program.tasks(parts, reads=call.inputs, writes=sink.writes(len(parts))):
        sink.start(task)
        for staged in patches.staged(program, part, max(BLOCK_WORDS // sink.width, 1)):
            block = sink.block(staged.rows, Part(0, sink.width))
            evaluate(program, block.shape, [pool.formula], patches.tap_views(staged), [block.view])
            sink.deliver(block)
    sink.finish()


def lower_pool_gradient(program: Program, call: Call) -> None:
    sink = Sink(program, call)
    operation, (images, upstream) = sink.core.operation, sink.core.inputs
    assert isinstance(operation, PoolGradient)
    pool, count = operation.pool, len(operation.pool.window.taps)
    window, (image, pooled) = upright(pool.window, images.shape, upstream.shape)
    formulas = pool.tap_gradients()
    padded: Shape = (*window.padded(image), image[3])
    is_padded = padded != image[1:]
    tiles = window.stride == window.size and all(pooled[1 + i] * window.size[i] == image[1 + i] for i in (0, 1))
    if tiles and not is_padded:
        # Each line of windows is then an image of its own, small enough to stay in the first-level cache.
        image, pooled = (image[0] * pooled[1], window.size[0], *image[2:]), (pooled[0] * pooled[1], 1, *pooled[2:])
        padded = image[1:]
    pixels, padded_words = image[1] * image[2], padded[0] * padded[1] * padded[2]
    pitch = (padded_words, padded[1] * padded[2], padded[2], 1)

    def windows(first: View) -> list[View]:
        strides = (pitch[0], window.stride[0] * pitch[1], window.stride[1] * pitch[2], 1)
        return [
            View(first.address + down * pitch[1] + across * pitch[2], strides, first.mode)
            for down, across in window.taps
        ]

    def inside(view: View) -> View:
        return view.moved(1, window.before[0]).moved(2, window.before[1])

    parts = split(image[0], program.parts(sink.cycles + map_cycles(program, upstream.size, formulas, 2 * count)))
    for task, part in program.tasks(parts, reads=call.inputs, writes=sink.writes(len(parts))):
        sink.start(task)
        for some in program.blocks(part, BLOCK_WORDS // padded_words):
            shape = (some.extent, *image[1:])
            block = sink.block(Rows.of(Part(some.start * pixels, some.extent * pixels)), Part(0, sink.width))
            source = View(program.address(images), strides_of(image)).moved(0, some.start)
            result = View(block.address, pitch, "store" if tiles and not is_padded else "sum")
            if is_padded:
                staging, result = (
                    View(program.scratch(some.extent * padded_words), pitch, mode) for mode in ("store", "sum")
                )
                fill(program, (some.extent, *padded), staging, pool.fill)
                copy(program, shape, source, inside(staging))
                source = staging
            if result.mode == "sum":
                fill_words(program, result.address, some.extent * padded_words)
            gradient = View(program.address(upstream), strides_of(pooled)).moved(0, some.start)
            evaluate(program, (some.extent, *pooled[1:]), formulas, [*windows(source), gradient], windows(result))
            if is_padded:
                copy(program, shape, inside(result), View(block.address, strides_of(shape)))
            sink.deliver(block)
    sink.finish()
