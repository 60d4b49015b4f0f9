"""Images with boxes around their objects, labelled in the YOLO, COCO or Pascal VOC format."""

from layerwright.data.boxes.labels import Boxes
from layerwright.data.boxes.table import BOXES, BoxTable, read_boxed, refuse_labels

__all__ = ["BOXES", "BoxTable", "Boxes", "read_boxed", "refuse_labels"]
