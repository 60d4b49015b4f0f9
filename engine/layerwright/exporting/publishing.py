"""Writes an export aside, runs it, and only then puts it in place."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from layerwright.core.errors import FileError
from layerwright.core.files import PathLike, reading, replacing, writing
from layerwright.core.shapes import format_bytes
from layerwright.data import TABLE_SUFFIXES
from layerwright.data.arrays import ARRAYS_SUFFIX
from layerwright.data.options import option
from layerwright.data.own_files import PROJECT_SUFFIX
from layerwright.exporting.checking import TOLERANCE, int8_tolerance, largest_difference
from layerwright.exporting.computation import SIGNATURE, ExportError
from layerwright.exporting.ends import ENDS
from layerwright.exporting.formats import Format, find_format, formats_for
from layerwright.exporting.weights import as_exported
from layerwright.exporting.writer import Writer
from layerwright.model import Model
from layerwright.network import Network

_SOURCE_SUFFIXES = {*TABLE_SUFFIXES, ".json", ".safetensors", PROJECT_SUFFIX, ARRAYS_SUFFIX} - {".txt"}


@dataclass(frozen=True)
class Exported:
    """What `export` wrote, and how it was checked. Print it for a summary."""

    format: str
    files: tuple[Path, ...]
    nbytes: int
    inputs: tuple[tuple[str, str], ...]
    """The name and the type of each."""
    outputs: tuple[tuple[str, str], ...]
    difference: float | None
    """The largest relative difference from the engine; None if the export is unchecked."""
    verdict: str
    notes: tuple[str, ...]

    @property
    def headline(self) -> str:
        return f"Wrote {' and '.join(map(str, self.files))} ({format_bytes(self.nbytes)})."

    def __str__(self) -> str:
        return "\n".join([self.headline, self.verdict, *self.notes])


def export(
    model: Model | Network, out: PathLike, format: str | None = None, *, check: bool = True, overwrite: bool = False
) -> Exported:
    """Writes a file that takes raw inputs and needs no Layerwright: onnx, python, c, javascript or formula.

    With `check`, the file is first run and compared with the engine, if its runtime is here. An earlier export is
    replaced; any other file only with `overwrite`.
    """
    model, path = model if isinstance(model, Model) else Model(model), Path(out)
    chosen, task = find_format(format, path), model.task.name if model.task else None
    _check_destination(path, chosen, overwrite)
    if chosen not in (possible := formats_for(task)):
        kind = f"a model for {task}" if task else "a bare network"
        advice = f" That format is for tables and series; choose {possible[0].name}." if possible else ""
        raise ExportError(f"Layerwright can't export {kind} as {chosen.title}.{advice}")
    model, notes = as_exported(model, chosen.keeps_int8)
    ends = ENDS[task](model)
    writer = chosen.writer(ends)
    companions = {path.with_suffix(f".{ending}"): text for ending, text in ends.companions(writer.varying).items()}
    for companion in companions:
        if companion.exists() and not (overwrite or path.exists()):
            raise FileError(f"{companion} exists and belongs to no export. Choose another name for {path.name}.")
    with writing(path), TemporaryDirectory() as folder:
        draft = Path(folder, path.name)
        writer.write(draft)
        for companion, text in companions.items():
            Path(folder, companion.name).write_text(text, encoding="utf-8")
        obstacle = writer.missing_runtime() if check else "no check was asked for"
        difference, verdict = (None, f"Unchecked: {obstacle}.") if obstacle else _checked(writer, draft)
        drafts = [draft, *sorted(set(Path(folder).iterdir()) - {draft})]
        nbytes, files = sum(each.stat().st_size for each in drafts), [path.with_name(each.name) for each in drafts]
        for source, destination in reversed(list(zip(drafts, files, strict=True))):
            with replacing(destination) as temporary:
                shutil.copyfile(source, temporary)
    if not writer.varying and not ends.tabular and ends.lengths:
        notes.append("The network's layers need sequences of one length, so pad them to that of the input.")
    inputs, outputs = map(tuple, writer.signature())
    return Exported(chosen.name, tuple(files), nbytes, inputs, outputs, difference, verdict, (*notes, *writer.notes))


def _checked(writer: Writer, draft: Path) -> tuple[float, str]:
    ends, tolerance = writer.computation.ends, TOLERANCE
    trials = ends.trials(writer.varying)
    if not ends.model.network.storage.trains:
        unrounded = replace(ends, model=as_exported(ends.model, keeps_int8=False)[0])
        tolerance = int8_tolerance(trials, unrounded.trials(writer.varying))
    results = writer.run(draft, [trial.inputs for trial in trials])
    trials = list(map(ends.completed, trials, results))
    difference = largest_difference(writer.computation.outputs, trials, results, tolerance)
    return difference, (
        f"Checked with {writer.runtime}: the largest relative difference from the engine is {difference:.1e}"
        f" ({tolerance:.1e} is allowed)."
    )


def _check_destination(path: Path, format: Format, overwrite: bool) -> None:
    with writing(path):
        if path.resolve().suffix.lower() in _SOURCE_SUFFIXES or (path.exists() and not path.is_file()):
            raise FileError(f"Can't write {path}: choose the name of a file that ends in {format.suffixes[0]}.")
    if path.exists() and not overwrite:
        with reading(path), path.open("rb") as file:
            start = file.read(2 * len(SIGNATURE))
        if start and SIGNATURE.encode() not in start:
            raise FileError(f"{path} exists and isn't an export. Choose another name, or set {option('overwrite')}.")
