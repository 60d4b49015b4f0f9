"""Which tensors are held in which format and how products multiply them: decided once, for every back end."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import inf

from layerwright import ops
from layerwright.compiler.plan import Place
from layerwright.core.errors import DeviceError
from layerwright.core.shapes import Shape
from layerwright.graph import Graph
from layerwright.ops import Expr, Tensor
from layerwright.ops.codecs import CODECS, Encoding
from layerwright.ops.codecs.plain import ACTIVATION_ZERO
from layerwright.ops.lookup import Gather
from layerwright.ops.products import MatMul, Product
from layerwright.ops.recurrence import Recurrence
from layerwright.ops.spatial import Convolution
from layerwright.ops.tensor import Call, calls_behind

LOW = "low_precision"
_ENGINE_DEVICES = {"cpu": "cpu", "gpu": "cuda"}


def weight_uses(call: Call) -> dict[int, bool]:
    """The inputs that this call can read encoded, and for each whether its channels are its first axis."""
    operation = call.operation
    if isinstance(operation, MatMul):
        return {1: operation.transpose_right}
    if isinstance(operation, Gather):
        return {0: True}
    return (
        {1: False}
        if isinstance(operation, Convolution)
        else {1: False, 2: False}
        if isinstance(operation, Recurrence)
        else {}
    )


@dataclass(frozen=True)
class Scheme:
    """The tensors that aren't read as FP32. Their encodings lie one after another in one buffer."""

    encodings: tuple[tuple[str, Encoding], ...] = ()
    precision: str = field(default="fp32", compare=False)
    """The network's own choice, which layers may override."""
    notes: tuple[str, ...] = field(default=(), compare=False)

    def __bool__(self) -> bool:
        return bool(self.encodings)

    @cached_property
    def by_name(self) -> Mapping[str, Encoding]:
        return dict(self.encodings)

    @property
    def formats(self) -> dict[str, str]:
        return {name: encoding.codec.name for name, encoding in self.encodings}

    @property
    def calibrated(self) -> bool:
        return any(encoding.calibrated for _, encoding in self.encodings)

    @cached_property
    def offsets(self) -> Mapping[str, int]:
        offsets, size = {}, 0
        for name, encoding in self.encodings:
            offsets[name], size = size, size + encoding.nbytes
        return offsets

    @cached_property
    def nbytes(self) -> int:
        return sum(encoding.nbytes for _, encoding in self.encodings)

    @cached_property
    def tensors(self) -> Mapping[str, Tensor]:
        """What stands for each encoded parameter in a plan."""
        return {
            name: Tensor(each.shape, role="parameter", name=f"{name}\n", encoding=each) for name, each in self.encodings
        }

    def array(self, name: str, array: str) -> Tensor:
        return Tensor(self.by_name[name].arrays[array].shape, role="parameter", name=f"{name}\n{array}")

    @cached_property
    def places(self) -> Mapping[str, Place]:
        return {
            f"{name}\n{array}": Place(LOW, self.offsets[name] + offset)
            for name, encoding in self.encodings
            for array, offset in [("", 0), *((array, stored.offset) for array, stored in encoding.arrays.items())]
        }

    def mark_products(self, results: Sequence[Tensor]) -> None:
        """Gives each product its arithmetic, which its gradients then inherit."""
        for call in calls_behind(results) if self else ():
            if isinstance(call.operation, Product) and (encoding := self.by_name.get(call.inputs[1].name)):
                call.operation = replace(call.operation, arithmetic=encoding.arithmetic)

    def for_training(self, calls: Sequence[Call]) -> list[Call]:
        """Low-precision products read the mirror; everything else reads the master."""
        for call in calls:
            if isinstance(call.operation, Product) and call.operation.arithmetic != "fp32":
                call.inputs = tuple(self.tensors.get(tensor.name, tensor) for tensor in call.inputs)
        return list(calls)

    def for_inference(self, results: Sequence[Tensor], calls: Sequence[Call]) -> list[Call]:
        readers: dict[Tensor, list[Call]] = defaultdict(list)
        for call in calls:
            call.inputs = tuple(self.tensors.get(tensor.name, tensor) for tensor in call.inputs)
            for tensor in call.inputs:
                readers[tensor].append(call)
        replacements: dict[Call, list[Call]] = {}
        for call in calls:
            if isinstance(call.operation, Product) and call.operation.arithmetic == "int8":
                # Scaling keeps the order within a channel, so it can wait until after a pooling of the largest.
                following = readers[call.outputs[0]]
                pools = (
                    following if len(following) == 1 and getattr(following[0].operation, "takes_largest", False) else []
                )
                pools = [] if call.outputs[0] in results else pools
                replacements |= {call: self._integer_product(call, pools)} | {pool: [] for pool in pools}
        return [each for call in calls for each in replacements.get(call, [call])]

    def _integer_product(self, call: Call, pools: Sequence[Call]) -> list[Call]:
        """Without calibration each sample, or each step of one, has its own scale: no result depends on the batch."""
        (x, weights), (result,), name = call.inputs, [call, *pools][-1].outputs, call.inputs[1].name.rstrip("\n")
        peak = self.array(name, "input_peak") if self.by_name[name].calibrated else input_peak(call)
        inverse_step = ops.apply(lambda peak: 127 / ops.maximum(peak, 1e-30), peak)
        row_peak = peak if peak.size == 1 else ops.broadcast(peak, (*result.shape[:-1], 1))

        def scaled(total: Expr, weight_sum: Expr, weight_step: Expr, peak: Expr) -> Expr:
            return (total - ACTIVATION_ZERO * weight_sum) * weight_step * (peak / 127)

        (totals,) = call.operation([x, weights, inverse_step], call.outputs[0].shape)
        for pool in pools:
            (totals,) = pool.operation([totals], result.shape)
        calls = calls_behind(
            [ops.apply(scaled, totals, self.array(name, "sum"), self.array(name, "scale"), row_peak)], [x]
        )
        calls[-1].outputs = (result,)
        return calls


def input_peak(call: Call) -> Tensor:
    """The largest magnitude in each row that a product reads, or in each image. NaN counts as infinite."""
    x = call.inputs[0]
    magnitude = ops.apply(lambda x: ops.where(ops.equal(x, x), abs(x), inf), x)
    return ops.reduce_max(magnitude, (1, 2, 3) if isinstance(call.operation, Convolution) else -1, keep_axes=True)


def check_engines(graph: Graph, device: str) -> None:
    for node in graph:
        if node.layer.engine == "qnn":
            raise DeviceError(
                f"Layer {node.label}: Layerwright runs nothing on the engine qnn. "
                "Qualcomm's QNN takes a model through its ONNX export; here, set engine=auto."
            )
        if _ENGINE_DEVICES.get(node.layer.engine, device) != device:
            raise DeviceError(
                f"Layer {node.label}: its engine is {node.layer.engine}, and the network's device is {device}. "
                "A network runs on one device: set engine=auto, or change the device."
            )


def _layer_choice(graph: Graph, label: str, precision: str) -> tuple[str, str]:
    """The format of a layer's weights and the arithmetic of its products."""
    weights, tensors = (getattr(graph[label].layer, name, "auto") for name in ("weight_dtype", "tensor_dtype"))
    if getattr(graph[label].layer, "tied_to", None) and (weights, tensors) != ("auto", "auto"):
        raise DeviceError(f"Layer {label}: a tied weight has the precision of the layer that owns it. Set it there.")
    if weights == "auto":
        weights = tensors if tensors in ("bf16", "int8") else precision
    if tensors == "auto":
        tensors = weights if weights in ("bf16", "int8") else "fp32"
    if tensors not in ("fp32", weights):
        raise DeviceError(
            f"Layer {label}: {tensors} tensors multiply only with {tensors} weights, and weight_dtype is {weights}."
        )
    return weights, tensors


def _readers(graph: Graph) -> Mapping[str, list[tuple[Call, bool | None]]]:
    """Each parameter's calls, with the orientation in which they can read it encoded, or None if they can't."""
    readers = defaultdict(list)
    for call in calls_behind(graph.analysis.results.values()):
        for index, tensor in enumerate(call.inputs):
            if tensor.role == "parameter":
                readers[tensor.name].append((call, weight_uses(call).get(index) if len(tensor.shape) > 1 else None))
    return readers


def _objection(encoding: Encoding, both_ways: bool, peak: Callable[[], float]) -> str:
    codec = encoding.codec
    has_scales = len(codec.arrays) > 1 or codec.block_size > 1
    if both_ways and has_scales:
        return "it is used both as it is and transposed"
    if codec.by_channel and encoding.depth % codec.block_size:
        return f"its {encoding.depth} inputs aren't a multiple of {codec.block_size}"
    if sum(array.nbytes for array in encoding.arrays.values()) >= 4 * encoding.depth * encoding.channels:
        return "it would be no smaller"
    return f"it has weights above {codec.largest:g}" if codec.largest < inf and peak() > codec.largest else ""


def _suitable(
    wanted: str, shape: Shape, orientations: Sequence[bool], peak: Callable[[], float]
) -> tuple[Encoding | None, str]:
    """The wanted format, or else the next wider one that suits, with the reason. None stands for FP32."""
    codec, reason = CODECS.get(wanted), ""
    while codec is not None:
        encoding = Encoding(codec, shape, orientations[0])
        objection = _objection(encoding, len(set(orientations)) > 1, peak)
        if not objection:
            return encoding, reason
        codec, reason = CODECS.get(codec.wider), reason or objection
    return None, reason


def choose_scheme(
    graph: Graph,
    precision: str,
    *,
    training: bool = False,
    peak_of: Callable[[str], float] = lambda name: 0.0,
    formats: Mapping[str, str] | None = None,
    calibrated: bool = False,
) -> Scheme:
    """Matrices get their layer's format, or else the network's. `formats` names those of a saved compact model."""
    specs, encodings, notes = graph.analysis.recording.specs, [], []
    choices = {node.label: _layer_choice(graph, node.label, precision) for node in graph}
    if formats is None and all(choice == ("fp32", "fp32") for choice in choices.values()):
        return Scheme()
    inputs = {graph.analysis.results[label] for label in graph.inputs}
    for name, uses in _readers(graph).items():
        label, orientations = specs[name].label, [first for _, first in uses if first is not None]
        wanted, arithmetic = choices[label]
        if len(orientations) < len(uses) or (training and arithmetic != "bf16"):
            continue
        wanted = wanted if formats is None else formats.get(name, "fp32")
        encoding, reason = _suitable(wanted, specs[name].tensor.shape, orientations, partial(peak_of, name))
        if reason:
            notes.append(f"{name} is {encoding.codec.name if encoding else 'fp32'} and not {wanted}: {reason}.")
        if encoding is None:
            continue
        if encoding.codec.name == arithmetic:
            multiplied = [call.inputs[0] for call, _ in uses if isinstance(call.operation, Product)]
            is_calibrated = calibrated and arithmetic == "int8" and bool(multiplied)
            encoding = replace(encoding, arithmetic=arithmetic, calibrated=is_calibrated)
            if inputs.intersection(multiplied):
                notes.append(f"{label} reads the input rounded to {arithmetic}: inputs should be centred and scaled.")
        encodings.append((name, encoding))
    return Scheme(tuple(encodings), precision, tuple(dict.fromkeys(notes)))
