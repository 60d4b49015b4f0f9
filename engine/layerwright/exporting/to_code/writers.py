"""Writes the loops into each language's template, and runs the file."""

import json
import runpy
import shutil
import subprocess
from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from layerwright.exporting.computation import SIGNATURE, Arrays, Computation, Ends, ExportError
from layerwright.exporting.ends.columns import MISSING_WORDS
from layerwright.exporting.to_code.listing import Language, Listing
from layerwright.exporting.to_code.notation import FUNCTIONS, Notation, identifiers, remark
from layerwright.exporting.to_code.operations import as_loops
from layerwright.exporting.writer import Writer

MAX_PARAMETERS = 2_000_000

_PATIENCE_SECONDS = 600
_C_WORDS = """alignas alignof asm auto bool break case catch char class complex const constexpr continue default delete
do double else enum errno explicit export extern false float for friend goto i386 if inline int linux long
math_errhandling mutable namespace new nullptr operator private protected public register restrict return short signed
sizeof static stderr stdin stdout struct switch template this throw true typedef typename typeof union unix unsigned
using virtual void volatile while xor"""

Sample = dict[str, Any] | list[dict[str, Any]]
"""A row, or the rows of a series."""


def samples_of(batches: list[Arrays]) -> Iterator[Sample]:
    for batch in batches:
        for cells in zip(*(values.tolist() for values in batch.values()), strict=True):
            if isinstance(cells[0], list):
                yield [dict(zip(batch, row, strict=True)) for row in zip(*cells, strict=True)]
            else:
                yield dict(zip(batch, cells, strict=True))


def in_batches(answers: list[list[Any]], batches: list[Arrays], computation: Computation) -> list[list[np.ndarray]]:
    """From a list of the outputs for each sample."""
    ends = np.cumsum([len(next(iter(batch.values()))) for batch in batches])[:-1]
    columns = (
        np.array(values, object) if output.kind == "label" else np.reshape(np.array(values, float), (-1, *shape))
        for output, values in zip(computation.outputs, zip(*answers, strict=True), strict=True)
        for shape in [output.tensor.shape[1:]]
    )
    return [list(parts) for parts in zip(*(np.split(column, ends) for column in columns), strict=True)]


class _CodeWriter(Writer):
    title: ClassVar[str]
    template: ClassVar[str]
    language: ClassVar[Language]

    def __init__(self, ends: Ends) -> None:
        if (count := ends.model.network.graph.parameter_count) > MAX_PARAMETERS:
            raise ExportError(
                f"The network has {count:,} parameters, above the limit of {MAX_PARAMETERS:,} for source code."
                " Export it as onnx."
            )
        loops = as_loops(ends, self.title)
        self.computation, self._listing = loops.computation, Listing(loops, self.language)

    @abstractmethod
    def answers(self, path: Path, samples: list[Sample]) -> list[list[Any]]: ...

    def run(self, path: Path, batches: list[Arrays]) -> list[list[np.ndarray]]:
        return in_batches(self.answers(path, list(samples_of(batches))), batches, self.computation)

    def write(self, path: Path) -> None:
        path.write_text(self._rendered(self.template, path), encoding="utf-8")

    def _rendered(self, template: str, path: Path, **more: Any) -> str:
        environment = Environment(
            loader=PackageLoader(__package__),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        environment.filters |= {"remark": remark, "python": repr, "c": _c_literal}
        environment.policies["json.dumps_kwargs"] = {}
        computation, ends = self.computation, self.computation.ends
        return environment.get_template(f"{template}.jinja").render(
            signature=SIGNATURE,
            task=ends.model.require_task().title.lower(),
            facts=ends.facts,
            rows=next(iter(ends.lengths.values()), None),
            inputs=computation.inputs,
            outputs=computation.outputs,
            listing=self._listing,
            missing=sorted({word.lower() for word in MISSING_WORDS}),
            suffix=path.suffix.lower(),
            prefix=identifiers([path.stem])[0].rstrip("_"),
            fields=identifiers((each.name for each in computation.inputs), _C_WORDS.split()),
            **more,
        )

    def _output_of(self, *command: str | Path) -> str:
        try:
            done = subprocess.run(
                command, input="", capture_output=True, encoding="utf-8", errors="replace", timeout=_PATIENCE_SECONDS
            )
            if not done.returncode:
                return done.stdout
            failure = done.stderr.strip()[:1000] or f"exit status {done.returncode}"
        except (OSError, subprocess.TimeoutExpired) as error:
            failure = str(error)
        raise ExportError(f"The check with {self.runtime} failed; --no-check would skip it. {failure}")


def _listed(answer: dict[str, Any]) -> list[Any]:
    return [list(value.values()) if isinstance(value, dict) else value for value in answer.values()]


class PythonWriter(_CodeWriter):
    title = runtime = "Python"
    template = "model.py"
    language = Language(
        Notation("({1} if {0} else {2})", "and", "inf", "nan", {"maximum": "max", "minimum": "min", "to_int": "int"}),
        loop="for {} in range({}):",
        end="",
        declaration="{} = {}",
        assignment="{} = {}",
        comment="# {}",
        whole="int({})",
        dot="sum(map(mul, {}, {}))",
    )

    def answers(self, path: Path, samples: list[Sample]) -> list[list[Any]]:
        # In this process, since a bundled application has no interpreter to start.
        predict = runpy.run_path(str(path))["predict"]
        return [_listed(predict(sample)) for sample in samples]


class JavaScriptWriter(_CodeWriter):
    title, runtime, template = "JavaScript", "Node.js", "model.js"
    language = Language(
        Notation(
            "({} ? {} : {})",
            "&&",
            "Infinity",
            "NaN",
            {name: f"Math.{name}" for name in FUNCTIONS}
            | {"maximum": "Math.max", "minimum": "Math.min", "to_int": "Math.trunc", "nearest": "nearest"},
        ),
        loop="for (let {0} = 0; {0} < {1}; {0}++) {{",
        end="}",
        declaration="let {} = {};",
        assignment="{} = {};",
        comment="// {}",
        whole="{}",
    )

    def missing_runtime(self) -> str:
        return "" if shutil.which("node") else "Node.js (node) isn't installed"

    def answers(self, path: Path, samples: list[Sample]) -> list[list[Any]]:
        with TemporaryDirectory() as folder:
            copy, driver = Path(folder, "model.mjs" if path.suffix.lower() == ".mjs" else "model.cjs"), "check.mjs"
            shutil.copyfile(path, copy)
            Path(folder, driver).write_text(self._rendered(driver, path, module=copy.name, samples=samples), "utf-8")
            return json.loads(self._output_of("node", Path(folder, driver)))


class CWriter(_CodeWriter):
    title, runtime, template = "C", "the C compiler", "model.c"
    language = Language(
        Notation(
            "({} ? {} : {})",
            "&&",
            "INFINITY",
            "NAN",
            {"abs": "fabs", "maximum": "fmax", "minimum": "fmin", "nearest": "rint", "to_int": "trunc"},
        ),
        loop="for (long {0} = 0; {0} < {1}; {0}++) {{",
        end="}",
        declaration="double {} = {};",
        assignment="{} = {};",
        comment="/* {} */",
        whole="(long){}",
    )

    def missing_runtime(self) -> str:
        return "" if _c_compiler() else "no C compiler (cc, gcc or clang) is installed"

    def answers(self, path: Path, samples: list[Sample]) -> list[list[Any]]:
        with TemporaryDirectory() as folder:
            driver, program = Path(folder, "check.c"), Path(folder, "check.exe")
            shutil.copyfile(path, Path(folder, "model.c"))
            driver.write_text(self._rendered(driver.name, path, samples=samples), encoding="utf-8")
            self._output_of(_c_compiler(), "-std=c99", driver, "-o", program, "-lm")
            lines = iter(self._output_of(program).splitlines())

        def read(kind: str) -> Any:
            return bytes.fromhex(next(lines)).decode() if kind == "label" else list(map(float, next(lines).split()))

        return [[read(output.kind) for output in self.computation.outputs] for _ in samples]


def _c_compiler() -> str:
    return next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), "")


def _c_literal(value: str | float) -> str:
    if not isinstance(value, str):
        return CWriter.language.notation.number(value)
    # A question mark could begin a trigraph.
    plain = {byte for byte in range(32, 127) if chr(byte) not in '"\\?'}
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in value.encode()) + '"'
