"""Telling ordinary rows from the rest, where up to a given share of them may be anomalies and none is labelled."""

import numpy as np

from layerwright.core.shapes import ceil_div

_CORE_SHARE = 0.75
_SHRINKAGE = 0.05
_ROUNDS = 10
_SCREENING_ROWS = 20_000
_SCREENING_FEATURES = 512
_FEW_VALUES = 10
_FENCE_DEVIATIONS = 3.5
_LARGEST_DEVIATION = 1.1
_SMALLEST_SCORE = 1e-12
_GAP_STEPS = 10
_GAP_DEVIATIONS = 1.8


def central_rows(features: np.ndarray, contamination: float) -> np.ndarray:
    """A mask that leaves out the rows that lie far from the bulk, up to the share `contamination`.

    An autoencoder learns to copy any cluster that it trains on, a cluster of anomalies too. The distance is
    Mahalanobis's, from a core of rows that is chosen again in each round so that anomalies can't stretch it. Flags and
    categories take no part, or every rare category would be left out.
    """
    step = ceil_div(len(features), _SCREENING_ROWS)
    varied = [index for index, values in enumerate(features[::step].T) if len(np.unique(values)) > _FEW_VALUES]
    if not varied or not contamination:
        return np.ones(len(features), bool)
    points = features[:, varied[:_SCREENING_FEATURES]]
    sample = points[::step].astype(np.float64)
    centre, precision = np.median(sample, axis=0), np.eye(points.shape[1])

    def distances(rows: np.ndarray) -> np.ndarray:
        return ((rows - centre) @ precision * (rows - centre)).sum(axis=1)

    for _ in range(_ROUNDS):
        found = distances(sample)
        core = sample[found <= np.quantile(found, min(_CORE_SHARE, 1 - contamination))]
        centre, covariance = core.mean(axis=0), np.atleast_2d(np.cov(core.T))
        floor = _SHRINKAGE * covariance.diagonal().mean() + 1e-6
        precision = np.linalg.inv(covariance + floor * np.eye(len(centre)))
    found = distances(points)
    ascending = np.sort(found)
    return found <= ascending[_count_ordinary(ascending, contamination) - 1]


def alarm_threshold(scores: np.ndarray, evidence: np.ndarray, false_alarm_rate: float, contamination: float) -> float:
    """The score that this share of normal rows exceeds.

    `evidence` is the part of each score that can prove a row an anomaly, and is roughly log-normal for normal rows.
    Rows far beyond that, up to the share `contamination`, don't count: they would use up the allowance of false alarms.
    """
    order = np.argsort(evidence)
    normal = _count_ordinary(evidence[order], contamination)
    # With these plotting positions, a new row exceeds the quantile with just the chance that was asked for.
    return float(np.quantile(scores[order[:normal]], 1 - false_alarm_rate, method="weibull"))


def _count_ordinary(ascending: np.ndarray, contamination: float) -> int:
    """How many of these squares remain without those that lie far beyond the rest, or beyond a clear gap."""
    total, logarithms = len(ascending), np.log(ascending.clip(_SMALLEST_SCORE))
    least = count = int(np.ceil(total * (1 - contamination)))
    for _ in range(_ROUNDS):
        middle, one_deviation_up = np.quantile(logarithms[:count], [0.5, 0.84])
        # A square of just one or two errors spreads widely below its median, but has a short tail above.
        deviation = min(one_deviation_up - middle, _LARGEST_DEVIATION)
        count = max(count, int(np.searchsorted(logarithms, middle + _FENCE_DEVIATIONS * deviation, side="right")))
    if count == least:
        return count
    # In an unbroken tail, each step times the number of rows above it has about the same size.
    steps = np.diff(logarithms) * np.arange(total - 1, 0, -1)
    usual = steps[max(0, 2 * least - total - 1) : least - 1].mean()
    starts = np.arange(least, count)
    sizes = steps[starts - 1] * (logarithms[starts] > middle + _GAP_DEVIATIONS * deviation)
    clear = sizes > max(_GAP_STEPS * usual, sizes.max() / 4)
    # A gap counts only below a group that the fence mostly missed; normal rows have small gaps of their own.
    return int(min(starts[clear & (count - starts > total - count)], default=count))
