"""The formats that a model can be exported in."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from layerwright.core.errors import PropertyError, unknown_name

if TYPE_CHECKING:
    from layerwright.exporting.writer import Writer


@dataclass(frozen=True)
class Format:
    name: str
    title: str
    suffixes: tuple[str, ...]
    summary: str
    home: str
    """Its writer, which is imported on first use."""
    only_tables: bool = True
    keeps_int8: bool = False

    @property
    def writer(self) -> "type[Writer]":
        module, name = self.home.split(":")
        return getattr(import_module(f"layerwright.exporting.{module}"), name)


FORMATS = {
    each.name: each
    for each in (
        Format(
            "onnx",
            "ONNX",
            (".onnx",),
            "For ONNX Runtime and other engines. It holds any network, and takes any batch size.",
            "to_onnx.file:OnnxWriter",
            only_tables=False,
            keeps_int8=True,
        ),
        Format(
            "python",
            "Python",
            (".py",),
            "One module that needs only the standard library. Run as a script, it predicts a CSV file.",
            "to_code.writers:PythonWriter",
        ),
        Format(
            "c",
            "C",
            (".c", ".h"),
            "One C99 file that allocates nothing and needs only the maths library.",
            "to_code.writers:CWriter",
        ),
        Format(
            "javascript",
            "JavaScript",
            (".js", ".mjs", ".cjs"),
            "One file for browsers and Node.js, with no dependencies.",
            "to_code.writers:JavaScriptWriter",
        ),
        Format(
            "formula",
            "Formula",
            (".txt",),
            "The whole computation of a small network as equations, one to a line.",
            "to_code.formula:FormulaWriter",
        ),
    )
}


def find_format(name: str | None, path: Path) -> Format:
    """The format of this name, or without one, the format that the file's ending tells."""
    if name is None:
        for each in FORMATS.values():
            if path.suffix.lower() in each.suffixes:
                return each
        raise PropertyError(f"The name {path.name} doesn't tell the format. Choose one of {', '.join(FORMATS)}.")
    if name.lower() not in FORMATS:
        raise PropertyError(unknown_name("format", name, FORMATS))
    return FORMATS[name.lower()]


def formats_for(task: str | None) -> list[Format]:
    """Those that a model for this task can be exported in."""
    from layerwright.exporting.ends import ENDS

    return [each for each in FORMATS.values() if task in ENDS and (ENDS[task].tabular or not each.only_tables)]
