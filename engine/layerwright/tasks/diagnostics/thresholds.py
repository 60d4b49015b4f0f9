"""How well a score picks out one class, at every threshold: ROC, precision-recall, gain, lift and calibration."""

from collections.abc import Callable, Sequence
from math import nan

import numpy as np

from layerwright.tasks.results import Scores, defined, format_score
from layerwright.tasks.views import Chart, Listing, Ranking, Trace

MOST_THRESHOLDS = 400

_CALIBRATION_BINS = 10


def roc_area(scores: np.ndarray, positive: np.ndarray) -> float:
    """From the positives' ranks, which takes one plain sort: ten times quicker than scikit-learn for each class."""
    return _roc_area(np.sort(scores), np.sort(scores[positive]))


def _roc_area(everyone: np.ndarray, positives: np.ndarray) -> float:
    count = len(positives)
    doubled = np.searchsorted(everyone, positives).sum() + np.searchsorted(everyone, positives, "right").sum()
    return float((doubled - count**2) / (2 * count * (len(everyone) - count)))


def rank(
    label: str,
    scores: np.ndarray,
    positive: np.ndarray,
    usual: float,
    most: int = MOST_THRESHOLDS,
    probabilities: bool = False,
) -> Ranking:
    """Exact counts at about `most` thresholds. There must be rows of both kinds."""
    everyone, positives = np.sort(scores).astype(np.float64), np.sort(scores[positive]).astype(np.float64)

    def reaching(among: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        return len(among) - np.searchsorted(among, thresholds)

    def spaced(among: np.ndarray) -> np.ndarray:
        return among[np.linspace(0, len(among) - 1, most // 2).round().astype(np.int64)]

    steps = 100 if most >= 200 else 10
    round_numbers = np.arange(1, steps) / steps if probabilities else np.empty(0)
    seen = everyone if len(everyone) <= most else np.concatenate([spaced(everyone), spaced(positives)])
    thresholds = np.unique(np.concatenate([seen, round_numbers, [usual]]))
    hits = reaching(positives, thresholds)
    predicted, observed = _calibration(everyone, positives) if probabilities else ([], [])
    return Ranking(
        label,
        thresholds.tolist(),
        hits.tolist(),
        (reaching(everyone, thresholds) - hits).tolist(),
        usual,
        _roc_area(everyone, positives),
        float(np.mean(reaching(positives, positives) / reaching(everyone, positives))),
        predicted,
        observed,
    )


def _calibration(everyone: np.ndarray, positives: np.ndarray) -> tuple[list[float], list[float]]:
    edges = [*np.arange(_CALIBRATION_BINS) / _CALIBRATION_BINS, np.inf]
    starts = np.searchsorted(everyone, edges)
    sizes, hits = np.diff(starts), np.diff(np.searchsorted(positives, edges))
    filled = sizes > 0
    sums = np.add.reduceat(everyone, starts[:-1][filled])
    return (sums / sizes[filled]).tolist(), (hits[filled] / sizes[filled]).tolist()


def nearest(ranking: Ranking, threshold: float | None = None) -> int:
    """The place of the kept threshold that is nearest to this one, or to the usual one."""
    return int(np.abs(np.array(ranking.thresholds) - (ranking.usual if threshold is None else threshold)).argmin())


def counts_at(ranking: Ranking, place: int) -> dict[str, int]:
    hits, false_alarms = ranking.hits[place], ranking.false_alarms[place]
    missed, cleared = ranking.hits[0] - hits, ranking.false_alarms[0] - false_alarms
    return {"hits": hits, "false_alarms": false_alarms, "misses": missed, "rejections": cleared}


def scores_at(ranking: Ranking, place: int) -> Scores:
    hits, false_alarms, missed, cleared = counts_at(ranking, place).values()
    return defined(
        {
            "precision": hits / (hits + false_alarms or nan),
            "recall": hits / (hits + missed),
            "false_alarm_rate": false_alarms / (false_alarms + cleared),
            "f1": 2 * hits / (2 * hits + false_alarms + missed),
            "accuracy": (hits + cleared) / (hits + false_alarms + missed + cleared),
        }
    )


def threshold_listing(ranking: Ranking, thresholds: Sequence[float] = ()) -> Listing:
    """At the kept thresholds nearest to these; by default the usual one and some to compare it with."""
    if thresholds:
        places = [nearest(ranking, threshold) for threshold in thresholds]
    elif ranking.predicted:
        places = [nearest(ranking, tenths / 10) for tenths in range(1, 10)]
    else:
        recalls = np.array(ranking.hits) / ranking.hits[0]
        wanted = (0.25, 0.5, 0.75, 0.9, 0.99)
        places = sorted([nearest(ranking), *(int(np.flatnonzero(recalls >= recall)[-1]) for recall in wanted)])
    rows = tuple(
        (
            format_score(ranking.thresholds[place]),
            *(f"{count:,}" for count in counts_at(ranking, place).values()),
            *map(format_score, scores_at(ranking, place).values()),
        )
        for place in dict.fromkeys(places)
    )
    header = ("threshold", *counts_at(ranking, 0), *scores_at(ranking, 0))
    return Listing(f"{ranking.label} against the rest, by threshold", header, rows)


def _curve(title: str, axes: tuple[str, str], name: str, points: np.ndarray, guide: Trace, place: int) -> Chart:
    """`points` has a column for each threshold, and then perhaps one for flagging no row."""
    drawable = np.isfinite(points).all(axis=0)
    x, y = points[:, drawable][:, ::-1].tolist()
    mark_x, mark_y = points[:, place : place + 1][:, drawable[place : place + 1]].tolist()
    return Chart(title, *axes, (Trace(name, x, y, 0), guide, Trace("Threshold", mark_x, mark_y, 4, "mark")))


def _shares(ranking: Ranking) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Recall, false-alarm rate and the share of rows flagged, each ending with 0; and the share of positives."""
    hits, false_alarms = np.array([*ranking.hits, 0]), np.array([*ranking.false_alarms, 0])
    flagged = hits + false_alarms
    return hits / hits[0], false_alarms / false_alarms[0], flagged / flagged[0], float(hits[0] / flagged[0])


def _chance(start: float, end: float) -> Trace:
    return Trace("Chance", [0, 1], [start, end], 1, "dashed")


def _roc(ranking: Ranking, place: int) -> Chart:
    recall, false_alarm_rate, _, _ = _shares(ranking)
    points, name = np.array([false_alarm_rate, recall]), f"Area {ranking.roc_auc:.4g}"
    return _curve("ROC", ("False-alarm rate", "Recall"), name, points, _chance(0, 1), place)


def _precision_recall(ranking: Ranking, place: int) -> Chart:
    recall, _, flagged, share = _shares(ranking)
    points = np.array([recall, share * recall / np.where(flagged, flagged, nan)])
    name = f"Average precision {ranking.average_precision:.4g}"
    return _curve("Precision-recall", ("Recall", "Precision"), name, points, _chance(share, share), place)


def _gain(ranking: Ranking, place: int) -> Chart:
    recall, _, flagged, _ = _shares(ranking)
    axes = ("Share of rows flagged", "Recall")
    return _curve("Gain", axes, ranking.label, np.array([flagged, recall]), _chance(0, 1), place)


def _lift(ranking: Ranking, place: int) -> Chart:
    recall, _, flagged, _ = _shares(ranking)
    points = np.array([flagged, recall / np.where(flagged, flagged, nan)])
    return _curve("Lift", ("Share of rows flagged", "Lift"), ranking.label, points, _chance(1, 1), place)


def _reliability(ranking: Ranking, place: int) -> Chart:
    traces = (
        Trace(ranking.label, ranking.predicted, ranking.observed, 0, "joined"),
        Trace("Perfect", [0, 1], [0, 1], 1, "dashed"),
        Trace("Threshold", [ranking.thresholds[place]] * 2, [0, 1], 4, "dashed"),
    )
    return Chart("Calibration", "Predicted probability", "Observed share", traces)


_CURVES: tuple[Callable[[Ranking, int], Chart], ...] = (_roc, _precision_recall, _gain, _lift)


def curves(ranking: Ranking, place: int) -> dict[str, Chart]:
    """By title, with the threshold at `place` marked. Only probabilities have a calibration."""
    charts = [draw(ranking, place) for draw in (*_CURVES, *[_reliability] * bool(ranking.predicted))]
    return {chart.title: chart for chart in charts}
