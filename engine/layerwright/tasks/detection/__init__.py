"""The parts of object detection: the starter detector, its samples, its scores and its pictures."""
