"""Reading one weight, in any format: it is decoded where it is used, and never stored as FP32."""

from layerwright.backends.cuda.program import Kernel
from layerwright.backends.cuda.translate import coordinate, evaluate
from layerwright.ops.formula import argument, to_float
from layerwright.ops.tensor import Tensor

_C_TYPES = {
    "float32": "float",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
}


def weight_reader(kernel: Kernel, weights: Tensor, unscaled: bool = False) -> str:
    """A function of (row, column), where rows are all the tensor's axes but the last. `unscaled` gives INT8 levels."""
    encoding, place = weights.encoding, kernel.program.plan.places[weights]
    if encoding is None:
        return f"[&](u32 row, u32 column) {{ return {kernel.array(weights)}[row * {weights.shape[-1]}u + column]; }}"
    codec, fields = encoding.codec, []
    within = [f"(int){coordinate('depth', codec.block, axis)}" for axis in range(len(codec.block))]
    for field in codec.fields:
        array = kernel.array(
            place._replace(offset=place.offset + encoding.arrays[field.array].offset), _C_TYPES[field.dtype]
        )
        start, strides = encoding.walk_of(field)
        steps = zip(["channel", f"depth / {codec.block_size}u", *within], strides, strict=True)
        offset = "".join(f" + (unsigned long long)({at}) * {stride}u" for at, stride in steps if stride)
        fields.append(f"{array}[{start}u{offset}]")
    formula = to_float(argument(0, "int32")) if unscaled else codec.formula()
    parameters = "u32 channel, u32 depth" if encoding.channels_first else "u32 depth, u32 channel"
    return (
        f"[&]({parameters}) -> float {evaluate([formula], [*fields, *within], lambda values: f'return {values[0]};')}"
    )
