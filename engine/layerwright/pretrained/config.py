"""The JSON files that describe a pretrained model, read so that each fault names its file and key."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from layerwright.core.errors import FileError
from layerwright.core.files import MAX_JSON_BYTES, reading
from layerwright.core.shapes import MAX_ELEMENTS

Count = Annotated[int, Field(ge=1, le=MAX_ELEMENTS)]
Depth = Annotated[int, Field(ge=1, le=1000)]
Id = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Rate = Annotated[float, Field(ge=0, lt=1)]


def read_text(path: Path) -> str:
    with reading(path):
        if path.stat().st_size > MAX_JSON_BYTES:
            raise FileError(f"{path} is above the limit of {MAX_JSON_BYTES // 2**20} MiB.")
        try:
            return path.read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise FileError(f"{path} is damaged: it isn't UTF-8 text.") from None


@dataclass(frozen=True)
class Config:
    path: Path
    values: Mapping[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Config":
        """A file that isn't there is empty. One that holds a list has it under the key `items`."""
        try:
            values = json.loads(read_text(path)) if path.is_file() else {}
        except (json.JSONDecodeError, RecursionError) as error:
            raise FileError(f"{path} is damaged: {error}.") from None
        return cls(path, values if isinstance(values, dict) else {"items": values})

    def beside(self, name: str) -> "Config":
        return Config.read(self.path.parent / name)

    def part(self, key: str) -> "Config":
        return Config(self.path, self.get(key, dict, {}))

    def get(self, key: str, kind: Any, default: Any = ...) -> Any:
        """The value as this type. The default stands in for null too; without one the key must be there."""
        value = self.values.get(key)
        if value is None:
            if default is ...:
                raise FileError(f"{self.path} doesn't give {key}.")
            return default
        try:
            return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False)).validate_python(value)
        except ValidationError as error:
            raise FileError(f"{self.path}: {key} can't be {_shown(value)} ({error.errors()[0]['msg']}).") from None

    def choice(self, key: str, *supported: Any) -> Any:
        """The value, which is by default the first supported one. Any other would change the results."""
        value = self.values.get(key)
        if value is not None and value not in supported:
            listed = " or ".join(_shown(each) for each in supported if each is not None)
            only = f", only {listed}" if listed else ""
            raise FileError(f"{self.path}: Layerwright doesn't support {key} = {_shown(value)}{only}.")
        return supported[0] if value is None else value


def _shown(value: Any) -> str:
    text = json.dumps(value)
    return text if len(text) <= 120 else f"{text[:120]}..."
