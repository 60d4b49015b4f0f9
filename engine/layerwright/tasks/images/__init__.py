"""The parts of image classification: the starter network, its samples and its pictures."""
