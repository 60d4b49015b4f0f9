"""The table of weight formats."""

from layerwright.ops.codecs import ggml, plain
from layerwright.ops.codecs.base import Codec, Encoding

CODECS: dict[str, Codec] = {codec.name: codec for codec in (*plain.CODECS, *ggml.CODECS)}

__all__ = ["CODECS", "Codec", "Encoding"]
