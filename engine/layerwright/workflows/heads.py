"""A new head on a frozen backbone learns from nothing, so the gentle rate of fine-tuning is far too low for it."""

from layerwright.graph import Graph
from layerwright.pretrained.blueprint import FEATURES
from layerwright.tasks import Prepared
from layerwright.tasks.base import pretrained_in
from layerwright.training import TrainingSettings

_HEAD_RATE = 0.01
_PRETRAINED_HEADS = ("classifier", "logits")


def with_head_rate(settings: TrainingSettings, graph: Graph, prepared: Prepared) -> TrainingSettings:
    return settings.with_rate(_HEAD_RATE) if _trains_only_a_new_head(graph, prepared) else settings


def head_notes(settings: TrainingSettings, graph: Graph, prepared: Prepared) -> tuple[str, ...]:
    """For a project, whose rate is the user's to change."""
    if not _trains_only_a_new_head(graph, prepared) or settings.optimizer.rate > _HEAD_RATE / 5:
        return ()
    return (f"Only the new head trains, and a rate of {settings.optimizer.rate:g} is low for that. Try {_HEAD_RATE}.",)


def _trains_only_a_new_head(graph: Graph, prepared: Prepared) -> bool:
    if not pretrained_in(prepared.preprocessing) or FEATURES not in graph:
        return False
    backbone = (node for node in graph.frozen_up_to(FEATURES) if getattr(node.layer, "frozen", False))
    return all(node == graph[node.label] for node in backbone) and not any(each in graph for each in _PRETRAINED_HEADS)
