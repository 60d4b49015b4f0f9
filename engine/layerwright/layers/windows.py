"""What convolution and pooling layers share: a window over a sequence or an image."""

from dataclasses import replace
from typing import Any, ClassVar

from layerwright import ops
from layerwright.core.errors import PropertyError
from layerwright.core.properties import prop
from layerwright.layers.base import Layer, require_rank
from layerwright.layers.scope import Scope
from layerwright.ops import Tensor, Window
from layerwright.ops.spatial import Pair

MAX_WINDOW = 1024


def extents_property(default: tuple[int, ...], help: str, least: int = 1, most: int = MAX_WINDOW) -> Any:
    return prop(default, f"{help} In an image, one number serves both axes.", ge=least, le=most)


def margin_property() -> Any:
    return extents_property((0,), "Further padding on both sides, as PyTorch's numeric padding.", least=0)


class Windowed(Layer):
    axes: ClassVar[int]
    keeps_steps = False

    def check(self) -> None:
        for name, field in self.properties().items():
            value = getattr(self, name)
            if field.kind == "ints" and (value or field.default) and len(value) not in (1, self.axes):
                raise PropertyError(f"{name} takes {'one number' if self.axes == 1 else 'one or two numbers'}.")

    def pair(self, values: tuple[int, ...], neutral: int = 1) -> Pair:
        return (neutral if self.axes == 1 else values[0], values[-1])

    def as_image(self, x: Tensor) -> Tensor:
        require_rank(x, self.axes + 1)
        return ops.reshape(x, (x.shape[0], 1, *x.shape[1:])) if self.axes == 1 else x

    def from_image(self, image: Tensor) -> Tensor:
        return ops.reshape(image, (image.shape[0], *image.shape[2:])) if self.axes == 1 else image

    def padded(self, window: Window, image: Tensor, padding: str, margin: tuple[int, ...]) -> Window:
        total = (0, 0) if padding == "valid" else window.same_padding(image.shape)
        if self.axes == 1 and padding != "valid":
            # Independent of the length, so that padding a sequence never moves its windows.
            total = (0, window.span(1) - 1)
        first = total if padding == "causal" else (total[0] // 2, total[1] // 2)
        extra = self.pair(margin, 0)
        before = (first[0] + extra[0], first[1] + extra[1])
        return replace(window, before=before, after=(total[0] - first[0] + extra[0], total[1] - first[1] + extra[1]))

    def masked_like(self, scope: Scope, result: Tensor, source: Tensor, window: Window) -> Tensor:
        """Marks as padding each step of the result that the sequence alone would not have given."""
        mask = scope.mask(source)
        if mask is None:
            return result
        # The sequence alone has this window if it reaches the step that the layer's own end padding can't supply,
        # and starts by the step that its start padding can't.
        reach = window.span(1) - 1
        first, last = min(window.before[1], reach), max(reach - window.after[1], 0)
        ends = replace(
            window,
            size=(1, 1 if first == last else 2),
            dilation=(1, abs(last - first) or 1),
            before=(0, window.before[1] - min(first, last)),
        )
        both = ops.minimum if first <= last else ops.maximum
        real = ops.pool(self.as_image(ops.reshape(mask, (*mask.shape, 1))), ends, lambda at: both(at[0], at[-1]), 0.0)
        return scope.with_mask(result, ops.take_slice(ops.reshape(real, real.shape[::2]), 1, 0, result.shape[1]))
