"""Models that compute a known function of their inputs, in FP32 as a network does."""

import numpy as np

from layerwright.data.variables import SOFT_LIMIT, CategoryVariable, NumberVariable
from layerwright.model import Model
from layerwright.tasks import find_task
from layerwright.tasks.tabular import TablePreprocessing


def variable(name, span):
    """A list gives categories, a range whole numbers, and a pair the ends of a number."""
    if isinstance(span, list):
        return CategoryVariable(name=name, levels=tuple(span))
    low, high = span[0], span[-1]
    fitted = {"centre": (low + high) / 2, "scale": (high - low) / 2, "minimum": low, "maximum": high}
    return NumberVariable(kind="number", name=name, whole=isinstance(span, range), **fitted)


class Function:
    """Takes the place of a network: it undoes the encoding, and applies the function to the raw values."""

    def __init__(self, function, fitted):
        self.function, self.fitted = function, fitted

    def predict(self, features, logits=False):
        raw, start = [], 0
        for each in self.fitted.inputs:
            own, start = features[:, start : start + each.width].astype(np.float64), start + each.width
            if each.kind == "category":
                raw.append(own.argmax(axis=1))
            else:
                raw.append(own[:, 0] / np.sqrt(1 - (own[:, 0] / SOFT_LIMIT) ** 2) * each.scale + each.centre)
        outputs = np.atleast_2d(self.function(*raw))
        if not logits:
            outputs = np.array([each.standardise(y) for each, y in zip(self.fitted.targets, outputs, strict=True)])
        return outputs.T.astype(np.float32)


def known(function, inputs, targets=None):
    """With categories as its target, the function gives their logits."""
    variables = [tuple(map(variable, spans, spans.values())) for spans in (inputs, targets or {"y": (-20, 20)})]
    fitted = TablePreprocessing(inputs=variables[0], targets=variables[1])
    task = find_task("classification" if fitted.targets[0].kind == "category" else "regression")
    return Model(Function(function, fitted), task, fitted)
