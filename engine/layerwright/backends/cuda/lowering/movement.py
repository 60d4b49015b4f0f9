"""Operations in which each thread finds its own element: rearrangements, look-ups and pooling."""

from math import prod

from layerwright.backends.cuda.lowering.maps import Sink
from layerwright.backends.cuda.lowering.weights import weight_reader
from layerwright.backends.cuda.program import Kernel, Program
from layerwright.backends.cuda.translate import coordinate, evaluate, literal, strided_offset
from layerwright.core.shapes import Shape
from layerwright.ops.layout import Concatenate, Pad, Permute, Slice
from layerwright.ops.spatial import Pool, PoolGradient
from layerwright.ops.tensor import Call, Tensor


def _strides(shape: Shape) -> list[int]:
    return [prod(shape[axis + 1 :]) for axis in range(len(shape))]


def lower_permute(program: Program, call: Call) -> None:
    assert isinstance(call.operation, Permute)
    kernel, (source,), (result,) = Kernel(program), call.inputs, call.outputs
    offset = strided_offset("i", result.shape, [_strides(source.shape)[axis] for axis in call.operation.order])
    Sink(program, call).for_each(kernel, f"auto value = {kernel.array(source)}[{offset}];")


def _shifted(kernel: Kernel, source: Tensor, result: Tensor, axis: int, shift: int) -> str:
    """The source's element at the result's position `i`, moved along one axis."""
    strides = _strides(source.shape)
    return f"{kernel.array(source)}[{strided_offset('i', result.shape, strides)} + {shift * strides[axis] % 2**32}u]"


def lower_slice(program: Program, call: Call) -> None:
    assert isinstance(call.operation, Slice)
    kernel = Kernel(program)
    value = _shifted(kernel, call.inputs[0], call.outputs[0], call.operation.axis, call.operation.start)
    Sink(program, call).for_each(kernel, f"auto value = {value};")


def lower_pieces(program: Program, call: Call) -> None:
    """The inputs side by side, with zeros wherever there is none."""
    assert isinstance(call.operation, Pad | Concatenate)
    kernel, axis, start, choices = Kernel(program), call.operation.axis, getattr(call.operation, "start", 0), []
    for piece in call.inputs:
        choices.append(
            f"at - {start}u < {piece.shape[axis]}u ? {_shifted(kernel, piece, call.outputs[0], axis, -start)} :"
        )
        start += piece.shape[axis]
    Sink(program, call).for_each(
        kernel, f"u32 at = {coordinate('i', call.outputs[0].shape, axis)};\nauto value = {' '.join(choices)} 0;"
    )


def lower_append(program: Program, call: Call) -> None:
    kernel, (new, numbers), (cache,) = Kernel(program), call.inputs, call.outputs
    width = new.size // numbers.size
    row = f"i / {numbers.shape[1] * width}u * {cache.shape[1]}u + {kernel.array(numbers)}[i / {width}u]"
    kernel.for_each(new.size, f"{kernel.array(cache)}[({row}) * {width}u + i % {width}u] = {kernel.array(new)}[i];")


def lower_gather(program: Program, call: Call) -> None:
    kernel, (table, ids) = Kernel(program), call.inputs
    width = call.outputs[0].size // ids.size
    row = f"{kernel.array(ids)}[i / {width}u]"
    if table.role != "dataset":
        row = f"min(max({row}, 0), {table.shape[0] - 1})"
    if table.encoding is None:
        code = f"auto value = {kernel.array(table)}[(long long){row} * {width} + i % {width}u];"
    else:
        code = f"auto weight = {weight_reader(kernel, table)};\nfloat value = weight({row}, i % {width}u);"
    Sink(program, call).for_each(kernel, code)


def lower_decode(program: Program, call: Call) -> None:
    kernel, encoding = Kernel(program), call.inputs[0].encoding
    assert encoding is not None
    place = ", ".join([f"i / {encoding.depth}u", f"i % {encoding.depth}u"][:: 1 if encoding.channels_first else -1])
    Sink(program, call).for_each(
        kernel, f"auto weight = {weight_reader(kernel, call.inputs[0])};\nfloat value = weight({place});"
    )


def lower_scatter_add(program: Program, call: Call) -> None:
    """The warp of an id's first occurrence adds up all its rows in order, which atomic additions would not."""
    sink = Sink(program, call)
    (rows, ids), size = sink.core.inputs, prod(sink.shape)
    width, sums, kernel = rows.size // ids.size, program.scratch(size), Kernel(program)
    kernel.for_each(size, f"{kernel.array(sums)}[i] = 0.0f;")
    kernel = Kernel(program)
    kernel.for_each_row(
        ids.size,
        f"""u32 id = {kernel.array(ids)}[row];
bool is_first = id < {sink.shape[0]}u;
for (u32 first = 0; first < {ids.size}u && is_first; first += 32) {{
    bool same = first + LANE < {ids.size}u && (u32){kernel.array(ids)}[first + LANE] == id;
    u32 matches = __ballot_sync(0xFFFFFFFFu, same);
    for (; matches && is_first; matches &= matches - 1) {{
        u32 match = first + __ffs(matches) - 1;
        is_first = match >= row;
        for (u32 column = LANE; column < {width}u && is_first; column += 32)
            {kernel.array(sums)}[id * {width}u + column] += {kernel.array(rows)}[match * {width}u + column];
    }}
}}""",
    )
    kernel = Kernel(program)
    sink.for_each(kernel, f"float value = {kernel.array(sums)}[i];")


def _window(kernel: Kernel, pool: Pool, images: Tensor, shape: Shape) -> tuple[str, list[str]]:
    """Code that places element `i`, and the elements of the window whose result is at (y, x)."""
    _, height, width, channels = images.shape
    down, across = (
        f"{name} * {pool.window.stride[axis]} - {pool.window.before[axis]}" for axis, name in enumerate("yx")
    )
    code = f"""u32 image = {coordinate("i", shape, 0)}, channel = i % {channels}u;
auto pixel = [&](int y, int x) {{
    bool inside = y >= 0 && y < {height} && x >= 0 && x < {width};
    u32 index = ((image * {height}u + y) * {width}u + x) * {channels}u + channel;
    return inside ? {kernel.array(images)}[index] : {literal(pool.fill)};
}};
"""
    return code, [f"pixel({down} + {dy}, {across} + {dx})" for dy, dx in pool.window.taps]


def lower_pool(program: Program, call: Call) -> None:
    sink, kernel = Sink(program, call), Kernel(program)
    pool = sink.core.operation
    assert isinstance(pool, Pool)
    code, taps = _window(kernel, pool, sink.core.inputs[0], sink.shape)
    code += f"int y = {coordinate('i', sink.shape, 1)}, x = {coordinate('i', sink.shape, 2)};\nfloat value;\n"
    sink.for_each(kernel, code + evaluate([pool.formula], taps, lambda values: f"value = {values[0]};"))


def lower_pool_gradient(program: Program, call: Call) -> None:
    """Each pixel collects its share from every window that it is in."""
    sink, kernel = Sink(program, call), Kernel(program)
    assert isinstance(sink.core.operation, PoolGradient)
    pool, (images, upstream) = sink.core.operation.pool, sink.core.inputs
    window, (_, height, width, channels) = pool.window, upstream.shape
    code, taps = _window(kernel, pool, images, sink.shape)
    gradient = f"{kernel.array(upstream)}[((image * {height}u + y) * {width}u + x) * {channels}u + channel]"
    add = evaluate(
        pool.tap_gradients(),
        [*taps, gradient],
        lambda shares: f"value += {''.join(f'tap == {tap} ? {share} : ' for tap, share in enumerate(shares))}0.0f;",
    )
    y, x = (
        f"(int){coordinate('i', sink.shape, axis + 1)} + {window.before[axis]}"
        f" - (int){coordinate('tap', window.size, axis)} * {window.dilation[axis]}"
        for axis in (0, 1)
    )
    down, across = window.stride
    code += f"""float value = 0.0f;
for (u32 tap = 0; tap < {len(taps)}; tap++) {{
    int y = {y}, x = {x};
    if (y < 0 || x < 0 || y % {down} || x % {across}) continue;
    if ((y /= {down}) >= {height} || (x /= {across}) >= {width}) continue;
    {add}
}}"""
    sink.for_each(kernel, code)
