"""Questions put to a trained model: what matters to it, how it responds, and which inputs give the best outputs."""

from layerwright.workflows.analysis.breakdown import analyze
from layerwright.workflows.analysis.cross_validation import CrossValidation, cross_validate
from layerwright.workflows.analysis.findings import Finding
from layerwright.workflows.analysis.optimisation import Optimum, optimize
from layerwright.workflows.analysis.permutation import Importance, importance
from layerwright.workflows.analysis.region import Infeasible
from layerwright.workflows.analysis.response import Response, response_curve

__all__ = [
    "CrossValidation",
    "Finding",
    "Importance",
    "Infeasible",
    "Optimum",
    "Response",
    "analyze",
    "cross_validate",
    "importance",
    "optimize",
    "response_curve",
]
