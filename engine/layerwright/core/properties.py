"""Frozen, typed records whose fields carry default, range and help.

Validation, JSON, `key=value` strings, forms and reference pages all derive from one declaration.
"""

import operator
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Generic, Literal, Self, TypeVar, Union, get_args, get_origin

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_serializer, model_validator
from pydantic.fields import FieldInfo

from layerwright.core.errors import PropertyError, unknown_name

PropertyKind = Literal["bool", "int", "float", "text", "choice", "ints", "floats", "texts", "dimensions", "component"]

Dimensions = Annotated[tuple[int, ...], "dimensions"]
"""A list of whole numbers that is printed as `28:28:1`."""

_SCALAR_KINDS: dict[Any, PropertyKind] = {bool: "bool", int: "int", float: "float", str: "text"}
_LIST_KINDS: dict[Any, PropertyKind] = {int: "ints", float: "floats", str: "texts"}
_EXPECTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a finite number",
    "text": "text",
    "ints": "whole numbers with commas between them",
    "floats": "finite numbers with commas between them",
    "texts": "names with commas between them",
    "dimensions": "dimensions such as 28:28:1",
    "component": "a name, then any key=value pairs",
}


def prop(default: Any, help: str, **limits: float) -> Any:
    """Declares a property. `ge`, `gt`, `le` and `lt` limit a number, or each number of a list."""
    return Field(default=default, description=help, json_schema_extra={"limits": dict(limits)})


@dataclass(frozen=True)
class Property:
    """What a form or a reference page needs to know of one field."""

    name: str
    kind: PropertyKind
    default: Any
    help: str
    optional: bool
    choices: tuple[str, ...]
    limits: Mapping[str, float]
    registry: "Registry[Any] | None" = None

    @property
    def allowed(self) -> str:
        words = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
        bounds = " and ".join(f"{words[name]} {bound:,.10g}" for name, bound in self.limits.items())
        expected = f"one of {', '.join(self.choices)}" if self.choices else _EXPECTED[self.kind]
        return (
            expected
            + (f", {bounds}" if bounds else "")
            + (", or none" if self.optional and "none" not in self.choices else "")
        )

    @property
    def _absent(self) -> tuple[str, ...]:
        """How None is written. In text, or as one of the choices, "none" is a word like any other."""
        return ("",) if self.kind == "text" or "none" in self.choices else ("", "none")

    def admits(self, number: float) -> bool:
        return all(getattr(operator, name)(number, bound) for name, bound in self.limits.items())

    def format(self, value: Any) -> str:
        if value is None:
            return self._absent[-1]
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, tuple):
            return (":" if self.kind == "dimensions" else ",").join(_quoted(str(item)) for item in value)
        return str(value)

    def prepare(self, value: Any) -> Any:
        """Turns the ways in which people write a value into what pydantic checks."""
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if value is None or (self.optional and isinstance(value, str) and value.strip().lower() in self._absent):
            return None
        if isinstance(value, str) and self.kind != "text":
            value = value.strip()
        if self.registry is not None:
            return self.registry.resolve(value)
        if self.kind == "choice" and isinstance(value, str):
            return value.lower()
        if self.kind == "texts" and isinstance(value, str):
            return [text.replace('""', '"') or plain.strip() for text, plain in _LIST_ITEM.findall(value)]
        if self.kind in ("ints", "floats", "dimensions"):
            if isinstance(value, str):
                return [item.strip() for item in re.split("[,:]", value.strip("()[], "))] if value else []
            return [value] if isinstance(value, int | float) else value
        return value


_LIST_ITEM = re.compile(r'\s*"((?:[^"]|"")+)"|([^,]+)')


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if re.search(r'[,"]|^\s|\s$', text) else text


def _describe(name: str, field: FieldInfo) -> Property:
    annotation: Any = field.annotation
    options = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    annotation = next(option for option in options if option is not NoneType)
    choices: tuple[str, ...] = ()
    registry = None
    kind: PropertyKind
    if "dimensions" in field.metadata or annotation == Dimensions:
        kind = "dimensions"
    elif get_origin(annotation) is Literal:
        kind, choices = "choice", get_args(annotation)
    elif get_origin(annotation) is tuple:
        kind = _LIST_KINDS[get_args(annotation)[0]]
    elif issubclass(annotation, Component):
        kind, registry = "component", annotation.registry
    else:
        kind = _SCALAR_KINDS[annotation]
    extra: Any = field.json_schema_extra or {}
    optional = NoneType in options
    return Property(
        name, kind, field.default, field.description or "", optional, choices, extra.get("limits", {}), registry
    )


class Record(BaseModel):
    """Build one as `Dense(units=8)` or `Dense("units=8")`."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    def __init__(self, /, *assignments: str, **values: Any) -> None:
        for assignment in assignments:
            key, equals, text = str(assignment).partition("=")
            if not equals:
                raise PropertyError(f"Write a property as key=value, not {assignment!r}.")
            values[key] = text
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise PropertyError(self._explain(error)) from None

    @classmethod
    @cache
    def properties(cls) -> Mapping[str, Property]:
        """The class's own properties first, then those that it inherits."""
        own = [name for base in cls.__mro__ for name in getattr(base, "__annotations__", {})]
        return {name: _describe(name, cls.model_fields[name]) for name in own if name in cls.model_fields}

    def check(self) -> None:
        """Override to refuse a combination of values with a PropertyError."""

    def replace(self, /, *assignments: str, **values: Any) -> Self:
        return type(self)(*assignments, **{**dict(self), **values})

    def to_strings(self, *, changed_only: bool = False) -> list[str]:
        return [
            f"{name}={field.format(getattr(self, name))}"
            for name, field in self.properties().items()
            if not changed_only or getattr(self, name) != field.default
        ]

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", serialize_as_any=True)

    @model_validator(mode="before")
    @classmethod
    def _prepare(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        properties, prepared = cls.properties(), {}
        for key, value in values.items():
            name = str(key).strip().lower()
            if name not in properties:
                raise PropertyError(unknown_name("property", key, properties))
            prepared[name] = properties[name].prepare(value)
        return prepared

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        for name, field in self.properties().items():
            value = getattr(self, name)
            numbers = value if isinstance(value, tuple) else (value,)
            if field.limits and value is not None and not all(map(field.admits, numbers)):
                raise PropertyError(f"{name} can't be {field.format(value)}: it must be {field.allowed}.")
        self.check()
        return self

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        detail = error.errors()[0]
        if isinstance(cause := detail.get("ctx", {}).get("error"), PropertyError):
            return str(cause)
        field = cls.properties()[str(detail["loc"][0])]
        return f"{field.name} can't be {detail['input']!r}: it must be {field.allowed}."


class Component(Record):
    """A record that is chosen by name from a registry: a layer, loss, optimiser or schedule."""

    kind: ClassVar[str]
    registry: ClassVar["Registry[Any]"]

    def __str__(self) -> str:
        return " ".join([self.kind, *self.to_strings(changed_only=True)])

    @model_serializer(mode="plain")
    def _with_kind(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.properties()}
        return {"kind": self.kind, **values}


C = TypeVar("C", bound=Component)
K = TypeVar("K", bound=type[Any])


class Registry(Generic[C]):
    """The kinds of one family of components, by name."""

    def __init__(self, family: str) -> None:
        self.family = family
        self._classes: dict[str, type[C]] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._classes)

    def __getitem__(self, kind: str) -> type[C]:
        name = str(kind).strip().lower()
        if name not in self._classes:
            raise PropertyError(unknown_name(self.family, kind, sorted(self._classes)))
        return self._classes[name]

    def register(self, component: K) -> K:
        """A class decorator."""
        kind = getattr(component, "kind", "")
        if not re.fullmatch("[a-z][a-z0-9_]*", kind):
            raise PropertyError(f'{component.__name__} needs a lower-case name, such as kind = "my_{self.family}".')
        existing = self._classes.get(kind)
        if existing is not None and existing.__module__ != component.__module__:
            raise PropertyError(f"There is already a {self.family} called {kind!r}.")
        self._classes[kind] = component
        return component

    def create(self, kind: str, /, *assignments: str, **values: Any) -> C:
        component = self[kind]
        try:
            return component(*assignments, **values)
        except PropertyError as error:
            raise PropertyError(f"{component.kind}: {error}") from None

    def resolve(self, value: object) -> C:
        """Accepts a component, its JSON, or text such as `adam rate=0.01`."""
        if isinstance(value, Component) and value.registry is self:
            return value  # type: ignore[return-value]
        if isinstance(value, Mapping):
            return self.create(value.get("kind", ""), **{str(key): value[key] for key in value if key != "kind"})
        if isinstance(value, str):
            return self.create(*re.split(r"\s+(?=\w+=)", value.strip()))
        raise PropertyError(unknown_name(self.family, value, sorted(self._classes)))
