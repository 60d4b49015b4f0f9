"""The arrays that a generic model reads and learns, and what their numbers stand for."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from layerwright.core.errors import DataError
from layerwright.core.shapes import Shape, format_shape
from layerwright.data import Table
from layerwright.data.arrays import Arrays
from layerwright.data.options import shown
from layerwright.data.variables import Fitted
from layerwright.losses.base import require_within
from layerwright.network.arrays import require_finite
from layerwright.tasks.labels import MAX_CLASSES
from layerwright.tasks.results import error_scores

Meaning = Literal["numbers", "labels", "flags"]

_ROWS_PER_CLASS = 5


def arrays_of(table: Table) -> dict[str, np.ndarray]:
    if not isinstance(table, Arrays):
        raise DataError(f"The generic task reads arrays from an .npz file, and {table.source} isn't one.")
    return table.arrays


class ArrayVariable(Fitted):
    name: str
    shape: tuple[PositiveInt, ...]
    """Of one sample, as in the file; empty for a single number."""
    ids: NonNegativeInt = 0
    """How many there are, if an input holds ids."""

    def read(self, table: Table) -> np.ndarray:
        values = arrays_of(table)[table.require(self.name)]
        if [n for n in values.shape[1:] if n > 1] != [n for n in self.shape if n > 1]:
            raise DataError(
                f"{table.source}: each sample of {shown(self.name)} has the shape"
                f" {format_shape(values.shape[1:]) or 1}, and the model needs {format_shape(self.shape) or 1}."
            )
        with np.errstate(over="ignore"):
            checked = values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values
        require_finite(checked, f"{shown(self.name)} in {table.source}")
        return values.reshape(len(values), *self.shape or (1,))


class ArrayTarget(ArrayVariable):
    meaning: Meaning
    classes: NonNegativeInt = 0
    one_hot: bool = False
    constant: tuple[float, ...] = Field(min_length=1)
    """The best outputs, along the last axis, of a model that can't see the inputs."""

    @classmethod
    def fit(cls, table: Table, name: str, rows: np.ndarray, meaning: Meaning) -> Self:
        shape = arrays_of(table)[name].shape[1:]
        values = ArrayVariable(name=name, shape=shape).read(table)
        target = cls(name=name, shape=shape, meaning=meaning, constant=(0.0,))
        if meaning == "labels":
            one_hot = _is_one_hot(values)
            require_within(values, 0, MAX_CLASSES - 1, f"The labels in {shown(name)}")
            classes = values.shape[-1] if one_hot else max(2, int(values.max()) + 1)
            target = target.model_copy(update={"classes": classes, "one_hot": one_hot})
        answers = target.answers(table)[rows]
        if meaning == "labels":
            constant = np.log(np.bincount(answers.ravel(), minlength=target.classes) + 0.1)
        else:
            constant = answers.reshape(-1, answers.shape[-1]).mean(axis=0, dtype=np.float64)
        if meaning == "flags":
            constant = np.log(constant + 1e-6) - np.log(1 - constant + 1e-6)
        return target.model_copy(update={"constant": tuple(constant.tolist())})

    @property
    def output_shape(self) -> Shape:
        if self.meaning != "labels" or self.one_hot:
            return self.shape or (1,)
        return (*(self.shape[:-1] if self.shape[-1:] == (1,) else self.shape), self.classes)

    def answers(self, table: Table) -> np.ndarray:
        """As the loss takes them."""
        values, what = self.read(table), f"The {self.meaning} in {shown(self.name)}"
        if self.meaning == "flags":
            require_within(values, 0, 1, what)
        if self.meaning != "labels":
            return values
        if self.one_hot:
            return values.argmax(axis=-1)
        if (values % 1).any():
            raise DataError(f"{what} must be whole numbers, and some have fractions. Choose another loss.")
        require_within(values, 0, self.classes - 1, what)
        return values.astype(np.int32).reshape(len(values), *self.output_shape[:-1])

    def decode(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        from scipy.special import expit, softmax

        if self.meaning == "labels":
            return {"prediction": outputs.argmax(axis=-1), "probability": softmax(outputs, axis=-1)}
        outputs = outputs.reshape(len(outputs), *self.shape)
        if self.meaning == "flags":
            return {"prediction": (outputs > 0).astype(np.int32), "probability": expit(outputs)}
        return {"prediction": outputs}

    def score(self, actual: np.ndarray, outputs: np.ndarray) -> dict[str, float]:
        from scipy.special import softmax

        if self.meaning == "numbers":
            actual = actual.reshape(-1, actual.shape[-1]).astype(np.float64)
            each = error_scores(outputs.reshape(actual.shape) - actual, actual)
            return {name: float(values[np.isfinite(values)].mean()) for name, values in each.items()}
        if self.meaning == "flags":
            losses = np.logaddexp(0, outputs) - actual * outputs
            return {"accuracy": np.mean((outputs > 0) == (actual > 0.5)), "log_loss": losses.mean()}
        of_actual = np.take_along_axis(softmax(outputs, axis=-1), actual[..., None], axis=-1)
        return {"accuracy": np.mean(outputs.argmax(axis=-1) == actual), "log_loss": -np.log(of_actual + 1e-15).mean()}


def guess_meaning(values: np.ndarray) -> Meaning:
    if values.ndim > 1 and values.shape[-1] > 1 and np.isin(values, (0, 1)).all():
        return "labels" if _is_one_hot(values) else "flags"
    if values.dtype.kind == "f" and not np.isin(values, (0, 1)).all():
        return "numbers"
    # Pictures of 8 bits are whole numbers too, but no one has as many classes in each pixel.
    most = MAX_CLASSES if values.size == len(values) else 100
    present = np.unique(values).astype(np.int64)
    numbered = present[0] in (0, 1) and present[-1] <= len(present) <= min(most, values.size / _ROWS_PER_CLASS)
    return "labels" if numbered else "numbers"


def _is_one_hot(values: np.ndarray) -> bool:
    return values.shape[-1] > 1 and bool(np.isin(values, (0, 1)).all() and (values.sum(axis=-1) == 1).all())
