"""For each task, what comes before and after the network in an export."""

from layerwright.exporting.computation import Ends
from layerwright.exporting.ends.arrays import ArrayEnds, GenericEnds
from layerwright.exporting.ends.images import DetectionEnds, ImageClassificationEnds
from layerwright.exporting.ends.series import SeriesEnds
from layerwright.exporting.ends.tables import AnomalyEnds, ClassificationEnds, RegressionEnds
from layerwright.exporting.ends.text import (
    LanguageModelingEnds,
    TextClassificationEnds,
    TextEmbeddingEnds,
    TranslationEnds,
)

ENDS: dict[str | None, type[Ends]] = {
    None: ArrayEnds,
    "regression": RegressionEnds,
    "classification": ClassificationEnds,
    "anomaly_detection": AnomalyEnds,
    "forecasting": SeriesEnds,
    "generic": GenericEnds,
    "image_classification": ImageClassificationEnds,
    "object_detection": DetectionEnds,
    "text_classification": TextClassificationEnds,
    "text_embedding": TextEmbeddingEnds,
    "language_modeling": LanguageModelingEnds,
    "translation": TranslationEnds,
}
"""By the task's name. A bare network has none."""
