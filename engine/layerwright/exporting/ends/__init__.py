"""For each task, what comes before and after the network in an export."""

from layerwright.exporting.computation import Ends
from layerwright.exporting.ends.arrays import ArrayEnds
from layerwright.exporting.ends.series import SeriesEnds
from layerwright.exporting.ends.tables import AnomalyEnds, ClassificationEnds, RegressionEnds

ENDS: dict[str | None, type[Ends]] = {
    None: ArrayEnds,
    "regression": RegressionEnds,
    "classification": ClassificationEnds,
    "anomaly_detection": AnomalyEnds,
    "forecasting": SeriesEnds,
}
"""By the task's name. A bare network has none."""
