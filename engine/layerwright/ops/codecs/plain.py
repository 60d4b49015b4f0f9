"""Formats with at most one scale and zero point for each output channel."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from layerwright.ops.codecs.base import Array, Codec, Field, divided, from_bfloat16, from_float16, levels
from layerwright.ops.formula import Expr, maximum, minimum, nearest, to_float

ACTIVATION_ZERO = 128
"""INT8 products read activations as unsigned bytes, which is what x86's dot product takes."""

_PLANES = 3
_SCALE, _ZERO = Field("scale", "float32"), Field("zero", "float32")


def activation_level(x: Expr, inverse_step: Expr) -> Expr:
    return nearest(minimum(maximum(x * inverse_step, -127), 127)) + ACTIVATION_ZERO


def _to_bfloat16(weights: np.ndarray) -> Mapping[str, np.ndarray]:
    from ml_dtypes import bfloat16

    return {"values": weights.astype(bfloat16).view(np.uint16)}


def _float_codec(name: str, description: str, decode: object, encode: object, largest: float) -> Codec:
    arrays, fields = {"values": Array("uint16", 1)}, [Field("values", "uint16")]
    return Codec(name, description, (1,), arrays, fields, lambda bits, _: decode(bits), encode, largest=largest)  # type: ignore[operator, arg-type]


def _fitted(weights: np.ndarray, bits: int, symmetric: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Levels, step and zero point. With few bits, clipping the largest weights serves the many small ones."""
    top = 2 ** (bits - symmetric) - 1
    if symmetric:
        low, step = -top, np.abs(weights).max(1, keepdims=True) / top
        zero = np.zeros_like(step)
    else:
        least = weights.min(1, keepdims=True, initial=0)
        low, step = 0, (weights.max(1, keepdims=True, initial=0) - least) / top
        zero = np.rint(divided(-least, step))

    def quantised(step: np.ndarray) -> np.ndarray:
        return np.clip(np.rint(divided(weights, step)) + zero, low, top)

    if bits == 4:
        trials = np.stack([step * np.float32(share) for share in np.linspace(1, 0.5, 6)])
        errors = np.stack(
            [np.square((quantised(each) - zero) * each - weights).sum(1, keepdims=True) for each in trials]
        )
        step = np.take_along_axis(trials, errors.argmin(0)[None], 0)[0]
    return quantised(step), step[:, 0], zero[:, 0]


def _encode_integers(weights: np.ndarray, bits: int, symmetric: bool) -> Mapping[str, np.ndarray]:
    values, step, zero = _fitted(weights, bits, symmetric)
    if bits == 4:
        values = values + 8 * symmetric
        values = values[:, 0::2] + 16 * values[:, 1::2]
    return {"values": values, "scale": step} | ({} if symmetric else {"zero": zero})


def _integer_codec(bits: int, symmetric: bool) -> Codec:
    dtype = "uint8" if bits == 4 else f"{'' if symmetric else 'u'}int{bits}"
    fields = [Field("values", dtype), _SCALE, *([] if symmetric else [_ZERO])]

    def decode(values: Expr, scale: Expr, *rest: Expr) -> Expr:
        level = to_float((values >> (rest[-1] << 2)) & 15 if bits == 4 else values)
        return (level - (8 * (bits == 4) if symmetric else rest[0])) * scale

    return Codec(
        f"{'qint' if symmetric else 'uint'}{bits}",
        f"{bits}-bit integers with a scale{'' if symmetric else ' and a zero point'} for each output channel",
        (2 if bits == 4 else 1,),
        {field.array: Array(field.dtype, int(field.array == "values")) for field in fields},
        fields,
        decode,
        partial(_encode_integers, bits=bits, symmetric=symmetric),
    )


def _encode_int8(weights: np.ndarray) -> Mapping[str, np.ndarray]:
    step = np.abs(weights).max(1, keepdims=True) / 127
    values = levels(weights, step, -127, 127)
    return {"values": values, "scale": step[:, 0], "sum": values.sum(1, np.float64)}


def _encode_sign_planes(weights: np.ndarray) -> Mapping[str, np.ndarray]:
    """A greedy start; then scales by least squares and signs by the nearest level, in turn."""
    signs = np.where(np.arange(2**_PLANES)[:, None] >> np.arange(_PLANES) & 1, 1, -1).astype(np.float32)
    rest, scales = weights, np.empty((len(weights), _PLANES), np.float32)
    for plane in range(_PLANES):
        scales[:, plane] = np.abs(rest).mean(1)
        rest = np.abs(rest) - scales[:, plane, None]
    for _ in range(6):
        codes, distance = np.zeros(weights.shape, np.uint8), np.full(weights.shape, np.inf, np.float32)
        for code, level in enumerate(signs @ scales.T):
            away = np.abs(weights - level[:, None])
            codes[away < distance] = code
            distance = np.minimum(distance, away)
        chosen = signs[codes].swapaxes(1, 2)
        scales = (np.linalg.pinv(chosen @ chosen.swapaxes(1, 2), 1e-5) @ (chosen @ weights[..., None]))[..., 0]
    planes = {f"signs{plane}": np.packbits(codes >> plane & 1, 1, "little") for plane in range(_PLANES)}
    return planes | {f"scale{plane}": scales[:, plane] for plane in range(_PLANES)}


def _decode_sign_planes(*fields: Expr) -> Expr:
    terms = [(2 * to_float((fields[i] >> fields[-1]) & 1) - 1) * fields[_PLANES + i] for i in range(_PLANES)]
    return sum(terms[1:], terms[0])


_SIGN_PLANES = {f"signs{i}": Array("uint8", 1) for i in range(_PLANES)} | {
    f"scale{i}": Array("float32") for i in range(_PLANES)
}

CODECS = [
    _float_codec("bf16", "BF16 weights, multiplied with BF16 activations", from_bfloat16, _to_bfloat16, 3.38e38),
    Codec(
        "int8",
        "8-bit integers with a scale for each output channel, multiplied with 8-bit activations",
        (1,),
        {"values": Array("int8", 1), "scale": Array("float32"), "sum": Array("float32")},
        [Field("values", "int8"), _SCALE],
        lambda values, scale, _: to_float(values) * scale,
        _encode_int8,
    ),
    _float_codec("fp16", "IEEE half precision", from_float16, lambda x: {"values": x.astype("f2").view("u2")}, 65504),
    *(_integer_codec(bits, symmetric) for symmetric in (True, False) for bits in (16, 8, 4)),
    Codec(
        "bcq",
        f"A sum of {_PLANES} sign planes, each with a scale for each output channel",
        (8,),
        _SIGN_PLANES,
        [Field(name, array.dtype) for name, array in _SIGN_PLANES.items()],
        _decode_sign_planes,
        _encode_sign_planes,
    ),
]
