"""The training loop and its checkpoints."""

from layerwright.training.fitting import fit, gradients, loss_of
from layerwright.training.history import History, Progress
from layerwright.training.settings import TrainingSettings
from layerwright.training.streams import Stream

__all__ = ["History", "Progress", "Stream", "TrainingSettings", "fit", "gradients", "loss_of"]
