"""What a search may vary: width, depth, and the declared properties of layers and training settings."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from layerwright.core.errors import LayerwrightError, PropertyError, unknown_name
from layerwright.core.properties import Property, Record, prop
from layerwright.graph import Graph
from layerwright.tasks.base import pretrained_in
from layerwright.training import TrainingSettings
from layerwright.workflows.project import Project
from layerwright.workflows.sizing import hidden_layers, repeated_layers, with_depth, with_width

Value = int | float | str
Values = Mapping[str, Value]

_LOGARITHMIC_RATIO = 8
_SMALL_NETWORK = 10_000


class _Size(Record):
    width: float = prop(1.0, "A factor on the width of every hidden layer.", ge=0.001, le=1000)
    depth: int = prop(1, "The length of the longest chain of hidden layers of one kind.", ge=1, le=100)


@dataclass(frozen=True)
class Dimension:
    """A range of numbers, or else choices as they were written."""

    name: str
    low: float = 0
    high: float = 0
    choices: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.name}={','.join(self.choices) or f'{self.low:.12g}..{self.high:.12g}'}"

    @property
    def is_logarithmic(self) -> bool:
        return self.low > 0 and self.high >= _LOGARITHMIC_RATIO * self.low


@dataclass(frozen=True)
class _Target:
    """What a name stands for: a property of some layers, or a path into the training settings, or a size."""

    field: Property
    value: Any
    labels: tuple[str, ...] = ()
    path: tuple[str, ...] = ()


def _settings_targets(record: Record, path: tuple[str, ...] = ()) -> Iterator[_Target]:
    for name, field in record.properties().items():
        yield _Target(field, value := getattr(record, name), path=(*path, name))
        if isinstance(value, Record):
            yield from _settings_targets(value, (*path, name))


def _replaced(record: Any, path: Sequence[str], value: Value) -> Any:
    name, *rest = path
    # To choose the optimiser that the project has already is to keep its properties too.
    if value == getattr(getattr(record, name), "kind", None):
        return record
    return record.replace(**{name: _replaced(getattr(record, name), rest, value) if rest else value})


class Space:
    """All the names that can be varied in one project."""

    def __init__(self, project: Project) -> None:
        self.project, graph = project, project.graph
        sizes = _Size(depth=min(len(chains[0]), 100)) if (chains := repeated_layers(graph)) else None
        self.targets = {t.field.name: _Target(t.field, t.value) for t in (_settings_targets(sizes) if sizes else ())}
        self.targets |= {".".join(each.path): each for each in _settings_targets(project.training)}
        hidden = hidden_layers(graph)
        groups = {"": hidden}
        for node in hidden:
            groups.setdefault(f"{node.layer.kind}.", []).append(node)
        groups |= {f"{node.label}.": [node] for node in graph if node.label not in graph.inputs}
        for prefix, nodes in groups.items():
            for node in nodes:
                for name, field in node.layer.properties().items():
                    if prefix + name not in self.targets:
                        labels = tuple(each.label for each in nodes if name in each.layer.properties())
                        self.targets[prefix + name] = _Target(field, getattr(node.layer, name), labels)

    def parse(self, lines: Sequence[str]) -> tuple[Dimension, ...]:
        """Raises a PropertyError for a name or a value that the project can't take."""
        dimensions: dict[str, Dimension] = {}
        for line in lines:
            dimension = self._parse(line)
            if dimensions.setdefault(dimension.name, dimension) is not dimension:
                raise PropertyError(f"{dimension.name} is varied twice.")
        return tuple(dimensions.values())

    def _parse(self, line: str) -> Dimension:
        name, _, text = (part.strip() for part in line.partition("="))
        if not text:
            raise PropertyError(f"Write what to vary as NAME=LOW..HIGH or NAME=A,B,C, not {line!r}.")
        if name not in self.targets:
            raise PropertyError(unknown_name("thing to vary", name, self.targets))
        field, is_range = self.targets[name].field, ".." in text
        if is_range and field.kind not in ("int", "float", "ints"):
            raise PropertyError(f"{name} has no range. List its values: it must be {field.allowed}.")
        values = [each.strip() for each in (text.split("..", 1) if is_range else text.split(","))]
        try:
            for value in values:
                self.applied({name: value})
            if not is_range:
                return Dimension(name, choices=tuple(dict.fromkeys(values)))
            low, high = sorted(map(float if field.kind == "float" else int, values))
        except ValueError as error:
            cause = error if isinstance(error, LayerwrightError) else "a range is two numbers."
            raise PropertyError(f"Can't vary {line.strip()}: {cause}") from None
        return Dimension(name, low, high)

    def applied(self, values: Values) -> Project:
        """The project with these values. Copies that make it deeper take the properties of their original."""
        graph, training, sizes = self.project.graph, self.project.training, {}
        # An optimiser is chosen before its rate is set, and a single layer has the last word over its kind.
        for name in sorted(values, key=lambda name: (len(self.targets[name].path), -len(self.targets[name].labels))):
            target = self.targets[name]
            if target.path:
                training = _replaced(training, target.path, values[name])
            elif not target.labels:
                sizes[name] = values[name]
            for label in target.labels:
                graph = graph.with_properties(label, **{target.field.name: values[name]})
        size = _Size().replace(**sizes)
        graph = with_width(graph, size.width)
        return with_design(self.project, with_depth(graph, size.depth) if "depth" in sizes else graph, training)

    def suggestion(self, name: str) -> str:
        """A line that varies this name around its present value."""
        field, value = self.targets[name].field, self.targets[name].value
        if field.kind == "bool":
            return f"{name}=true,false"
        if field.choices or field.registry:
            return f"{name}={','.join(field.choices or field.registry or ())}"
        ranges = {
            "width": (0.25, 4 if self.project.graph.parameter_count < _SMALL_NETWORK else 2),
            "depth": field.name == "depth" and (max(1, value - 2), value + 2),
            "dropout": field.name == "dropout" and (0, max(0.3, value)),
        }
        if span := ranges.get(name if field.name == "width" else field.name):
            return str(Dimension(name, *span))
        if field.kind == "int" and value:
            return f"{name}={','.join(str(n) for n in (value // 2, value, 2 * value) if field.admits(n))}"
        if field.kind == "float" and value:
            low, high = (float(f"{n:.2g}") if field.admits(n) else value for n in (value / 5, value * 5))
            return str(Dimension(name, low, high))
        return f"{name}={field.format(value).replace(',', ':')}"

    def default(self) -> tuple[str, ...]:
        """What usually matters, as far as this network has it and still fits together at both ends of the range."""
        # A pretrained network's weights fit only its own shape.
        sizes = () if pretrained_in(self.project.task_settings) else ("width", "depth")
        settings = ("dropout", "optimizer.rate", "optimizer.weight_decay", "batch_size")
        lines = []
        for name in (*sizes, *settings):
            with suppress(KeyError, LayerwrightError):
                (dimension,) = self.parse([self.suggestion(name)])
                for value in dimension.choices or (dimension.low, dimension.high):
                    if _output_shapes(self.applied({name: value}).graph) != _output_shapes(self.project.graph):
                        break
                else:
                    lines.append(str(dimension))
        return tuple(lines)


def _output_shapes(graph: Graph) -> list[tuple[int, ...]]:
    return list(map(graph.shape, graph.outputs))


def with_design(project: Project, graph: Graph, training: TrainingSettings) -> Project:
    same_layers = [node.label for node in graph] == [node.label for node in project.graph]
    return project.replace(graph=graph, training=training, positions=project.positions if same_layers else {})
