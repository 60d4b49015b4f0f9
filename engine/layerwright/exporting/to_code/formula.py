"""A small model as equations. Their right sides are Python expressions, which is how they are checked."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from layerwright.exporting.computation import SIGNATURE, Arrays, Ends, ExportError, Input, Output
from layerwright.exporting.to_code.notation import (
    COMPARISON,
    FUNCTIONS,
    Notation,
    Text,
    identifiers,
    remark,
    shared_nodes,
)
from layerwright.exporting.to_code.operations import as_loops
from layerwright.exporting.to_code.unrolling import DEFINITIONS, Unrolled
from layerwright.exporting.to_code.writers import in_batches
from layerwright.exporting.writer import Writer
from layerwright.ops import Expr
from layerwright.ops.formula import walk

MAX_TERMS = 60_000
READABLE_TERMS = 1000

_ADVICE = (
    "For a short formula, train a small network, such as one dense layer of 8 units: on the window's Network page, or"
    " with lw.train(data, network=...)."
)
_NOTATION = Notation("where({}, {}, {})", "and", "inf", "nan", {"maximum": "max", "minimum": "min", "to_int": "trunc"})
_MEANINGS = {
    "known": "known(x) is false if x is missing.",
    "where": "where(c, a, b) is a if c holds, and otherwise b.",
    "nearest": "nearest(x) is the nearest whole number.",
    "label": "largest({...}) is the label with the largest value.",
}
_BUILT_IN: dict[str, Any] = {
    **{name: getattr(math, name) for name in (*FUNCTIONS, "inf", "nan", "trunc") if hasattr(math, name)},
    **{"abs": abs, "max": max, "min": min, "nearest": np.rint, "known": math.isfinite},
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "sin", "cos")},
    "where": lambda condition, if_true, if_false: if_true if condition else if_false,
    "largest": lambda values: max(values, key=values.get),
}


class FormulaWriter(Writer):
    runtime = "Python"

    def __init__(self, ends: Ends) -> None:
        graph = ends.model.network.graph
        terms = max(graph.parameter_count, sum(info.flops for info in graph.info.values()) // 2)
        if terms > MAX_TERMS:
            raise ExportError(f"The formula would have {terms:,} terms, above the limit of {MAX_TERMS:,}. {_ADVICE}")
        if terms > READABLE_TERMS:
            self.notes = (f"The formula has about {terms:,} terms, which is too many to read. {_ADVICE}",)
        self._loops = as_loops(replace(ends, plain=True), "a formula")
        self.computation = self._loops.computation
        self._reserved = [*_BUILT_IN, *DEFINITIONS, "x", *(output.name for output in self.computation.outputs)]
        self._symbols = identifiers((each.name for each in self.computation.inputs), self._reserved)

    def write(self, path: Path) -> None:
        unrolled, outputs = Unrolled(self._loops), self.computation.outputs
        results = [unrolled.of(output.tensor) for output in outputs]
        roots = [node for each in results for node in each]
        used = {*(node.name for node in walk(roots)), *(output.kind for output in outputs)}
        used |= {node.name for node in walk(DEFINITIONS[name] for name in used & DEFINITIONS.keys())}
        texts: dict[Expr, Text] = {}
        sections = [
            [f"# {SIGNATURE}: a model for {self.computation.ends.model.require_task().title.lower()}"],
            ["# Inputs", *map(_described, self._symbols, self.computation.inputs)],
            ["# Functions", *(f"#   {meaning}" for name, meaning in _MEANINGS.items() if name in used)],
            list(self._equations(unrolled, roots, texts)),
            ["# Outputs"],
        ]
        sections[2] += [f"{name}(x) = {_definition(each)}" for name, each in DEFINITIONS.items() if name in used]
        for output, nodes in zip(outputs, results, strict=True):
            sections[-1].append(f"{output.name} = {_gathered(output, [texts[node].code for node in nodes])}")
        path.write_text("\n\n".join("\n".join(lines).strip() for lines in sections) + "\n", encoding="utf-8")

    def _equations(self, unrolled: Unrolled, roots: list[Expr], texts: dict[Expr, Text]) -> Iterator[str]:
        """A result gets a line if it is used twice, or by another layer."""
        nodes, layers = set(walk(roots)), unrolled.layers
        crossing = {each for node in nodes for each in node.operands if layers.get(each, layers[node]) != layers[node]}
        named = (shared_nodes(roots) | crossing | unrolled.subtotals) - {node for node in nodes if node.name == "known"}
        labels = list(dict.fromkeys(layers.values()))
        # Results are numbered after these stems, so no input may look like one of them.
        taken = [*self._reserved, *(re.sub(r"_\d+$", "", symbol) for symbol in self._symbols)]
        stems = dict(zip(labels, identifiers((label or "value" for label in labels), taken), strict=True))
        texts |= {node: self._leaf(node) for node in nodes if not node.operands}
        counts, layer = Counter[str](), None
        for node in (node for node in layers if node in nodes and node.operands):
            texts[node] = self._category_test(node, texts) or _NOTATION.node(node, [texts[x] for x in node.operands])
            if node in named:
                if layers[node] != layer or not counts:
                    layer = layers[node]
                    yield f"\n# Layer {remark(layer)}" if layer else "\n# Data"
                counts[stem := stems[layer]] += 1
                yield f"{stem}_{counts[stem]} = {texts[node].code}"
                texts[node] = Text(f"{stem}_{counts[stem]}")

    def _leaf(self, node: Expr) -> Text:
        if node.name == "constant":
            return _constant(node)
        number, index = node.value
        rows = self.computation.inputs[number].tensor.size
        return Text(self._symbols[number] + f"[{index - rows}]" * (rows > 1))

    def _category_test(self, node: Expr, texts: dict[Expr, Text]) -> Text | None:
        if node.name != "equal" or (cell := node.operands[0]).name != "argument":
            return None
        levels, code = self.computation.inputs[cell.value[0]].levels, node.operands[1].value
        if not levels:
            return None
        test = f"not in {list(levels)!r}" if code < 0 else f"== {levels[int(code)]!r}"
        return Text(f"{texts[cell].code} {test}", COMPARISON)

    def run(self, path: Path, batches: list[Arrays]) -> list[list[np.ndarray]]:
        source = re.sub(r"(?m)^(\w+)\(x\) =", r"\1 = lambda x:", path.read_text(encoding="utf-8"))
        code, answers, inputs = compile(source, path.name, "exec"), [], self.computation.inputs
        for batch in batches:
            for cells in zip(*(_as_written(each, batch[each.name]) for each in inputs), strict=True):
                values = {"__builtins__": {}, **_BUILT_IN, **dict(zip(self._symbols, cells, strict=True))}
                with np.errstate(all="ignore"):
                    exec(code, values)
                found = (values[output.name] for output in self.computation.outputs)
                answers.append([list(each.values()) if isinstance(each, dict) else each for each in found])
        return in_batches(answers, batches, self.computation)


def _as_written(given: Input, values: np.ndarray) -> list[Any]:
    """A formula knows each category by its one usual spelling."""
    usual = {text: given.levels[code] for text, code in given.spellings.items()}
    return (np.vectorize(lambda text: usual.get(text.strip()), [object])(values) if usual else values).tolist()


def _described(symbol: str, given: Input) -> str:
    kinds = {"number": "a number", "date": "a date in Unix seconds"}
    kind = kinds.get(given.kind) or f"one of {', '.join(map(remark, given.levels))}"
    rows = given.tensor.size
    steps = f", at {rows} steps with no gap; {symbol}[-1] is the latest" * (rows > 1)
    return f"#   {symbol}: the column {remark(given.name)}, {kind}{steps}"


def _constant(node: Expr) -> Text:
    return _NOTATION.node(node, [])._replace(code=_NOTATION.number(node.value, "{:.15g}".format))


def _definition(node: Expr) -> str:
    def text(node: Expr) -> Text:
        if node.operands:
            return _NOTATION.node(node, list(map(text, node.operands)))
        return _constant(node) if node.name == "constant" else Text("x")

    return text(node).code


def _gathered(output: Output, texts: list[str]) -> str:
    if output.names:
        pairs = ", ".join(f"{name!r}: {text}" for name, text in zip(output.names, texts, strict=True))
        return f"largest({{{pairs}}})" if output.kind == "label" else f"{{{pairs}}}"
    return texts[0] if len(output.tensor.shape) == 1 else f"[{', '.join(texts)}]"
