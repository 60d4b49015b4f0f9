"""The end of a one-stage detector: a box for each cell of a grid, and the suppression of duplicates."""

from math import log

import numpy as np

from layerwright import ops
from layerwright.core.errors import GraphError
from layerwright.core.properties import prop
from layerwright.layers.base import Layer, WeightedLayer, register_layer, require_rank
from layerwright.layers.basic import count_property
from layerwright.layers.initializers import normal
from layerwright.layers.scope import Scope
from layerwright.ops import Expr, Tensor
from layerwright.ops.boxes import CONFIDENCE, CORNERS, FIRST_LOGIT, cell_centres, columns, shared_and_joint_area

MAX_CELLS = 128 * 128

_FIRST_CONFIDENCE = 0.01
_LARGEST_LOG = 8.0


@register_layer
class Detection(WeightedLayer):
    """Finds one box at each cell of a feature map: height:width:channels gives height:width:(5 + classes).

    A cell holds x_min, y_min, x_max and y_max as shares of the image, the probability of its likeliest class, and a
    logit for each class.
    """

    kind = "detection"
    category = "Detection"

    classes: int = count_property(1, "The number of kinds of object.")
    box_size: float = prop(4.0, "The side of a typical box, in cells. Boxes are learned as multiples of it.", gt=0)

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        require_rank(x, 3)
        _, down, across, channels = x.shape

        def linear(name: str, outputs: int, bias: float) -> Tensor:
            weight = scope.parameter(f"{name}_weight", (channels, outputs), normal(0.01))
            return x @ weight + scope.parameter(f"{name}_bias", (outputs,), bias)

        centres = cell_centres(down, across)
        reach = ops.constant(self.box_size / 2 * np.array([-1 / across, -1 / down, 1 / across, 1 / down]))
        boxes = ops.apply(
            lambda distance, centre, reach: centre + reach * ops.exp(ops.minimum(distance, _LARGEST_LOG)),
            linear("box", CORNERS, 0.0),
            ops.concatenate([centres, centres]),
            reach,
        )
        # Nearly all cells are background, and the first steps would otherwise learn nothing else.
        logits = linear("class", self.classes, log(_FIRST_CONFIDENCE / (1 - _FIRST_CONFIDENCE)))
        return ops.concatenate([boxes, ops.sigmoid(ops.reduce_max(logits, -1, keep_axes=True)), logits])


@register_layer
class NonMaxSuppression(Layer):
    """Of a detection layer's boxes that overlap and share a class, keeps the most confident.

    The confidence of the others becomes 0. In training it does nothing.
    """

    kind = "non_max_suppression"
    category = "Detection"

    overlap: float = prop(0.5, "The intersection over union above which two boxes show one object.", ge=0, le=1)
    rounds: int = prop(
        3,
        "Only a round's survivors suppress in the next. 1 is Fast NMS, and higher odd numbers approach greedy NMS.",
        ge=1,
        le=32,
    )

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        require_rank(x, 3)
        batch, down, across, channels = x.shape
        if channels <= FIRST_LOGIT:
            raise GraphError("This needs boxes and their classes. Put a detection layer before it.")
        if down * across > MAX_CELLS:
            raise GraphError(f"It compares at most {MAX_CELLS:,} cells, and its source has {down * across:,}.")
        if scope.training:
            return x
        beaten = self._times_beaten(ops.reshape(x, (batch, down * across, channels)))
        return ops.apply(
            lambda x, beaten, channel: ops.where((beaten > 0) & ops.equal(ops.to_float(channel), CONFIDENCE), 0.0, x),
            *(x, ops.reshape(beaten, (batch, down, across, 1)), ops.positions(channels)),
        )

    def _times_beaten(self, x: Tensor) -> Tensor:
        """Each round is one pass over all pairs of cells, and stores nothing for a pair."""
        batch, cells, channels = x.shape
        as_column, as_row = (batch, cells, 1), (batch, 1, cells)
        facts = [*columns(x, FIRST_LOGIT, as_column), _likeliest(ops.take_slice(x, -1, FIRST_LOGIT, channels))]
        own = [*facts, ops.positions(cells, 1)]
        rivals = [*(ops.reshape(fact, as_row) for fact in facts), ops.positions(1, cells)]
        beaten = ops.zeros(as_column)
        for _ in range(self.rounds):
            (beaten,) = ops.apply_many(self._loses, ops.reshape(beaten, as_row), *own, *rivals, shape=as_column)
        return beaten

    def _loses(self, rival_beaten: Expr, *facts: Expr) -> list[Expr]:
        *box, confidence, label, place = facts[: len(facts) // 2]
        *rival_box, rival_confidence, rival_label, rival_place = facts[len(facts) // 2 :]
        shared, joint = shared_and_joint_area(box, rival_box)
        earlier = ops.where(ops.to_float(rival_place) < ops.to_float(place), 1.0, 0.0)
        stronger = ops.where(rival_confidence > confidence, 1.0, ops.where(rival_confidence < confidence, 0.0, earlier))
        competes = (shared > self.overlap * joint) & ops.equal(rival_label, label) & (rival_beaten <= 0)
        return [ops.where(competes, stronger, 0.0)]


def _likeliest(logits: Tensor) -> Tensor:
    """The first of the largest, counted from the end."""
    classes = logits.shape[-1]
    ranks = ops.apply(
        lambda logit, label: ops.where(logit < ops.row_max(logit), 0.0, classes - ops.to_float(label)),
        *(logits, ops.positions(classes)),
    )
    return ops.reduce_max(ranks, -1, keep_axes=True)
