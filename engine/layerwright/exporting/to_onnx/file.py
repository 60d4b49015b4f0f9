"""Writes an ONNX file, and runs it with ONNX Runtime."""

import json
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from layerwright.exporting.computation import (
    SIGNATURE,
    Arrays,
    Ends,
    ExportError,
    Input,
    Output,
    Unsupported,
    distinct_name,
)
from layerwright.exporting.to_onnx.builder import Builder, element_type
from layerwright.exporting.to_onnx.operations import lower
from layerwright.exporting.to_onnx.sizes import Traces, Varying, varying_traces
from layerwright.exporting.writer import Writer

OPSET, IR_VERSION = 18, 8
LARGEST_IN_ONE_FILE = 2**31 - 2**26
"""Protocol buffers end at 2 GiB."""

_MACHINE_LEARNING = "ai.onnx.ml"
_INPUT_TYPES: dict[str, type] = {
    "number": np.float64,
    "date": np.float64,
    "category": object,
    "array": np.float32,
    "ids": np.int64,
    "pixels": np.uint8,
}


class OnnxWriter(Writer):
    runtime = "ONNX Runtime"

    def __init__(self, ends: Ends) -> None:
        self._builder = _built(ends)
        self.computation, self.varying = self._builder.computation, self._builder.traces.varying

    def write(self, path: Path) -> None:
        weights = sum(leaf.nbytes for leaf in {x for call in self.computation.calls for x in call.inputs if not x.call})
        onnx.save_model(
            self._builder.model,
            path,
            format="protobuf",
            save_as_external_data=weights > LARGEST_IN_ONE_FILE,
            location=f"{path.name}.data",
        )

    def signature(self) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
        graph = self._builder.graph
        return list(map(_described, graph.input)), list(map(_described, graph.output))

    def missing_runtime(self) -> str:
        return "" if find_spec("onnxruntime") else "onnxruntime isn't installed"

    def run(self, path: Path, batches: list[Arrays]) -> list[list[np.ndarray]]:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = self.computation.network.placement.threads, 4
        try:
            session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
            return [session.run(None, dict(batch)) for batch in batches]
        except Exception as error:  # Its errors share no narrower class.
            raise ExportError(f"ONNX Runtime {onnxruntime.__version__} can't run the export: {error}") from None


def _described(end: onnx.ValueInfoProto) -> tuple[str, str]:
    tensor = end.type.tensor_type
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type).name.replace("object", "string")
    return end.name, f"{dtype} [{', '.join(str(axis.dim_param or axis.dim_value or '?') for axis in tensor.shape.dim)}]"


def _built(ends: Ends) -> Builder:
    if traces := varying_traces(ends):
        with suppress(ExportError):
            return _lowered(traces)
    return _lowered(Traces(ends, ends.lengths, varying=False))


def _lowered(traces: Traces) -> Builder:
    builder, computation = Builder(traces), traces.computation
    outside = builder.number = np.float64 if computation.ends.tabular else np.float32
    for each in computation.inputs:
        _add_input(builder, each)
    for call in computation.calls:
        builder.section = computation.layers.get(call, "data")
        builder.number = np.float32 if call in computation.layers else outside
        try:
            for tensor, value in zip(call.outputs, lower(call.operation, call, builder), strict=False):
                builder.write(tensor, value)
        except Unsupported as cause:
            raise computation.refusal(call, "ONNX", cause) from None
    builder.section, builder.number = "output", outside
    for output in computation.outputs:
        _add_output(builder, output)
    builder.drop_unread_constants()
    model = builder.model
    model.ir_version, model.producer_name, model.graph.name = IR_VERSION, SIGNATURE, "model"
    model.opset_import.append(helper.make_opsetid("", OPSET))
    if any(node.domain for node in model.graph.node):
        model.opset_import.append(helper.make_opsetid(_MACHINE_LEARNING, 2))
    facts = computation.ends.facts | {f"{each.name}_names": each.names for each in computation.outputs if each.names}
    helper.set_model_props(model, {name: json.dumps(fact, ensure_ascii=False) for name, fact in facts.items()})
    return builder


def _axes(builder: Builder, end: Input | Output) -> list[Any]:
    def named(extent: Varying) -> str | None:
        return extent.size if extent == Varying(extent.size) else None

    return [named(each) if isinstance(each, Varying) else each for each in builder.traces.shape(end.tensor)]


def _add_input(builder: Builder, given: Input) -> None:
    axes, dtype, value = _axes(builder, given), _INPUT_TYPES[given.kind], given.name
    declared = [axes[0], "height", "width", axes[3]] if given.kind == "pixels" else axes
    builder.graph.input.append(helper.make_tensor_value_info(given.name, element_type(dtype), declared))
    for axis, size in enumerate(axes):
        if isinstance(size, str) and size not in builder.sizes:
            extent = builder.node("Shape", given.name, start=axis, end=axis + 1)
            if longest := builder.computation.ends.longest.get(size):
                # A longer input then fails in this lookup, where otherwise its result could be wrong.
                extent = builder.node("Gather", builder.constant(np.arange(longest + 1)), extent)
                builder.graph.node[-1].name = f"{size} is {longest} at most"
            builder.sizes[size] = extent
    if given.kind == "category":
        codes = _with_spaces(given)
        spellings = {"keys_strings": list(codes), "values_int64s": list(codes.values())}
        value = builder.node("LabelEncoder", value, domain=_MACHINE_LEARNING, default_int64=-1, **spellings)
    if dtype != (needed := builder.type_of(given.tensor.dtype)):
        value = builder.cast(value, needed)
    builder.write(given.tensor, value)


def _with_spaces(given: Input) -> dict[str, int]:
    """ONNX can't trim text, so the spellings include a space after a comma, and cells that are filled to a width."""
    width = max(map(len, given.levels))
    return {
        text: code
        for word, code in given.spellings.items()
        for text in (word, f" {word}", f"{word} ", f" {word} ", word.ljust(width))
    }


def _add_output(builder: Builder, output: Output) -> None:
    graph, axes = builder.graph, _axes(builder, output)
    value, dtype = builder.read(output.tensor), builder.type_of(output.tensor.dtype)
    if output.kind == "label":
        value, dtype, axes = builder.node("ArgMax", value, axis=-1, keepdims=0), np.dtype(np.int64), axes[:-1]
        if output.names:
            value, dtype = builder.node("Gather", builder.constant(output.names, object), value), np.dtype(object)
    elif output.kind == "whole":
        value, dtype = builder.cast(value, np.int64), np.dtype(np.int64)
    name = distinct_name(output.name, (each.name for each in (*graph.input, *graph.output)))
    builder.node("Identity", value)
    graph.node[-1].output[0] = name
    graph.output.append(helper.make_tensor_value_info(name, element_type(dtype), axes))
