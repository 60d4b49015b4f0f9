"""The model whose numbers are exported, which is also the one that the export is compared with."""

from dataclasses import replace

from layerwright.core.devices import ComputeSettings
from layerwright.model import Model
from layerwright.network import Network
from layerwright.network.compaction import expanded


def as_exported(model: Model, keeps_int8: bool) -> tuple[Model, list[str]]:
    """On the CPU, and in FP32 with any low-precision weights as they were rounded. The notes say what changed."""
    source, asked = model.network, model.network.compute.inference_precision
    compute = ComputeSettings(device="cpu", threads=source.compute.threads)
    predicting = compute if asked == "tf32" else compute.replace(inference_precision=asked)
    network = Network(graph=source.graph).adopt(source.runtime.store, predicting)
    scheme = network.runtime.numerics.inference
    if not scheme:
        return replace(model, network=network), []
    if network.storage.trains:
        network = network.compact()
    if keeps_int8 and "int8" in scheme.formats.values():
        return replace(model, network=network), []
    graph = network.graph
    for node in network.graph:
        if "weight_dtype" in node.layer.properties():
            graph = graph.with_properties(node.label, weight_dtype="auto", tensor_dtype="auto")
    formats = " and ".join(dict.fromkeys(scheme.formats.values()))
    note = f"The {formats} weights are exported, and checked, as FP32 numbers with their rounded values."
    return replace(model, network=Network(graph=graph).adopt(expanded(network.runtime), compute)), [note]
