"""What a layer is, and how one is registered."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

from layerwright.core.devices import WeightFormat
from layerwright.core.errors import GraphError
from layerwright.core.properties import Component, Registry, prop
from layerwright.core.shapes import format_shape
from layerwright.ops import Tensor

if TYPE_CHECKING:
    from layerwright.layers.scope import Scope


class Layer(Component):
    """A frozen record of properties with a forward pass. Shapes, parameters and gradients all follow from that pass."""

    registry: ClassVar[Registry["Layer"]] = Registry("layer")

    category: ClassVar[str] = "Custom"
    """Its section of the palette."""
    min_sources: ClassVar[int] = 1
    max_sources: ClassVar[int | None] = 1
    takes_ids: ClassVar[bool] = False
    """Whether an input that feeds it holds whole-number ids."""
    keeps_steps: ClassVar[bool] = True
    """Whether step i of its result belongs to step i of its source, so that padding stays padding."""
    resetting_properties: ClassVar[tuple[str, ...]] = ()
    """Properties whose change makes its parameters or states useless, though their shapes stay."""

    engine: Literal["auto", "cpu", "gpu", "qnn"] = prop("auto", "Insist on an engine; it must be the network's own.")

    @abstractmethod
    def forward(self, scope: "Scope", *sources: Any, **unused: Any) -> Tensor:
        """The result, in terms of `layerwright.ops`. It takes one tensor for each source, with the batch first."""


class WeightedLayer(Layer):
    """A layer with parameters."""

    frozen: bool = prop(False, "Keep this layer's weights as they are during training.")
    weight_dtype: Literal["auto", WeightFormat] = prop(
        "auto", "The format of its weight matrices, in place of the network's. Training knows only fp32 and bf16."
    )
    tensor_dtype: Literal["auto", "fp32", "bf16", "int8"] = prop(
        "auto", "What its products round activations to. Auto follows bf16 and int8 weights, and is otherwise fp32."
    )


L = TypeVar("L", bound=type[Layer])


def register_layer(layer: L) -> L:
    """A class decorator that makes a layer available by its `kind`: to `Network.add`, saved files and the window."""
    return Layer.registry.register(layer)


_SAMPLES = {1: "a vector", 2: "a sequence (steps:features)", 3: "an image (height:width:channels)"}


def require_rank(x: Tensor, *ranks: int) -> None:
    """Refuses a source whose samples have another number of axes."""
    if len(x.shape) - 1 not in ranks:
        expected = " or ".join(_SAMPLES[rank] for rank in ranks)
        raise GraphError(f"This needs {expected}, and its source gives {format_shape(x.shape[1:])}.")


def tensor_axis(x: Tensor, axis: int) -> int:
    """Turns an axis of a sample, which may count from the end, into an axis of the batch tensor."""
    rank = len(x.shape) - 1
    if not -rank <= axis < rank:
        raise GraphError(f"The shape {format_shape(x.shape[1:])} has no axis {axis}; use {-rank} to {rank - 1}.")
    return axis % rank + 1
