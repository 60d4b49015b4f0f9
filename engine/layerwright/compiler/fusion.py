"""Merges formulas into the calls that feed them, so that values are used while they are still in cache."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from layerwright.compiler.views import Views
from layerwright.ops.elementwise import Map, Operands, Result, aligned
from layerwright.ops.formula import argument, substitute
from layerwright.ops.lookup import ScatterAdd
from layerwright.ops.products import MatMul
from layerwright.ops.spatial import Convolution, ConvolutionImageGradient, ConvolutionWeightGradient, Pool, PoolGradient
from layerwright.ops.tensor import Call, Operation, Tensor

_TAKE_EPILOGUES = (
    MatMul,
    Convolution,
    ConvolutionImageGradient,
    ConvolutionWeightGradient,
    Pool,
    PoolGradient,
    ScatterAdd,
)
_MOST_OPERANDS = 20


@dataclass(frozen=True, eq=False)
class Fused(Operation):
    """A call whose result passes through a map, block by block, and is never stored unless the map stores it."""

    core: Call
    epilogue: Call

    def flops(self, call: Call) -> int:
        return self.core.flops


def core_of(call: Call) -> Call:
    return call.operation.core if isinstance(call.operation, Fused) else call


@dataclass(eq=False)
class _Unit:
    """What becomes one call: a core, a map, or both."""

    core: Call | None
    map: Call | None
    recomputed: bool

    @property
    def calls(self) -> list[Call]:
        return [call for call in (self.core, self.map) if call is not None]


def _map_of(call: Call) -> Map:
    assert isinstance(call.operation, Map)
    return call.operation


def _map_call(shape: tuple[int, ...], operands: Operands, results: Mapping[Tensor, Result]) -> Call:
    inputs, renumbered = operands.compact(list(results.values()))
    return Call(Map(shape, renumbered), inputs, tuple(results))


def _merge(first: Call, second: Call) -> Call:
    """One map with the results of both, in which the second reads the first's formulas and not its outputs."""
    operands = Operands(first.inputs)
    results = dict(zip(first.outputs, _map_of(first).results, strict=True))
    renamed = {
        argument(index, tensor.dtype): results[tensor].formula if tensor in results else operands[tensor]
        for index, tensor in enumerate(second.inputs)
    }
    later = _map_of(second).results
    for output, result, formula in zip(
        second.outputs, later, substitute((r.formula for r in later), renamed), strict=True
    ):
        results[output] = Result(formula, result.shape, result.reduction)
    return Call(Map(_map_of(first).shape, tuple(results.values())), tuple(operands.tensors), tuple(results))


def _suits_blocks(call: Call) -> bool:
    """Whether a map can work on any block of rows and columns, with all axes but the last counted as rows."""
    operation = _map_of(call)
    rows = operation.shape[:-1]
    one_row = (1,) * len(rows)
    shapes = [aligned(tensor.shape, len(operation.shape)) for tensor in (*call.inputs, *call.outputs)]
    outputs_fit = all(shape == operation.shape or shape[:-1] == one_row for shape in shapes[len(call.inputs) :])
    return not operation.by_rows and outputs_fit and all(shape[:-1] in (rows, one_row) for shape in shapes)


class _Fuser:
    def __init__(self, views: Views, writes: Mapping[Tensor, Tensor]) -> None:
        self.views, self.writes = views, writes
        self.units: list[_Unit] = []
        self.made_at: dict[Tensor, int] = {}
        self.last_read_at: dict[Tensor, int] = {}

    def add(self, call: Call, recomputed: bool) -> None:
        """Puts a map into the last call that it has to wait for, if they fit; otherwise at the end."""
        is_map = isinstance(call.operation, Map)
        overwritten = [self.writes[tensor] for tensor in call.outputs if tensor in self.writes]
        waits = [self.made_at.get(self.views.owner(tensor), -1) for tensor in call.inputs]
        position = max([-1, *waits, *(self.last_read_at.get(tensor, -1) for tensor in overwritten)])
        host = self.units[position] if is_map and position >= 0 else None
        if host and host.recomputed >= recomputed and self._fits(host, call, overwritten):
            host.map = call if host.map is None else _merge(host.map, call)
        else:
            position = len(self.units)
            self.units.append(_Unit(None, call, recomputed) if is_map else _Unit(call, None, recomputed))
        self.made_at.update(dict.fromkeys(call.outputs, position))
        for owner in map(self.views.owner, call.inputs):
            self.last_read_at[owner] = max(position, self.last_read_at.get(owner, -1))

    def _fits(self, host: _Unit, call: Call, overwritten: Collection[Tensor]) -> bool:
        shape = _map_of(call).shape
        if host.core is not None:
            takes = isinstance(host.core.operation, _TAKE_EPILOGUES) and host.core.outputs[0].shape == shape
            reads_overwritten = any(self.views.owner(tensor) in overwritten for tensor in host.core.inputs)
            if not takes or reads_overwritten or not _suits_blocks(call):
                return False
        if host.map is not None:
            if _map_of(host.map).shape != shape or len({*host.map.inputs, *call.inputs}) > _MOST_OPERANDS:
                return False
            if any(
                tensor in self.views.places and self.views.owner(tensor) in overwritten for tensor in host.map.inputs
            ):
                return False
        made = {tensor for each in host.calls for tensor in each.outputs}
        from_host = [tensor for tensor in call.inputs if self.views.owner(tensor) in made]
        return all(tensor in made and aligned(tensor.shape, len(shape)) == shape for tensor in from_host)

    def prune(self) -> None:
        """Drops the results that nothing reads."""
        needed = set(self.writes)
        for unit in reversed(self.units):
            if unit.map is not None:
                operation, operands = _map_of(unit.map), Operands(unit.map.inputs)
                results = dict(zip(unit.map.outputs, operation.results, strict=True))
                if unit.core is not None:
                    product = unit.core.outputs[0]
                    results[product] = Result(operands[product], product.shape)
                results = {tensor: result for tensor, result in results.items() if tensor in needed}
                plain = not results or (unit.core is not None and tuple(results) == unit.core.outputs)
                unit.map = None if plain else _map_call(operation.shape, operands, results)
            needed.update(self.views.owner(tensor) for call in unit.calls for tensor in call.inputs)
        self.units = [unit for unit in self.units if unit.calls]

    def inline(self) -> None:
        """Moves a map that only one later map reads into that one, which saves a pass over memory."""
        readers: dict[Tensor, set[int]] = defaultdict(set)
        written_at: dict[Tensor, int] = {}
        for position, unit in enumerate(self.units):
            for call in unit.calls:
                for tensor in call.inputs:
                    readers[self.views.owner(tensor)].add(position)
                written_at.update((self.writes[tensor], position) for tensor in call.outputs if tensor in self.writes)
        for position, unit in enumerate(self.units):
            if unit.core is not None or unit.map is None or any(tensor in self.writes for tensor in unit.map.outputs):
                continue
            later, *others = set().union(*(readers[tensor] for tensor in unit.map.outputs))
            reader, owners = self.units[later], [self.views.owner(tensor) for tensor in unit.map.inputs]
            stale = any(position < written_at.get(owner, -1) <= later for owner in owners)
            if not (others or stale) and reader.core is None and reader.map and self._fits(unit, reader.map, ()):
                merged, kept = _merge(unit.map, reader.map), len(unit.map.outputs)
                results = dict(zip(merged.outputs[kept:], _map_of(merged).results[kept:], strict=True))
                reader.map, unit.map = _map_call(_map_of(merged).shape, Operands(merged.inputs), results), None
                for owner in owners:
                    readers[owner] = readers[owner] - {position} | {later}
        self.units = [unit for unit in self.units if unit.calls]


def _as_call(unit: _Unit) -> Call:
    if unit.core is None or unit.map is None:
        return unit.calls[0]
    extra = (tensor for tensor in unit.map.inputs if tensor is not unit.core.outputs[0])
    return Call(Fused(unit.core, unit.map), (*unit.core.inputs, *extra), unit.map.outputs)


def _settings_first(calls: Sequence[Call], views: Views, writes: Collection[Tensor]) -> list[Call]:
    """Small maps of parameters and seeds go to the front, so that they don't come between a product and its map."""
    early: set[Tensor] = set()

    def is_early(call: Call) -> bool:
        owners = map(views.owner, call.inputs)
        ready = all(
            each in early or each.role in ("constant", "parameter", "state") or each.name == "seed" for each in owners
        )
        if (
            ready
            and isinstance(call.operation, Map)
            and len(call.operation.shape) == 1
            and call.outputs[0] not in writes
        ):
            early.update(call.outputs)
            return True
        return False

    return sorted(calls, key=lambda call: not is_early(call))


def fuse(views: Views, writes: Mapping[Tensor, Tensor], recomputed: Collection[Call] = ()) -> list[Call]:
    """`writes` maps results to the tensors that they overwrite. Recomputed calls never rejoin the forward pass."""
    fuser = _Fuser(views, writes)
    for call in _settings_first(views.working_calls, views, writes):
        fuser.add(call, call in recomputed)
    fuser.prune()
    fuser.inline()
    return [_as_call(unit) for unit in fuser.units]
