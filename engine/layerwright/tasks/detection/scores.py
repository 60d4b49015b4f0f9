"""Average precision as the COCO benchmark defines it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from layerwright.data.boxes import Boxes

OVERLAPS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
MAX_FOUND = 100
"""Of one class in one image. Unlike in COCO, it rises to the number of true boxes where there are more."""


@dataclass(frozen=True)
class Matches:
    """All boxes of one class that were found, the most confident first. `hits` has a row for each of `OVERLAPS`."""

    confidences: np.ndarray
    hits: np.ndarray
    ignored: np.ndarray
    true_count: int

    def precisions(self) -> np.ndarray:
        """For each overlap, the best precision at each of `RECALLS` or beyond."""
        result = np.zeros((len(OVERLAPS), len(RECALLS)))
        for row, hits, ignored in zip(result, self.hits, self.ignored, strict=True):
            found = np.cumsum(hits[~ignored])
            best = np.maximum.accumulate((found / np.arange(1, len(found) + 1))[::-1])[::-1]
            row[:] = np.append(best, 0)[np.searchsorted(found / self.true_count, RECALLS)]
        return result

    def counts(self, confidence: float) -> tuple[int, int]:
        """The right and the wrong boxes among those that are this confident, at an overlap of 0.5."""
        shown = (self.confidences >= confidence) & ~self.ignored[0]
        return int((shown & self.hits[0]).sum()), int((shown & ~self.hits[0]).sum())


def overlaps(found: np.ndarray, true: np.ndarray, crowd: np.ndarray | bool = False) -> np.ndarray:
    """The intersection over union of each pair. With a crowd, it is over the found box alone."""
    sides = np.minimum(found[:, None, 2:], true[:, 2:]) - np.maximum(found[:, None, :2], true[:, :2])
    shared, own = sides.clip(0).prod(-1), (found[:, 2:] - found[:, :2]).prod(-1)[:, None]
    joint = np.where(crowd, own, own + (true[:, 2:] - true[:, :2]).prod(-1) - shared)
    return shared / joint.clip(1e-30)


def _match_image(found: np.ndarray, true: np.ndarray, crowd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each found box in turn takes the free true box that it overlaps most. Failing that, a crowd makes it ignored."""
    table, levels = overlaps(found, true, crowd), np.arange(len(OVERLAPS))
    hits = np.zeros((len(OVERLAPS), len(found)), bool)
    # Reversed, as COCO gives a tie to the later box.
    single = table[:, ~crowd][:, ::-1]
    free = np.ones((len(OVERLAPS), single.shape[1]), bool)
    for index in np.flatnonzero(single.max(1, initial=0) >= OVERLAPS[0]):
        available = single[index] * free
        best = available.argmax(1)
        hits[:, index] = available[levels, best] >= OVERLAPS
        free[levels, best] &= ~hits[:, index]
    return hits, ~hits & (table[:, crowd].max(1, initial=0) >= OVERLAPS[:, None])


def match_classes(found: Sequence[Boxes], true: Sequence[Boxes], classes: int) -> list[Matches]:
    """For each image its found and its true boxes; gives the matches of each class."""
    by_class: list[list[tuple[Boxes, Boxes]]] = [[] for _ in range(classes)]
    for guesses, actual in zip(found, true, strict=True):
        for label in {*guesses.labels.tolist(), *actual.labels.tolist()} & {*range(classes)}:
            by_class[label].append((guesses[guesses.labels == label], actual[actual.labels == label]))
    return [_matches(images or [(Boxes.of([], []),) * 2]) for images in by_class]


def _matches(images: Sequence[tuple[Boxes, Boxes]]) -> Matches:
    confidences, outcomes, true_count = [], [], 0
    for guesses, actual in images:
        guesses = guesses[np.argsort(-guesses.confidences, kind="stable")[: max(MAX_FOUND, len(actual))]]
        confidences.append(guesses.confidences)
        outcomes.append(_match_image(guesses.corners, actual.corners, actual.crowd))
        true_count += int((~actual.crowd).sum())
    joined = np.concatenate(confidences)
    order = np.argsort(-joined, kind="stable")
    hits, ignored = np.concatenate(outcomes, -1)[..., order]
    return Matches(joined[order], hits, ignored, true_count)


def scores_of(matches: Sequence[Matches], confidence: float) -> dict[str, float]:
    """Average precision is the mean over the classes that have true boxes. Precision and recall pool all classes."""
    each_class = [each.precisions().mean(1) for each in matches if each.true_count]
    averages = np.mean(each_class, 0) if each_class else OVERLAPS * np.nan
    right, wrong = np.sum([each.counts(confidence) for each in matches], 0)
    return {
        "map50": averages[0],
        "map50_95": averages.mean(),
        "map75": averages[5],
        "precision": right / (right + wrong) if right + wrong else np.nan,
        "recall": right / sum(each.true_count for each in matches) if each_class else np.nan,
    }


def mistakes(found: Boxes, true: Boxes) -> tuple[int, int]:
    """How many of one image's true boxes were missed, and how many of the found ones are wrong."""
    labels = {*found.labels.tolist(), *true.labels.tolist()}
    counts = [_matches([(found[found.labels == k], true[true.labels == k])]).counts(0) for k in labels]
    return int((~true.crowd).sum()) - sum(right for right, _ in counts), sum(wrong for _, wrong in counts)


def best_confidence(matches: Sequence[Matches]) -> float | None:
    """Where F2, averaged over the classes, is highest. It favours recall, as users can drop rows but not add them."""

    def f2(confidence: float) -> float:
        counts = ((*each.counts(confidence), each.true_count) for each in matches if each.true_count)
        return sum(5 * right / (right + wrong + 4 * true) for right, wrong, true in counts)

    candidates = np.arange(5, 100) / 100
    scores = np.array(list(map(f2, candidates)))
    # Easy images are as good over a wide range, whose middle is the safest.
    return round(float(np.median(candidates[scores == scores.max()])), 2) if scores.any() else None
