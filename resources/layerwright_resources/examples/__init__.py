"""The examples of the start page: one or more for each task."""

from layerwright_resources.examples import arrays, boxes, images, tables, texts, translations
from layerwright_resources.examples.base import Example

__all__ = ["EXAMPLES", "Example"]

EXAMPLES = tuple(each for family in (tables, images, boxes, texts, translations, arrays) for each in family.EXAMPLES)
