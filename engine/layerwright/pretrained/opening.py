"""Opening and downloading a pretrained model."""

import logging
import os
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import get_args

from layerwright.core.devices import ComputeSettings, WeightFormat
from layerwright.core.errors import DataError, FileError, GraphError, PropertyError, unknown_name
from layerwright.core.files import PathLike, reading
from layerwright.core.shapes import Shape
from layerwright.graph import Graph, Node
from layerwright.layers import Input
from layerwright.network import Network
from layerwright.pretrained.bert import bert
from layerwright.pretrained.blueprint import FEATURES, Blueprint
from layerwright.pretrained.config import Config
from layerwright.pretrained.decoders import gpt2, llama
from layerwright.pretrained.facts import ImageFacts, TextFacts
from layerwright.pretrained.hub import CONFIG, DESCRIPTIONS, WEIGHTS, NotDownloaded, fetch, is_hub_name, locate
from layerwright.pretrained.resnet import resnet
from layerwright.pretrained.tensors import weight_files
from layerwright.pretrained.weights import Weights

logger = logging.getLogger("layerwright")

_MODEL_TYPES = {"bert": bert, "gpt2": gpt2, "llama": llama, "mistral": llama, "qwen2": llama}
_KINDS = {
    "image_classification": ("an image model", "timm/resnet18.a1_in1k"),
    "text_embedding": ("a text encoder", "sentence-transformers/all-MiniLM-L6-v2"),
    "language_modeling": ("a language model", "distilbert/distilgpt2"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Pretrained:
    """A checked model on disk. Its weights are read only by `load_into` and `network`."""

    source: str
    graph: Graph
    """The whole model, at its own input size."""
    _plan: Blueprint
    _weights: Weights

    def __repr__(self) -> str:
        return f"<Pretrained {self.source}: {self.family}, {self.graph.parameter_count:,} parameters>"

    @property
    def family(self) -> str:
        return self._plan.family

    @property
    def task(self) -> str:
        """What the whole model does as it is."""
        return self._plan.task

    @property
    def precision(self) -> str:
        """The format of the weights in its files."""
        return self._weights.precision

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(self._plan.notes)

    @property
    def image(self) -> ImageFacts:
        assert isinstance(self._plan.facts, ImageFacts)
        return self._plan.facts

    @property
    def text(self) -> TextFacts:
        assert isinstance(self._plan.facts, TextFacts)
        return self._plan.facts

    def whole(self, input_shape: Shape) -> Graph:
        """The whole model, for images of another size or texts of another length."""
        return self.graph.with_properties("input", shape=input_shape)

    def backbone(self, input_shape: Shape) -> Graph:
        """The model without its head. The last layer is labelled `features`."""
        graph = self.whole(input_shape)
        return Graph(graph.nodes[: graph.nodes.index(graph[FEATURES]) + 1])

    def network(self, precision: str = "auto") -> Network:
        """The whole model with its weights, by default in the files' own format. In any but FP32 it is compact."""
        store = self._weights.store(weight_format(precision) or self.precision)
        return Network(graph=self.graph).adopt(store, ComputeSettings())

    def load_into(self, network: Network) -> tuple[str, ...]:
        """Gives their weights to the layers that still have their label, kind and shapes, and returns those labels."""
        own, shared = self.graph.analysis.recording.specs, defaultdict[str, dict[str, bool]](dict)
        for name, spec in network.graph.analysis.recording.specs.items():
            if name in self._weights and network.graph[spec.label].layer.kind == self.graph[own[name].label].layer.kind:
                shared[spec.label][name] = spec.tensor.shape == own[name].tensor.shape
        loaded = tuple(label for label, fits in shared.items() if all(fits.values()))
        if not loaded:
            raise GraphError(
                f"The network has none of the layers of {self.source}, which are found by their labels and shapes. "
                "Go back to the starter network, or use no pretrained model."
            )
        for name in (name for label in loaded for name in shared[label]):
            network.set_parameters({name: self._weights.read(name)})
        backbone = self.backbone(self.graph.shape("input"))
        weighted = dict.fromkeys(own[name].label for name in own if name in self._weights)
        if missed := [label for label in weighted if label in backbone and label not in loaded]:
            logger.warning(
                "The weights of %s in %s aren't used: the network has no layer with that label and those shapes.",
                ", ".join(missed),
                self.source,
            )
        return loaded


def open_pretrained(source: PathLike, task: str | None = None) -> Pretrained:
    """Opens a folder, or a Hugging Face model that has been downloaded. With `task`, refuses another kind of model."""
    name = os.fspath(source)
    folder = locate(name)
    with reading(name):
        files = (folder / each for each in (*DESCRIPTIONS, *weight_files(folder)))
        stamps = tuple((file.resolve(), file.stat().st_mtime_ns) for file in files if file.is_file())
    opened = _open(name, folder, stamps)
    _require_task(name, opened.task, task)
    return opened


def download(source: PathLike, task: str | None = None) -> Pretrained:
    """Opens a model, first getting the files that are needed if it is named as on Hugging Face.

    The weights come last, and only if the model is supported.
    """
    name = os.fspath(source)
    if is_hub_name(name):
        folder = fetch(name, DESCRIPTIONS)
        if not (folder / CONFIG).is_file():
            raise FileError(f"{name} has no {CONFIG}, so it isn't a model that Layerwright can read.")
        _require_task(name, read_blueprint(folder)[0].task, task)
        _require_weights(name, fetch(name, weight_files(folder)))
    return open_pretrained(name, task)


def weight_format(precision: str) -> str | None:
    """None for auto."""
    name, allowed = str(precision).lower(), ("auto", *get_args(WeightFormat))
    if name not in allowed:
        raise PropertyError(unknown_name("precision", precision, allowed))
    return None if name == "auto" else name


@lru_cache(maxsize=4)
def _open(source: str, folder: Path, stamps: object) -> Pretrained:
    """The stamps tell a changed folder from the one that is remembered."""
    plan, graph = read_blueprint(folder)
    if is_hub_name(source) and not all((folder / name).is_file() for name in weight_files(folder)):
        raise NotDownloaded(source)
    _require_weights(source, folder)
    return Pretrained(source, graph, plan, Weights(folder, plan, graph))


def read_blueprint(folder: Path) -> tuple[Blueprint, Graph]:
    config = Config.read(folder / CONFIG)
    config.choice("auto_map", None, {})
    config.choice("quantization_config", None)
    config.choice("pruned_heads", None, {})
    try:
        if "architecture" in config.values:
            plan = resnet(config)
        else:
            config.get("model_type", str)
            plan = _MODEL_TYPES[config.choice("model_type", *_MODEL_TYPES)](config)
        nodes = [Node("input", Input(shape=plan.input_shape))]
        for label, layer in plan.layers.items():
            nodes.append(Node(label, layer, (nodes[-1].label,)))
        graph = Graph(tuple(nodes))
        graph.require_valid()
    except (GraphError, PropertyError) as error:
        raise FileError(f"{config.path} describes a network that can't be built. {error}") from None
    return plan, graph


def _require_task(source: str, found: str, wanted: str | None) -> None:
    if wanted not in (None, found):
        kind, example = _KINDS[str(wanted)]
        raise DataError(f"{source} is {_KINDS[found][0]}, and this task needs {kind}, such as {example}.")


def _require_weights(source: str, folder: Path) -> None:
    for name in weight_files(folder):
        if not (folder / name).is_file():
            why = " Only safetensors are read, as pickles such as pytorch_model.bin can run code." * (name == WEIGHTS)
            raise FileError(f"{source} has no {name}.{why}")
