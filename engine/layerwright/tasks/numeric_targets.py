"""What regression and forecasting share about a target that is a number."""

import numpy as np

from layerwright.core.errors import DataError
from layerwright.data.options import shown
from layerwright.data.variables import NumberVariable

FEWEST_ERRORS = 10
"""Held-out errors, for an interval that means anything."""


def require_varied(target: NumberVariable) -> NumberVariable:
    if target.minimum == target.maximum:
        raise DataError(f"The target {shown(target.name)} is the same in every training row. Choose another.")
    return target


def margin_for(errors: np.ndarray, coverage: float) -> np.ndarray:
    """For each column, half the width of an interval that holds this share of new errors, and not just of these."""
    return np.quantile(np.abs(errors), coverage, axis=0, method="weibull")
