"""Prediction in ONNX Runtime, with all its graph optimisations, of the PyTorch model exported at the batch's own shape."""

import io
import warnings

import onnxruntime
import torch

from benchmarks.peers.in_torch import Model


def predictor(graph, tensors, x, mode):
    exported = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            Model(graph, tensors).eval(), (torch.from_numpy(x),), exported, input_names=["x"], dynamo=False
        )
    session = onnxruntime.InferenceSession(exported.getvalue(), providers=["CPUExecutionProvider"])
    return lambda: session.run(None, {"x": x})
