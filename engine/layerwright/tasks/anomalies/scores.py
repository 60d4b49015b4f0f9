"""Scores and views of rows that were measured for strangeness, with labels or without."""

import numpy as np

from layerwright.core.shapes import ceil_div
from layerwright.tasks.anomalies.strangeness import AnomalyPreprocessing, Strangeness
from layerwright.tasks.diagnostics.mistakes import confusion
from layerwright.tasks.diagnostics.thresholds import rank
from layerwright.tasks.results import Scores, defined, format_score
from layerwright.tasks.views import MAX_POINTS, Chart, Listing, Thresholds, Trace, View

_LISTED_ROWS = 100


def anomaly_scores(actual: np.ndarray, scores: np.ndarray, threshold: float) -> Scores:
    flagged, known = scores > threshold, actual >= 0
    if not known.any():
        return defined({"flagged": flagged.mean()})
    from sklearn.metrics import average_precision_score, roc_auc_score

    def share(hits: np.ndarray) -> float:
        return hits.mean() if hits.size else np.nan

    both = len(np.unique(actual[known])) == 2
    return defined(
        {
            "roc_auc": roc_auc_score(actual[known], scores[known]) if both else np.nan,
            "recall": share(flagged[actual == 1]),
            "false_alarm_rate": share(flagged[actual == 0]),
            "precision": share(actual[flagged & known]),
            "average_precision": average_precision_score(actual[known], scores[known]) if both else np.nan,
            "flagged": flagged.mean(),
        }
    )


def anomaly_views(
    fitted: AnomalyPreprocessing, rows: np.ndarray, actual: np.ndarray, found: Strangeness
) -> tuple[View, ...]:
    scores, known = found.scores, actual >= 0
    flagged = scores > fitted.threshold
    groups = {"Not flagged": ~flagged, "Flagged": flagged}
    if known.any():
        groups = {"Labelled normal": actual == 0, "Labelled anomaly": actual == 1, "No label": ~known}
    traces = []
    for colour, (name, members) in enumerate(groups.items()):
        if (some := np.flatnonzero(members)).size:
            some = some[:: ceil_div(some.size, MAX_POINTS)]
            traces.append(Trace(name, (rows[some] + 1).tolist(), scores[some].tolist(), colour, "dots"))
    traces.append(Trace("Threshold", (rows[[0, -1]] + 1).tolist(), [fitted.threshold] * 2, 3, "dashed"))
    strangest = tuple(
        (f"{rows[at] + 1:,}", format_score(scores[at]), "yes" if flagged[at] else "no", found.reason(at, fitted.inputs))
        for at in np.argsort(-scores, kind="stable")[:_LISTED_ROWS].tolist()
    )
    views: list[View] = [
        Chart("Anomaly scores", "Data row", "Anomaly score", tuple(traces), logarithmic=True),
        Listing("Strangest rows", ("Data row", "Score", "Flagged", "Share of the score, by column"), strangest),
    ]
    if fitted.label and known.any():
        sureness = np.where(flagged, scores, -scores)
        cells = (rows[known], actual[known], flagged[known], sureness[known])
        views.append(confusion(fitted.label.name, ("normal", "anomaly"), *cells))
    if (actual == 0).any() and (actual == 1).any():
        ranking = rank("anomaly", scores[known], actual[known] == 1, float(np.nextafter(fitted.threshold, np.inf)))
        views.append(Thresholds("Curves", (ranking,)))
    return tuple(views)
