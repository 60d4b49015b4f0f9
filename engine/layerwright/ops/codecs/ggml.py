"""Three of ggml's block formats, byte for byte. Each channel is a row of blocks."""

from collections.abc import Callable, Sequence

import numpy as np

from layerwright.core.shapes import Shape
from layerwright.ops.codecs.base import Array, Codec, Field, from_float16, levels
from layerwright.ops.formula import Expr, equal, to_float, where


def _codec(
    name: str,
    description: str,
    block: Shape,
    block_bytes: int,
    fields: Sequence[tuple[str, int, tuple[int, ...]]],
    decode: Callable[..., Expr],
    encode: Callable[[np.ndarray], Sequence[np.ndarray]],
) -> Codec:
    """`encode` takes blocks with the axes of `block`, and gives their parts in order."""

    def encode_rows(weights: np.ndarray) -> dict[str, np.ndarray]:
        blocks = weights.reshape(-1, *block)
        parts = (part.reshape(len(blocks), -1) for part in encode(blocks))
        joined = np.concatenate(
            [part.view(np.uint8) if part.dtype == np.float16 else part.astype(np.uint8) for part in parts], 1
        )
        return {"blocks": joined.reshape(len(weights), -1)}

    arrays, reads = {"blocks": Array("uint8", block_bytes)}, [Field("blocks", *field) for field in fields]
    return Codec(name, description, block, arrays, reads, decode, encode_rows, "qint8", 65504, by_channel=True)


def _extreme(values: np.ndarray, axes: int = 1) -> np.ndarray:
    """The value furthest from zero along the last axes, with its sign."""
    over = tuple(range(-axes, 0))
    low, high = values.min(over, keepdims=True), values.max(over, keepdims=True)
    return np.where(-low > high, low, high)


def _nibble(byte: Expr, index: Expr) -> Expr:
    return (byte >> (index << 2)) & 15


def _encode_q4_0(blocks: np.ndarray) -> Sequence[np.ndarray]:
    step = (_extreme(blocks, 2) / -8).astype(np.float16)
    values = levels(blocks, step, -8, 7) + 8
    return step, values[:, 0] + 16 * values[:, 1]


def _encode_q4_k(blocks: np.ndarray) -> Sequence[np.ndarray]:
    least = blocks.min(-1, keepdims=True, initial=0)
    wanted = (blocks.max(-1, keepdims=True) - least) / 15, -least
    units = [(each.max((1, 2, 3), keepdims=True) / 63).astype(np.float16) for each in wanted]
    scales, offsets = (levels(each, unit, 0, 63) for each, unit in zip(wanted, units, strict=True))
    values = levels(blocks + offsets * units[1], scales * units[0], 0, 15)
    s, m = scales.astype(np.uint8), offsets.astype(np.uint8)
    packed = s[:, 0] | s[:, 1] >> 4 << 6, m[:, 0] | m[:, 1] >> 4 << 6, s[:, 1] & 15 | (m[:, 1] & 15) << 4
    return *units, *packed, values[..., 0, :] + 16 * values[..., 1, :]


def _decode_q4_k(scale_unit: Expr, offset_unit: Expr, s: Expr, m: Expr, both: Expr, values: Expr, *at: Expr) -> Expr:
    def six_bits(own: Expr, low_bits: Expr) -> Expr:
        return to_float(where(equal(at[0], 0), own & 63, low_bits + ((own >> 6) << 4)))

    scale, offset = (
        from_float16(scale_unit) * six_bits(s, both & 15),
        from_float16(offset_unit) * six_bits(m, both >> 4),
    )
    return scale * to_float(_nibble(values, at[2])) - offset


def _encode_q6_k(blocks: np.ndarray) -> Sequence[np.ndarray]:
    wanted = _extreme(blocks) / -32
    unit = (np.abs(_extreme(wanted, 5)) / 127).astype(np.float16)
    scales = levels(wanted, unit, -127, 127)
    values = (levels(blocks, scales * unit, -32, 31) + 32).astype(np.uint8)
    high = (values >> 4).reshape(len(blocks), 2, 4, 32) << np.arange(0, 8, 2, dtype=np.uint8)[:, None]
    return values[:, :, 0] & 15 | (values[:, :, 1] & 15) << 4, high.sum(2), scales.astype(np.int8), unit


def _decode_q6_k(low: Expr, high: Expr, scale: Expr, unit: Expr, *at: Expr) -> Expr:
    level = _nibble(low, at[1]) + (((high >> ((at[1] << 2) + (at[2] << 1))) & 3) << 4)
    return from_float16(unit) * to_float(scale) * to_float(level - 32)


CODECS = [
    _codec(
        "q4_0",
        "ggml's Q4_0: 4 bits, with a scale for every 32 weights",
        (2, 16),
        18,
        [("uint16", 0, ()), ("uint8", 2, (0, 1))],
        lambda step, values, half, _: from_float16(step) * to_float(_nibble(values, half) - 8),
        _encode_q4_0,
    ),
    _codec(
        "q4_k",
        "ggml's Q4_K: 4 bits, with a 6-bit scale and offset for every 32 of 256 weights",
        (2, 2, 2, 32),
        144,
        [
            ("uint16", 0, ()),
            ("uint16", 1, ()),
            *(("uint8", at, (0, 2, 1, 0)) for at in (4, 8, 12)),
            ("uint8", 16, (64, 32, 0, 1)),
        ],
        _decode_q4_k,
        _encode_q4_k,
    ),
    _codec(
        "q6_k",
        "ggml's Q6_K: 6 bits, with an 8-bit scale for every 16 of 256 weights",
        (2, 2, 2, 2, 16),
        210,
        [
            ("uint8", 0, (64, 0, 32, 16, 1)),
            ("uint8", 128, (32, 0, 0, 16, 1)),
            ("int8", 192, (8, 4, 2, 1, 0)),
            ("uint16", 104, ()),
        ],
        _decode_q6_k,
        _encode_q6_k,
    ),
]
