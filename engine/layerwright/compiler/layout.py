"""Where each parameter and state lies in its flat buffer."""

import hashlib
import json
from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import groupby

from layerwright.compiler.plan import Place
from layerwright.core.shapes import ALIGNMENT, round_up
from layerwright.layers.scope import Spec

MASTER, STATES, OPTIMIZER, GRADIENTS = "master", "states", "optimizer", "gradients"


class Layout:
    def __init__(self, specs: Mapping[str, Spec], without: Collection[str] = ()) -> None:
        """A compact network has no FP32 place for its encoded tensors, and the master's buffer holds the remainder."""
        self.specs = dict(specs)
        self.places: dict[str, Place] = {}
        self.nbytes = {MASTER: 0, STATES: 0}
        for name, spec in specs.items():
            if name in without:
                continue
            buffer = MASTER if spec.tensor.role == "parameter" else STATES
            self.places[name] = Place(buffer, self.nbytes[buffer])
            self.nbytes[buffer] += round_up(spec.tensor.nbytes, ALIGNMENT)

    def names(self, buffer: str) -> list[str]:
        return [name for name, place in self.places.items() if place.buffer == buffer]

    @cached_property
    def fingerprint(self) -> str:
        """Equal for layouts whose tensors have the same names, roles and shapes."""
        tensors = sorted((name, spec.tensor.role, spec.tensor.shape) for name, spec in self.specs.items())
        return hashlib.sha256(json.dumps(tensors).encode()).hexdigest()[:32]

    @cached_property
    def trained(self) -> dict[str, int]:
        """The offset of each unfrozen parameter in a buffer of gradients, or of one of the optimiser's slots."""
        offsets, size = {}, 0
        for name, spec in self.specs.items():
            if spec.trains:
                offsets[name], size = size, size + round_up(spec.tensor.nbytes, ALIGNMENT)
        return offsets

    @cached_property
    def changing(self) -> list[tuple[str, slice]]:
        """The runs of bytes that training writes, by buffer: all but the frozen parameters."""
        runs = [(STATES, slice(0, self.nbytes[STATES]))]
        for trains, group in groupby(self.names(MASTER), self.trained.__contains__):
            if trains:
                names = list(group)
                stop = self.places[names[-1]].offset + round_up(self.specs[names[-1]].tensor.nbytes, ALIGNMENT)
                runs.append((MASTER, slice(self.places[names[0]].offset, stop)))
        return runs

    @property
    def changing_bytes(self) -> int:
        return self.trained_bytes + self.nbytes[STATES]

    @cached_property
    def trained_bytes(self) -> int:
        return sum(round_up(self.specs[name].tensor.nbytes, ALIGNMENT) for name in self.trained)
