"""Prediction in ONNX Runtime with all its optimisations, of the PyTorch model exported at the batch's own shape."""

import tempfile
import warnings
from pathlib import Path

import onnxruntime
import torch
from onnxruntime import quantization

from benchmarks.peers.in_torch import Model


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.batches = iter([{"x": x}])

    def get_next(self):
        return next(self.batches, None)


def predictor(graph, tensors, x, mode):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        path = Path(folder, "model.onnx")
        torch.onnx.export(Model(graph, tensors).eval(), (torch.from_numpy(x),), path, input_names=["x"], dynamo=False)
        if mode == "int8-dynamic":
            quantization.quantize_dynamic(path, path, per_channel=True, op_types_to_quantize=["MatMul", "Gemm"])
        elif mode == "int8-static":
            quantization.quantize_static(
                path, path, Calibration(x), per_channel=True, activation_type=quantization.QuantType.QUInt8
            )
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, {"x": x})
