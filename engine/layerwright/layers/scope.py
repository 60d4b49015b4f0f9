"""What a layer's forward pass can ask for: parameters, states, dropout, padding masks and inner layers."""

import zlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

from layerwright import ops
from layerwright.core.errors import GraphError, unknown_name
from layerwright.core.shapes import Shape, checked_size
from layerwright.layers.base import Layer
from layerwright.layers.continuation import Continuation
from layerwright.layers.initializers import Initializer, filled, for_weights
from layerwright.ops import Tensor
from layerwright.ops.random import dropout


@dataclass(frozen=True)
class Spec:
    """A parameter or state: known before any memory is."""

    tensor: Tensor
    label: str
    initializer: Initializer
    trains: bool = False
    penalised: bool = False


@dataclass
class Recording:
    """All that the layers of one pass through a graph ask for."""

    training: bool
    declared: dict[str, Spec] = field(default_factory=dict)
    """When the data is longer or shorter than the graph's input: the specs at that input's own shape."""
    specs: dict[str, Spec] = field(default_factory=dict)
    updates: dict[Tensor, Tensor] = field(default_factory=dict)
    masks: dict[Tensor, Tensor | None] = field(default_factory=dict)
    differentiated: bool = False
    """Whether a pass that isn't training must keep what gradients need."""
    uses_batch_statistics: bool = False
    seed: Tensor = field(default_factory=lambda: Tensor((1,), "int32", "input", "seed"))
    continuation: Continuation | None = None
    """In generation, where a pass sees only the newest steps."""
    shared: dict[Hashable, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Scope:
    """One layer's view of a recording."""

    recording: Recording
    label: str
    prefix: str
    frozen: bool = False

    @property
    def training(self) -> bool:
        return self.recording.training

    def parameter(self, name: str, shape: Shape, initializer: Initializer | float | None = None) -> Tensor:
        """A learned tensor. Matrices start as Glorot's and count in penalties and weight decay; vectors start at 0."""
        if initializer is None:
            initializer = for_weights("glorot", shape) if len(shape) > 1 else 0.0
        tensor = Tensor(tuple(shape), role="parameter", name=self.prefix + name)
        return self._declare(tensor, initializer, trains=not self.frozen, penalised=len(shape) > 1)

    def state(self, name: str, shape: Shape, initializer: Initializer | float = 0.0) -> Tensor:
        """A tensor that is saved with the network but not learned from gradients."""
        return self._declare(Tensor(tuple(shape), role="state", name=self.prefix + name), initializer)

    def update(self, state: Tensor, value: Tensor) -> None:
        """Replaces a state at the end of each training step."""
        self.recording.updates[state] = ops.reshape(value, state.shape)

    def declared_shape(self, name: str, default: Shape) -> Shape:
        """The shape that a parameter already has, when this pass is over data of another length."""
        spec = self.recording.declared.get(self.prefix + name)
        return default if spec is None else spec.tensor.shape

    def weight_of(self, label: str) -> Tensor:
        """The `weight` of an earlier layer, for tying."""
        owners = [name.removesuffix(".weight") for name in self.recording.specs if name.endswith(".weight")]
        if label not in owners:
            raise GraphError(unknown_name("earlier layer with a weight", label, owners))
        return self.recording.specs[f"{label}.weight"].tensor

    def seed(self, name: str) -> Tensor:
        """An integer that differs with each training step, layer and name."""
        return self.recording.seed ^ ops.constant(zlib.crc32((self.prefix + name).encode()) >> 1)

    def dropout(self, x: Tensor, rate: float, name: str = "dropout") -> Tensor:
        return dropout(x, rate, self.seed(name)) if self.training and rate else x

    def mask(self, sequence: Tensor) -> Tensor | None:
        """(batch, steps), with 0 at padding and 1 elsewhere; None if the sequence has no padding."""
        return self.recording.masks.get(sequence)

    def with_mask(self, sequence: Tensor, mask: Tensor | None) -> Tensor:
        self.recording.masks[sequence] = mask
        return sequence

    def fill_padding(self, sequence: Tensor, value: float = 0.0) -> Tensor:
        mask = self.mask(sequence)
        if mask is None:
            return sequence
        return ops.apply(lambda x, real: ops.where(real > 0, x, value), sequence, ops.reshape(mask, (*mask.shape, 1)))

    def continuation(self, sequence: Tensor) -> Continuation | None:
        """If the tensor holds only the newest steps of a sequence that is being generated."""
        continuation = self.recording.continuation
        return continuation if continuation and continuation.grows(sequence) else None

    def shared(self, key: Hashable, make: Callable[[], Tensor]) -> Tensor:
        """Computed once for all the layers that ask for it."""
        if key not in self.recording.shared:
            self.recording.shared[key] = make()
        return self.recording.shared[key]

    def apply(self, name: str, layer: Layer, *sources: Tensor) -> Tensor:
        """Runs another layer as a part of this one."""
        return replace(self, prefix=f"{self.prefix}{name}.").run(layer, *sources)

    def run(self, layer: Layer, *sources: Tensor) -> Tensor:
        scope = replace(self, frozen=True) if getattr(layer, "frozen", False) else self
        result = layer.forward(scope, *sources)
        if not isinstance(result, Tensor):
            raise GraphError(f"Its forward pass must return a tensor, not {type(result).__name__}.")
        if layer.keeps_steps and len(result.shape) == 3 and self.mask(result) is None:
            masks = (self.mask(source) for source in sources[: 1 if layer.max_sources else None])
            fitting = (mask for mask in masks if mask is not None and mask.shape == result.shape[:2])
            self.with_mask(result, next(fitting, None))
        return result

    def _declare(self, tensor: Tensor, initializer: Initializer | float, **flags: bool) -> Tensor:
        checked_size(tensor.shape)
        if tensor.name in self.recording.specs:
            raise GraphError(f"Two tensors are called {tensor.name!r}.")
        start = initializer if callable(initializer) else filled(initializer)
        self.recording.specs[tensor.name] = Spec(tensor, self.label, start, **flags)
        return tensor
