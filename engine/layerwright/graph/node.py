"""The parts of a graph."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from layerwright.core.errors import GraphError
from layerwright.layers import Layer

MAX_LABEL_LENGTH = 200


@dataclass(frozen=True)
class Node:
    label: str
    layer: Layer
    sources: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        label = self.label
        if not isinstance(label, str) or not label.strip() or len(label) > MAX_LABEL_LENGTH or not label.isprintable():
            raise GraphError(f"A label must be 1 to {MAX_LABEL_LENGTH} printable characters, not {label!r:.80}.")

    def rewired(self, changes: Mapping[str, str | None]) -> "Node":
        """With sources renamed; those that become None are dropped."""
        sources = (changes.get(source, source) for source in self.sources)
        return replace(self, sources=tuple(source for source in sources if source is not None))


@dataclass(frozen=True)
class Problem:
    """Why a layer can't be computed. The label is empty for a problem of the whole graph."""

    label: str
    message: str

    def __str__(self) -> str:
        return f"Layer {self.label}: {self.message}" if self.label else self.message
