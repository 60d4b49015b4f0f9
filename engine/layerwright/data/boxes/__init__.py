"""Images with boxes around their objects, labelled in the YOLO, COCO or Pascal VOC format."""

from pathlib import Path

from layerwright.data.boxes.coco import documents_beside, is_coco
from layerwright.data.boxes.labels import Boxes
from layerwright.data.boxes.pairing import labels_beside
from layerwright.data.boxes.table import BOXES, BoxTable, read_boxed, refuse_labels

__all__ = ["BOXES", "BoxTable", "Boxes", "labels_outside", "read_boxed", "refuse_labels"]


def labels_outside(folder: Path) -> list[Path]:
    """The label files that belong to a folder of images without being in it."""
    return [*labels_beside(folder), *filter(is_coco, documents_beside(folder))]
